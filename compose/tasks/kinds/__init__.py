"""The kinds of task file."""

from compose.tasks.kinds.candidates import Candidates
from compose.tasks.kinds.choice import Choice
from compose.tasks.kinds.kind import Kind
from compose.tasks.kinds.number import Number
from compose.tasks.kinds.open import Open
from compose.tasks.kinds.options import Options
from compose.tasks.kinds.similarity import Similarity

KINDS: dict[str, Kind] = {
    "candidates": Candidates(),
    "choice": Choice(),
    "number": Number(),
    "open": Open(),
    "options": Options(),
    "similarity": Similarity(),
}

__all__ = ["KINDS", "Kind"]
