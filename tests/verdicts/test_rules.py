"""Each verdict, and the cases that must not get it."""

import numpy as np
import pandas as pd
import pytest

from compose.results import Score
from tests.verdicts.made import ITEMS, LABELS, YES, Made, judged, right

GOOD, ALSO_GOOD, POOR = right(0.9, 1), right(0.9, 2), right(0.6, 3)
WORDS = right(0.65, 101)
OPTIONS = ("option 1", "option 2")

CASES = {
    "equal": (Made(GOOD, {"1": ALSO_GOOD}), "knows_and_says"),
    "a sure gap inside the margin": (Made(LABELS, {"1": right(0.98, 2)}), "knows_and_says"),
    "surely ahead, inside the margin": (Made(right(0.98, 2), {"1": LABELS}), "knows_and_says"),
    "poor answers": (Made(GOOD, {"1": YES}, {"1": POOR}), "knows_not_says"),
    "poor answers to the row's candidates": (
        Made(GOOD, {"1": POOR}, classes=OPTIONS, kind="candidates"),
        "knows_not_says",
    ),
    "poor answers that were never calibrated": (Made(GOOD, {"1": YES}), "cannot_tell"),
    "biased": (Made(GOOD, {"1": YES}, {"1": ALSO_GOOD}), "needs_calibrating"),
    "biased, and better once calibrated": (Made(GOOD, {"1": YES}, {"1": LABELS}), "needs_calibrating"),
    "another wording does it": (
        Made(GOOD, {"1": YES, "2": YES}, {"1": POOR, "2": ALSO_GOOD}, {"1": POOR, "2": GOOD}),
        "needs_calibrating",
    ),
    "only the test items favour another wording": (
        Made(GOOD, {"1": YES, "2": YES}, {"1": POOR, "2": ALSO_GOOD}, {"1": GOOD, "2": POOR}),
        "knows_not_says",
    ),
    "another wording might do it, and no validation items choose": (
        Made(GOOD, {"1": POOR, "2": LABELS}, {"1": POOR, "2": LABELS}),
        "cannot_tell",
    ),
    "better than a good probe": (Made(GOOD, {"1": LABELS}), "says_more"),
    "better than a poor probe": (Made(POOR, {"1": GOOD}), "says_more"),
    "better than a poor probe once calibrated": (Made(POOR, {"1": YES}, {"1": GOOD}), "says_more"),
    "a constant beats a probe that is below chance": (Made(right(0.3, 1), {"1": YES}), "only_words"),
    "as good as the words": (Made(WORDS, {"1": YES}), "only_words"),
    "better than the words, worse than a constant": (
        Made(right(0.45, 1), baselines={"surface": right(0.3, 2)}),
        "only_words",
    ),
    "as good as the words on few items": (Made(WORDS, {"1": YES}, rows=slice(20)), "cannot_tell"),
    "a lead whose interval holds zero and passes the margin": (Made(right(0.675, 1), {"1": YES}), "cannot_tell"),
    "a gap whose interval holds zero and passes the margin": (
        Made(right(0.8, 1), {"1": right(0.775, 2)}, {"1": right(0.775, 2)}),
        "cannot_tell",
    ),
    "one group": (Made(LABELS, {"1": YES}, {"1": YES}, rows=slice(4)), "cannot_tell"),
    "never asked": (Made(GOOD), "cannot_tell"),
    "never probed": (Made(None, {"1": GOOD}), "cannot_tell"),
}


@pytest.mark.parametrize(("made", "code"), CASES.values(), ids=CASES)
def test_verdict(tmp_path, made, code):
    (verdict,) = judged(tmp_path, made).verdicts
    assert verdict.code == code, verdict.sentence
    assert verdict.sentence.endswith(".") and ". " not in verdict.sentence


def test_the_sentence_has_the_numbers(tmp_path):
    (verdict,) = judged(tmp_path, Made(GOOD, {"1": YES}, {"1": POOR})).verdicts
    assert verdict.sentence.startswith("It knows but does not say: the probe scores 0.900 accuracy against 0.650")
    assert "lexical baseline (lead +0.250, 95% interval +0.2" in verdict.sentence
    assert "calibrated answers score 0.600 (gap +0.300, 95% interval +0.2" in verdict.sentence


def test_a_constant_answer_within_the_margin_of_a_probe_does_not_say_it(tmp_path):
    barely = YES.copy()
    barely[:60] = LABELS[:60]
    made = Made(barely, {"1": YES}, {"1": YES}, baselines={"surface": YES})
    (verdict,) = judged(tmp_path, made).verdicts
    assert verdict.code == "cannot_tell"


def test_a_guess_that_ignores_the_item_is_no_knowledge_under_weighted_f1(tmp_path):
    # With 35% of one class, a mix of answers beats both the constant answer and a uniform guess.
    rng = np.random.default_rng(0)
    labels, guesses = (rng.permutation(20_000) < 20_000 * share for share in (0.35, 0.22))
    items = pd.DataFrame({"item": [f"test/{i}" for i in range(20_000)], "split": "test", "label": labels.astype(int)})
    table = items.assign(group=items["item"], layer=5, prediction=guesses.astype(int))
    score = Score("probe", "linear_best", "weighted_f1", 0.0, len(table), "1", 5)
    Made(metric="weighted_f1").result(tmp_path, "probes", [score]).write(table, {})
    (verdict,) = judged(tmp_path).verdicts
    assert verdict.code == "only_words" and "0.555 for the best blind guess" in verdict.sentence


def test_a_control_on_other_items_is_not_passed_over(tmp_path):
    control = Made(ALSO_GOOD, condition="random-weights", weights="drawn", test_items="other")
    (verdict,) = judged(tmp_path, Made(GOOD, {"1": YES}, {"1": POOR}), control).verdicts
    assert verdict.code == "cannot_tell" and "random weights" in verdict.sentence


def test_random_weights_are_a_baseline_and_get_no_verdict(tmp_path):
    made = Made(GOOD, {"1": YES}, {"1": POOR})
    (verdict,) = judged(tmp_path, made, Made(ALSO_GOOD, condition="random-weights", weights="drawn")).verdicts
    assert verdict.code == "only_words"
    assert "0.900 for random weights" in verdict.sentence


def test_another_pooling_meets_the_answers_that_were_already_given(tmp_path):
    found = judged(tmp_path, Made(None, {"1": ALSO_GOOD}), Made(GOOD, condition="pooling-mean"))
    codes = {verdict.subject.condition: verdict.code for verdict in found.verdicts}
    assert codes == {"default": "cannot_tell", "pooling-mean": "knows_and_says"}


@pytest.mark.parametrize(("share", "flags"), [(0.95, ("one_answer",)), (0.94, ())])
def test_one_answer_flag(tmp_path, share, flags):
    answers = YES.copy()
    answers[: round((1 - share) * len(YES))] = 0
    (verdict,) = judged(tmp_path, Made(GOOD, {"1": answers, "2": POOR})).verdicts
    assert verdict.flags == flags


def test_a_probe_without_word_baselines_is_flagged(tmp_path):
    (verdict,) = judged(tmp_path, Made(GOOD, {"1": ALSO_GOOD}, baselines={})).verdicts
    assert (verdict.code, verdict.flags) == ("knows_and_says", ("no_word_baseline",))


@pytest.mark.parametrize(("weights", "says"), [("w", "do not beat chance"), ("other", "different weights")])
def test_interventions_add_a_verdict_on_use(tmp_path, weights, says):
    unedited = Score("intervention", "unedited", "auroc", 0.5, 100, low=0.4, high=0.6)
    Made(weights=weights).result(tmp_path, "interventions", [unedited]).write(ITEMS, {})
    (verdict,) = judged(tmp_path, Made(GOOD, {"1": ALSO_GOOD})).verdicts
    assert (verdict.code, verdict.use) == ("knows_and_says", "cannot_tell")
    assert says in verdict.use_sentence
