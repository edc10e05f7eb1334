"""The stage behind --transfer: every probe of a model on every other task that it fits."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

from compose.activations import Activations, Manifest, Pruned
from compose.errors import ComposeError, notice
from compose.job import Job, Stage, runner
from compose.results import StageResult, Subject
from compose.results.stage_files import MARKER
from compose.results.transfers import SEEN_SHARE
from probes.stage import Probe, placement
from probes.transfer import Misfit
from probes.work import ProbeWork


@dataclass
class TransferMatrix(Stage):
    """This stage tests each probe in the run folder on the job's task, and the job's probe on earlier studies' tasks.

    Args:
        tasks: The names of the study's tasks. Each has a job of its own, which can fill a pruned cache again.
    """

    tasks: list[str] = field(default_factory=list)

    waits_for_tasks = True

    def __post_init__(self) -> None:
        self._probes = [Probe()]
        self._left_out: set[str] = set()

    def with_probes(self, probes: Sequence[Stage]) -> "TransferMatrix":
        stage = copy(self)
        stage._probes = [probe for probe in probes if isinstance(probe, Probe)] or self._probes
        return stage

    def run(self, job: Job) -> None:
        for probe in self._probes if job.task.probes_labels else ():
            self._transfer(job, probe)

    def _transfer(self, job: Job, probe: Probe) -> None:
        own, others = job.folder / probe.folder, list(_other_tasks(job, probe.folder))
        misfits = [_test(job, probe, other.folder, job.folder) for other in others]
        apart = [] if others else list(job.folder.parents[1].glob(f"*/*/{probe.folder}/{MARKER}"))
        is_apart = any(marker.parents[2] != job.folder.parent for marker in apart)
        if (is_apart or (misfits and all(misfits))) and job.task.name not in self._left_out:
            self._left_out.add(job.task.name)
            # A misfit's advice is for a pair that was asked for.
            reason = str(misfits[0]).rpartition(". ")[0] if misfits else f"none is probed as {job.subject.condition}"
            notice(f"{job.task.name} is left out of the transfers, as no other task's probe fits it: {reason}.")
        for other in others if StageResult.read(own) else ():
            if other.subject.task not in self.tasks:
                try:
                    if Manifest.read(cache := other.folder.with_name("activations")) is None:  # a wiped scratch folder
                        raise Pruned(cache)
                    _test(job, probe, own, other.folder.parent)
                except Pruned:
                    notice(
                        f"the probe of {job.task.name} is not tested on {other.subject}, whose states are deleted. "
                        f"List {other.subject.task} among the study's tasks."
                    )


def _other_tasks(job: Job, stage: str) -> Iterator[StageResult]:
    """One fitted probe of each other task, under the job's condition: at the job's fold, or else at the first."""

    def is_alike(subject: Subject) -> bool:
        return subject.under(fold=job.task.fold).condition == job.subject.condition

    for folder in sorted(set(job.folder.parents[1].iterdir()) - {job.folder.parent}):
        results = (StageResult.read(marker.parent) for marker in folder.glob(f"*/{stage}/{MARKER}"))
        by_fold = {result.subject.setting.fold: result for result in results if result and is_alike(result.subject)}
        if by_fold:
            yield by_fold.get(job.task.fold, by_fold[min(by_fold)])


def _test(job: Job, probe: Probe, source: Path, target: Path) -> ComposeError | None:
    """Test the probe in `source` on the cache in `target`, unless that is done. Return why it does not fit, if so."""
    if Manifest.read(target / "activations") is None:
        return None
    cache, options = Activations.open(target, whole=False), placement(job.model.spec.device)
    work = ProbeWork(cache, replace(probe, source=str(source)), job.out, options, probe.memory_mb)
    try:
        if work.applies:
            runner.run(work if _has_overlap(work.folder) else replace(work, mode="test"), job.wandb)
    except Misfit as misfit:
        return misfit
    return None


def _has_overlap(folder: Path) -> bool:
    """Whether a transfer says which test items its probe was fitted on."""
    result = StageResult.read(folder)
    return result is not None and any(score.metric == SEEN_SHARE for score in result.scores)
