"""The stage `answers`: the model's own answer to every item, marked, with the states from which it came."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from compose.activations.answers import FOLDER, STATES
from compose.errors import ComposeError
from compose.job import Cost, Job, Stage, Work
from compose.job.runner import estimate
from compose.targets import WrittenAnswer
from compose.tasks import Task
from compose.tasks.marking import marking_function
from functional.answers.plan import AnswerPlan
from functional.answers.work import Answering, Marking, SelfRating


@dataclass(frozen=True)
class Answer(Stage):
    """The stage that stores a model's answers to an open task, and the states that a probe of its errors reads.

    Args:
        choices: Also do so for tasks with choices or options, where the answer is the likeliest candidate.
        layers: The layers to keep. By default 0, 5, 10, ... and the last.
        shard_size: Items in a chunk. At most one chunk is in memory, or lost when a run is stopped.
        p_true: Ask the model whether each of its answers is true. That about doubles the work.
    """

    choices: bool = False
    layers: list[int] | None = None
    shard_size: int = 256
    p_true: bool = True

    folder = FOLDER
    control_for = "errors"
    repeatable = False

    def __post_init__(self) -> None:
        if self.shard_size < 1:
            raise ComposeError(f"shard_size must be at least 1, not {self.shard_size}.")

    def obstacle(self, job: Job) -> str | None:
        """Say why the job's answers cannot be stored, or return None if they can."""
        task, kind = job.task, job.model.kind
        if not task.spec.prompts:
            return "it has no `prompts`, so the model gives no answer"
        if job.pooling.site:
            return "the states of an answer are those of whole blocks, and --site is given"
        first = task.spec.prompts[0]
        if isinstance(task.target, WrittenAnswer) and not kind.can_generate:
            return f"{kind.description} cannot generate text"
        if not (isinstance(task.target, WrittenAnswer) or task.spec.trains_probe):
            return "it has no training items for a probe of the model's errors"
        # Any text can be a turn that the model replies to, but a candidate may have to continue it.
        if job.chat and (first.mid_sentence if isinstance(task.target, WrittenAnswer) else not first.is_whole_turn):
            return "its first prompt template cannot be split into a turn and a reply"
        return None

    def work(self, job: Job) -> list[Work]:
        plan = self._plan(job)
        return [] if plan is None or (plan.is_control and plan.trained_rows is None) else self._work(plan)

    def cost(self, job: Job) -> Cost:
        """Unlike `work`, this also covers a control whose model has yet to answer."""
        return Cost() if (plan := self._plan(job)) is None else sum(map(estimate, self._work(plan)), Cost())

    def omissions(self, job: Job) -> Iterator[str]:
        if not self._is_for(job.task) or job.subject.setting.random_weights:
            return
        if reason := self.obstacle(job):
            yield f"{FOLDER} is skipped, because {reason}"
        elif job.chat and isinstance(job.task.target, WrittenAnswer):
            for prompt in (prompt for prompt in job.task.spec.prompts if prompt.mid_sentence):
                yield f"{FOLDER} skips prompt template {prompt.name}, which is not a turn and a reply"

    def check_task(self, task: Task, earlier: Sequence[Task], out: Path) -> None:
        marking_function(task)

    def states_folder(self, job: Job) -> Path | None:
        return job.folder / STATES if self._is_for(job.task) else None

    def _is_for(self, task: Task) -> bool:
        return isinstance(task.target, WrittenAnswer) or self.choices

    def _plan(self, job: Job) -> AnswerPlan | None:
        applies = self._is_for(job.task) and not self.obstacle(job)
        return AnswerPlan(job, self.layers, self.shard_size, self.p_true) if applies else None

    def _work(self, plan: AnswerPlan) -> list[Work]:
        return [Answering(plan), SelfRating(plan), Marking(plan, asdict(self))]
