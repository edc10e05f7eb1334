"""A user's own probe, built from its `class_path` and `init_args` both to be fitted and to predict."""

from typing import Any

import torch
from torch import Tensor, nn

from compose.errors import ComposeError, first_line
from compose.estimators.estimator import Estimator
from compose.estimators.fitting import State
from compose.estimators.user_classes import user_class

PREFIX = "network."


def own_estimator(named: dict[str, Any]) -> Estimator:
    """Build the estimator that a stage's settings name."""
    path, init_args = named["class_path"], named.get("init_args") or {}
    found = user_class(path, Estimator)
    try:
        return found(**init_args)
    except TypeError as error:
        raise ComposeError(f"{path}(**{init_args}) failed: {first_line(error)}. Mend it or its `init_args`.") from None


class Network:
    """A user's `nn.Module`. A state holds its weights under `PREFIX`."""

    def __init__(self, named: dict[str, Any]) -> None:
        self.path, self.init_args = named["class_path"], named.get("init_args") or {}
        self.network_class = user_class(self.path, nn.Module)

    def build(self, width: int, outputs: int) -> nn.Module:
        """Make a fresh network, and try it on two rows."""
        try:
            network = self.network_class(width, outputs, **self.init_args)
            shape = applied(network.eval(), torch.zeros(2, width)).shape
        except Exception as error:  # the user's code may raise anything
            raise ComposeError(
                f"{self.path}({width}, {outputs}, **{self.init_args}) failed: {first_line(error)}. "
                "A probe is built from the width, the number of classes and its `init_args`, and maps "
                "[rows, width] to [rows, classes]."
            ) from None
        if shape != (2, outputs):
            raise ComposeError(f"{self.path} gives {list(shape)} for two rows. Return logits [2, {outputs}].")
        if not any(parameter.requires_grad for parameter in network.parameters()):
            raise ComposeError(f"{self.path} has no parameters to train. Choose another class_path.")
        return network

    def forward(self, state: State, x: Tensor) -> Tensor:
        """Apply saved weights to standardised states [rows, width]."""
        with torch.random.fork_rng(devices=[]):
            network = self.build(x.shape[1], int(state["outputs"]))
        try:
            network.load_state_dict({key.removeprefix(PREFIX): state[key] for key in state if key.startswith(PREFIX)})
        except RuntimeError:
            raise ComposeError(
                f"the saved weights do not fit {self.path} as it is built now. Run `probes fit` again; "
                "the class must have the same parameters each time that it is built."
            ) from None
        return applied(network.to(x.device), x)


@torch.no_grad()
def applied(network: nn.Module, x: Tensor) -> Tensor:
    """Run a network on any number of rows, for logits on the CPU."""
    return torch.cat([network(part).cpu() for part in x.split(4096)])
