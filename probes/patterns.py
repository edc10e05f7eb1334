"""Characters, case, spacing, word order, positions and pairs of words, as features for the surface baseline.

A set of texts has millions of these, and a few would drown among the rest. So the training labels choose some in one
pass over the texts, and a second pass counts only those. No more than a chunk of texts is ever expanded.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from compose import paged
from probes.sparse_rows import Index, stacked
from probes.surface import cased_words, text_chunks

_LONGEST_NGRAM = 4
_PLACES = 32
_PAIRED_WORDS = 24
_FEWEST_UNITS = 3
_CHARACTERS_AT_ONCE = 2**16
_BITS = 18
_FAMILIES = 4
_MIX = np.uint64(0x9E3779B97F4A7C15)

Found = tuple[NDArray, NDArray]
"""The row and the hash of each occurrence of some patterns."""


@dataclass(frozen=True)
class Symbols:
    """Each text is a run of numbered symbols: its characters or its words, or only the look of each."""

    values: NDArray
    starts: NDArray

    def take(self, rows: Index) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        """Give each symbol of these texts: its text's place in `rows`, its value, and its distance from either end."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        row = np.repeat(np.arange(len(rows)), lengths)
        before = np.arange(len(row)) - (lengths.cumsum() - lengths)[row]
        return row, self.values[self.starts[rows][row] + before], before, lengths[row] - 1 - before


class Patterns:
    """A pattern finder picks the patterns in some texts that go with their training labels."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.characters, self.character_looks = _symbols(texts, str, ord, _numbering(_look))
        self.words, self.word_looks = _symbols(
            texts, cased_words, _numbering(str.casefold), _numbering(lambda word: _look(word[0]) + _look(word[-1]))
        )

    def telling(self, train: Index, y: NDArray, units: Index, most: int) -> tuple[sparse.csr_matrix, NDArray]:
        """Keep up to `most` patterns of each family. Give their log counts [texts, kept], and each one's rank.

        `y` and `units` give each training row's target, and a number that it shares with rows that are not independent.
        """
        words = self.words.values
        frequency = np.bincount(self.words.take(train)[1], minlength=words.max(initial=0) + 1)
        columns, strength = self._strengths(train, y, units, frequency)
        families = [np.flatnonzero((columns >> _BITS) == family) for family in range(_FAMILIES)]
        kept = [family[np.argsort(-strength[family], kind="stable")[:most]] for family in families]
        place = np.full(_FAMILIES << _BITS, -1, np.int32)
        count = sum(map(len, kept))
        place[columns[np.concatenate(kept)]] = np.arange(count)

        def counts(rows: Index) -> sparse.csr_matrix:
            row, column = self._occurrences(rows, frequency)
            wanted = (column := place[column]) >= 0
            return _log_counts(row[wanted], column[wanted], (len(rows), count))

        ranks = np.concatenate([np.arange(len(family)) for family in kept])
        return stacked(map(counts, self._chunks(np.arange(len(self.words.starts) - 1)))), ranks

    def families(self) -> list[sparse.csr_matrix]:
        """Give the log counts [texts, hashed patterns] of characters, of looks, of words' places and of their pairs."""
        rows, width = np.arange(len(self.words.starts) - 1), _FAMILIES << _BITS
        frequency = np.bincount(self.words.values, minlength=1)
        parts = (_log_counts(*self._occurrences(some, frequency), (len(some), width)) for some in self._chunks(rows))
        counts = stacked(parts)
        return [counts[:, family << _BITS : (family + 1) << _BITS] for family in range(_FAMILIES)]

    def _strengths(self, train: Index, y: NDArray, units: Index, frequency: NDArray) -> tuple[NDArray, NDArray]:
        """Find the patterns of several units, and the share of each one's variance that the targets explain."""
        width, sizes, order, done = _FAMILIES << _BITS, np.bincount(y), np.argsort(units, kind="stable"), 0
        sums = sparse.csr_matrix((len(sizes), width), dtype=np.float32)
        squares, in_rows, in_units = np.zeros((3, width), np.float32)
        for rows in self._chunks(train[order]):
            part, done = order[done : done + len(rows)], done + len(rows)
            x = _log_counts(*self._occurrences(rows, frequency), (len(rows), width))
            sums += _membership(y[part], len(sizes)) @ x
            np.add.at(squares, x.indices, x.data**2)
            np.add.at(in_rows, x.indices, np.float32(1))
            np.add.at(in_units, (_membership(pd.factorize(units[part])[0], len(rows)) @ x).indices, np.float32(1))
        columns = np.flatnonzero(in_units >= _FEWEST_UNITS)
        sums = sums[:, columns].astype(float)
        level = np.asarray(sums.sum(axis=0)).ravel() ** 2 / len(y)
        between, total = sums.power(2).T @ (1 / np.maximum(sizes, 1)) - level, squares[columns] - level
        # A pattern that comes with a few large groups has only as many witnesses as groups.
        strength = between / np.maximum(total, 0.1) * in_units[columns] / in_rows[columns]
        return columns, strength

    def _chunks(self, rows: Index) -> list[Index]:
        # The pairs of a text's words cost about as much as a hundred characters.
        ends = (np.diff(self.characters.starts)[rows] + 100).cumsum() // _CHARACTERS_AT_ONCE
        return np.split(rows, np.flatnonzero(np.diff(ends)) + 1)

    def _occurrences(self, rows: Index, frequency: NDArray) -> Found:
        """Each family has its own range of columns."""
        characters, looks = self.characters.take(rows), self.character_looks.take(rows)
        words, word_looks = self.words.take(rows), self.word_looks.take(rows)
        families = [
            chain(_ngrams(*characters), _placed(*characters)),
            chain(_ngrams(*looks), _placed(*looks), _placed(*word_looks, tag=2)),
            _placed(*words),
            _pairs(*words[:3], frequency),
        ]
        found = [
            (row.astype(np.int32), (code >> np.uint64(64 - _BITS)).astype(np.int32) + (family << _BITS))
            for family, patterns in enumerate(families)
            for row, code in patterns
        ]
        return np.concatenate([row for row, _ in found]), np.concatenate([column for _, column in found])


def _ngrams(row: NDArray, values: NDArray, before: NDArray, after: NDArray) -> Iterator[Found]:
    code = np.zeros(len(values), np.uint64)
    for back in range(_LONGEST_NGRAM):
        code, whole = _hashed(code, np.roll(values, back)), before >= back
        yield row[whole], code[whole]


def _placed(row: NDArray, values: NDArray, before: NDArray, after: NDArray, tag: int = 0) -> Iterator[Found]:
    for end, distance in enumerate((before, after), start=tag + 1):
        near = distance < _PLACES
        yield row[near], _hashed(-end, distance[near], values[near])


def _pairs(row: NDArray, words: NDArray, place: NDArray, frequency: NDArray) -> Iterator[Found]:
    """Among each text's commonest words: which two occur together, and which comes somewhere before which."""
    order = np.flatnonzero(frequency[words] >= _FEWEST_UNITS)
    order = order[np.lexsort((words[order], -frequency[words[order]], row[order]))]
    if not len(order):
        return
    starts = np.flatnonzero(np.diff(row[order], prepend=-1) | np.diff(words[order], prepend=-1))
    first, last = place[order[starts]], np.maximum.reduceat(place[order], starts)
    row, words = row[order[starts]], words[order[starts]]
    rank = np.arange(len(row)) - np.searchsorted(row, row)
    for gap in range(1, _PAIRED_WORDS):
        rarer = np.flatnonzero((gap <= rank) & (rank < _PAIRED_WORDS))
        yield row[rarer], _hashed(1, words[rarer - gap], words[rarer])
        for a, b in ((rarer, rarer - gap), (rarer - gap, rarer)):
            precedes = first[a] < last[b]
            yield row[a[precedes]], _hashed(2, words[a[precedes]], words[b[precedes]])


def _hashed(start: NDArray | int, *parts: NDArray) -> NDArray:
    code = np.array(start, ndmin=1).astype(np.uint64)
    for part in parts:
        code = ((code ^ (code >> np.uint64(29))) * _MIX + part.astype(np.uint64) + np.uint64(1)) * _MIX
    return code


def _log_counts(row: NDArray, column: NDArray, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(row), np.float32), (row, column)), shape).log1p()


def _membership(numbers: NDArray, count: int) -> sparse.csr_matrix:
    columns = np.arange(len(numbers))
    return sparse.csr_matrix((np.ones(len(numbers), np.float32), (numbers, columns)), (count, len(numbers)))


def _look(character: str) -> str:
    """A letter or a digit shows only its kind, such as upper case. A space or a mark shows itself."""
    return unicodedata.category(character) if character.isalnum() else character


def _numbering(name: Callable[[str], str]) -> Callable[[str], int]:
    """Number symbols by their names, in the order in which those first come."""
    known: dict[str, int] = {}
    return lambda symbol: known.setdefault(name(symbol), len(known))


def _symbols(texts: Sequence[str], split: Callable[[str], Sequence[str]], *ways: Callable[[str], int]) -> list[Symbols]:
    """Split the texts into symbols, and number those in each of several ways."""
    spools, lengths = [paged.Spool(np.int32) for _ in ways], [np.zeros(1, int)]
    for some in text_chunks(texts):
        runs = list(map(split, texts[some]))
        number, distinct = pd.factorize(np.fromiter(chain.from_iterable(runs), object))
        for spool, way in zip(spools, ways, strict=True):
            spool.append(np.fromiter(map(way, distinct), np.int32)[number])
        lengths.append(np.fromiter(map(len, runs), int))
    starts = np.concatenate(lengths).cumsum()
    return [Symbols(spool.finished(), starts) for spool in spools]
