"""What a reader of a task's scores must know about its data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """A note is stored with every result of its task, and is shown wherever the scores are."""

    flag: str
    """Its kind, as the column `flags` names it, such as `rows_left_out`."""
    text: str
    """Whole sentences, with the count and the place of one example."""
