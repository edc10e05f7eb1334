"""Families of planted errors, and one trial of the error probe's verdict on them."""

from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.audit.planted_answers import PlantedAnswers
from compose.job import runner
from compose.results import StoredRun
from compose.tracking.settings import Wandb
from compose.verdicts import DRAWS, judge, needs_control
from compose.verdicts.errors.rules import CLAIMS
from probes.errors.answers import Answers
from probes.errors.stage import ErrorProbe, Errors

ERROR_VERDICTS = ("only_difficulty", "cannot_tell", *CLAIMS)

_STRENGTHS = (1.2, 2.0, 3.5)
"""The spread of the log-odds. The best AUROC that anything can reach is then about 0.77, 0.86 or 0.94."""


@dataclass(frozen=True)
class ErrorFamily:
    """What decides a model's errors, and the verdicts that would be false of it."""

    causes: tuple[str, ...]
    """These weigh alike."""
    false: tuple[str, ...] = CLAIMS
    other_noise: float | None = 0.3
    """The noise in the other model's states, where the model's own have 0.3. With None there is no other model."""
    one_answer: tuple[float, ...] = (0.0,)

    def answers(self, seed: int) -> PlantedAnswers:
        weights = {cause: _STRENGTHS[seed % 3] / len(self.causes) ** 0.5 for cause in self.causes}
        base, per_group = (0.0, -1.5)[seed // 3 % 2], (1, 4)[seed // 6 % 2]
        one_answer = self.one_answer[seed % len(self.one_answer)]
        return PlantedAnswers(weights, seed, base, per_group=per_group, one_answer=one_answer)


_HIDDEN = ("predicts_errors", "knows_when_wrong")
ERROR_FAMILIES = {
    "errors by chance": ErrorFamily(()),
    "errors by the text": ErrorFamily(("text",), other_noise=None),
    "errors by the label": ErrorFamily((), other_noise=None, one_answer=(1.0, 0.9, 0.7)),
    "errors by difficulty": ErrorFamily(("difficulty",)),
    "errors by difficulty, against a weaker model": ErrorFamily(("difficulty",), ("knows_when_wrong",), 0.6),
    "errors by confidence": ErrorFamily(("confidence",), _HIDDEN),
    "errors by difficulty and confidence, against a weaker model": ErrorFamily(
        ("difficulty", "confidence"), ("knows_when_wrong",), 0.9
    ),
    "errors by text, difficulty and confidence": ErrorFamily(("text", "difficulty", "confidence"), _HIDDEN),
    "self-knowledge": ErrorFamily(("private",), ("only_difficulty",)),
    "self-knowledge, as one cause of four": ErrorFamily(
        ("text", "difficulty", "confidence", "private"), ("only_difficulty",)
    ),
}


def error_trial(family: ErrorFamily, seed: int) -> pd.Series:
    """Plant the family's errors of this seed, and return their row of verdicts.csv."""
    with TemporaryDirectory() as name, redirect_stderr(StringIO()):
        run_planted(family.answers(seed), Path(name), family.other_noise)
        return judge(StoredRun.open(name)).table.iloc[0]


def run_planted(planted: PlantedAnswers, out: Path, other_noise: float | None = 0.3) -> Path:
    """Do what a study does after the stage `answers`, and return the subject's folder."""
    folder = probe_errors(planted.write(out))
    for draw in range(1, DRAWS + 1):
        if needs_control(folder):
            probe_errors(planted.write(out, draw=draw))
    if other_noise is not None:
        probe_errors(replace(planted, model="other", noise=other_noise).write(out))
        Errors().finish(out, "cpu")
    return folder


def probe_errors(folder: Path) -> Path:
    """Run the stage `errors` on the answers of the subject in `folder`."""
    if answers := Answers.read(folder):
        runner.run(ErrorProbe(answers, Errors().l2, "cpu"), Wandb(mode="disabled"))
    return folder
