"""Where the stage `answers` keeps a model's answers, and its states at each question and each answer."""

from pathlib import Path

import pandas as pd

from compose.results import StageResult

FOLDER = "answers"
STATES = "answer-states"
POSITIONS = ("question", "answer")
"""The states at the question's last token, and the mean of those at the answer's tokens."""


def state_folders(subject_folder: Path) -> list[Path]:
    """Return the folders of one subject's two caches, in the order of `POSITIONS`. `Activations.open` reads each."""
    return [subject_folder / STATES / position for position in POSITIONS]


def probed_rows(result: StageResult) -> pd.DataFrame:
    """Read the answers to the first prompt template, which are row for row the items of both caches."""
    table = result.predictions()
    return table[table["prompt"] == table["prompt"].iloc[0]]
