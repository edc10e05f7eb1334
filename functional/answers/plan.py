"""What the stage has to do for one job, worked out from the task and from the files that are already there."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from compose.activations import Activations, Manifest
from compose.activations.answers import FOLDER, POSITIONS, probed_rows, state_folders
from compose.activations.claiming import claim, is_claimed, make_folder
from compose.activations.pruning import is_pruned
from compose.engine.layers import choose_layers
from compose.job import Job
from compose.job.parts import read_part
from compose.job.trainer import sorted_chunks
from compose.results import StageResult
from compose.results.stage_files import withdraw
from compose.storage import fingerprint, is_stored, refuse_other_inputs, write_lock
from compose.targets import WrittenAnswer
from compose.tasks import Prompt, Questions
from compose.tasks.compared import questions_about
from compose.tasks.p_true import truth_questions
from compose.tasks.templates import fill
from functional.answers.chunks import AnswerChunk, TruthChunk


@dataclass(frozen=True)
class AnswerPlan:
    """The caches and the chunks of one job. The first template is asked on every split, and others on test items."""

    job: Job
    layers: list[int] | None
    shard_size: int
    p_true: bool

    @property
    def folder(self) -> Path:
        """The folder of the stage's result."""
        return self.job.folder / FOLDER

    @property
    def is_control(self) -> bool:
        """Whether the model has random weights, and so only reads the trained model's answers."""
        return bool(self.job.subject.setting.random_weights)

    @cached_property
    def trained(self) -> StageResult | None:
        """The result whose answers a control reads."""
        return StageResult.read(self.job.subject.under(random_weights=0).folder(self.job.out) / FOLDER)

    @cached_property
    def trained_rows(self) -> pd.DataFrame | None:
        """For a control, the trained model's answers. They are still lacking in a dry run."""
        if not (self.is_control and self.trained):
            return None
        rows = probed_rows(self.trained)
        return rows if rows["item"].tolist() == self.job.task.items["item"].tolist() else None

    @cached_property
    def asked(self) -> list[Questions]:
        """The questions of each template, with the column `question`: the item's own text, without worked examples."""
        task = self.job.task
        first, *others = task.spec.prompts
        others = others if isinstance(task.target, WrittenAnswer) and not self.is_control else []
        others = [prompt for prompt in others if not (self.job.chat and prompt.mid_sentence)]
        test = task.items[task.items["split"] == "test"]
        return [self._rendered(first, task.items), *(self._rendered(prompt, test) for prompt in others)]

    @cached_property
    def caches(self) -> list[Activations]:
        """The caches of the states at the question and at the answer. A task with no probe has none."""
        job, first = self.job, self.asked[0]
        if not job.task.spec.trains_probe:
            return []
        inputs = job.model_inputs | job.model.settings | self._settings(first)
        inputs["text"] = fingerprint(first.contexts)
        inputs["layers"] = sorted(set(choose_layers(self.layers, job.model.checkpoint.n_layers)))
        if self.trained_rows is not None:
            inputs["answers"] = fingerprint(row.tolist() for row in self.trained_rows["tokens"])
        folders = state_folders(job.folder)
        old = Manifest.read(folders[0]) or Manifest.read(folders[1])
        is_resumed = old is not None and old.inputs == inputs | {"pooling": old.inputs["pooling"]}
        if old and not (job.overwrite or self.is_control):  # a control follows its model, which was asked about it
            refuse_other_inputs(folders[0].parent, old.inputs, inputs | {"pooling": old.inputs["pooling"]})
        size = old.shard_size if old and is_resumed else self.shard_size
        items = first.items.drop(columns="question").assign(text=first.contexts)
        return [
            Activations(folder, Manifest(job.subject, first.prompt, inputs | {"pooling": at}, len(items), size), items)
            for folder, at in zip(folders, POSITIONS, strict=True)
        ]

    def chunks(self) -> list[AnswerChunk]:
        """List every chunk of answers as it stands now, finished or not."""
        size = self.caches[0].manifest.shard_size if self.caches else self.shard_size
        first, *others = ([asked[index] for index in sorted_chunks(asked.contexts, size)] for asked in self.asked)
        stored = [(cache, is_claimed(cache), self._stays_pruned(cache)) for cache in self.caches]
        chunks = []
        for number, chunk in enumerate(map(self._chunk, first)):
            shards = []
            for cache, is_same, stays_pruned in stored:
                path = cache.folder / cache.manifest.shards[number]
                if chunk.given is None or not (stays_pruned or (is_same and is_stored(path))):
                    shards.append((path, cache.manifest))
            chunks.append(replace(chunk, shards=tuple(shards)))
        return chunks + [self._chunk(asked) for of_template in others for asked in of_template]

    @cached_property
    def answered(self) -> list[AnswerChunk]:
        """The chunks once the model has been asked. In an estimate, some still lack their answers."""
        return self.chunks()

    def truth_chunks(self, stand_in: str | None = None) -> list[TruthChunk]:
        """List the questions about the first template's answers. Those not yet given need a `stand_in`."""
        job, found = self.job, []
        for chunk in self.answered if self.p_true and self.caches and not self.is_control else ():
            items, given = chunk.asked.items, chunk.given
            if chunk.asked.prompt != self.asked[0].prompt or (given is None and not stand_in):
                continue
            outputs = [str(stand_in)] * len(items) if given is None else given["output"].tolist()
            asked = truth_questions(job.task, items, items["question"].tolist(), outputs)
            found.append(TruthChunk(asked, outputs, self._part(asked.contexts, asked.candidates)))
        return found

    def claim(self) -> None:
        """Make the folders the planned caches. Shards with other values go, and so does the result that had them."""
        for cache, stays_pruned in [(cache, self._stays_pruned(cache)) for cache in self.caches]:
            make_folder(cache.folder.parent)
            with write_lock(cache.folder):
                if not (is_claimed(cache) or stays_pruned):
                    withdraw(self.folder)
                claim(cache, stays_pruned)

    def _rendered(self, prompt: Prompt, items: pd.DataFrame) -> Questions:
        task = self.job.task
        own = [fill(prompt.context, row) for row in task.rows(items.index)]
        return replace(questions_about(task, prompt, items), items=items.assign(question=own))

    def _settings(self, asked: Questions) -> dict[str, Any]:
        """What shapes the answers, beside the model and the prompts. The accepted texts do not."""
        spec = self.job.task.spec
        verbatim = {"verbatim": fingerprint(asked.scored or [])} if self.job.task.spec.is_verbatim else {}
        if isinstance(self.job.task.target, WrittenAnswer):
            return {"stop": spec.stop, "max_new_tokens": spec.max_new_tokens} | self.job.model.stopping | verbatim
        return {"candidates": fingerprint(asked.candidates)} | verbatim

    def _chunk(self, asked: Questions) -> AnswerChunk:
        part = self._part(asked.prompt, asked.items["item"].tolist(), asked.contexts, self._settings(asked))
        if self.trained_rows is not None:
            return AnswerChunk(self.job.task, asked, part, given=self.trained_rows.loc[asked.items.index])
        given = read_part(part, asked.items.index) if is_stored(part) else None
        return AnswerChunk(self.job.task, asked, part, given=given)

    def _part(self, *content: Any) -> Path:
        return self.folder / "parts" / f"{fingerprint([self.job.model_inputs, *content])}.parquet"

    def _stays_pruned(self, cache: Activations) -> bool:
        """A cache that a cleaner took off the scratch disk counts as pruned, if its result is finished."""
        if is_claimed(cache):
            return is_pruned(cache.folder)
        result = StageResult.read(self.folder) if cache.folder.parent.is_symlink() else None
        return result is not None and cache.manifest.fingerprint in result.inputs["caches"]
