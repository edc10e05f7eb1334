"""The base class of a study's stages."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from compose.errors import notice
from compose.job import runner
from compose.job.job import Job
from compose.job.work import Cost, Work
from compose.tasks import Task

if TYPE_CHECKING:
    from compose.activations.choice_scores import Query


class Stage:
    """One step of a study. A subclass gives its `work`, and the runner does it.

    A study also takes any other class with `run` and `cost`, which then has the defaults for the rest.
    """

    folder = ""
    """The name of the folder that it writes. If this is empty, its key stands in."""
    repeatable = True
    """Whether a study may have two of these stages that would write the same folder."""
    waits_for_tasks = False
    """Whether it runs only once the model has been through all of the study's tasks."""
    control_for: Literal["probes", "errors"] | None = None
    """The probe whose untrained control needs this stage too, if there is one."""
    fits_probes = False
    """Whether it is the stage that fits that probe."""

    def work(self, job: Job) -> Iterable[Work]:
        """Yield the job's work in order, and write nothing. A stage that does not apply to the job has none."""
        return ()

    def omissions(self, job: Job) -> Iterable[str]:
        """Say what the stage leaves out for this job, and why."""
        return ()

    def run(self, job: Job) -> None:
        """Do what is not yet done."""
        for omission in self.omissions(job):
            notice(f"{job.subject}: {omission}.")
        for work in self.work(job):
            runner.run(work, job.wandb)

    def cost(self, job: Job) -> Cost:
        """Check the job and estimate it, with no weights and without writing anything."""
        return sum(map(runner.estimate, self.work(job)), Cost())

    def check_task(self, task: Task, earlier: Sequence[Task], out: Path) -> None:
        """Check a task, given the tasks before it, before any model is looked at."""

    def finish(self, out: Path, device: str) -> list[Path]:
        """Compare the models once they have run. Return the pruned caches that the comparison still needs."""
        return []

    def states_folder(self, job: Job) -> Path | None:
        """Name the folder of hidden states that the stage fills for this job, which may go to the scratch disk."""
        return None

    def requests(self, job: Job) -> Iterable["Query"]:
        """List what the stage has still to score, which the runner offers to a pass that comes before it."""
        return ()

    def serves(self, job: Job) -> Iterable["Query"]:
        """List those of the job's `shared.requests` that the stage's pass is going to score."""
        return ()

    def probed_layers(self, job: Job) -> list[int] | None:
        """List the layers that the stage keeps for the probes, if it is the one that does."""
        return None

    def reads_tokens(self, job: Job) -> bool:
        """Say whether the stage reads the state of each of the job's tokens."""
        return False

    def with_token_states(self) -> "Stage":
        """Return the stage as it runs on a job of which some stage `reads_tokens`."""
        return self

    def with_probes(self, probes: Sequence["Stage"]) -> "Stage":
        """Return the stage as it runs on a task whose labels these stages probe."""
        return self
