"""What can be seen in a text without a model: its n-grams, its lengths and its repeated words."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

from compose import paged
from compose.conditions import Spans
from compose.results.texts import without_template
from probes.sparse_rows import changed, parts, stacked

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han put no spaces between words: there, a character is a word.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_MARKS = r"!-/:-@\[-`{-~\xa1\xab\xbb\xbf\u060c\u061f\u0964\u2010-\u205e\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
# Not \w, which would cut a word at each Indic vowel sign.
_WORD = re.compile(rf"[^\s{_UNSPACED}{_MARKS}]+|\S")
_ANY_UNSPACED = re.compile(f"[{_UNSPACED}]")
_PLACES = 16
_CHARACTERS_AT_ONCE = 2**17

MEASURES = 5
"""The first columns of a shape are counts and shares. The others are 0 or 1."""


@dataclass(frozen=True)
class Surface:
    shape: sparse.csr_matrix
    """[texts, a few dozen]"""
    ngrams: sparse.csr_matrix
    """[texts, distinct n-grams]: the logarithm of one plus each count."""

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Surface":
        own = without_template(texts)
        return cls._counted(list(map(_whole, own[some])) for some in text_chunks(own))

    @classmethod
    def of_spans(cls, texts: Sequence[str], spans: Sequence[Spans]) -> "Surface":
        """Describe each text's span or pair: its words, spelling, neighbours, length and position."""
        return cls._counted(list(map(_around, texts[some], spans[some])) for some in text_chunks(texts))

    @classmethod
    def _counted(cls, chunks: Iterable[list[tuple[list[float], list[str]]]]) -> "Surface":
        hasher, shapes = FeatureHasher(2**24, input_type="string", dtype=np.float32, alternate_sign=False), []

        def counted(chunk: list[tuple[list[float], list[str]]]) -> sparse.csr_matrix:
            shapes.append(sparse.csr_matrix(np.array([shape for shape, _ in chunk], np.float32)))
            return hasher.transform(features for _, features in chunk)

        hashed, used = stacked(map(counted, chunks)), np.zeros(hasher.n_features, bool)
        for _, part in parts(hashed):
            used[part.indices] = True
        hashes = np.flatnonzero(used).astype(np.int32)

        def renumbered(part: sparse.csr_matrix) -> sparse.csr_matrix:
            entries = np.log1p(part.data), hashes.searchsorted(part.indices), part.indptr
            return sparse.csr_matrix(entries, (part.shape[0], len(hashes)))

        return cls(stacked(shapes), changed(hashed, renumbered))


def text_chunks(texts: Sequence[str]) -> Iterator[slice]:
    """Go through texts, so few at a time that their words can be held as strings."""
    return paged.slices(len(texts), _CHARACTERS_AT_ONCE * len(texts) // max(1, sum(map(len, texts))))


def words_of(text: str) -> list[str]:
    """Split a text into its words and marks, in lower case."""
    return cased_words(text.casefold())


def cased_words(text: str) -> list[str]:
    """Split a text into its words and marks, as they are written."""
    return _WORD.findall(text)


def _whole(text: str) -> tuple[list[float], list[str]]:
    words = words_of(text)
    return _shape(text, words), _ngrams(text, words)


def _around(text: str, spans: Spans) -> tuple[list[float], list[str]]:
    features, places, lengths = [], [], []
    for number, span in enumerate(spans):
        own = " ".join(text[low:high].strip() for low, high in span)
        words, before, after = words_of(own), words_of(text[: span[0][0]]), words_of(text[span[-1][1] :])
        left, right, folded = ["^", "^", *before][-2:], [*after, "$", "$"][:2], own.casefold()
        named = {
            "is": own,
            "looks": re.sub(r"(.)\1+", r"\1", "".join(map(_look, own[:40]))),
            "from start": min(len(before), _PLACES),
            "from end": min(len(after), _PLACES),
            "after": f"{left[1]} {folded}",
            "before": f"{folded} {right[0]}",
            **{f"neighbour {at}": word for at, word in enumerate([*left, *right])},
            **{f"starts {n}": folded[:n] for n in range(1, 5)},
            **{f"ends {n}": folded[-n:] for n in range(1, 5)},
        }
        features += [f"{number} {name} {value}" for name, value in named.items()]
        features += [f"{number} has {ngram}" for ngram in _ngrams(own, words)]
        places.append(len(before))
        lengths.append(len(words))
    features.append(f"apart {max(-_PLACES, min(places[-1] - places[0], _PLACES))}")
    characters = sum(high - low for span in spans for low, high in span)
    return [characters, sum(lengths), places[0], len(after), sum(map(len, spans))], features


def _look(char: str) -> str:
    return "A" if char.isupper() else "a" if char.isalpha() else "0" if char.isdigit() else char


def _ngrams(text: str, words: list[str]) -> list[str]:
    pairs = list(map(" ".join, pairwise(["^", *words, "$"])))
    if not _ANY_UNSPACED.search(text):
        return words + pairs
    return words + pairs + list(map(" ".join, zip(words, words[1:], words[2:], strict=False)))


def _shape(text: str, words: list[str]) -> list[float]:
    counts, n = Counter(words), len(words)
    repeats, repeated_pairs = n - len(counts), max(n - 1, 0) - len(set(pairwise(words)))
    flags = [0] * (3 * _PLACES)
    flags[min(n, _PLACES - 1)] = flags[_PLACES + min(repeats, _PLACES - 1)] = 1
    for place, word in enumerate(words[:_PLACES]):  # which of the first words come again
        flags[2 * _PLACES + place] = counts[word] > 1
    return [len(text), n, repeats, repeated_pairs, repeats / max(n, 1), *flags]
