"""The kinds of task. A new kind is one file in this folder, with a subclass of `Kind`."""

from importlib import import_module
from pkgutil import iter_modules

from compose.tasks.kinds.kind import Kind

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

KINDS: dict[str, Kind] = {kind.name: kind() for kind in Kind.__subclasses__()}
"""Every kind, by the name that results record."""

__all__ = ["KINDS", "Kind"]
