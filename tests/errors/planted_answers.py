"""Answers and hidden states that are drawn without a model, so that what decides the errors is known.

Four causes can make an answer right: the question's `text`, its `difficulty`, the model's `confidence`, and something
`private` to the model. Its states hold all four, of which other models share the first two. An untrained model's hold
the text alone.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from compose.activations import Activations, Embeddings, Manifest, write_shard
from compose.activations.answers import FOLDER, POSITIONS, state_folders
from compose.activations.manifest import ITEMS
from compose.conditions import Condition
from compose.job import runner
from compose.results import StageResult, StoredRun, Subject
from compose.results.stage_files import write_table
from compose.storage import fingerprint
from compose.tracking.settings import Wandb
from compose.verdicts import Verdict, judge, needs_control
from probes.errors.answers import Answers
from probes.errors.comparison import ErrorComparison
from probes.errors.other_models import answered_in
from probes.errors.stage import ErrorProbeWork, Errors

CAUSES = ("text", "difficulty", "confidence", "private")
LAYERS = [0, 5, 10]
"""Only the middle layer holds anything, and it holds `private` only at the answer."""

_WIDTH = 24
_DESIGN = {"example_groups": [], "seed": 0, "grouped": True, "held_out": False, "items": 2000}
_WORDS = [a + b + c for a in "bdkmst" for b in "aeiou" for c in "ln"]


@dataclass(frozen=True)
class PlantedAnswers:
    """One model's answers to one task.

    Args:
        causes: How far each cause, a standard normal, moves the log-odds of a right answer.
        seed: Decides everything that is drawn.
        base: The log-odds when no cause moves them.
        sizes: The numbers of training, validation and test items.
        per_group: So many items share a group, and with it half of their difficulty.
        folds: If not 0, the items are cross-validated in so many folds.
        one_answer: If not 0, the task has two classes, which the states hold in place of `private`. The model gives
            the first to this share of the items, whatever their label.
        model: The model's name. Models share the questions and their difficulty, and nothing else.
        noise: The spread of the noise with which the states hold each cause.
    """

    causes: dict[str, float]
    seed: int = 0
    base: float = 0.0
    sizes: tuple[int, int, int] = (800, 200, 400)
    per_group: int = 1
    folds: int = 0
    one_answer: float = 0.0
    model: str = "model"
    noise: float = 0.3

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table has the columns of the stage `answers`, and one for each cause."""
        random, n = np.random.default_rng([self.seed, 1]), sum(self.sizes)
        group, words = np.arange(n) // self.per_group, self._words
        difficulty = (random.normal(size=n)[group] + random.normal(size=n)) / 2**0.5
        random = np.random.default_rng([self.seed, 5, *self.model.encode()])
        text = self._vectors[words[:, :3], 0].sum(axis=1) / 3**0.5
        table = pd.DataFrame(dict(zip(CAUSES, [text, difficulty, *random.normal(size=(2, n))], strict=True)))
        odds = self.base + sum(weight * table[cause] for cause, weight in self.causes.items())
        table = table.assign(
            item=[f"rows/{row + 1}" for row in range(n)],
            split="test" if self.folds else np.repeat(["train", "validation", "test"], self.sizes),
            group=group.astype(str),
            label=0,
            prompt="1",
            question=[f"Q: {' '.join(_WORDS[word] for word in row[:3])}?" for row in words],
            output=[_WORDS[word] for word in words[:, 3]],
            right=random.random(n) < expit(odds),
            mean_probability=expit(table["confidence"]),
            least_probability=expit(table["confidence"] - 1 - random.exponential(0.5, n)),
            p_true=expit(table["confidence"] / 2 + random.normal(size=n)),
        )
        if self.one_answer:
            label, said = (difficulty > 0).astype(int), words[:, 3]
            table = table.assign(label=label, prediction=said, right=label == said, private=2.0 * label - 1)
        return table.assign(cv_fold=group % self.folds) if self.folds else table

    def write(self, out: Path, draw: int = 0) -> Path:
        """Write the stage's files into a run folder, and return the subject's folder.

        With a `draw` of 1, the untrained control reads the same answers.
        """
        table, model = self.table, self.model
        random = np.random.default_rng([self.seed, 2, draw, *model.encode()])
        held = table[list(CAUSES)].to_numpy().copy()
        held[:, 1:] *= not draw
        held += self.noise * random.normal(size=held.shape)
        kind, classes = ("choice", ("no", "yes")) if self.one_answer else ("open", ("answer",))
        weights, condition = f"random-{draw}:" * bool(draw) + model, str(Condition(random_weights=draw))
        subject = Subject(model, "", "", "task", condition, "accuracy", classes, "", weights, "items", kind=kind)
        folder, caches = subject.folder(out), []
        for position, cache in zip(POSITIONS, state_folders(folder), strict=True):
            states, shown = random.normal(size=(len(table), len(LAYERS), _WIDTH)), 3 + (position == "answer")
            states[:, 1, :shown] = held[:, :shown]
            states = states @ np.linalg.qr(random.normal(size=(_WIDTH, _WIDTH)))[0]
            inputs = {"weights": weights, "layers": LAYERS, "pooling": position, "text": fingerprint([repr(self)])}
            manifest = Manifest(subject, "1", inputs, len(table), len(table))
            write_shard(cache / manifest.shards[0], manifest.fingerprint, range(len(table)), LAYERS, states)
            write_table(cache / ITEMS, table[["item", "split", "group", "label"]])
            manifest.write(cache)
            caches.append(manifest.fingerprint)
        self._embeddings().write(Activations.open(state_folders(folder)[0]), "words")
        StageResult(folder / FOLDER, subject, {"caches": caches}, []).write(table.drop(columns=list(CAUSES)), {})
        return folder

    @cached_property
    def _words(self) -> NDArray:
        """[items, 4]: the question's three words, and the answer's one."""
        random = np.random.default_rng([self.seed, 3])
        words = random.integers(len(_WORDS), size=(sum(self.sizes), 4))
        if self.one_answer:
            words[:, 3] = random.random(len(words)) >= self.one_answer
        return words

    @cached_property
    def _vectors(self) -> NDArray:
        return np.random.default_rng([self.seed, 4]).normal(size=(len(_WORDS), 8)).astype(np.float32)

    def _embeddings(self) -> Embeddings:
        n = len(self._words)
        starts = np.cumsum([0, *[3, 1] * n])
        columns, ids = np.arange(2 * n).reshape(n, 2), np.arange(len(_WORDS))
        return Embeddings(columns, starts, self._words.ravel(), ids, self._vectors, np.zeros((n, 2), bool))


def run_planted(planted: PlantedAnswers, out: Path) -> Path:
    """Do what a study does for one model after the stage `answers`."""
    folder = probe_errors(planted.write(out))
    if needs_control(folder, "errors"):
        probe_errors(planted.write(out, draw=1))
    return folder


def probe_errors(folder: Path) -> Path:
    """Do the work of the stage `errors` on the answers of the subject in `folder`."""
    runner.run(ErrorProbeWork(Answers.read(folder), Errors().l2, "cpu"), Wandb())
    trained = Answers.read(folder.with_name("default"))
    runner.run(ErrorComparison(trained, _DESIGN, answered_in(folder.parents[2])), Wandb())
    return folder


def verdict_on(folder: Path) -> Verdict:
    return next(v for v in judge(StoredRun.open(folder.parents[2])).verdicts if v.subject.model == "model")
