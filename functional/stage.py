"""The stages that ask the model: which chunks are still to be asked, and the result that all of them make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from compose.activations.choice_scores import Query, ScoreStore
from compose.errors import notice
from compose.job import Cost, Job
from compose.loops.chunks import ModelModule, run_chunks
from compose.loops.trainer import progress_bar
from compose.results import Score, StageResult, metrics
from compose.storage import fingerprint, write_lock
from compose.tracking.logger import log_scores, tracked
from functional.answer_chunks import AnswerChunk, AnswerModule, part_places, plan_chunks, read_passes, unwritten
from functional.lens import LENS, lens_layers, lens_scores, lens_table, missing_lens
from functional.logprob import LogProbScorer
from functional.mcq import MultipleChoiceScorer
from functional.scorer import Scorer, with_alias
from functional.scoring import LensChunk, Scoring, ScoringModule, unscored, with_known

_BYTES_PER_ITEM = 200

Work = Sequence[AnswerChunk | Scoring]
"""The steps of a stage's loop. Each puts its `asked` to the model, and ends by writing its `path`."""


class ScorerStage(Scorer):
    """This mixin makes a scorer a stage of a study."""

    def obstacle(self, job: Job) -> str | None:
        """Say why the job's model or task cannot be asked in this way, or return None if it can."""
        kind = job.model.kind
        if self.generates and not kind.can_generate:
            return f"{kind.description} cannot generate text"
        return self.unsuited(job.task)

    def run(self, job: Job, trainer_options: Mapping[str, Any] | None = None) -> None:
        """Bring the job's result up to date."""
        if job.task.kind.writes_answers:  # the stage `answers` asks such a task
            return
        if reason := self.obstacle(job):
            notice(f"{job.subject}: {self.name} is skipped, because {reason}.")
            return
        folder, chunks = job.stage_folder(self.name), self._plan(job)
        for name in (prompt.name for prompt in job.task.spec.prompts):
            if name not in {chunk.asked.prompt for chunk in chunks}:
                notice(f"{job.subject}: {folder.name} skips prompt template {name}, which is not a turn and a reply.")
        if not chunks:
            return
        with write_lock(folder):
            if self._is_current(job, chunks):
                return
            if missing := self._left_to_ask(job, chunks):
                # A text that is too long fails now, not hours from now.
                self._count_tokens(job, [chunk for chunk in missing if chunk.path.name not in job.checked])
                job.backbone()  # a model that cannot be loaded leaves no W&B run behind
            config = {"method": self.name} | vars(self) | job.config
            with tracked(job.wandb, job.out, job.subject, folder.name, config) as logger:
                if missing:
                    done = _count_items([chunk for chunk in chunks if chunk.path.is_file()])
                    with progress_bar(f"{job.subject}: {folder.name}", done + _count_items(missing), done) as bar:
                        run_chunks(job, self._module(), missing, bar.update, logger, trainer_options)
                passes = read_passes(job, self, chunks)
                table = self.read(job.task, passes)
                test = table[table["split"] == "test"]
                scores = with_alias(self.scores(test), job.alias)
                scores += metrics.baselines(test.drop_duplicates("item"), len(job.task.classes))
                further_scores, tables = self._further(job, passes)
                scores += further_scores
                StageResult(folder, job.subject, self._inputs(job, chunks), scores).write(table, config, **tables)
                log_scores(logger, job.subject, scores, test)

    def cost(self, job: Job) -> Cost:
        """Check the job's texts, and count the tokens that are still to be computed."""
        chunks = self._outstanding(job)
        work = self._foreseen(job, chunks)
        cost = Cost(self._count_tokens(job, work), _BYTES_PER_ITEM * _count_items(unwritten(chunks)))
        job.checked.update(chunk.path.name for chunk in work)
        return cost

    def chunks(self, job: Job) -> tuple[ModelModule, Work]:
        """Return the module and the unwritten chunks, for a process that takes a share of them."""
        return self._module(), self._work(job, self._plan(job))

    def _module(self) -> ModelModule:
        return AnswerModule(self)

    def _plan(self, job: Job) -> list[AnswerChunk]:
        return plan_chunks(job, self)

    def _work(self, job: Job, chunks: list[AnswerChunk]) -> Work:
        """What the chunks' missing files need now."""
        return unwritten(chunks)

    def _foreseen(self, job: Job, chunks: list[AnswerChunk]) -> Work:
        """What they will need once the study's earlier stages have run."""
        return self._work(job, chunks)

    def _left_to_ask(self, job: Job, chunks: list[AnswerChunk]) -> Work:
        """Write the files that need no model, and return the rest of the work."""
        return self._work(job, chunks)

    def _further(self, job: Job, passes: dict[str, pd.DataFrame]) -> tuple[list[Score], dict[str, pd.DataFrame]]:
        """The result's scores and per-item tables beside those of the answers."""
        return [], {}

    def _outstanding(self, job: Job) -> list[AnswerChunk]:
        """All the chunks of a result that is still to be made, and none of one that is current or does not apply."""
        if job.task.kind.writes_answers or self.obstacle(job):
            return []
        chunks = self._plan(job)
        return [] if self._is_current(job, chunks) else chunks

    def _inputs(self, job: Job, chunks: list[AnswerChunk]) -> dict[str, Any]:
        # Validation labels and named subsets change the scores, and no text.
        asked = ((c.asked.prompt, c.path.name, list(c.asked.items), c.asked.items.to_numpy().tolist()) for c in chunks)
        return job.model_inputs | {"questions": fingerprint(asked), "options": dict(vars(self))}

    def _is_current(self, job: Job, chunks: list[AnswerChunk]) -> bool:
        """Whether the stored result is the one wanted. Fails if it is one that may not be replaced."""
        job.refuse_to_replace(old := StageResult.read(job.stage_folder(self.name)))
        return old is not None and (old.inputs, old.subject) == (self._inputs(job, chunks), job.subject)

    def _count_tokens(self, job: Job, chunks: Work) -> int:
        tokens = 0
        for chunk in chunks:
            with job.task.naming_rows(chunk.asked.items):
                tokens += self.tokens(job.encoder, chunk.asked)
        return tokens


@dataclass(frozen=True)
class LogProbability(LogProbScorer, ScorerStage):
    """The stage that compares the summed log-probabilities of each item's candidates."""

    folder = LogProbScorer.name

    def wants(self, job: Job) -> list[Query]:
        """List what is still to be scored, for an earlier stage whose pass reads the same prompts."""
        work = unscored(self._outstanding(job), job.model.checkpoint.n_layers)
        return [query for one in work for query in one.queries]

    def _module(self) -> ModelModule:
        return ScoringModule()

    def _plan(self, job: Job) -> list[AnswerChunk]:
        chunks = plan_chunks(job, self)
        if not self._reads_lens(job) or job.model.kind.lacks_lens(job.model.spec):
            return chunks
        layers, probed = lens_layers(job), job.task.spec.prompts[0].name
        place = part_places(job, self, "lens-parts")
        asked = (chunk for chunk in chunks if (chunk.pass_name, chunk.asked.prompt) == ("asked", probed))
        tested = (chunk for chunk in asked if (chunk.asked.items["split"] == "test").all())
        return [*chunks, *(LensChunk.beside(chunk, layers, place) for chunk in tested)]

    def _work(self, job: Job, chunks: list[AnswerChunk]) -> list[Scoring]:
        work = unscored(chunks, job.model.checkpoint.n_layers)
        return with_known(work, ScoreStore(job.folder, job.model_inputs).find)

    def _foreseen(self, job: Job, chunks: list[AnswerChunk]) -> Work:
        work = self._work(job, chunks)
        offering = [step for step in job.earlier_stages() if work and hasattr(step[1], "offers")]
        promised = {query for earlier, stage in offering for query in stage.offers(earlier)}  # type: ignore[attr-defined]
        return [one for one in (replace(one, promised=promised) for one in work) if one.asked.contexts]

    def _left_to_ask(self, job: Job, chunks: list[AnswerChunk]) -> Work:
        work = self._work(job, chunks)
        for one in work:
            if not one.asked.contexts:
                one.write()
        return [one for one in work if one.asked.contexts]

    def _further(self, job: Job, passes: dict[str, pd.DataFrame]) -> tuple[list[Score], dict[str, pd.DataFrame]]:
        if not self._reads_lens(job):
            return [], {}
        if reason := missing_lens(job, passes.get(LENS)):
            notice(f"{job.subject}: the lens is skipped, because {reason}.")
            return [], {}
        table = lens_table(passes[LENS], passes["asked"], lens_layers(job), len(job.task.classes))
        return lens_scores(table, len(job.task.classes)), {LENS: table}

    def _reads_lens(self, job: Job) -> bool:
        """Whether the task has a probe's curve to go with. A second stage of this class would only repeat the lens."""
        task = job.task
        return self.lens and task.is_probed and task.kind.trains_probe and bool(task.spec.prompts) and not job.alias


@dataclass(frozen=True)
class MultipleChoice(MultipleChoiceScorer, ScorerStage):
    """The stage that shows lettered options, and reads the answer that the model generates."""

    folder = MultipleChoiceScorer.name


def _count_items(chunks: Work) -> int:
    return sum(len(chunk.asked.items) for chunk in chunks)
