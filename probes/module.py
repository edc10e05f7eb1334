"""The LightningModule that fits, validates and tests an estimator on each layer of a cache."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule
from torch import Tensor
from torchmetrics import MeanSquaredError, MetricCollection
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score

from compose.activations.saved_probes import FoldProbes, validated
from compose.errors import ComposeError
from compose.estimators.fitting import State, best, converged, raw_logits, standardise
from compose.estimators.own_probes import own_estimator
from compose.estimators.solver import Centred
from compose.targets import Quantity
from probes.controls import control_task, online_code
from probes.data import ShardData
from probes.items import Fold, Index
from probes.settings import ProbeSettings

Refit = Callable[[Tensor], State]
"""Fits the same kind of probe to these targets of the first training rows, for the controls."""

_NEVER = -1e4


def class_metrics(classes: int, prefix: str) -> MetricCollection:
    """Make the metrics that a module logs. The stored scores come from `compose.statistics` instead."""
    # Only the first rank of a study fits probes, so a metric that waited for the others would wait for ever.
    accuracy = MulticlassAccuracy(classes, average="micro", validate_args=False, sync_on_compute=False)
    f1 = MulticlassF1Score(classes, average="weighted", validate_args=False, sync_on_compute=False)
    return MetricCollection({"accuracy": accuracy, "weighted_f1": f1}, prefix=prefix, compute_groups=False)


class ProbeModule(LightningModule):
    """A probe module holds a probe for each layer and fold of a `ShardData`. Its `estimator` fits them.

    Each split logs its accuracy and weighted F1: `test_accuracy/layer_5` at one layer, and `test_accuracy` at the
    layer that the validation items chose. The per-item rows gather in `tables`.
    """

    def __init__(self, settings: ProbeSettings) -> None:
        super().__init__()
        self.settings, self.automatic_optimization = settings, False
        self.probes: list[FoldProbes] = []
        self.source: Callable[[ProbeModule, int], pd.DataFrame] | None = None  # another task's probes, by layer
        self.tables: dict[str, dict[object, pd.DataFrame]] = defaultdict(dict)
        self._validation_logits: dict[tuple[int, int], Tensor] = {}

    def fit_layers(
        self, fold: Fold, layers: list[int], x: Tensor, y: Tensor, validation: Tensor
    ) -> Iterator[tuple[State, Refit | None]]:
        """Fit each layer's probe. `x` and `validation` are standardised states [layers, rows, width]."""
        rows = Centred(x)
        for at, states in enumerate(self.estimator.candidates(rows, y)):
            place = best(
                [self.items.judge(fold.validation, self(state, validation[at])) for state in states], self.items.slack
            )
            yield converged(states[place]), partial(self.estimator.refit, rows, layer=at, place=place)

    def forward(self, state: State, x: Tensor) -> Tensor:
        """Apply one probe to standardised states [rows, width], for logits [rows, outputs]."""
        return self.estimator.forward(state, x)

    def control_logits(self, refit: Refit, y: Tensor, x: Tensor) -> Tensor:
        """Refit a probe to a control's targets, and apply it to `x`. A class that they lack is never predicted."""
        (present, y), logits = y.unique(return_inverse=True), x.new_full([len(x), self.items.outputs], _NEVER)
        logits[:, present] = self(refit(y), x)[:, : len(present)].to(logits) if len(present) > 1 else 0
        return logits

    def new_metrics(self, prefix: str) -> MetricCollection:
        """Make the metrics that a split logs."""
        if isinstance(self.items.target, Quantity):
            return MetricCollection({"mean_squared_error": MeanSquaredError(sync_on_compute=False)}, prefix=prefix)
        return class_metrics(len(self.items.classes), prefix)

    def setup(self, stage: str) -> None:
        data: ShardData = self.trainer.datamodule  # type: ignore[attr-defined]
        self.cache, self.items, own = data.cache, data.items, self.settings.estimator
        self._held = data.memory_mb * 2**20
        self.estimator = own_estimator(own) if own else self.items.linear_estimator(self.settings.l2)
        self.at_layer, self.validation_metrics, self.test_metrics = (
            self.new_metrics(prefix) for prefix in ("", "validation_", "test_")
        )

    def configure_optimizers(self) -> None:
        """A probe module has no optimiser, as each step solves its layers outright."""

    def on_fit_start(self) -> None:
        self.items.check_trainable(self.cache.manifest.subject.task)
        self.probes = [FoldProbes() for _ in self.items.folds]

    def training_step(self, batch: tuple[int, list[int]]) -> None:
        """Fit some layers of one fold, with their controls, on a single copy of the states."""
        (place, layers), items, seed = batch, self.items, self.cache.manifest.subject.seed
        fold = items.folds[place]
        # Shuffled as they are read, so that a control's random part of the rows is a view.
        train = np.random.default_rng(seed).permutation(fold.train)
        x = self.states(layers, items.rows(np.concatenate([train, fold.validation])))
        y = items.targets(train).to(self.device)
        scales = standardise(x, len(y), keeps_angles=self.estimator.keeps_angles)
        fitted = self.fit_layers(fold, layers, x[:, : len(y)], y, x[:, len(y) :])
        for layer, states, scale, (state, refit) in zip(layers, x, scales, fitted, strict=True):
            logits = self._validation_logits[fold.number, layer] = self(state, states[len(y) :]).cpu()
            self.probes[place].by_layer[layer] = validated(state | scale, *items.judge(fold.validation, logits))
            if refit is None or isinstance(items.target, Quantity):  # the controls need classes
                continue
            learn = partial(self._learn, refit, states, train)
            if self.settings.control and len(train) > 2:
                self.tables["control"][place, layer] = control_task(items, train, learn, seed).assign(layer=layer)
            if self.settings.code_length:
                self.tables["code"][place, layer] = online_code(items, train, learn).assign(layer=layer)

    def on_train_epoch_end(self) -> None:
        self.trainer.should_stop = True  # a second epoch would find the same probes

    def validation_step(self, layer: int) -> None:
        """Predict each fold's validation items at one layer."""
        if not self.trainer.sanity_checking:
            self._record("validation", layer, self._predictions("validation", layer), self.validation_metrics)

    def test_step(self, layer: int) -> None:
        """Predict the test items at one layer. Under cross-validation, each is predicted by the fold that tests it."""
        rows = self.source(self, layer) if self.source else self._predictions("test", layer)
        self._record("test", layer, rows, self.test_metrics)

    def states(self, layers: list[int], rows: Index) -> Tensor:
        """Read [layers, rows, width] for fitting. On a CPU, a layer of more than `memory_mb` stays on the disk."""
        return self.cache.take(layers, rows, self._held if self.device.type == "cpu" else np.inf).to(self.device)

    def held_out_states(self, layer: int, rows: Index) -> Tensor:
        """Read [rows, width] on the CPU. They are read only once, so fewer are held."""
        return self.cache.take([layer], rows, self._held / 8)[0]

    def logits(self, state: State, x: Tensor) -> Tensor:
        """Apply one probe to raw states [rows, width], for logits [rows, outputs]."""
        return raw_logits(self, state, x)

    def logits_at(self, states: Sequence[State], layer: int, rows: Index) -> Tensor:
        """Apply some probes of a layer to these rows of the cache, for logits [probes, rows, outputs]."""
        x = self.held_out_states(layer, rows)
        return torch.stack([self.logits(state, x) for state in states])

    def keep_best(self, place: int, layer: int, states: Sequence[State]) -> None:
        """Let the validation items of the fold at this place choose among a layer's finished probes."""
        fold, states = self.items.folds[place], [{name: value.cpu() for name, value in one.items()} for one in states]
        offered = self.logits_at(states, layer, self.items.rows(fold.validation))
        at = best(judged := [self.items.judge(fold.validation, logits) for logits in offered], self.items.slack)
        self._validation_logits[fold.number, layer] = offered[at]
        self.probes[place].by_layer[layer] = validated(converged(states[at]), *judged[at])

    def _learn(self, refit: Refit, x: Tensor, train: Index, labels: Index, stop: int) -> Tensor:
        items, later = self.items, train[len(labels) : stop]
        y = items.targets(train[: len(labels)], labels).to(x.device)
        return items.by_item(self.control_logits(refit, y, x[len(y) : len(y) + items.sizes[later].sum()]), later)

    def _predictions(self, split: str, layer: int) -> pd.DataFrame:
        items, parts = self.items, []
        for fold, probes in zip(items.folds, self.probes, strict=True):
            if layer not in probes.by_layer:
                raise ComposeError("the --trainer options did not fit each layer. Remove those on batches.")
            index = getattr(fold, split)
            logits = self._validation_logits.pop((fold.number, layer), None) if split == "validation" else None
            if logits is None:
                logits = self.logits_at([probes.by_layer[layer]], layer, items.rows(index))[0]
            rows = items.predicted(index, items.by_item(logits, index))
            if fold.number >= 0:  # a validation item is tested by another fold than the one that it serves
                rows = rows.assign(cv_fold=fold.number)
            parts.append(rows.assign(layer=layer, chosen=layer == probes.best_layer))
        return pd.concat(parts).sort_index()

    def _record(self, split: str, layer: int, rows: pd.DataFrame, metrics: MetricCollection) -> None:
        self.tables[split][layer] = rows
        pairs = torch.tensor(rows[["prediction", "label"]].to_numpy(), device=self.device)
        found = self.at_layer(*pairs.T)
        self.log_dict({f"{split}_{name}/layer_{layer}": value for name, value in found.items()}, batch_size=len(rows))
        if len(chosen := pairs[rows["chosen"].tolist()]):
            metrics.update(*chosen.T)
            self.log_dict(metrics, batch_size=len(chosen))
