"""Asking by log-probability: the plain sum, and the sum freed of a bias, of length or of its prior."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from compose.engine.encoding import Encoder
from compose.errors import notice
from compose.job import Job
from compose.results import Score, metrics
from compose.statistics.choices import padded
from compose.targets import RightOption
from compose.tasks import Prompt, Questions, Task, questions
from functional.calibration import Floats, cross_fitted_biases, fit_biases
from functional.requests import best
from functional.scorer import VIEW, Scorer, habit_scores, in_chunks
from functional.settings import CHOOSING_ITEMS, LogProbSettings

_SUFFIXES = ("", "_calibrated", "_length", "_pmi")  # of the methods' names, and of their columns


@dataclass(frozen=True)
class LogProbScorer(LogProbSettings, Scorer):
    """This scorer takes the candidate with the highest summed log-probability as the answer."""

    folder = "logprob"
    output: ClassVar[str] = "scores"

    def prompts(self, job: Job) -> list[Prompt]:
        return [prompt for prompt in job.task.spec.prompts if prompt.is_whole_turn or not job.chat]

    def passes(self, task: Task, prompt: Prompt) -> dict[str, list[Questions]]:
        chunks = in_chunks(task, partial(questions, task, prompt), self._validation_items(task))
        return {"asked": chunks} | ({"context_free": list(map(self._context_free, chunks))} if self.pmi else {})

    def shaping(self, job: Job, asked: Questions) -> list[object]:
        # No option shapes a score. What is done to only some questions is named only in their chunks.
        ends = not asked.scored and job.encoder.scores_ends(asked.contexts, asked.candidates)
        done = {"ends": ends, "trimmed": job.encoder.trims(asked.contexts), str(asked.scored): bool(asked.scored)}
        return [{}, asked.contexts, asked.candidates, *(name for name, applies in done.items() if applies)]

    def tokens(self, encoder: Encoder, asked: Questions) -> int:
        return encoder.scoring_cost(encoder.answers(asked.contexts, asked.candidates))

    def read(self, task: Task, passes: dict[str, pd.DataFrame]) -> pd.DataFrame:
        table = passes["asked"]
        classes = len(task.classes)
        plain = padded(table["scores"].tolist(), classes)
        if "n_options" in table:
            table = table.assign(scores=list(plain))
        found = {"": plain}
        if self.calibration_items and task.calibrates and _can_calibrate(task, table):
            found["_calibrated"] = plain + _biases(plain, table, task.metric)
        if "lengths" in table:
            with np.errstate(divide="ignore"):  # as in lm-eval, an option with no characters never wins
                found["_length"] = plain / padded(table["lengths"].tolist(), classes).clip(min=0)
        elif self.length_normalised or isinstance(task.target, RightOption):
            lengths = [np.array([len(text.strip() or text) for text in row]) for row in table["candidates"]]
            found["_length"] = plain / padded(lengths, classes).clip(min=1)
        if self.pmi:
            found["_pmi"] = plain - np.nan_to_num(padded(passes["context_free"]["scores"].tolist(), classes), neginf=0)
        for suffix, scores in found.items():
            prediction, tie = best(task, scores, table)
            derived = {f"scores{suffix}": list(scores)} if suffix else {}
            table = table.assign(**derived, **{f"prediction{suffix}": prediction, f"tie{suffix}": tie})
        return table

    def scores(self, task: Task, test: pd.DataFrame) -> list[Score]:
        scores = []
        for suffix in (suffix for suffix in _SUFFIXES if f"scores{suffix}" in test):
            method, prediction = f"logprob{suffix}", f"prediction{suffix}"
            # A bias does not reorder two classes' margins, so an AUROC would only repeat the plain one.
            logits = None if suffix == "_calibrated" else f"scores{suffix}"
            scores += metrics.prompt_scores(test, VIEW, method, prediction, logits)
            scores += habit_scores(test, method, [prediction], {"tie_share": f"tie{suffix}"})
        return scores + metrics.baselines(test.drop_duplicates("item"), len(task.classes))

    def _validation_items(self, task: Task) -> int:
        if task.calibrates:
            return self.calibration_items
        is_choice_open = len(task.spec.prompts) > 1 or isinstance(task.target, RightOption)
        return min(self.calibration_items, CHOOSING_ITEMS) if is_choice_open else 0

    def _context_free(self, asked: Questions) -> Questions:
        # White space at the end of a context belongs to the candidate, so it goes along.
        spaces = [context[len(context.rstrip()) :] for context in asked.contexts]
        candidates = [[space + text for text in row] for space, row in zip(spaces, asked.candidates, strict=True)]
        for place, row in enumerate(asked.scored or ()):
            if any(one.start for one in row):  # the options are contexts, and only their end is scored
                candidates[place] = [text[one.start :] for text, one in zip(asked.candidates[place], row, strict=True)]
        scored = asked.scored and [[one._replace(start=0) for one in row] for row in asked.scored]
        return replace(asked, contexts=[self.pmi_context] * len(candidates), candidates=candidates, scored=scored)


def _can_calibrate(task: Task, table: pd.DataFrame) -> bool:
    """Whether the items that fit the biases hold two labels or more. Says so if they lack one."""
    if "cv_fold" in table:
        return True
    seen = set(table["label"][table["split"] == "validation"])
    if lacking := [f'"{name}"' for label, name in enumerate(task.classes) if label not in seen]:
        outcome = "calibrated answers will avoid it" if len(seen) > 1 else "its answers are not calibrated"
        notice(f"{task.name} has no calibration item with label {' or '.join(lacking)}, so {outcome}.")
    return len(seen) > 1


def _biases(scores: Floats, table: pd.DataFrame, metric: str) -> Floats:
    """Biases [rows, classes]. They are fitted for each template, and never on a test item's own label."""
    biases = np.empty_like(scores)
    for places in table.groupby("prompt").indices.values():
        rows = table.iloc[places]
        if "cv_fold" in rows:
            biases[places] = cross_fitted_biases(scores[places], rows["label"], rows["cv_fold"], metric)
        else:
            validation = places[rows["split"] == "validation"]
            biases[places] = fit_biases(scores[validation], table["label"].iloc[validation], metric)
    return biases
