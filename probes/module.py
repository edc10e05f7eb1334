"""The LightningModule that fits and applies the probes."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import torch

from compose.loops.trainer import ChunkModule
from probes.fitting import Step
from probes.settings import Settings


class ProbeModule(ChunkModule):
    """A probe on each layer's standardised states, with its baselines and controls."""

    fit_step: Callable[[Step, torch.device], None]
    predict_layer: Callable[[int], pd.DataFrame]

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = Settings(**options)
        self.predictions: list[pd.DataFrame] = []

    def configure_optimizers(self) -> None:
        """None: each step solves its layers outright."""

    def training_step(self, batch: Step) -> None:
        self.fit_step(batch, self.device)

    def test_step(self, batch: int) -> None:
        self.predictions.append(self.predict_layer(batch))
