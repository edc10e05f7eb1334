"""Planted arrays, in which what decides the label is known.

A row has words, two of the model's outputs, and a fact that neither shows. Some function of these, its *cause*, decides
the label but for noise. The states hold that cause in one layer of three, and the words and outputs in all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from compose.verdicts import CLAIMS

TargetType = Literal["two classes", "five classes", "options", "number", "ten classes"]
TARGETS: tuple[TargetType, ...] = ("two classes", "five classes", "options", "number")

CEILINGS = (0.75, 0.85, 0.95)
"""With two classes, noise in the labels keeps anything from being right more often."""
_WIDTH = 32
_OPTIONS = 3
_CLASSES = 5


@dataclass(frozen=True)
class Rows:
    """What there is to see of the rows. Every array has a column for each of the label's independent causes."""

    random: np.random.Generator
    words: NDArray
    """[rows, vocabulary]: counts."""
    outputs: NDArray
    """[2, rows, causes]"""
    fact: NDArray
    """[rows, causes]: 1 or -1."""
    ceiling: float

    def word_sum(self) -> NDArray:
        """Give each word a weight, and add them up to a spread of 1."""
        total = self.words @ self.random.normal(size=(self.words.shape[1], self.fact.shape[1]))
        return (total - total.mean(axis=0)) / total.std(axis=0)

    def word(self) -> NDArray:
        """Say by 1 or -1 whether a row has one of the first words, each of which is in half of the rows."""
        return 2 * self.words[:, : self.fact.shape[1]] - 1


@dataclass(frozen=True)
class Family:
    """A way to plant tasks, and which comparisons have nothing to find in them."""

    cause: Callable[[Rows], NDArray]
    truth: Literal["nothing", "words", "outputs", "hidden"]
    """Where all that can be known of the label lies."""
    vocabulary: int = 20
    positives: float = 0.5
    groups: int = 0
    """With groups, there are so many. By default each has five items."""
    paraphrases: int = 1
    as_text: bool = False
    """Whether the words are given as texts, and not as counts."""
    holds_out: bool = False
    """Whether as many items again are for training, and the cause decides only their labels."""
    targets: tuple[TargetType, ...] = TARGETS

    @property
    def false(self) -> tuple[str, ...]:
        """The verdicts that claim too much."""
        return {"hidden": (), "outputs": ("beyond_outputs",)}.get(self.truth, CLAIMS)


def _vote(rows: Rows) -> NDArray:
    return np.sign(rows.word() + np.sign(rows.outputs).sum(axis=0))


def _spread_vote(rows: Rows) -> NDArray:
    """Each row has one of 60 words for each cause, and half of those words vote for it."""
    count, causes = rows.fact.shape
    chosen = rows.random.integers(60, size=(count, causes))
    rows.words[:, -60 * causes :] = np.eye(60)[chosen].reshape(count, -1)
    return np.sign(2 * (chosen % 2) - 1 + np.sign(rows.outputs).sum(axis=0))


def _vote_of_sum(rows: Rows) -> NDArray:
    """The states know exactly where a sum of words changes sign, which no baseline can learn from so few rows."""
    return np.sign(np.sign(rows.word_sum()) + np.sign(rows.outputs).sum(axis=0))


def _own_answer(rows: Rows) -> NDArray:
    """The label is the class that the first output rates highest, before a bias is added to each."""
    answer = rows.outputs[0] == rows.outputs[0].max(axis=1, keepdims=True)
    rows.outputs[0] += rows.random.normal(size=answer.shape[1])
    return 2.0 * answer


def _hidden_by_ten_points(rows: Rows) -> NDArray:
    """A word and both outputs follow the fact, each with errors of its own that cost it ten points of accuracy."""
    astray = rows.random.random((3, *rows.fact.shape)) < 0.1 / (2 * rows.ceiling - 1)
    followed = np.where(astray, -rows.fact, rows.fact)
    rows.words[:, : rows.fact.shape[1]] = followed[0] > 0
    rows.outputs[:] = np.abs(rows.outputs) * followed[1:]
    return rows.fact


_TWO: tuple[TargetType, ...] = ("two classes",) * 4
FAMILIES = {
    "nothing there": Family(lambda rows: rows.fact, "nothing"),
    "paraphrases, nothing there": Family(lambda rows: rows.fact, "nothing", paraphrases=5),
    "held-out items, nothing there": Family(Rows.word, "nothing", holds_out=True),
    "a sum of 60 words, as text": Family(Rows.word_sum, "words", vocabulary=60, as_text=True),
    "a sum of 400 words": Family(Rows.word_sum, "words", vocabulary=400),
    "a vote of a word and two outputs": Family(_vote, "outputs"),
    "the vote, over 60 words": Family(_spread_vote, "outputs", vocabulary=140),
    "the vote, with the sign of a sum of 60 words": Family(_vote_of_sum, "outputs", vocabulary=60),
    "the vote, in 12 groups": Family(_vote, "outputs", groups=12),
    "the vote, in 20 groups": Family(_vote, "outputs", groups=20),
    "the vote, 12% positives": Family(_vote, "outputs", positives=0.12, targets=_TWO),
    "an XOR of two outputs": Family(lambda rows: np.sign(rows.outputs).prod(axis=0), "outputs"),
    "the model's biased answer, of ten": Family(_own_answer, "outputs", targets=("ten classes",) * 4),
    "hidden by 10 points": Family(_hidden_by_ten_points, "hidden"),
    "hidden, 2% positives": Family(lambda rows: rows.fact, "hidden", positives=0.02, targets=_TWO),
}


def planted(family: Family, items: int, target: TargetType, grouped: bool, ceiling: float, seed: int) -> dict[str, Any]:
    """Draw one task, as the arguments of `compare`."""
    random = np.random.default_rng([seed, items, get_args(TargetType).index(target), grouped, round(100 * ceiling)])
    each, causes = _OPTIONS if target == "options" else 1, {"five classes": 2, "ten classes": 10}.get(target, 1)
    items *= 1 + family.holds_out
    distinct = items // family.paraphrases
    count = distinct * each * (1 if family.positives == 0.5 else 40)  # most positives are left out again
    rows = _rows(random, count, causes, family.vocabulary, ceiling)
    cause = family.cause(rows)
    decides = np.arange(count) < (count // 2 * family.holds_out if family.truth == "nothing" else count)
    labels = _labels(random, cause * decides[:, None], target, ceiling, family.positives)
    if family.positives == 0.5:
        kept = np.arange(count).reshape(distinct, each).repeat(family.paraphrases, axis=0).ravel()
    else:
        positives = round(family.positives * items)
        kept = random.permutation(
            np.r_[np.flatnonzero(labels)[:positives], np.flatnonzero(labels == 0)[: items - positives]]
        )
    item = np.arange(len(kept)) // each
    group = item * (family.groups or items // 5) // items
    seen = np.hstack([rows.words - rows.words.mean(axis=0), *rows.outputs]) / 3
    layers = []
    for holds_cause in (0, 1, 0):
        own = seen @ random.normal(size=(seen.shape[1], _WIDTH)) + random.normal(size=(count, _WIDTH))
        own += holds_cause * cause @ random.normal(size=(causes, _WIDTH))
        shared = random.normal(size=(group.max() + 1, _WIDTH))[group] / 2 * grouped
        layers.append(own[kept] + shared + random.normal(size=shared.shape) / 5)
    found = {"labels": labels[kept], "states": np.stack(layers, axis=1), "baselines": [rows.words[kept]]}
    found |= {"outputs": list(rows.outputs[:, kept])} if family.truth in ("outputs", "hidden") else {}
    found |= {"groups": group} if grouped else {}
    found |= {"held_out": ~decides} if family.holds_out else {}
    if family.as_text:
        found["texts"] = [
            " ".join(f"w{word}" for word in random.permutation(row.nonzero()[0])) for row in found.pop("baselines")[0]
        ]
    return found | ({"options_of": item} if each > 1 else {})


def _rows(random: np.random.Generator, count: int, causes: int, vocabulary: int, ceiling: float) -> Rows:
    words = (random.random((count, vocabulary)) < 8 / vocabulary).astype(float)
    words[:, :causes] = random.integers(2, size=(count, causes))
    fact = random.choice([-1.0, 1.0], size=(count, causes))
    return Rows(random, words, random.normal(size=(2, count, causes)), fact, ceiling)


def _labels(random: np.random.Generator, cause: NDArray, target: TargetType, ceiling: float, share: float) -> NDArray:
    """Add noise to the cause. Where positives are rare, they are nearly free of it, or they would all be noise."""
    noisy = cause + random.normal(size=cause.shape) / ndtri(ceiling if share > 0.1 else 0.98)
    if target == "ten classes":
        return np.where(random.random(len(cause)) < ceiling, cause.argmax(axis=1), random.integers(10, size=len(cause)))
    if target == "number":
        return noisy[:, 0]
    if target == "options":
        options = noisy.reshape(-1, _OPTIONS)
        return (options == options.max(axis=1, keepdims=True)).ravel().astype(int)
    if target == "five classes":  # four quadrants, and a class that nothing predicts
        return np.where(random.random(len(cause)) < 1 / _CLASSES, 4, (noisy > 0) @ [1, 2])
    return (noisy[:, 0] > 0).astype(int)
