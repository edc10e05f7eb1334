"""The DataModule over a cache's shards."""

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from compose.activations import Activations
from compose.job.trainer import chunk_loader
from compose.targets import Quantity
from probes.items import Items, NumberItems
from probes.settings import MEMORY_MB


class ShardData(LightningDataModule):
    """The data module serves a cache to a `ProbeModule`. A batch only names layers, so none is read early."""

    together = 1
    """So many layers are fitted at once."""

    def __init__(self, cache: Activations, layers: list[int] | None = None, memory_mb: int = MEMORY_MB) -> None:
        super().__init__()
        subject = cache.manifest.subject
        self.cache, self.layers, self.memory_mb = cache, layers or cache.layers, memory_mb
        items = NumberItems if isinstance(subject.target, Quantity) else Items
        self.items = items(cache.items, subject.target, subject.metric)

    def train_dataloader(self) -> DataLoader:
        """Give the place of a fold, and as many of its layers as are fitted `together`."""
        together = self.together
        groups = [self.layers[start : start + together] for start in range(0, len(self.layers), together)]
        return chunk_loader([(fold, layers) for fold in range(len(self.items.folds)) for layers in groups])

    def val_dataloader(self) -> DataLoader:
        """Give one layer at a time."""
        return chunk_loader(self.layers)

    test_dataloader = val_dataloader


def layers_within(cache: Activations, memory_mb: int) -> int:
    """Count the layers that can be fitted together in so many megabytes. It is at least one."""
    rows, width = len(cache.items), cache.width
    # Beside its states, a layer holds its principal axes, for a moment twice.
    return max(1, min(len(cache.layers), memory_mb * 2**20 // (4 * width * (rows + 2 * min(rows, width)))))
