"""Linear probes of a model's errors at each position and layer, among which the validation items choose."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import pad

from compose.activations import Activations
from compose.activations.answers import POSITIONS
from compose.activations.saved_probes import FoldProbes, validated
from compose.errors import stop_if_asked
from compose.estimators.fitting import State, best, converged
from compose.job.trainer import progress_bar
from probes.errors.answers import ErrorItems
from probes.items import Fold
from probes.memory import within_memory


@dataclass(frozen=True)
class ErrorProbes:
    """The fitted probes, and what they predict."""

    folds: list[FoldProbes]
    """Each layer's probe reads both positions' states side by side, and has no weight on the one not chosen."""
    rows: pd.DataFrame
    """The validation and test items of each fold, at each `position` and `layer`. One of those is `chosen`."""


def fit_probes(
    caches: Sequence[Activations], items: ErrorItems, l2: Sequence[float], device: str, title: str
) -> ErrorProbes:
    """Fit each fold's probes on the states in `caches`, which may be another model's. One layer is held at a time."""
    return within_memory(
        lambda _, on_cpu: _fit_probes(caches, items, l2, "cpu" if on_cpu else device, title), 1, device == "cpu", title
    )


def _fit_probes(
    caches: Sequence[Activations], items: ErrorItems, l2: Sequence[float], device: str, title: str
) -> ErrorProbes:
    for cache in caches:
        cache.check_whole()
    layers, found, tables = caches[0].layers, {}, {}
    with progress_bar(title, len(caches) * len(layers)) as bar:
        for (position, cache), layer in product(enumerate(caches), layers):
            stop_if_asked()
            x = cache.take([layer], pd.Index(cache.items["item"]).get_indexer(items.table["item"]))[0].to(device)
            for fold in items.folds:
                state, logits = fit_fold(x, items, fold, l2)
                found[fold.number, position, layer] = _side_by_side(state, position)
                tables[fold.number, position, layer] = items.held_out(fold, logits)
            bar.update()
    folds, chosen = [], set()
    for fold in items.folds:
        offered = {layer: [found[fold.number, at, layer] for at in range(len(caches))] for layer in layers}
        probes = FoldProbes(
            {k: min(states, key=lambda s: float(s["validation_loss"])) for k, states in offered.items()}
        )
        folds.append(probes)
        chosen.add((fold.number, int(probes.by_layer[probes.best_layer]["position"]), probes.best_layer))
    parts = [
        rows.assign(position=POSITIONS[key[1]], layer=key[2], chosen=key in chosen) for key, rows in tables.items()
    ]
    return ErrorProbes(folds, pd.concat(parts, ignore_index=True))


def fit_fold(x: Tensor, items: ErrorItems, fold: Fold, l2: Sequence[float]) -> tuple[State, Tensor]:
    """Fit a logistic regression on features [items, width], and return it with its logits [held-out items, 2].

    The loss chooses the strength. AUROC would not care how sure a probe is, but its probabilities are what a user
    gets, and under cross-validation those of all folds are ranked together.
    """
    offered = items.offered(fold, x, l2)
    losses = [items.judge(fold.validation, logits[: len(fold.validation)])[1] for _, logits in offered]
    judged = [(-loss, loss) for loss in losses]
    state, logits = offered[place := best(judged)]
    return validated(converged(state), *judged[place]), logits


def _side_by_side(state: State, position: int) -> State:
    width = len(state["mean"])
    around = position * width, (len(POSITIONS) - 1 - position) * width
    widened = {name: pad(state[name], around) for name in ("mean", "inverse_std", "weight")}
    return state | widened | {"position": torch.tensor(position)}
