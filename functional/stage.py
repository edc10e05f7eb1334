"""The stages that ask the model: which chunks are still to be asked, and the result that all of them make."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from compose import metrics
from compose.errors import notice
from compose.job import Cost, Job
from compose.loops.chunks import run_chunks
from compose.loops.trainer import progress_bar
from compose.results import StageResult
from compose.storage import fingerprint, write_lock
from compose.tracking.logger import log_scores, tracked
from functional.answer_chunks import AnswerChunk, AnswerModule, plan_chunks, read_passes, unwritten
from functional.logprob import LogProbScorer
from functional.mcq import MultipleChoiceScorer
from functional.scorer import Scorer, with_alias

_BYTES_PER_ITEM = 200


class ScorerStage(Scorer):
    """This mixin makes a scorer a stage of a study."""

    generates: ClassVar[bool] = False

    def obstacle(self, job: Job) -> str | None:
        """Say why the job's model or task cannot be asked in this way, or return None if it can."""
        kind = job.model.kind
        if self.generates and not kind.can_generate:
            return f"{kind.description} cannot generate text"
        return self.unsuited(job.task)

    def run(self, job: Job, trainer_options: Mapping[str, Any] | None = None) -> None:
        """Bring the job's result up to date."""
        if reason := self.obstacle(job):
            notice(f"{job.subject}: {self.name} is skipped, because {reason}.")
            return
        folder, chunks = job.stage_folder(self.name), plan_chunks(job, self)
        for name in (prompt.name for prompt in job.task.spec.prompts):
            if name not in {chunk.asked.prompt for chunk in chunks}:
                notice(f"{job.subject}: {folder.name} skips prompt template {name}, which is not a turn and a reply.")
        if not chunks:
            return
        with write_lock(folder):
            if self._is_current(job, chunks):
                return
            if missing := unwritten(chunks):
                self._count_tokens(job, missing)  # a text that is too long fails now, not hours from now
                job.backbone()  # a model that cannot be loaded leaves no W&B run behind
            config = {"method": self.name} | vars(self) | job.config
            with tracked(job.wandb, job.out, job.subject, folder.name, config) as logger:
                if missing:
                    done = _count_items([chunk for chunk in chunks if chunk.path.is_file()])
                    with progress_bar(f"{job.subject}: {folder.name}", done + _count_items(missing), done) as bar:
                        run_chunks(job, AnswerModule(self), missing, bar.update, logger, trainer_options)
                table = self.read(job.task, read_passes(job, self, chunks))
                test = table[table["split"] == "test"]
                scores = with_alias(self.scores(test), job.alias)
                scores += metrics.baselines(test.drop_duplicates("item"), len(job.task.classes))
                StageResult(folder, job.subject, self._inputs(job, chunks), scores).write(table, config)
                log_scores(logger, job.subject, scores, test)

    def cost(self, job: Job) -> Cost:
        """Check the job's texts, and count the tokens that are still to be computed."""
        if self.obstacle(job):
            return Cost()
        chunks = plan_chunks(job, self)
        missing = [] if self._is_current(job, chunks) else unwritten(chunks)
        return Cost(self._count_tokens(job, missing), _BYTES_PER_ITEM * _count_items(missing))

    def chunks(self, job: Job) -> tuple[AnswerModule, list[AnswerChunk]]:
        """Return the module and the unwritten chunks, for a process that takes a share of them."""
        return AnswerModule(self), unwritten(plan_chunks(job, self))

    def _inputs(self, job: Job, chunks: list[AnswerChunk]) -> dict[str, Any]:
        # Validation labels and named subsets change the scores, and no text.
        asked = ((c.asked.prompt, c.path.name, list(c.asked.items), c.asked.items.to_numpy().tolist()) for c in chunks)
        return job.model_inputs | {"questions": fingerprint(asked), "options": dict(vars(self))}

    def _is_current(self, job: Job, chunks: list[AnswerChunk]) -> bool:
        """Whether the stored result is the one wanted. Fails if it is one that may not be replaced."""
        job.refuse_to_replace(old := StageResult.read(job.stage_folder(self.name)))
        return old is not None and (old.inputs, old.subject) == (self._inputs(job, chunks), job.subject)

    def _count_tokens(self, job: Job, chunks: list[AnswerChunk]) -> int:
        tokens = 0
        for chunk in chunks:
            with job.task.naming_rows(chunk.asked.items):
                tokens += self.tokens(job.encoder, chunk.asked)
        return tokens


@dataclass(frozen=True)
class LogProbability(LogProbScorer, ScorerStage):
    """The stage that compares the summed log-probabilities of each item's candidates."""

    folder = LogProbScorer.name


@dataclass(frozen=True)
class MultipleChoice(MultipleChoiceScorer, ScorerStage):
    """The stage that shows lettered options, and reads the answer that the model generates."""

    folder = MultipleChoiceScorer.name
    generates = True


def _count_items(chunks: list[AnswerChunk]) -> int:
    return sum(len(chunk.asked.items) for chunk in chunks)
