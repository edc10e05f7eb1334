"""Probing as a stage: probes for a choice task, the cosine test for a similarity task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch

from compose.activations import Activations, Manifest
from compose.job import Cost, Job, Stage, Work
from compose.results.layout import folder_name
from compose.results.stage_files import withdraw
from compose.tasks import Task
from compose.tasks.checks import check_classes
from probes import unprobed
from probes.items import Items
from probes.network import NetworkProbe
from probes.settings import MEMORY_MB, ProbeSettings
from probes.transfer import check_planned, fitted_sources
from probes.work import ProbeWork, probe_module, reads, unsuited


def default_accelerator() -> str:
    """Choose CUDA or the CPU, as Apple's GPUs have no eigendecomposition."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def fitting_device(device: str) -> str:
    """Fit on the model's device, or on the CPU if that is no CUDA device."""
    chosen = default_accelerator() if device == "auto" else device
    return chosen if chosen.startswith("cuda") else "cpu"


def placement(device: str) -> dict[str, Any]:
    """Give the trainer's options for fitting beside a model on this device."""
    kind, _, index = fitting_device(device).partition(":")
    return {"accelerator": "cuda", "devices": [int(index or 0)]} if kind == "cuda" else {"accelerator": "cpu"}


@dataclass(frozen=True)
class Probe(ProbeSettings, Stage):
    """This stage of a study probes the job's cached hidden states.

    Args:
        memory_mb: Layers are fitted together up to this many megabytes. On a CPU, a larger one streams.
    """

    memory_mb: int = MEMORY_MB

    @property
    def folder(self) -> str:  # type: ignore[override]
        if self.source is None:
            return f"probes{self.suffix}"
        task = next((result.subject.task for result in fitted_sources(self)), self.source)
        return f"transfer-{folder_name(task)}{self.suffix}"

    @property
    def control_for(self) -> Literal["probes"] | None:  # type: ignore[override]
        return "probes" if self.fits_probes else None

    @property
    def fits_probes(self) -> bool:  # type: ignore[override]
        return self.source is None

    def work(self, job: Job) -> Iterator[Work]:
        is_control, folder = job.subject.setting.random_weights, job.folder / "activations"
        if not job.task.is_probed:
            if self.baselines and self.fits_probes and not is_control and unprobed.has_baseline(job.task):
                yield unprobed.CandidatesBaseline(job)
        elif Manifest.read(folder) is not None:
            cache, options = Activations.open(folder, whole=False), placement(job.model.spec.device)
            # The untrained model is itself a baseline, and the trained one's result has the others.
            settings = replace(self, baselines=False, control=False, code_length=False) if is_control else self
            if (work := ProbeWork(cache, settings, job.out, options, self.memory_mb, job.alias)).applies:
                yield work

    def run(self, job: Job) -> None:
        if job.task.is_probed:
            withdraw(job.folder / unprobed.FOLDER)  # from when it was not
        super().run(job)

    def omissions(self, job: Job) -> Iterator[str]:
        if job.task.is_probed and (reason := self._unsuited(job.task)) and not job.subject.setting.random_weights:
            yield f"the {self.method} probe is skipped, because {reason}"

    def reads_tokens(self, job: Job) -> bool:
        return reads(self) == "tokens" and not self._unsuited(job.task)

    def check_task(self, task: Task, earlier: Sequence[Task], out: Path) -> None:
        if self.source not in (None, task.name) and task.spec.trains_probe:
            check_planned(self, task, earlier, out)
        else:
            check_classes(task)

    def cost(self, job: Job) -> Cost:
        task = job.task
        if task.spec.trains_probe:
            items = Items(task.items, task.target, task.metric)
            if self.source is None:
                items.check_trainable(task.name)
            if isinstance(module := probe_module(self, {}, False), NetworkProbe):
                module.network.build(job.model.checkpoint.width, items.outputs)
        return Cost()

    def _unsuited(self, task: Task) -> str | None:
        return unsuited(self, task.target, task.items)
