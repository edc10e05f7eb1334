"""The DataModule over a run's shards."""

from functools import cached_property
from pathlib import Path

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from compose.activations import Activations, Manifest
from compose.activations.manifest import MANIFEST
from compose.errors import ComposeError
from compose.loops.trainer import chunk_loader
from compose.models.families import ModelChoice, identified
from probes.fitting import Step
from probes.items import Items


class ShardData(LightningDataModule):
    """Which caches are probed, and how much of one is held at a time."""

    def __init__(
        self,
        task: str | None = None,
        model: str | None = None,
        activations: Path | None = None,
        memory_mb: int = 512,
    ) -> None:
        """
        Args:
            task: Only the run's caches of the task with this name.
            model: Only the run's caches of this model.
            activations: One cache folder, whatever its task, in place of the run's.
            memory_mb: Layers are fitted together up to this many megabytes of states, and at least one at a time.
        """
        super().__init__()
        self.task, self.model, self.activations, self.memory_mb = task, model, activations, memory_mb
        self.cache: Activations

    def caches(self, out: Path | None) -> list[Activations]:
        if self.activations is not None:
            return [Activations.open(self.activations, whole=False)]
        if out is None:
            raise ComposeError("no run folder is given. Add --out runs/NAME, or --data.activations DIR.")
        model = self.model and identified(ModelChoice(self.model)).name
        folders = [file.parent for file in sorted(out.glob(f"*/*/*/activations/{MANIFEST}"))]
        subjects = {folder: manifest.subject for folder in folders if (manifest := Manifest.read(folder))}
        chosen = [f for f, s in subjects.items() if self.task in (None, s.task) and model in (None, s.model)]
        if not chosen:
            has = f" It has: {', '.join(map(str, subjects.values()))}." if subjects else ""
            wanted = "".join(f" of {name}" for name in (self.model, self.task) if name)
            raise ComposeError(f"{out} has no activations{wanted}.{has} Run `python -m extract` first.")
        return [Activations.open(folder, whole=False) for folder in chosen]

    def over(self, cache: Activations) -> "ShardData":
        data = ShardData(memory_mb=self.memory_mb)
        data.cache = cache
        return data

    @cached_property
    def items(self) -> Items:
        return Items.of(self.cache)

    def steps(self) -> list[Step]:
        """A step names the layers that are solved together, and reads them when its turn comes."""
        layers, rows = self.cache.layers, len(self.cache.items)
        # Beside its states, a layer holds its principal axes, for a moment twice.
        together = max(1, self.memory_mb * 2**20 // (4 * self.cache.width * (rows + 2 * min(rows, self.cache.width))))
        starts = range(0, len(layers), together)
        return [Step(fold, layers[start : start + together]) for fold in self.items.folds for start in starts]

    def train_dataloader(self) -> DataLoader:
        return chunk_loader(self.steps())
