"""Reads cached hidden states, and never loads a language model: linear probes and the cosine test."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from probes.lbfgs import LinearFit
    from probes.solver import fit_linear

__all__ = ["LinearFit", "fit_linear"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'probes' has no attribute {name!r}")
    from probes import solver  # on first use, as it brings torch

    return getattr(solver, name)
