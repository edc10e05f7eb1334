"""Extraction as a stage: what is to be cached, what already is, and the rest."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch.loggers import Logger
from numpy.typing import NDArray

from compose.activations import Activations, Manifest
from compose.activations.choice_scores import Query, ScoreStore
from compose.activations.claiming import claim, is_claimed, make_folder
from compose.activations.embeddings import in_blocks
from compose.activations.pruning import is_pruned
from compose.activations.token_log_probabilities import is_available, is_current, margins, part_paths
from compose.activations.token_states import token_paths
from compose.engine.backbone import Backbone
from compose.engine.layers import choose_layers
from compose.engine.steps import Progress
from compose.errors import ComposeError, notice
from compose.job import Cost, Job, JobWork, Stage
from compose.job.work import Write
from compose.results.stage_files import MARKER, StageResult, withdraw, write_config
from compose.storage import fingerprint, is_stored, refuse_other_inputs
from compose.tasks import ProbeTexts, probe_texts
from extract.queries import queries_by_shard
from extract.shards import Shard
from extract.words import Words


@dataclass(frozen=True)
class Extract(Stage):
    """The stage that caches the hidden states of a task's items.

    Args:
        layers: The layers to keep. By default 0, 5, 10, ... and the last.
        shard_size: Items in a shard. At most one shard is in memory, or lost when a run is stopped.
        restore: Fill a pruned cache again even if the probes that rest on it are current.
        token_probabilities: Also store the model's log-probabilities of each item's own tokens, for the method
            `token_probabilities`. The pass then runs through every block, whatever `layers` is.
        token_states: Also store the state of each token of the span, or else of the text. A study turns this on for
            the tasks whose estimators need it.
    """

    layers: list[int] | None = None
    shard_size: int = 1024
    restore: bool = False
    token_probabilities: bool = True
    token_states: bool = False

    folder = "activations"
    control_for = "probes"
    repeatable = False

    def __post_init__(self) -> None:
        if self.shard_size < 1:
            raise ComposeError(f"shard_size must be at least 1, not {self.shard_size}.")

    def work(self, job: Job) -> Iterator["Extraction"]:
        texts = probe_texts(job.task, job.pooling)
        if texts is not None and (texts.is_whole_turn or not job.chat):
            yield Extraction(job, self, texts)

    def omissions(self, job: Job) -> Iterator[str]:
        continues = job.chat and any(not prompt.is_whole_turn for prompt in job.task.spec.prompts[:1])
        if continues and job.task.is_probed and not any(self.work(job)):
            yield "no probe, as its first template cannot be split into a turn and a reply"

    def with_token_states(self) -> "Extract":
        return replace(self, token_states=True)

    def states_folder(self, job: Job) -> Path | None:
        return job.folder / self.folder if job.task.is_probed else None

    def serves(self, job: Job) -> list[Query]:
        return [query for work in self.work(job) for shard in work.shards for query in shard.queries]

    def probed_layers(self, job: Job) -> list[int]:
        return sorted(set(choose_layers(self.layers, job.model.checkpoint.n_layers, job.pooling.site)))


class Extraction(JobWork[Shard]):
    """The filling of one job's cache."""

    title = "extract"

    def __init__(self, job: Job, stage: Extract, texts: ProbeTexts) -> None:
        super().__init__(job, stage.folder)
        self.stage, self.texts, self.scores = stage, texts, ScoreStore(job.folder, job.model_inputs)

    @property
    def config(self) -> dict[str, Any]:
        return asdict(self.stage) | {"layers": self.cache.layers, "pooling": str(self.job.pooling)} | self.job.config

    @property
    def logged_as(self) -> str | None:
        return self.title if self.shards else None

    @property
    def other_folders(self) -> list[Path]:
        return [self.job.folder / self.title, self.job.folder / "token-log-probabilities", self.scores.folder]

    @cached_property
    def cache(self) -> Activations:
        """The cache as it is to be. One that was made from other inputs is refused, unless it may be overwritten."""
        job, texts = self.job, self.texts
        inputs = job.model_inputs | {
            **job.model.settings,
            "text": fingerprint(text for block in in_blocks(texts.items) for text in block["text"].tolist()),
            "layers": self.stage.probed_layers(job),
            "pooling": texts.pooling.identity,
        }
        old = Manifest.read(self.folder)
        if old is not None and not job.overwrite:
            if old.inputs["text"] != inputs["text"] and (leak := job.leak_in_cache()):
                raise ComposeError(leak)
            refuse_other_inputs(self.folder, old.inputs, inputs)
        for result in self._results:
            job.refuse_to_replace(result)
        if self._is_wiped and not job.overwrite:  # the results are all that is left to say what it was made from
            for result in self._results:
                refuse_other_inputs(result.folder, result.inputs["states"], inputs)
        size = old.shard_size if old is not None and old.inputs == inputs else self.stage.shard_size
        return Activations(
            self.folder, Manifest(job.subject, texts.prompt, inputs, len(texts.items), size), texts.items
        )

    @cached_property
    def shards(self) -> list[Shard]:
        """The shards that lack their states, their token states or their token log-probabilities."""
        job, cache, texts, is_resumed = self.job, self.cache, self.texts, is_claimed(self.cache)
        paths = [self.folder / name for name in cache.manifest.shards]
        missing = [None if self._stays_pruned or (is_resumed and is_stored(path)) else path for path in paths]
        scored = self.stage.token_probabilities and job.task.spec.trains_probe and job.model.spec.random_weights is None
        # A masked model takes a pass for each token that it scores, and only an asked task's verdict needs the scores.
        scored = scored and bool(job.task.spec.prompts or not job.task.spec.span)
        # Missing states always come with their part, so that a resumed run computes the same bits as a whole one.
        parts = [
            part if scored and (path or not is_current(part, cache.manifest)) else None
            for path, part in zip(missing, part_paths(cache), strict=True)
        ]
        by_token = self.stage.token_states and not self._stays_pruned
        tokens = [
            file if by_token and (path or not is_stored(file)) else None
            for path, file in zip(missing, token_paths(cache), strict=True)
        ]
        if not any([*missing, *parts, *tokens]):
            return []
        shared, size = margins(texts.items) if any(parts) else (0, 0), cache.manifest.shard_size
        order = texts.items["text"].argsort(kind="stable").to_numpy()  # texts that begin alike share a shard
        cuts = np.arange(size, len(order), size)
        chunks = np.split(
            order, _between_texts(cuts, texts.items["text"].iloc[order], size) if texts.pooling.spans else cuts
        )
        # A pass that stops at an early layer would have to take its training items through the rest too.
        runs_every_block = scored or job.model.checkpoint.n_layers in cache.layers
        shares = queries_by_shard(job.shared.requests() if runs_every_block else (), texts, chunks)
        return [
            Shard(number, index, missing[number], parts[number], shared, shares[number], tokens[number])
            for number, index in enumerate(chunks)
            if missing[number] or parts[number] or tokens[number]
        ]

    def missing(self) -> list[Shard]:
        return self.shards

    def cost(self, chunk: Shard) -> Cost:
        return chunk.cost(self.job, self.texts[chunk.rows.tolist()], len(self.cache.layers))

    def check(self, chunk: Shard) -> None:
        chunk.spans(self.job, texts := self.texts[chunk.rows.tolist()])
        chunk.token_bytes(self.job, texts, len(self.cache.layers))

    def prepare(self) -> None:
        """Make the folder the planned cache. Results from other values or labels go."""
        cache = self.cache
        make_folder(self.folder)
        for result in self._results:
            now = {"states": cache.manifest.inputs, "activations": cache.identity}
            if self.job.departs_from(result) or any(result.inputs.get(key, new) != new for key, new in now.items()):
                name = result.folder.name
                notice(f"{self.subject}: the result `{name}` is out of date, and is withdrawn until it is redone.")
                withdraw(result.folder)
        for part in part_paths(cache):  # one of another cache must not pass for a finished chunk
            if not is_current(part, cache.manifest):
                part.unlink(missing_ok=True)
        claim(cache, self._stays_pruned)
        if self.shards:
            write_config(self.job.folder / self.title, self.config)

    def compute(self, chunk: Shard, backbone: Backbone, progress: Progress) -> Write:
        return chunk.compute(
            self.job, self.texts[chunk.rows.tolist()], self.cache.manifest, self.scores, backbone, progress
        )

    def assemble(self, logger: Logger | None) -> None:
        part = next((shard.part for shard in self.shards if shard.part), None)
        if part and not is_available(part, self.cache.manifest):
            notice(f"{self.subject}: this model gives no probabilities of its input's tokens, so none are stored.")
        Words(self.job, self.texts).store(self.cache)

    @cached_property
    def _results(self) -> list[StageResult]:
        """The results that were made from this cache."""
        results = (StageResult.read(marker.parent) for marker in sorted(self.job.folder.glob(f"*/{MARKER}")))
        return [result for result in results if result is not None and "states" in result.inputs]

    @cached_property
    def _is_wiped(self) -> bool:
        return self.folder.is_symlink() and Manifest.read(self.folder) is None

    @cached_property
    def _stays_pruned(self) -> bool:
        """States that were deleted are not computed again while a result that rests on them is current."""
        if self.stage.restore or not (self._is_wiped or is_pruned(self.folder)):
            return False
        made_here = [result for result in self._results if result.inputs.get("activations") == self.cache.identity]
        if self.stage.token_states:
            made_here = [result for result in made_here if "token_states" in result.inputs]
        return any(not self.job.departs_from(result) for result in made_here)


def _between_texts(cuts: NDArray, texts: pd.Series, size: int) -> NDArray:
    """Move each cut back to the first span of its text, so that one pass reads them all. No shard is left empty."""
    number = pd.factorize(texts)[0]
    first = number.searchsorted(number[cuts])
    return np.where(cuts - first < size, first, cuts)
