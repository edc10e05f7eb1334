"""Which class a label names, however a program has spelt it."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from compose.tasks.spelling import folded

NO_LABEL = "-1"
"""How `datasets` marks a row whose label is unknown or withheld."""

_TRUTH = {"false": "0", "true": "1"}


@lru_cache(maxsize=4096)
def label_key(label: str) -> str:
    """Normalise the spelling of a label. `1.000` keeps its zeros, since it may be a thousand."""
    key = folded(label)
    if re.fullmatch(r"-?\d(\.\d+)?e[+-]\d\d", key):  # as NumPy saves numbers
        key = repr(float(key))
    return re.sub(r"^([+-]?\d+)[.,]00?$", r"\1", key)


def class_of(label: str, classes: Sequence[str]) -> int | None:
    """Find the one class that a cell names: exactly, or in another case or spacing, or as the same number."""
    spellings: list[Callable[[str], str]] = [str.strip, folded, label_key]
    if len(classes) == 2 and sorted(map(_as_number, classes)) == ["0", "1"]:
        spellings.append(_as_number)
    for spelt in spellings:
        wanted = spelt(label)
        if found := [number for number, name in enumerate(classes) if spelt(name) == wanted]:
            return found[0] if len(found) == 1 else None
    return None


def classes_among(labels: Iterable[str]) -> list[str]:
    """Sort the classes that these labels name, each in its first spelling. -1 is a class only opposite 1."""
    spellings: dict[str, str] = {}
    for label in filter(str.strip, labels):
        spellings.setdefault(label_key(label), label.strip())
    if {key.lstrip("+") for key in spellings} != {NO_LABEL, "1"}:
        spellings.pop(NO_LABEL, None)
    return [spellings[key] for key in sorted(spellings, key=lambda key: (len(key) if key.isdigit() else 0, key))]


def _as_number(label: str) -> str:
    return _TRUTH.get(label_key(label), label_key(label))
