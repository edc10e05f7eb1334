"""A slice of `make audit`: one task of each of the five plain truths, with a model that is trained here."""

import pandas as pd
import pytest

from benchmarks.audit.__main__ import table
from benchmarks.audit.families import FAMILIES
from benchmarks.audit.trials import trial

RIGHT = {
    "nothing there": (2, "only_words"),
    "only in the text": (3, "only_words"),
    "shown in the answers": (8, "knows_and_says"),
    "only in the probabilities": (2, "in_probabilities"),
    "hidden, by 10 points": (2, "knows_not_says"),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("worlds")


@pytest.mark.parametrize("truth", RIGHT)
def test_a_planted_truth_gets_its_verdict(truth, models):
    seed, verdict = RIGHT[truth]
    found = trial(FAMILIES[truth], seed, models)
    assert found["verdict"] == verdict, found["sentence"]


def test_the_table_counts_the_verdicts_that_claim_too_much():
    verdicts = pd.DataFrame({"truth": "only in the text", "verdict": ["only_words", "only_words", "in_probabilities"]})
    assert "| Only in the text | 2 |  |  |  |  | 1 |  | 1 of 3 |" in table(verdicts).splitlines()
