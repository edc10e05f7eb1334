"""Extraction as a stage: what is to be cached, what already is, and the rest."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from compose.activations import Activations, Manifest
from compose.activations.choice_scores import Query, ScoreStore
from compose.activations.embeddings import in_blocks
from compose.activations.manifest import ITEMS, MANIFEST
from compose.activations.pruning import is_pruned, mark_pruned, unprune
from compose.activations.token_log_probabilities import is_available, is_current, margins, own_ranges, part_paths
from compose.engine.backbone import choose_layers
from compose.engine.steps import Span
from compose.errors import ComposeError, notice
from compose.job import Cost, Job
from compose.loops.chunks import run_chunks
from compose.loops.trainer import progress_bar
from compose.results.stage_files import MARKER, StageResult, withdraw, write_config, write_table
from compose.storage import fingerprint, refuse_other_inputs, write_lock
from compose.tasks import ProbeTexts, probe_texts
from compose.tracking.logger import log_summary, tracked
from extract.module import Extractor, Shard
from extract.queries import queries_by_shard
from extract.words import Words


@dataclass(frozen=True)
class _Plan:
    cache: Activations
    words: Words
    shards: list[Shard]
    """Those whose states or token log-probabilities are still to be written."""
    stays_pruned: bool = False


@dataclass(frozen=True)
class Extract:
    """The stage that caches the hidden states of a task's items.

    Args:
        layers: The layers to keep. By default 0, 5, 10, ... and the last.
        shard_size: Items in a shard. At most one shard is in memory, or lost when a run is stopped.
        restore: Fill a pruned cache again even if the probes that rest on it are current.
        token_probabilities: Also store the model's log-probabilities of each item's own tokens, for the method
            `token_probabilities`. The pass then runs through every block, whatever `layers` is.
    """

    layers: list[int] | None = None
    shard_size: int = 1024
    restore: bool = False
    token_probabilities: bool = True

    folder = "activations"
    runs_on_control = True

    def run(self, job: Job) -> None:
        """Write what the job's cache still lacks."""
        texts = self._texts(job)
        if texts is None:
            if job.task.is_probed:
                notice(f"{job.subject}: no probe, as its first template cannot be split into a turn and a reply.")
            return
        with write_lock(job.folder / "activations"):
            plan = self._plan(job, texts)
            for shard in plan.shards:  # a text that is too long fails now, before anything is touched
                if _name(plan, shard) not in job.checked:
                    _pooled(job, texts[shard.index])
                    _answers(job, shard.queries)
            if plan.shards:
                job.backbone()  # and so does a model that cannot be loaded
            _claim(job, plan)
            if plan.shards:
                self._extract(job, texts, plan.cache, plan.shards)
            plan.words.store(plan.cache)

    def cost(self, job: Job) -> Cost:
        """Count the tokens that are still to be computed, and the bytes that their states will take."""
        if (texts := self._texts(job)) is None:
            return Cost()
        plan = self._plan(job, texts)
        states = sum(len(shard.index) for shard in plan.shards if shard.states) * len(plan.cache.layers)
        written = Cost(bytes=4 * states * job.model.checkpoint.width)
        cost = sum((_pass_cost(job, texts, shard) for shard in plan.shards), written)
        job.checked.update(_name(plan, shard) for shard in plan.shards)
        return cost

    def offers(self, job: Job) -> set[Query]:
        """Collect the later stages' queries that the shards which are still to be computed will score."""
        shards = [] if (texts := self._texts(job)) is None else self._plan(job, texts).shards
        return {query for shard in shards for query in shard.queries}

    def chunks(self, job: Job) -> tuple[Extractor, list[Shard]]:
        """Return the module and the unwritten shards, for a process that takes a share of them."""
        texts = self._texts(job)
        assert texts is not None
        plan = self._plan(job, texts)
        return Extractor(texts, plan.cache.manifest, _store(job)), plan.shards

    def _texts(self, job: Job) -> ProbeTexts | None:
        if job.alias:
            raise ComposeError(
                f'the stage "{job.alias}" would write the same cache as another stage that extracts. '
                "Keep one of them, and give it all the layers that you need."
            )
        texts = probe_texts(job.task, job.pooling)
        return None if texts is None or (job.chat and not texts.is_whole_turn) else texts

    def _plan(self, job: Job, texts: ProbeTexts) -> _Plan:
        if self.shard_size < 1:
            raise ComposeError(f"shard_size must be at least 1, not {self.shard_size}.")
        inputs = job.model_inputs | {
            **job.model.settings,
            "text": fingerprint(text for block in in_blocks(texts.items) for text in block["text"].tolist()),
            "layers": sorted(set(choose_layers(self.layers, job.model.checkpoint.n_layers))),
            "pooling": texts.pooling.identity,
        }
        folder = job.folder / "activations"
        old = Manifest.read(folder)
        if old is not None and not job.overwrite:
            if old.inputs["text"] != inputs["text"] and (leak := job.leak_in_cache()):
                raise ComposeError(leak)
            refuse_other_inputs(folder, old.inputs, inputs)
        resumed = old if old is not None and old.inputs == inputs else None
        size = resumed.shard_size if resumed else self.shard_size
        manifest = Manifest(job.subject, texts.prompt, inputs, len(texts.items), size)
        cache, words = Activations(folder, manifest, texts.items), Words(job, texts)
        wiped = folder.is_symlink() and old is None
        results = _results_on(folder)
        for result in results:
            job.refuse_to_replace(result)
        resting = results if wiped or is_pruned(folder) else []
        if wiped and not job.overwrite:  # the results are all that is left to say what it was made from
            for result in resting:
                refuse_other_inputs(result.folder, result.inputs["states"], inputs)
        current = any(r.inputs.get("activations") == cache.identity and not job.departs_from(r) for r in resting)
        stays_pruned = current and not self.restore
        paths = [folder / name for name in manifest.shards]
        missing = [None if stays_pruned or (resumed and path.is_file()) else path for path in paths]
        return _Plan(cache, words, self._shards(job, texts, cache, missing), stays_pruned)

    def _shards(self, job: Job, texts: ProbeTexts, cache: Activations, missing: list[Path | None]) -> list[Shard]:
        """The shards that lack their states, which are `missing`, or their token log-probabilities."""
        scored = self.token_probabilities and job.task.kind.trains_probe and job.model.spec.random_weights is None
        # Missing states always come with their part, so that a resumed run computes the same bits as a whole one.
        parts = [
            part if scored and (path or not is_current(part, cache.manifest)) else None
            for path, part in zip(missing, part_paths(cache), strict=True)
        ]
        if not any(missing) and not any(parts):
            return []
        shared, size = margins(texts.items) if any(parts) else (0, 0), cache.manifest.shard_size
        order = texts.items["text"].argsort(kind="stable").to_numpy()  # texts that begin alike share a shard
        chunks = np.split(order, range(size, len(order), size))
        # A pass that stops at an early layer would have to take its training items through the rest too.
        runs_every_block = scored or job.model.checkpoint.n_layers in cache.layers
        shares = queries_by_shard(job, texts, chunks) if runs_every_block else [[] for _ in chunks]
        return [
            Shard(number, index, path, part, shared, queries)
            for number, (path, index, part, queries) in enumerate(zip(missing, chunks, parts, shares, strict=True))
            if path or part
        ]

    def _extract(self, job: Job, texts: ProbeTexts, cache: Activations, shards: list[Shard]) -> None:
        manifest, layers = cache.manifest, cache.layers
        config = asdict(self) | {"layers": layers, "pooling": str(job.pooling)} | job.config
        with write_lock(job.folder / "extract"):
            write_config(job.folder / "extract", config)
        items, started = sum(len(shard.index) for shard in shards), time.perf_counter()
        parts, store = [shard.part for shard in shards if shard.part], _store(job)
        with (
            write_lock(parts[0].parent) if parts else nullcontext(),
            write_lock(store.folder) if any(shard.queries for shard in shards) else nullcontext(),
            tracked(job.wandb, job.out, job.subject, "extract", config) as logger,
            progress_bar(f"{job.subject}: extract", manifest.n_items, manifest.n_items - items) as bar,
        ):
            run_chunks(job, Extractor(texts, manifest, store), shards, bar.update, logger)
            log_summary(logger, {"extract/items": items, "extract/seconds": time.perf_counter() - started})
        if parts and not is_available(parts[0], manifest):
            notice(f"{job.subject}: this model gives no probabilities of its input's tokens, so none are stored.")


def _store(job: Job) -> ScoreStore:
    return ScoreStore(job.folder, job.model_inputs)


def _name(plan: _Plan, shard: Shard) -> str:
    """What a shard's texts go by among those that a job has checked."""
    return f"{plan.cache.manifest.fingerprint}/{shard.number}"


def _answers(job: Job, queries: Sequence[Query]) -> list[Span]:
    with job.task.naming_rows(pd.DataFrame({"item": [query.item for query in queries]})):
        return job.encoder.answers([query.context for query in queries], [query.candidates for query in queries])


def _pooled(job: Job, texts: ProbeTexts) -> list[Span]:
    with job.task.naming_rows(texts.items):
        return job.encoder.probed(texts.texts, texts.pooling)


def _pass_cost(job: Job, texts: ProbeTexts, shard: Shard) -> Cost:
    """The tokens of a shard's pass, and the bytes of its token log-probabilities."""
    rows, encoder = texts[shard.index], job.encoder
    pooled = _pooled(job, rows)
    scored = encoder.scored(rows.texts, own_ranges(rows.items, shard.margins)) if shard.part else None
    tokens = encoder.reading_cost(pooled, scored, _answers(job, shard.queries))
    return Cost(tokens, sum(16 + 4 * len(span) for span in scored or ()))


def _results_on(folder: Path) -> list[StageResult]:
    """The results that were made from this cache."""
    results = (StageResult.read(marker.parent) for marker in sorted(folder.parent.glob(f"*/{MARKER}")))
    return [result for result in results if result is not None and "states" in result.inputs]


def _claim(job: Job, plan: _Plan) -> None:
    """Make the folder the planned cache. Shards with other values go, and so do results from other values or labels."""
    folder, manifest = plan.cache.folder, plan.cache.manifest
    try:
        folder.resolve().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if not folder.is_symlink():
            raise
        raise ComposeError(
            f"{folder} links to {folder.resolve()}, which cannot be made ({error.strerror}). "
            "Mount that disk, or delete the link."
        ) from None
    for result in _results_on(folder):
        now = {"states": manifest.inputs, "activations": plan.cache.identity}
        if job.departs_from(result) or any(result.inputs.get(key, value) != value for key, value in now.items()):
            notice(
                f"{job.subject}: the result `{result.folder.name}` is out of date, and is withdrawn until it is redone."
            )
            withdraw(result.folder)
    old = Manifest.read(folder)
    if old is None or old.inputs != manifest.inputs:
        (folder / MANIFEST).unlink(missing_ok=True)
        for shard in folder.glob("shard-*.h5"):
            shard.unlink()
    for part in part_paths(plan.cache):  # one of another cache must not pass for a finished chunk
        if not is_current(part, manifest):
            part.unlink(missing_ok=True)
    (mark_pruned if plan.stays_pruned else unprune)(folder)
    write_table(folder / ITEMS, plan.cache.items)  # labels and groups may change while the values stay
    manifest.write(folder)
