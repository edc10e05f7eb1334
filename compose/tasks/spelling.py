"""One spelling for cells, and for names of columns, that a writer means to be the same."""

import unicodedata
from collections.abc import Sequence


def has_equal(candidates: Sequence[str]) -> bool:
    """Say whether two candidates differ at most in the space around them."""
    return len(set(map(str.strip, candidates))) < len(candidates)


def folded(text: str) -> str:
    """Remove the differences that a writer seldom means: letter case, spacing and composed letters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_key(name: str) -> str:
    """Normalise a column's name, so that `Sentence 1`, ` sentence-1` and `sentence_1` are one column."""
    kept = (char if unicodedata.category(char)[0] in "LMN" else " " for char in folded(name))
    return "_".join("".join(kept).split()) or name
