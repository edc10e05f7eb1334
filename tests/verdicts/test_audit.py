"""A slice of the audit: whole studies of planted truths, with a model that is trained here."""

import pytest

from benchmarks.audit.families import FAMILIES
from benchmarks.audit.trials import trial

RIGHT = {
    "only in the text": (3, "only_words"),
    "only in the probabilities": (2, "in_outputs"),
    "hidden, by 10 points": (2, "beyond_outputs"),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("worlds")


@pytest.mark.parametrize("truth", RIGHT)
def test_a_planted_truth_gets_its_verdict(truth, models):
    seed, verdict = RIGHT[truth]
    found = trial(FAMILIES[truth], seed, models)
    assert found["verdict"] == verdict, found["sentence"]
