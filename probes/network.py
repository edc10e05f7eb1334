"""A user's own probe: any `nn.Module`, trained on minibatches until the validation loss stops falling."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import partial
from math import inf
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset
from torchmetrics import MeanMetric

from compose.errors import ComposeError
from compose.estimators.fitting import State
from compose.estimators.own_probes import PREFIX, Network, applied
from compose.estimators.user_classes import user_class
from compose.job.trainer import chunk_loader, quiet_trainer
from probes.items import Fold, Items
from probes.module import ProbeModule, Refit, class_metrics
from probes.settings import ProbeSettings, Training


class NetworkModule(LightningModule):
    """A network module trains a layer's network, or its control, and keeps the epoch of lowest validation loss."""

    def __init__(self, network: nn.Module, settings: Training, items: Items, layer: int, control: bool) -> None:
        super().__init__()
        self.network, self.settings, self.items, self.layer, self.control = network, settings, items, layer, control
        self.metrics = class_metrics(items.outputs if control else len(items.classes), "validation_")
        self.train_loss = MeanMetric(nan_strategy="disable", sync_on_compute=False)
        self.best: State = {}
        self.best_loss = inf

    def configure_optimizers(self) -> torch.optim.Optimizer:
        settings = self.settings
        return torch.optim.AdamW(self.parameters(), settings.learning_rate, weight_decay=settings.weight_decay)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        """Compute the loss of a minibatch of standardised states and their targets."""
        loss = cross_entropy(self.network(batch[0]), batch[1])
        self.train_loss.update(loss.detach())
        return loss

    def on_train_epoch_end(self) -> None:
        self.log("train_loss", self.train_loss)  # at every step, logging would cost a third as much as training

    def validation_step(self, batch: list[Tensor]) -> None:
        """Score all validation rows at once, since an item's candidates are judged together."""
        logits, labels = applied(self.network, batch[0]), batch[1].cpu()
        logits = logits if self.control else self.items.by_item(logits, batch[2].cpu().numpy())
        loss = cross_entropy(logits, labels).item()
        self.metrics.update(logits.argmax(dim=1).to(self.device), batch[1])
        self.log_dict({"validation_loss": loss, "layer": float(self.layer), "control": float(self.control)})
        self.log_dict(self.metrics)
        if loss < self.best_loss:
            weights = {key: value.to("cpu", copy=True) for key, value in self.network.state_dict(prefix=PREFIX).items()}
            self.best, self.best_loss = weights | {"epoch": torch.tensor(self.current_epoch + 1)}, loss


class NetworkProbe(ProbeModule):
    """A network probe fits a `NetworkModule` for each layer, each under its own trainer with the `trainer_options`."""

    def __init__(self, settings: ProbeSettings, trainer_options: Mapping[str, Any] | None = None) -> None:
        super().__init__(settings)
        self.trainer_options, self.network = dict(trainer_options or {}), Network(settings.network or {})
        if self.trainer_options.get("max_epochs", 1) != 1:
            raise ComposeError("--trainer.max_epochs does not apply to a probe. Set --model.training.max_epochs.")
        self.module_class = user_class(settings.module, NetworkModule) if settings.module else NetworkModule

    def fit_layers(
        self, fold: Fold, layers: list[int], x: Tensor, y: Tensor, validation: Tensor
    ) -> Iterator[tuple[State, Refit]]:
        labels = torch.tensor(self.items.labels[fold.validation], dtype=torch.long)
        index = torch.tensor(fold.validation)
        for layer, states, held in zip(layers, x, validation, strict=True):
            yield self._train(layer, False, states, y, [held, labels, index]), partial(self._refit, layer, states)

    def forward(self, state: State, x: Tensor) -> Tensor:
        return self.network.forward(state, x)

    def control_logits(self, refit: Refit, y: Tensor, x: Tensor) -> Tensor:
        return self(refit(y), x)  # a network has every output, whichever classes it meets

    def _refit(self, layer: int, x: Tensor, y: Tensor) -> State:
        n = len(y) - max(1, len(y) // 10)  # the rest decide when to stop
        return self._train(layer, True, x[:n], y[:n], [x[n : len(y)], y[n:]])

    def _train(self, layer: int, control: bool, x: Tensor, y: Tensor, validation: list[Tensor]) -> State:
        training, seed, outputs = self.settings.training, self.cache.manifest.subject.seed, self.items.outputs
        rows, size = TensorDataset(x, y), training.batch_size
        order = RandomSampler(rows, generator=torch.Generator().manual_seed(seed))
        # Batch normalisation cannot train on a last batch of one row.
        batches = BatchSampler(order, size, drop_last=len(x) > size and len(x) % size == 1)
        stop = EarlyStopping("validation_loss", patience=training.patience)
        callbacks = deepcopy(self.trainer_options.get("callbacks"))  # or one would carry a layer's state to the next
        options = self.trainer_options | {"max_epochs": training.max_epochs, "callbacks": callbacks}
        with torch.random.fork_rng(), quiet_trainer(None, options, stop) as trainer:
            torch.manual_seed(seed)
            network = self.network.build(x.shape[1], outputs).train()
            module = self.module_class(network, training, self.items, layer, control)
            trainer.fit(module, DataLoader(rows, sampler=batches, batch_size=None), chunk_loader([validation]))
        if not module.best:
            raise ComposeError(f"{self.network.path} never had a finite validation loss. Lower the learning_rate.")
        return module.best | {"outputs": torch.tensor(outputs)}
