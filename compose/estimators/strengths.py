"""The strengths of regularisation that validation items choose among. Light to import, for --help."""

from collections.abc import Iterable, Sequence
from math import inf

from compose.errors import ComposeError

STRENGTHS = (1e-3, 1e-2, 1e-1, 1.0, 10.0)


def check_strengths(l2: float | Sequence[float]) -> list[float]:
    """List the penalties, and refuse any that would leave the problem without a solution."""
    strengths = list(l2) if isinstance(l2, Iterable) else [l2]
    if not strengths or not all(0 < strength < inf for strength in strengths):
        raise ComposeError(f"l2 is {strengths}. Give one or more positive strengths.")
    return strengths
