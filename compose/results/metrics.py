"""From a table of predictions to the scores of a result: by slice, over prompt templates, and the baselines."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from math import isnan
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.results.stage_files import Score
from compose.statistics import Estimate, best_guess_value, chance_value, estimate, mean_estimate, metric_value
from compose.statistics.choices import constant_answers, pairwise_accuracy

Measure = Callable[[pd.DataFrame], dict[str, float]]

_OF_CLASSES = ("accuracy", "balanced_accuracy", "weighted_f1")


def class_scores(
    table: pd.DataFrame,
    view: str,
    method: str,
    prompt: str = "",
    layer: int | None = None,
    *,
    logits: str | None = None,
    within_folds: bool = False,
) -> list[Score]:
    """Compute accuracy, balanced accuracy and weighted F1 by slice, and AUROC if `logits` names a column of lists.

    `table` has `label` and `group`, and may have several rows an item. The whole split gets intervals, and so
    does AUROC on a slice. Items with `n_options` get accuracy, and pairwise accuracy in place of AUROC. Labels
    that are floats get R² and rank correlation, wherever those are defined. `within_folds` keeps AUROC from ranking
    one fold's logits against another's.
    """
    folds = table["cv_fold"].to_numpy() if within_folds and "cv_fold" in table else None
    return list(_scores([table], "prediction", logits, folds, view=view, method=method, prompt=prompt, layer=layer))


def prompt_scores(
    table: pd.DataFrame, view: str, method: str, prediction: str, logits: str | None = None
) -> list[Score]:
    """Compute `class_scores` for each prompt template, then their mean and spread. All hold the same items."""
    by_prompt = dict(list(table.groupby("prompt", sort=False)))
    each = [
        score
        for prompt, rows in by_prompt.items()
        for score in _scores([rows], prediction, logits, view=view, method=method, prompt=prompt)
    ]
    paired = [rows.sort_values("item", kind="stable") for rows in by_prompt.values()]
    means = _scores(paired, prediction, logits, view=view, method=method, prompt="mean")
    return [*each, *means, *(score for score in over_prompts(each) if score.metric.endswith("_spread"))]


def share_scores(
    table: pd.DataFrame, column: str, view: str, method: str, metric: str, layer: int | None = None
) -> list[Score]:
    """Average a column of booleans, or of numbers from 0 to 1, by slice and with intervals."""
    scores = []
    for name, rows in _slices(table):
        part = table[rows]
        found = mean_estimate(part[column].to_numpy(float), part["group"], bounds=(0.0, 1.0))
        scores.append(Score(view, method, metric, n=_count(part), layer=layer, slice=name, **asdict(found)))
    return scores


def scores_by_slice(items: pd.DataFrame, measure: Measure, view: str, method: str, prompt: str = "") -> list[Score]:
    """Apply `measure` to all the items, and to each value of their `slice:` columns."""
    parts = [(name, items[rows]) for name, rows in _slices(items)]
    return [
        Score(view, method, metric, value, _count(part), prompt, slice=name)
        for name, part in parts
        for metric, value in measure(part).items()
    ]


def over_prompts(scores: Sequence[Score]) -> list[Score]:
    """Average each score over the prompt templates, with no interval, and add the spread of the main ones."""
    alike = defaultdict(list)
    for score in scores:
        alike[replace(score, prompt="mean", value=0.0, low=None, high=None)].append(score.value)
    means = [replace(score, value=fmean(values)) for score, values in alike.items()]
    return means + [
        replace(score, metric=f"{score.metric}_spread", value=pstdev(values))
        for score, values in alike.items()
        if score.metric in _OF_CLASSES and len(values) > 1
    ]


def baselines(items: pd.DataFrame, classes: int) -> list[Score]:
    """Score the guesses that ignore the item: the best constant answer, a uniform guess, and the best mix."""

    def constant(part: pd.DataFrame) -> dict[str, float]:
        answers = constant_answers(part["label"].to_numpy(), part.get("right_text"))
        values = {metric: metric_value(metric, part["label"], answers) for metric in _metrics(part)}
        return {metric: value for metric, value in values.items() if not isnan(value)}

    def chance(part: pd.DataFrame) -> dict[str, float]:
        return {name: chance_value(name, part["label"], part.get("n_options", classes)) for name in _metrics(part)}

    scores = scores_by_slice(items, constant, "baseline", "constant")
    if _is_number(items):
        return scores
    scores += scores_by_slice(items, chance, "baseline", "chance")
    plain = [score for score in scores if score.metric == "weighted_f1" and not score.slice]
    if plain and (best := best_guess_value(items["label"])) > max(score.value for score in plain) + 1e-6:
        scores.append(replace(plain[0], method="best_guess", value=best))
    return scores


def _is_number(table: pd.DataFrame) -> bool:
    return bool(table["label"].dtype == float)


def _metrics(table: pd.DataFrame) -> tuple[str, ...]:
    """A place that only some items have is no class, and nothing is averaged over such places."""
    if _is_number(table):
        return ("r2", "spearman")
    return ("accuracy",) if "n_options" in table else _OF_CLASSES


def _scores(
    tables: Sequence[pd.DataFrame], prediction: str, logits: str | None, folds: NDArray | None = None, **about: Any
) -> Iterator[Score]:
    """Each metric on each slice, as its mean over tables whose rows correspond. `about` holds the other fields."""
    first = tables[0]
    labels, groups = first["label"].to_numpy(), pd.factorize(first["group"], sort=True)[0]
    if not all(np.array_equal(table["label"], labels) for table in tables):
        raise ValueError("the prompt templates hold different items")
    answers = np.array([table[prediction] for table in tables])
    margins = np.array([table[logits].tolist() for table in tables]) if logits else None
    for name, rows in _slices(first):
        # A task can have thousands of slices, too many to resample.
        found = {key: _mean(key, labels[rows], None if name else groups, answers[:, rows]) for key in _metrics(first)}
        if margins is not None and "n_options" in first:
            counts = first["n_options"].to_numpy()[rows]
            shares = np.mean([pairwise_accuracy(one[rows], labels[rows], counts) for one in margins], axis=0)
            found["pairwise_accuracy"] = mean_estimate(shares, groups[rows], bounds=(0.0, 1.0))
        elif margins is not None and not _is_number(first):
            within = None if folds is None else folds[rows]
            found["auroc"] = _mean("auroc", labels[rows], groups[rows], margins[:, rows], within)
        found = {key: value for key, value in found.items() if not isnan(value.value)}
        n = _count(first[rows])
        yield from (Score(metric=metric, n=n, slice=name, **about, **asdict(value)) for metric, value in found.items())


def _mean(
    metric: str, labels: NDArray, groups: NDArray | None, predictions: NDArray, folds: NDArray | None = None
) -> Estimate:
    """The metric's mean over the predictions, with an interval if there are `groups` to resample."""
    value = fmean(metric_value(metric, labels, prediction, folds) for prediction in predictions)
    if groups is None:
        return Estimate(value)
    found = estimate(metric, labels, groups, list(predictions), folds=[folds] * len(predictions))
    if found.low is None or found.high is None:
        return Estimate(value)
    return Estimate(value, min(found.low, value), max(found.high, value))  # six sixths can round to just under 1


def _count(table: pd.DataFrame) -> int:
    return int(table["item"].nunique()) if "item" in table else len(table)


def _slices(items: pd.DataFrame) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Each slice's name and rows, the whole first. An item with an empty value is in no slice of that column."""
    yield "", np.ones(len(items), bool)
    for column in items:
        if column.startswith("slice:"):
            number, values = pd.factorize(items[column], sort=True)
            for place, value in enumerate(values):
                if value != "":
                    yield f"{column.removeprefix('slice:')}={value}", number == place
