"""The user's own code in a model: hooks, replaced methods, and modules of other classes than the libraries'.

torch has no public way of listing hooks, so this file alone reads its tables of them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import nn

Table = dict[int, Callable[..., Any]]

_TRUSTED = (
    *("builtins.", "torch.", "transformers.", "kernels.", "peft.", "bitsandbytes.", "compose.models.onednn."),
    "transformers_modules.",  # the code that comes with a model
    *("accelerate.hooks.", "accelerate.big_modeling."),  # these only move tensors between devices
)
_RECORDERS_INSTALLED = "_output_capturing_hooks_installed"


def hooked_modules(model: nn.Module) -> set[nn.Module]:
    """Find the modules in which the user's code runs."""
    everywhere = any(_global_tables())
    return {module for module in model.modules() if everywhere or has_hooks(module) or is_patched(module)}


def has_hooks(module: nn.Module) -> bool:
    """Say whether the user has registered a forward hook or pre-hook on this very module."""
    return any(_is_users(hook) for table in _tables(module) for hook in table.values())


def is_patched(module: nn.Module) -> bool:
    """Say whether a module's class, or a function that it holds, comes from outside the libraries."""
    code = [type(module), type(module).forward, *filter(callable, vars(module).values())]
    return not all(_comes_from(part, _TRUSTED) for part in code)


@contextmanager
def without_hooks(model: nn.Module) -> Iterator[None]:
    """Take the user's hooks off for a while."""
    tables = [*_global_tables(), *(table for module in model.modules() for table in _tables(module))]
    with _set_aside(tables, _is_users):
        yield


@contextmanager
def recording_last(model: nn.Module) -> Iterator[None]:
    """Have transformers record hidden states after the user's hooks have changed them, and leave no trace of that.

    It records through hooks that it installs once and for good, so they would run before any that were added later.
    """
    installed = [module for module in model.modules() if vars(module).pop(_RECORDERS_INSTALLED, False)]
    try:
        with _set_aside([module._forward_hooks for module in model.modules()], _is_recorder):
            yield
    finally:
        for module in model.modules():
            vars(module).pop(_RECORDERS_INSTALLED, None)
        for module in installed:
            vars(module)[_RECORDERS_INSTALLED] = True


@contextmanager
def _set_aside(tables: list[Table], is_chosen: Callable[[Any], bool]) -> Iterator[None]:
    """Take the chosen hooks out. Afterwards they are back in their places, and new ones of their kind are gone."""
    before = [dict(table) for table in tables]
    try:
        for table in tables:
            for key in [key for key, hook in table.items() if is_chosen(hook)]:
                del table[key]
        yield
    finally:
        for table, old in zip(tables, before, strict=True):
            others = {key: hook for key, hook in table.items() if not is_chosen(hook)}
            table.clear()
            table.update({key: hook for key, hook in old.items() if key in others or is_chosen(hook)} | others)


def _tables(module: nn.Module) -> list[Table]:
    return [module._forward_pre_hooks, module._forward_hooks]


def _global_tables() -> list[Table]:
    return [nn.modules.module._global_forward_pre_hooks, nn.modules.module._global_forward_hooks]


def _is_users(hook: Any) -> bool:
    return not _comes_from(hook, ("transformers.", "peft."))


def _is_recorder(hook: Any) -> bool:
    return _comes_from(hook, ("transformers.utils.output_capturing.",))


def _comes_from(code: Any, packages: tuple[str, ...]) -> bool:
    if isinstance(code, partial):
        return _comes_from(code.func, packages)
    # A wrapper takes the `__module__` of what it wraps, and keeps its own globals.
    home = getattr(code, "__module__", None) or "builtins"
    return all(
        f"{name}.".startswith(packages) for name in (home, getattr(code, "__globals__", {}).get("__name__", home))
    )
