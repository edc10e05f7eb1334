"""Probing as a stage: probes for a choice task, the cosine test for a similarity task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from compose.activations import Activations, Manifest
from compose.job import Cost, Job
from compose.results.layout import folder_name
from compose.tasks import Task
from probes.data import ShardData
from probes.items import Items
from probes.network import Network
from probes.probing import Probing
from probes.settings import Settings
from probes.transfer import check_planned


def default_accelerator() -> str:
    """CUDA or the CPU: Apple's GPUs have no eigendecomposition."""
    return "cuda" if torch.cuda.is_available() else "cpu"


def placement(device: str) -> dict[str, Any]:
    """The trainer's options for fitting on the model's device, or on the CPU if that is no CUDA device."""
    kind, _, index = (default_accelerator() if device == "auto" else device).partition(":")
    return {"accelerator": "cuda", "devices": [int(index or 0)]} if kind == "cuda" else {"accelerator": "cpu"}


@dataclass(frozen=True)
class Probe(Settings):
    """Probes the job's cached hidden states.

    Args:
        memory_mb: Layers are fitted together up to this many megabytes of states.
    """

    memory_mb: int = 512

    @property
    def folder(self) -> str:
        own = "" if self.network is None else f"-{self.learner(0, {}).name}"
        return f"probes{own}" if self.source is None else f"transfer-{folder_name(self.source)}{own}"

    @property
    def runs_on_control(self) -> bool:
        return self.source is None

    def run(self, job: Job) -> None:
        folder = job.folder / "activations"
        if not job.task.is_probed or Manifest.read(folder) is None:
            return
        data = ShardData(memory_mb=self.memory_mb).over(Activations.open(folder, whole=False))
        probing = Probing(data, self, job.out, job.wandb, placement(job.model.spec.device))
        if probing.applies and not probing.keep_if_current():
            probing.run(fit=True)

    def check_task(self, task: Task, earlier: Sequence[Task], out: Path) -> None:
        if self.source not in (None, task.name) and task.spec.trains_probe:
            own = "" if self.network is None else f"-{self.learner(task.seed, {}).name}"
            check_planned(str(self.source), f"probes{own}", task, earlier, out)

    def cost(self, job: Job) -> Cost:
        task = job.task
        if task.spec.trains_probe:
            items = Items(task.items, task.classes, task.metric, task.kind)
            if self.source is None:
                items.check_trainable(task.name)
            if isinstance(learner := self.learner(task.seed, {}), Network):
                learner.build(job.model.checkpoint.width, items.outputs)
        return Cost()
