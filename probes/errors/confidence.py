"""The model's own confidence in its answers, as a predictor of which are right."""

import numpy as np
import pandas as pd
import torch
from scipy.special import logit
from torch.nn.functional import pad

from compose.estimators.strengths import STRENGTHS
from compose.verdicts.errors import CONFIDENCE
from probes.errors.answers import Answers
from probes.errors.fitting import fit_fold

_MEASURES = {
    "probability": "choice_probability",
    "mean_probability": "mean_probability",
    "least_probability": "least_probability",
    "p_true": "p_true",
}
"""The method that each column of the answers is reported as."""
_MOST_ODDS = 17.0
"""An empty answer has the probability 0, whose log-odds would dwarf all others in a regression."""


def measures(answers: pd.DataFrame) -> pd.DataFrame:
    """Take the columns of confidence that these answers have. A missing value becomes its column's median."""
    given = answers.filter(list(_MEASURES)).astype(float).dropna(axis=1, how="all")
    return given.fillna(given.median())


def confidence_predictions(answers: Answers) -> pd.DataFrame:
    """Return a row for each validation or test item and `method`: each measure as it is, and `confidence`.

    For `confidence`, validation items choose among a logistic regression on each measure and one on all of them.
    Where the answers are too few to fit those, it is the first measure.
    """
    items, given = answers.items, measures(answers.table)
    probabilities = torch.tensor(given.to_numpy())
    odds = torch.tensor(logit(probabilities.numpy().clip(np.finfo(np.float32).tiny, np.nextafter(1, 0))))
    bounded = odds.clamp(-_MOST_ODDS, _MOST_ODDS)
    features = [*bounded.split(1, dim=1), torch.cat([bounded, probabilities], dim=1)]
    tables = []
    for fold in items.folds:
        found = {_MEASURES[name]: pad(odds[fold.held_out, at, None], (1, 0)) for at, name in enumerate(given)}
        if items.too_few:
            found[CONFIDENCE] = next(iter(found.values()))
        else:
            found[CONFIDENCE] = items.chosen(fold, [fit_fold(x, items, fold, STRENGTHS)[1] for x in features])
        tables += [items.held_out(fold, logits).assign(method=method) for method, logits in found.items()]
    return pd.concat(tables)
