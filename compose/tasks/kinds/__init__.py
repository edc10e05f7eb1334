"""The kinds of task. A new kind is one file here, with its object listed in `KINDS`."""

from compose.tasks.kinds.candidates import Candidates
from compose.tasks.kinds.choice import Choice
from compose.tasks.kinds.kind import Kind
from compose.tasks.kinds.similarity import Similarity

KINDS: dict[str, Kind] = {kind.name: kind for kind in (Similarity(), Candidates(), Choice())}
"""By the name that results record. A task file is of the first kind that `describes` it."""

__all__ = ["KINDS", "Kind"]
