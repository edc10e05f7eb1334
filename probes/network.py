"""A user's own probe: any `nn.Module`, trained on minibatches until the validation loss stops falling."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from math import inf
from pkgutil import resolve_name
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.callbacks import EarlyStopping
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

from compose.errors import ComposeError, first_line
from compose.loops.trainer import chunk_loader, quiet_trainer
from compose.storage import fingerprint
from probes.learner import Fitted, Problem, State

_PREFIX = "network."
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Training:
    """How a probe of your own is trained, with AdamW.

    Args:
        learning_rate: The step size.
        weight_decay: AdamW's decay of the weights.
        batch_size: Rows in a minibatch.
        max_epochs: The most passes over the training rows.
        patience: Training stops after this many epochs without a lower validation loss, and keeps the best epoch.
    """

    learning_rate: float = 1e-3
    weight_decay: float = 1e-2
    batch_size: int = 64
    max_epochs: int = 100
    patience: int = 5


@dataclass(frozen=True)
class Network:
    name: str
    class_path: str
    init_args: dict[str, Any]
    training: Training
    seed: int
    trainer_options: Mapping[str, Any]

    def __post_init__(self) -> None:
        own = self.training
        if min(own.batch_size, own.max_epochs, own.patience) < 1 or own.learning_rate <= 0 or own.weight_decay < 0:
            raise ComposeError(f"the probe's training is {asdict(own)}. Give positive numbers.")
        if self.trainer_options.get("max_epochs", 1) != 1:
            raise ComposeError("--trainer.max_epochs does not apply to a probe. Set --model.training.max_epochs.")

    @property
    def settings(self) -> dict[str, Any]:
        try:  # the whole module, for the constants and functions that the class uses
            code = fingerprint([inspect.getsource(inspect.getmodule(self._class) or self._class)])
        except (OSError, TypeError):  # compiled, or typed into an interpreter
            code = ""
        network = {"class_path": self.class_path, "init_args": self.init_args, "code": code}
        return {"network": network, "training": asdict(self.training)}

    def fit(self, problem: Problem) -> list[Fitted]:
        return [
            Fitted(
                self._train(x, problem.y, problem.outputs, validation, lambda logits: problem.judge(logits)[1]),
                partial(self._refit, x, problem.outputs),
            )
            for x, validation in zip(problem.train, problem.validation, strict=True)
        ]

    def logits(self, state: State, x: Tensor) -> Tensor:
        with torch.random.fork_rng(devices=[]):
            network = self.build(x.shape[1], int(state["outputs"]))
        try:
            network.load_state_dict({key.removeprefix(_PREFIX): state[key] for key in state if key.startswith(_PREFIX)})
        except RuntimeError:
            raise ComposeError(
                f"the saved weights do not fit {self.class_path} as it is built now. Run `probes fit` again; "
                "the class must have the same parameters each time that it is built."
            ) from None
        return _applied(network, x, x.device)

    def build(self, width: int, outputs: int) -> nn.Module:
        """A fresh network, which has been tried on two rows."""
        kind = self._class
        try:
            network = kind(width, outputs, **self.init_args)
            shape = _applied(network, torch.zeros(2, width), torch.device("cpu")).shape
        except Exception as error:  # the user's code may raise anything
            raise ComposeError(
                f"{self.class_path}({width}, {outputs}, **{self.init_args}) failed: {first_line(error)}. "
                "A probe is built from the width, the number of classes and its `init_args`, and maps "
                "[rows, width] to [rows, classes]."
            ) from None
        if shape != (2, outputs):
            raise ComposeError(f"{self.class_path} gives {list(shape)} for two rows. Return logits [2, {outputs}].")
        if not any(parameter.requires_grad for parameter in network.parameters()):
            raise ComposeError(f"{self.class_path} has no parameters to train. Choose another class_path.")
        return network

    @cached_property
    def _class(self) -> type[nn.Module]:
        try:
            found = resolve_name(self.class_path)
        except (ImportError, AttributeError, ValueError, SyntaxError) as error:
            raise ComposeError(
                f"the probe {self.class_path} cannot be imported ({first_line(error)}). "
                "Write it as module.Class, with the module in the working directory or installed."
            ) from None
        if not (isinstance(found, type) and issubclass(found, nn.Module)):
            raise ComposeError(f"{self.class_path} is not a subclass of torch.nn.Module. Choose one that is.")
        return found

    def _refit(self, x: Tensor, outputs: int, y: Tensor) -> State:
        n = len(y) - max(1, len(y) // 10)  # the rest decide when to stop
        return self._train(x[:n], y[:n], outputs, x[n : len(y)], lambda logits: cross_entropy(logits, y[n:]).item())

    def _train(self, x: Tensor, y: Tensor, outputs: int, validation: Tensor, loss: Callable[[Tensor], float]) -> State:
        rows, size = TensorDataset(x, y), self.training.batch_size
        order = RandomSampler(rows, generator=torch.Generator().manual_seed(self.seed))
        # Batch normalisation cannot train on a last batch of one row.
        batches = BatchSampler(order, size, drop_last=len(x) > size and len(x) % size == 1)
        stop = EarlyStopping("validation_loss", patience=self.training.patience)
        options = dict(self.trainer_options) | {"max_epochs": self.training.max_epochs}
        with torch.random.fork_rng(), quiet_trainer(None, options, stop) as trainer:
            torch.manual_seed(self.seed)
            module = _Trained(self.build(x.shape[1], outputs), self.training, validation, loss)
            trainer.fit(module, DataLoader(rows, sampler=batches, batch_size=None), chunk_loader([0]))
        if not module.best:
            raise ComposeError(f"{self.class_path} never had a finite validation loss. Lower the learning_rate.")
        return module.best | {"outputs": torch.tensor(outputs), "epoch": torch.tensor(module.best_epoch)}


class _Trained(LightningModule):
    def __init__(
        self, network: nn.Module, training: Training, validation: Tensor, loss: Callable[[Tensor], float]
    ) -> None:
        super().__init__()
        self.network, self.settings, self.validation, self.loss = network.train(), training, validation, loss
        self.best: State = {}
        self.best_loss, self.best_epoch = inf, 0

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            self.parameters(), self.settings.learning_rate, weight_decay=self.settings.weight_decay
        )

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, _: int) -> None:
        """All validation rows in one step, since an item's candidates are judged together."""
        loss = self.loss(_applied(self.network, self.validation, self.device))
        self.log("validation_loss", loss, batch_size=1)
        if loss < self.best_loss:
            self.best_loss, self.best_epoch = loss, self.current_epoch + 1
            self.best = {key: value.to("cpu", copy=True) for key, value in self.state_dict().items()}


@torch.no_grad()
def _applied(network: nn.Module, x: Tensor, device: torch.device) -> Tensor:
    network.to(device).eval()
    return torch.cat([network(part.to(device)).cpu() for part in x.split(_ROWS_AT_ONCE)])
