"""Probes of hidden states. They read arrays or a cache, and never load a language model."""

from importlib import import_module
from typing import Any

# Imported on first use, so that `--help` never pays for torch.
_HOMES = {
    "Attention": "compose.estimators.attention",
    "CCS": "compose.estimators.ccs",
    "Classifier": "compose.estimators.estimator",
    "Logistic": "compose.estimators.logistic",
    "MeanDifference": "compose.estimators.mean_difference",
    "Regressor": "compose.estimators.estimator",
    "Ridge": "compose.estimators.ridge",
    "compare": "probes.conditional.comparison",
    "fit_linear": "compose.estimators.solver",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'probes' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
