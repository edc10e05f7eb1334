"""How many bits an item the probe adds to what other classifiers of the same items already know."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from compose.results.predictions import Predictions
from compose.statistics.stacking import stacked_bits
from compose.verdicts.evidence import TOKENS, Evidence

Classifier = tuple[Predictions | None, Predictions | None]
"""Predictions of the validation items, and of the test items."""


def beyond_baselines(evidence: Evidence) -> NDArray | None:
    """Return the bits [test items] that the probe adds to the text baselines and the untrained architecture."""
    return _added(evidence, _baselines(evidence))


def beyond_outputs(evidence: Evidence) -> NDArray | None:
    """Return the bits [test items] that it adds to those, the token probabilities and the answers together.

    The answers join where they were calibrated, and so have enough validation items. Where candidates come from
    the row, their probabilities are among those of the item's tokens.
    """
    others = _baselines(evidence)
    if evidence.tokens:
        others.append((evidence.validation.get(TOKENS), evidence.tokens))
    if "logprob_calibrated" in evidence.asked:
        answers = evidence.asked["logprob"]
        # Under cross-validation there is no validation split, and every item has its turn as one.
        others.append((answers.validation or answers.test, answers.test))
    return _added(evidence, others)


def _baselines(evidence: Evidence) -> list[Classifier]:
    text = [(evidence.validation.get(method), test) for method, test in evidence.baselines.items()]
    return [*text, *((draw.validation.get("probe"), draw.probe) for draw in evidence.draws)]


def _added(evidence: Evidence, others: Sequence[Classifier]) -> NDArray | None:
    return added_bits(others, (evidence.validation.get("probe"), evidence.probe)) if evidence.baselines else None


def added_bits(others: Sequence[Classifier], probe: Classifier) -> NDArray | None:
    """Return the bits [test items] that `probe` adds to the others, or None if one lacks its logits."""
    classifiers = [*others, probe]
    complete = [(held, test) for held, test in classifiers if held and test and held.logits and test.logits]
    if len(complete) < len(classifiers):
        return None
    held, test = complete[-1]
    places = [other.places(held.items) for other, _ in complete]
    shared = np.min(places, axis=0) >= 0  # the answers were asked on a sample
    columns = [logits[at] for (other, _), at in zip(complete, places, strict=True) for logits in other.logits.values()]
    fitted = np.stack(columns, axis=2)
    tested = np.stack([logits for _, other in complete for logits in other.logits.values()], axis=2)
    bits, biased = np.empty(len(test.labels)), test.n_options is None
    for fold in np.unique(test.folds):
        fit, rows = shared & (held.folds == fold), test.folds == fold
        if not fit.any():
            return None
        without, together = (
            stacked_bits(fitted[fit, :, :end], held.labels[fit], tested[rows, :, :end], test.labels[rows], biased)
            for end in (-1, None)
        )
        bits[rows] = without - together
    return bits
