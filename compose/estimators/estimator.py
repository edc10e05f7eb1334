"""The contract of a probe. A subclass writes `solve`, and is then a scikit-learn estimator that a study can fit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn import model_selection
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from compose.errors import ComposeError
from compose.estimators.fitting import State, best, converged, fitting_on, linear, raw_logits, standardise
from compose.estimators.solver import Centred

_TAKEN = {"mean", "inverse_std", "validation_score", "validation_loss", "layers", "best_layer"}
"""A saved probe has these beside its parameters."""


class Estimator(BaseEstimator, ABC):
    """An estimator takes arrays or tensors of one layer [n, width] or of several [n, layers, width].

    Args:
        cv: How `fit` holds rows out: a number of folds, a scikit-learn splitter, or a list of (train, held-out) rows.
    """

    cv: Any = 5
    reads: ClassVar[Literal["states", "pairs", "tokens"]] = "states"
    """What a row is: a pooled state, the two states of a contrast pair side by side, or a text's token states."""
    keeps_angles: ClassVar[bool] = False
    """Whether `solve` gets the features divided by one number, and not each by its own standard deviation."""

    def __init__(self, cv: Any = 5) -> None:
        self.cv = cv

    @abstractmethod
    def solve(self, rows: Centred, y: Tensor) -> Iterable[list[State]]:
        """Give the candidates for each layer of `rows.x`, which is standardised, [layers, n, width] and read-only.

        `y` has every class from 0 up, or numbers. Held-out rows choose among the candidates, such as one a strength.
        """

    def forward(self, state: State, x: Any) -> Tensor:
        """Turn standardised rows [n, width] into logits [n, classes], or numbers [n, 1]."""
        return linear(state, x)

    def logits(self, state: State, x: Any) -> Tensor:
        """Apply a finished probe to one layer's rows, which are not standardised."""
        return raw_logits(self.forward, state, x)

    def refit(self, rows: Centred, y: Tensor, layer: int, place: int) -> State:
        """Fit one of a layer's candidates again, for a control that gives other targets to the first rows."""
        return self.candidates(Centred(rows.x[layer, None, : len(y)]), y)[0][place]

    def candidates(self, rows: Centred, y: Tensor) -> list[list[State]]:
        """Solve, and refuse what would be saved or scored wrongly."""
        name, shape = type(self).__name__, (1, int(y.max()) + 1 if is_classifier(self) else 1)
        found = list(self.solve(rows, y))
        if len(found) != len(rows.x) or not all(isinstance(states, list) and states for states in found):
            raise ComposeError(f"{name}.solve must give a list of one or more candidates for each layer.")
        for x, states in zip(rows.x, found, strict=True):
            for state in states:
                if not isinstance(state, dict) or not all(isinstance(value, Tensor) for value in state.values()):
                    raise ComposeError(f"a candidate of {name} cannot be saved. Make it a dict of tensors.")
                if taken := _TAKEN & state.keys():
                    raise ComposeError(f'{name} has a parameter "{min(taken)}", as every probe has. Rename it.')
                if (logits := self.forward(state, x[:1])).shape != shape or not logits.isfinite().all():
                    raise ComposeError(f"{name} gives {logits.tolist()} for one row. Give {list(shape)} finite values.")
        return [[{key: value.detach() for key, value in state.items()} for state in states] for states in found]

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Fit on all rows, and keep the layer and candidate of lowest held-out loss. No fold splits one of `groups`."""
        x = self._layers(X, reset=True)
        y, groups = self._labels(x[0], y, groups)
        with fitting_on(x.device):
            offered = self._offered(x, y, np.arange(len(y)))
            place = best(self._cross_validated(x, y, groups)) if len(offered) > 1 else 0
        self.layer_, state = offered[place]
        self.state_ = {name: value.to("cpu", copy=True) for name, value in converged(state).items()}
        return self

    def _labels(self, rows: Any, y: Any, groups: Any) -> tuple[NDArray, NDArray | None]:
        check_consistent_length(rows, y := column_or_1d(_numpy(y), warn=True), groups := _numpy(groups))
        return self._targets(check_array(y, ensure_2d=False, dtype=None, input_name="y")), groups

    @abstractmethod
    def _targets(self, y: NDArray) -> NDArray:
        """Turn the user's labels into what `solve` takes."""

    @abstractmethod
    def _loss(self, logits: Tensor, y: Tensor) -> Tensor:
        """The mean loss, by which held-out rows choose."""

    def _offered(self, x: Tensor, y: NDArray, train: NDArray) -> list[tuple[int, State]]:
        x = x.index_select(1, torch.tensor(train, device=x.device))  # a copy, so the user's rows stay as they are
        scales = standardise(x, len(y), one_unit=False, keeps_angles=self.keeps_angles)
        found = self.candidates(Centred(x), torch.tensor(y, device=x.device))
        return [(layer, state | scales[layer]) for layer, states in enumerate(found) for state in states]

    def _cross_validated(self, x: Tensor, y: NDArray, groups: NDArray | None) -> list[tuple[float, float]]:
        losses = []
        for train, held in self._splits(y, groups):
            targets = y
            if is_classifier(self):  # a class that a fold cannot learn says nothing of which candidate is best
                known = np.unique(y[train])
                held, targets = held[np.isin(y[held], known) & (len(known) > 1)], known.searchsorted(y)
            if len(held):
                right, offered = torch.tensor(targets[held], device=x.device), self._offered(x, targets[train], train)
                logits = (self.logits(state, x[layer, held]).double() for layer, state in offered)
                losses.append([self._loss(one, right).item() * len(held) for one in logits])
        if not losses:
            raise ComposeError("no held-out row has a class that the other rows teach. Give more rows or groups.")
        return [(0, total) for total in np.sum(losses, axis=0)]

    def _splits(self, y: NDArray, groups: NDArray | None) -> Iterator[tuple[NDArray, NDArray]]:
        rows = np.arange(len(y))
        units = rows if groups is None else np.unique(groups, return_inverse=True)[1]
        for train, held in self._splitter(y, groups).split(rows, y, groups):
            if np.isin(units[held], units[train]).any():
                raise ComposeError("`cv` holds out rows or groups that it also trains on. Keep the two apart.")
            yield rows[train], rows[held]

    def _splitter(self, y: NDArray, groups: NDArray | None) -> Any:
        if not isinstance(self.cv, int | np.integer):
            return model_selection.check_cv(self.cv)
        kinds = model_selection.KFold, model_selection.GroupKFold
        most = len(y if groups is None else np.unique(groups))
        if is_classifier(self):
            kinds = model_selection.StratifiedKFold, model_selection.StratifiedGroupKFold
            most = min(most, np.bincount(y).max())
        if most < 2:
            raise ComposeError("1 sample, 1 group or 1 row a class leaves nothing to hold out. Give more.")
        return kinds[groups is not None](min(self.cv, most), shuffle=True, random_state=0)

    def _layers(self, X: Any, reset: bool) -> Tensor:
        """Check the rows, and view them as [layers, n, width]."""
        if isinstance(X, Tensor):
            x = X.detach() if X.is_cuda else X.detach().cpu()  # other devices have no eigendecomposition
        else:
            floats = [np.float64, np.float32, np.float16]
            x = torch.from_numpy(check_array(X, dtype=floats, allow_nd=True, order="C", force_writeable=True))
        if x.ndim not in (2, 3) or not x.numel():
            raise ComposeError(f"X must be [n, width] or [n, layers, width], not {list(x.shape)}.")
        if not x.isfinite().all():
            raise ComposeError("X holds NaN or infinity. Remove those rows.")
        if reset:
            self.row_shape_ = list(x.shape[1:])
        elif list(x.shape[1:]) != self.row_shape_ and max(x.ndim - 1, len(self.row_shape_)) > 1:
            raise ComposeError(f"a row of X is {list(x.shape[1:])}. Give {self.row_shape_}, as in `fit`.")
        validate_data(self, X if hasattr(X, "columns") else x, reset=reset, skip_check_array=True)
        return (x if x.dtype == torch.float64 else x.float()).reshape(len(x), -1, x.shape[-1]).transpose(0, 1)

    def _logits(self, X: Any) -> NDArray:
        check_is_fitted(self, "state_")
        x = self._layers(X, reset=False)[self.layer_].to(self.state_["mean"])
        with torch.autocast("cpu", enabled=False):
            return self.logits(self.state_, x).numpy()

    def _hyperplanes(self) -> tuple[NDArray, NDArray]:
        """The weights [outputs, width] and biases [outputs] on the scale that the rows were given in."""
        if type(self).forward is not Estimator.forward:
            raise AttributeError(f"{type(self).__name__} is not linear.")
        weight = self.state_["weight"] * self.state_["inverse_std"]
        return weight.numpy(), (self.state_["bias"] - weight.double() @ self.state_["mean"].double()).numpy()


class Classifier(ClassifierMixin, Estimator):
    """An estimator of classes. With two, its scores and weights are the second's less the first's."""

    def decision_function(self, X: Any) -> NDArray:
        """Return the logits [n, classes], or with two classes the log-odds [n]."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> NDArray:
        """Return the probabilities [n, classes], in the order of `classes_`."""
        return softmax(self._logits(X), axis=1)

    def predict(self, X: Any) -> NDArray:
        """Return the likeliest label of each row."""
        places = self._logits(X).argmax(axis=1)
        return self.classes_[places]

    @property
    def coef_(self) -> NDArray:
        return np.diff(weight, axis=0) if len(weight := self._hyperplanes()[0]) == 2 else weight

    @property
    def intercept_(self) -> NDArray:
        return np.diff(bias) if len(bias := self._hyperplanes()[1]) == 2 else bias

    def _targets(self, y: NDArray) -> NDArray:
        check_classification_targets(y)
        self.classes_, targets = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ComposeError(f"y has one class, {self.classes_[0]}. Give rows of at least two.")
        return targets

    def _loss(self, logits: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(logits, y)


class Regressor(RegressorMixin, Estimator):
    """An estimator of a number."""

    def predict(self, X: Any) -> NDArray:
        """Return the number [n] that each row predicts."""
        return self._logits(X)[:, 0]

    @property
    def coef_(self) -> NDArray:
        return self._hyperplanes()[0][0]

    @property
    def intercept_(self) -> float:
        return self._hyperplanes()[1].item()

    def _targets(self, y: NDArray) -> NDArray:
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")

    def _loss(self, logits: Tensor, y: Tensor) -> Tensor:
        return mse_loss(logits[:, 0], y)


def _numpy(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    return (values.cpu().double() if values.is_floating_point() else values).numpy(force=True)
