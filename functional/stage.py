"""The stages that ask the model: which chunks are still to be asked, and the result that all of them make."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from lightning.pytorch.loggers import Logger

from compose.activations.choice_scores import Query, ScoreStore
from compose.engine.backbone import Backbone
from compose.engine.steps import Progress
from compose.errors import notice
from compose.job import Cost, Job, JobWork, Outcome
from compose.job.parts import write_part
from compose.job.runner import is_current
from compose.storage import fingerprint, is_stored
from compose.tasks.compared import compared_items
from compose.verdicts.stored import CHOICES, needs_choices
from functional.answer_chunks import QuestionChunk, part_places, plan_chunks, read_passes
from functional.lens import LENS, lens_layers, lens_scores, lens_table, missing_lens
from functional.logprob import LogProbScorer
from functional.mcq import MultipleChoiceScorer
from functional.outputs import further_choices, further_scorer
from functional.reading import is_decided
from functional.scorer import Scorer
from functional.scoring import Scoring

_BYTES_PER_ITEM = 200

C = TypeVar("C", QuestionChunk, Scoring)


@dataclass(frozen=True)
class LogProbability(LogProbScorer):
    """The stage that compares the summed log-probabilities of each item's candidates."""

    def work(self, job: Job) -> Iterator["CandidateScoring"]:
        if not self.applies(job):
            return
        yield CandidateScoring(job, self)
        is_compared = job.task.is_probed and not job.alias and job.shared.layers()
        if is_compared and (further := job.planned(further_scorer, self)):
            yield CandidateScoring(job, further)

    def requests(self, job: Job) -> list[Query]:
        stale = (work for work in self.work(job) if not is_current(work))
        return [query for work in stale for chunk in work.unscored() for query in chunk.queries]


@dataclass(frozen=True)
class MultipleChoice(MultipleChoiceScorer):
    """The stage that shows lettered options, and reads the answer that the model generates."""

    def work(self, job: Job) -> Iterator["Generation"]:
        if not self.applies(job):
            return
        yield Generation(job, self)
        is_due = job.task.is_probed and not job.alias and ((job.folder / CHOICES).is_dir() or needs_choices(job.folder))
        if is_due and (compared_items(job.task)["split"] != "test").any():
            yield Generation(job, job.planned(further_choices, self))


class Asking(JobWork[C]):
    """One way of asking, on every prompt template of a job."""

    def __init__(self, job: Job, scorer: Scorer) -> None:
        super().__init__(job, scorer.folder)
        self.scorer, self.chunks = scorer, plan_chunks(job, scorer)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        # Validation labels and named subsets change the scores, and no text.
        asked = (
            (c.asked.prompt, c.path.name, list(c.asked.items), c.asked.items.to_numpy().tolist()) for c in self.chunks
        )
        return self.job.model_inputs | {"questions": fingerprint(asked), "options": self.scorer.options}

    @property
    def config(self) -> dict[str, Any]:
        return {"method": self.name} | self.scorer.options | self.job.config

    def cost(self, chunk: C) -> Cost:
        with self.job.task.naming_rows(chunk.asked.items):
            return Cost(self.scorer.tokens(self.job.encoder, chunk.asked), _BYTES_PER_ITEM * len(chunk))

    def assemble(self, logger: Logger | None) -> Outcome:
        table = self.scorer.read(self.job.task, self.passes)
        return Outcome(self.scorer.scores(self.job.task, table[table["split"] == "test"]), table)

    @cached_property
    def passes(self) -> dict[str, pd.DataFrame]:
        """The stored outputs, once all chunks are."""
        return read_passes(self.job, self.scorer, self.chunks)


class Generation(Asking[QuestionChunk]):
    """Asking by multiple choice."""

    scorer: MultipleChoiceScorer

    def missing(self) -> list[QuestionChunk]:
        # Chunks with the same texts are one file, and are asked once.
        return list({chunk.path: chunk for chunk in self.chunks if not is_stored(chunk.path)}.values())

    def compute(self, chunk: QuestionChunk, backbone: Backbone, progress: Progress) -> None:
        prompts, limit = chunk.asked.contexts, self.scorer.max_new_tokens
        replies = backbone.generate(prompts, limit, stop=is_decided, progress=progress)
        write_part(chunk.path, pd.DataFrame({self.scorer.output: replies}))


class CandidateScoring(Asking[Scoring]):
    """Asking by log-probability, with the lens. What another pass has scored is not asked again."""

    def __init__(self, job: Job, scorer: LogProbScorer) -> None:
        super().__init__(job, scorer)
        # The lens goes with a probe's curve. A second stage of this class would only repeat it.
        self.reads_lens = scorer.lens and job.task.probes_labels and not job.alias
        self.answers = {chunk.path: chunk.asked for chunk in self.chunks}  # chunks with the same texts are one file
        self.lenses: dict[Path, Path] = {}  # the lens's file, by that of the answers from the same pass
        self.layers = lens_layers(job) if self.reads_lens else ()
        if self.reads_lens and not job.model.kind.lacks_lens(job.model.spec):
            place, probed = part_places(job, scorer, "lens-parts"), job.task.spec.prompts[0].name
            asked = [chunk for chunk in self.chunks if (chunk.pass_name, chunk.asked.prompt) == ("asked", probed)]
            for chunk in (chunk for chunk in asked if (chunk.asked.items["split"] == "test").all()):
                self.lenses[chunk.path] = place(fingerprint([chunk.path.name, LENS, self.layers]))
                self.chunks.append(QuestionChunk(self.lenses[chunk.path], LENS, chunk.asked))

    def unscored(self) -> Iterator[Scoring]:
        """Yield the work that the missing files need."""
        for path, asked in self.answers.items():
            lens, answers = self.lenses.get(path), None if is_stored(path) else path
            if lens and (answers or not is_stored(lens)):  # missing answers always come with their lens
                yield Scoring(asked, self.layers, answers, lens)
            elif answers:
                yield Scoring(asked, (self.job.model.checkpoint.n_layers,), answers, None)

    def missing(self) -> list[Scoring]:
        return [chunk for chunk in self._with_known if len(chunk)]

    def foreseen(self) -> list[Scoring]:
        promised = self.job.shared.promised() if self.missing() else ()
        return [left for chunk in self.missing() if len(left := replace(chunk, promised=promised))]

    def prepare(self) -> None:
        for chunk in self._with_known:
            if not len(chunk):
                chunk.write({})

    def compute(self, chunk: Scoring, backbone: Backbone, progress: Progress) -> None:
        chunk.compute(backbone, progress)

    def assemble(self, logger: Logger | None) -> Outcome:
        outcome = super().assemble(logger)
        if not self.reads_lens:
            return outcome
        if reason := missing_lens(self.job, self.passes.get(LENS)):
            notice(f"{self.subject}: the lens is skipped, because {reason}.")
            return outcome
        table = lens_table(self.passes[LENS], self.passes["asked"], self.layers, self.job.task)
        return replace(outcome, scores=outcome.scores + lens_scores(table), tables={LENS: table})

    @cached_property
    def _with_known(self) -> list[Scoring]:
        work, store = list(self.unscored()), ScoreStore(self.job.folder, self.job.model_inputs)
        found = store.find([query for one in work for query in one.queries])
        return [replace(one, known=found) for one in work]
