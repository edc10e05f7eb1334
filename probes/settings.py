"""The options of probing, which the command line and a study's stage share."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from compose import trace
from compose.errors import ComposeError
from compose.estimators.strengths import STRENGTHS, check_strengths
from compose.estimators.user_classes import is_built_in, user_class
from compose.storage import code_fingerprint

MEMORY_MB = 512


@dataclass(frozen=True)
class Training:
    """A probe of your own is trained with AdamW, under these options.

    Args:
        learning_rate: The step size.
        weight_decay: AdamW's decay of the weights.
        batch_size: Rows in a minibatch.
        max_epochs: The most passes over the training rows.
        patience: Epochs to wait for a lower validation loss. The best one is kept.
    """

    learning_rate: float = 1e-3
    weight_decay: float = 1e-2
    batch_size: int = 64
    max_epochs: int = 100
    patience: int = 5


@dataclass(frozen=True)
class ProbeSettings:
    """A probe is fitted on each layer's standardised states, with its baselines and controls.

    Args:
        l2: The strengths, among which validation items choose.
        estimator: The `class_path` and `init_args` of another probes.Classifier or probes.Regressor.
        network: The `class_path` and `init_args` of an nn.Module to train.
        module: Your subclass of probes.linear.LinearProbe, or of probes.network.NetworkModule.
        name: Your probe's name in the results. By default its class's.
        training: How your own network is trained.
        baselines: Fit the baselines, and the classifier of token probabilities.
        control: Fit the control task.
        code_length: Report the online code length, for ten more fits a layer.
        source: Fit nothing, and test the probe of this other task of the run, or of this probes folder.
    """

    l2: list[float] = field(default_factory=lambda: list(STRENGTHS))
    network: dict[str, Any] | None = None
    module: str | None = None
    name: str | None = None
    training: Training = field(default_factory=Training)
    baselines: bool = True
    control: bool = True
    code_length: bool = False
    source: str | None = None
    estimator: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        check_strengths(self.l2)
        training = self.training
        for key, named in self._own.items():
            if not (
                isinstance(named.get("class_path"), str)
                and isinstance(named.get("init_args") or {}, dict)
                and named.keys() <= {"class_path", "init_args"}
            ):
                raise ComposeError(f"`{key}` is {named}. Give it a `class_path`, and `init_args` if it has any.")
        if self.estimator and (self.network or self.module):
            raise ComposeError(
                "a probe with an `estimator` has no `network` or `module`. Give each a stage of its own."
            )
        if self.estimator and self.l2 != list(STRENGTHS):
            raise ComposeError("`l2` is the linear probe's. Give an `estimator` its options under its own `init_args`.")
        sizes = (training.batch_size, training.max_epochs, training.patience, training.learning_rate)
        if min(sizes) <= 0 or training.weight_decay < 0:
            raise ComposeError(f"the probe's training is {asdict(training)}. Give positive numbers.")
        if self.name is not None and not self.suffix:
            raise ComposeError(
                f'the probe "{self.name}" has no `network` or `estimator`. Give one, or leave the name out.'
            )
        if self.suffix and not re.fullmatch(r"(?!linear$|.*_best$)\w[\w-]{0,39}", self.method):
            raise ComposeError(f'your own probe cannot be named "{self.method}". Give it another `name`, of one word.')

    @property
    def method(self) -> str:
        """The probe's scores go by this name."""
        path = self.module or (self.network or self.estimator or {}).get("class_path", "linear")
        return self.name or path.rpartition(".")[2].lower()

    @property
    def suffix(self) -> str:
        """The name of the probe's folder ends with this, which is empty for the plain linear probe."""
        return f"-{self.method}" if self._own or self.module else ""

    @property
    def identity(self) -> dict[str, Any]:
        """The fitted probes depend on these settings, which are given as they will be read back from JSON."""
        found: dict[str, Any] = {} if self._own else {"l2": self.l2}
        for key, named in self._own.items():
            found[key] = _class_identity(named["class_path"]) | {"init_args": named.get("init_args") or {}}
        if self.network:
            found["training"] = asdict(self.training)
        try:
            return json.loads(json.dumps(found | ({"module": _class_identity(self.module)} if self.module else {})))
        except TypeError:
            raise ComposeError("the probe's `init_args` hold an object. Give numbers, text and lists.") from None

    def describes(self, saved: dict[str, Any]) -> bool:
        """Tell whether probes that were saved with this identity are of the classes that these settings name."""
        return all(saved.get(key) == self.identity.get(key) for key in ("network", "estimator", "module"))

    @property
    def _own(self) -> dict[str, dict[str, Any]]:
        return {key: named for key in ("network", "estimator") if (named := getattr(self, key)) is not None}


def _class_identity(path: str) -> dict[str, Any]:
    trace.runs(path)
    found = user_class(path, object)
    return {"class_path": path} | ({} if is_built_in(found) else {"code": code_fingerprint(found)})
