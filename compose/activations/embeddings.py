"""The tokens of each item's words and their input embeddings: what the baselines know of the model.

In tokens.h5, `words` numbers each row's named words, and `repeated` says whether each occurs twice. Word i has the
tokens `tokens[starts[i]:starts[i + 1]]`, and `vectors` holds the input embeddings of the sorted `ids`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pandas as pd
from numpy.typing import NDArray

from compose.activations.cache import Activations
from compose.activations.shards import opened, read_arrays, write_arrays
from compose.storage import is_stored

_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Embeddings:
    """The input embeddings of the items' words. Each word and token is stored once, and they are never pruned."""

    words: NDArray
    """[rows, columns]: the number of each row's word in each named column."""
    starts: NDArray
    """Word i has the tokens `tokens[starts[i] : starts[i + 1]]`."""
    tokens: NDArray
    ids: NDArray
    """The distinct tokens, sorted."""
    vectors: NDArray
    """[ids, width]"""
    repeated: NDArray
    """[rows, columns]: whether the word occurs more than once in the row's text."""

    @staticmethod
    def path(cache: Activations, whole_text: bool = False) -> Path:
        """Name the file that holds a cache's embeddings. A task that names words has another for the `whole_text`."""
        return cache.folder.parent / "embeddings" / ("whole-text.h5" if whole_text else "tokens.h5")

    @classmethod
    def made_from(cls, cache: Activations, whole_text: bool = False) -> str | None:
        """Return the hash of the words that are stored for this cache, or None if none are."""
        if not is_stored(path := cls.path(cache, whole_text)):
            return None
        with opened(path) as file:
            return file.attrs["words"] if file.attrs["fingerprint"] == cache.manifest.fingerprint else None

    @classmethod
    def read(cls, cache: Activations, whole_text: bool = False) -> "Embeddings | None":
        """Read a cache's embeddings, or return None if it has none."""
        if cls.made_from(cache, whole_text) is None:
            return None
        names = [field.name for field in fields(cls)]
        return cls(*read_arrays(cls.path(cache, whole_text), cache.manifest.fingerprint, names))

    def tokens_of(self, word: int) -> list[int]:
        """List the tokens of the word with this number."""
        return self.tokens[self.starts[word] : self.starts[word + 1]].tolist()

    def take(self, rows: NDArray) -> "Embeddings":
        """Keep only these rows."""
        return replace(self, words=self.words[rows], repeated=self.repeated[rows])

    def write(self, cache: Activations, made_from: str, whole_text: bool = False) -> None:
        """Store the embeddings for a cache, with the hash of the words that they were made from."""
        write_arrays(self.path(cache, whole_text), vars(self), fingerprint=cache.manifest.fingerprint, words=made_from)


def in_blocks(items: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield a table's rows some thousands at a time. As Python objects, they take several times the table's memory."""
    return (items.iloc[start : start + _BLOCK_ROWS] for start in range(0, len(items), _BLOCK_ROWS))


def extreme_texts(items: pd.DataFrame) -> list[str]:
    """Pick a few of the rows' own texts, which share just the beginning and the end that all of them share."""
    picked = []
    for texts in map(own_texts, in_blocks(items)):
        backwards = [text[::-1] for text in texts]
        picked += [min(texts), max(texts), min(backwards)[::-1], max(backwards)[::-1], min(texts, key=len)]
    return picked


def own_texts(items: pd.DataFrame) -> list[str]:
    """Cut the worked examples from each row's text. They differ for a row that is itself one of them."""
    if "own_start" not in items:
        return items["text"].tolist()
    return [text[start:] for text, start in zip(items["text"], items["own_start"], strict=True)]
