"""The start that some texts share. It needs no torch, so the verdicts use it as well as the store."""

from collections.abc import Sequence


def common_length(texts: Sequence[str]) -> int:
    """Count the characters at the start that all the texts share."""
    first, last = min(texts), max(texts)  # what these two share, all that sort between them do
    return next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
