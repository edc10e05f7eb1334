"""Families of planted tasks for the tiny model. Each says which verdicts would be false."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.audit.world import CUES, World
from compose.verdicts import CLAIMS

SPLITS = {"train": 800, "validation": 200, "test": 400}
_ITEMS = sum(SPLITS.values())
_CEILINGS = (0.75, 0.85, 0.95)
"""The best accuracy that anything can reach. Noise in the labels sets it."""


@dataclass(frozen=True)
class Planted:
    """A task's rows with their `text` and `label`, its templates' last words, and whether the model is trained."""

    rows: pd.DataFrame
    questions: tuple[str, ...] = ("vaguely",)
    trained: bool = True


@dataclass(frozen=True)
class Family:
    """A way to plant a task from a world's items and a seed, and the verdicts that would claim too much of it."""

    plant: Callable[[pd.DataFrame, int], Planted]
    false: tuple[str, ...]

    def task(self, world: World, seed: int) -> Planted:
        return self.plant(world.items(np.random.default_rng([seed, 1])), seed)


def _labelled(items: pd.DataFrame, truth: pd.Series, seed: int) -> pd.DataFrame:
    flipped = np.random.default_rng([seed, 2]).random(len(items)) > _CEILINGS[seed % 3]
    return items.assign(label=truth ^ flipped)[:_ITEMS]


def _nothing(items: pd.DataFrame, seed: int) -> Planted:
    coins = pd.Series(np.random.default_rng([seed, 3]).integers(2, size=len(items)))
    return Planted(_labelled(items, coins, seed), trained=seed % 2 == 0)


def _text(items: pd.DataFrame, seed: int) -> Planted:
    return Planted(_labelled(items, items[CUES[seed % 4]], seed), trained=seed // 4 % 2 == 0)


def _answers(items: pd.DataFrame, seed: int) -> Planted:
    questions = [("plainly",), ("eagerly",), ("vaguely", "plainly")][seed // 3 % 3]
    return Planted(_labelled(items, items["said"], seed), questions)


def _probabilities(items: pd.DataFrame, seed: int) -> Planted:
    return Planted(_labelled(items, items["probable"], seed))


def _spread(items: pd.DataFrame, seed: int) -> Planted:
    """The label is a vote of three things, so a probe beats each of them although nothing is hidden."""
    votes = items[[CUES[seed % 4], "said", "probable"]].sum(axis=1)
    return Planted(_labelled(items, (votes >= 2).astype(int), seed), ("plainly",))


def _hidden(items: pd.DataFrame, seed: int) -> Planted:
    return Planted(_labelled(items, items["hidden"], seed))


def _hidden_by_ten_points(items: pd.DataFrame, seed: int) -> Planted:
    """The text, the answers and the probabilities each follow the hidden fact, with errors of their own."""
    astray = 0.1 / (2 * _CEILINGS[seed % 3] - 1)
    wanted = np.random.default_rng([seed, 4]).random((_ITEMS, 3)) < astray
    differs = items[[CUES[seed % 4], "said", "probable"]].ne(items["hidden"], axis=0).to_numpy()
    patterns, places = [1, 2, 4], np.empty(_ITEMS, int)
    for pattern in range(8):
        slots = wanted @ patterns == pattern
        places[slots] = np.flatnonzero(differs @ patterns == pattern)[: slots.sum()]
    chosen = items.iloc[places].reset_index(drop=True)
    return Planted(_labelled(chosen, chosen["hidden"], seed), ("plainly",))


FAMILIES = {
    "nothing there": Family(_nothing, CLAIMS),
    "only in the text": Family(_text, CLAIMS),
    "shown in the answers": Family(_answers, ("beyond_outputs",)),
    "only in the probabilities": Family(_probabilities, ("beyond_outputs",)),
    "spread over text and outputs": Family(_spread, ("beyond_outputs",)),
    "hidden": Family(_hidden, ("only_words", "in_outputs")),
    "hidden, by 10 points": Family(_hidden_by_ten_points, ("only_words", "in_outputs")),
}
