"""Compose: does a language model know more than it says?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from compose.activations import Activations
    from compose.engine.backbone import Backbone
    from compose.errors import ComposeError
    from compose.report.run import Run
    from compose.study.prediction.loading import load_probe
    from compose.tasks.items import load_items

__all__ = ["Activations", "Backbone", "ComposeError", "Run", "load_items", "load_probe"]

# Imported on first use, so that the report and `--help` never pay for torch.
_HOMES = {
    "Activations": "compose.activations",
    "Backbone": "compose.engine.backbone",
    "ComposeError": "compose.errors",
    "Run": "compose.report.run",
    "load_items": "compose.tasks.items",
    "load_probe": "compose.study.prediction.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'compose' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
