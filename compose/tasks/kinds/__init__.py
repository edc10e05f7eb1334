"""The kinds of task."""

from compose.tasks.kinds.candidates import Candidates
from compose.tasks.kinds.choice import Choice
from compose.tasks.kinds.kind import Kind
from compose.tasks.kinds.number import Number
from compose.tasks.kinds.open import Open
from compose.tasks.kinds.options import Options
from compose.tasks.kinds.similarity import Similarity

KINDS: dict[str, Kind] = {
    kind.name: kind for kind in (Candidates(), Choice(), Number(), Open(), Options(), Similarity())
}
"""Every kind, by the name that results record."""

__all__ = ["KINDS", "Kind"]
