"""The strengths of regularisation that validation items choose among. Light to import, for --help."""

from collections.abc import Sequence
from math import inf

from compose.errors import ComposeError

STRENGTHS = (1e-3, 1e-2, 1e-1, 1.0, 10.0)


def check_strengths(l2: Sequence[float]) -> None:
    """Refuse penalties that would leave the problem without a solution."""
    if not len(l2) or not all(0 < strength < inf for strength in l2):
        raise ComposeError(f"l2 is {list(l2)}. Give one or more positive strengths.")
