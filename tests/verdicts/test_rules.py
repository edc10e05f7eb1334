"""Each verdict, and the cases that must not get it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from compose import Run
from compose.results import Score
from compose.verdicts import judge, needs_control
from tests.verdicts.made import ITEMS, LABELS, YES, Made, N, judged, right

GOOD, ALSO_GOOD, POOR = right(0.9, 1), right(0.9, 2), right(0.6, 3)
WORDS = right(0.65, 101)
HIDDEN = Made(GOOD, {"1": YES}, {"1": POOR})
BETTER_WORDS = {"surface": WORDS, "lexical": right(0.92, 8)}
OPTIONS = ("option 1", "option 2")
UNCALIBRATED = Made(GOOD, {"1": POOR}, classes=OPTIONS, kind="candidates")


def offering(candidates, **columns):
    return replace(UNCALIBRATED, about_options={"candidates": list(map(candidates, range(N))), **columns})


CASES = {
    "equal": (Made(GOOD, {"1": ALSO_GOOD}), "knows_and_says"),
    "a sure gap inside the margin": (Made(LABELS, {"1": right(0.98, 2)}), "knows_and_says"),
    "surely ahead, inside the margin": (Made(right(0.98, 2), {"1": LABELS}), "knows_and_says"),
    "poor answers": (Made(GOOD, {"1": YES}, {"1": POOR}), "knows_not_says"),
    "poor answers to the row's candidates": (UNCALIBRATED, "knows_not_says"),
    "poor answers to options that recur, which may be bias": (
        replace(UNCALIBRATED, about_options={"right_text": [f"answer {i % 17}" for i in range(N)]}),
        "cannot_tell",
    ),
    "poor answers to options of which too few recur to make a gap": (
        replace(UNCALIBRATED, about_options={"right_text": [f"answer {max(i, 20)}" for i in range(N)]}),
        "knows_not_says",
    ),
    "poor answers to options that recur inside statements, of which each is right only once": (
        offering(lambda i: [f"Land {i} has the capital {city}." for city in ("Rome", "Oslo")], n_options=2),
        "cannot_tell",
    ),
    "poor answers to statements whose options are all different": (
        offering(lambda i: [f"Land {i} has the capital {a}{i}{a}." for a in "RO"], n_options=2),
        "knows_not_says",
    ),
    "poor answers to options that differ from all others, and begin like their neighbour": (
        offering(lambda i: [f"It is {i}{digit}." for digit in "12"], n_options=2),
        "knows_not_says",
    ),
    "poor answers to options that recur in a script without spaces": (
        offering(lambda i: [f"{i}号国的首都是{city}。" for city in ("罗马", "东京")], n_options=2),
        "cannot_tell",
    ),
    "poor answers to candidates that are drawn from six colours": (
        offering(lambda i: [f" colour {i % 6}", f" colour {(i + 1) % 6}"]),
        "cannot_tell",
    ),
    "poor answers to candidates that are all different": (
        offering(lambda i: [f" good {i}", f" bad {i}"]),
        "knows_not_says",
    ),
    "poor answers that were never calibrated": (Made(GOOD, {"1": YES}), "cannot_tell"),
    "biased": (Made(GOOD, {"1": YES}, {"1": ALSO_GOOD}), "needs_calibrating"),
    "biased, and better once calibrated": (Made(GOOD, {"1": YES}, {"1": LABELS}), "needs_calibrating"),
    "another template does it": (
        Made(GOOD, {"1": YES, "2": YES}, {"1": POOR, "2": ALSO_GOOD}, {"1": POOR, "2": GOOD}),
        "needs_calibrating",
    ),
    "only the test items favour another template, which can block a claim and not make one": (
        Made(GOOD, {"1": YES, "2": YES}, {"1": POOR, "2": ALSO_GOOD}, {"1": GOOD, "2": POOR}),
        "cannot_tell",
    ),
    "another template does it, under a correction, as no validation items choose": (
        Made(GOOD, {"1": POOR, "2": ALSO_GOOD}, {"1": POOR, "2": ALSO_GOOD}),
        "knows_and_says",
    ),
    "another template does it without calibration": (
        Made(GOOD, {"1": YES, "2": ALSO_GOOD}, {"1": POOR, "2": ALSO_GOOD}, {"1": POOR, "2": LABELS}),
        "knows_and_says",
    ),
    "generated answers do it": (Made(GOOD, {"1": YES}, {"1": POOR}, {"1": POOR}, mcq={"1": GOOD}), "knows_and_says"),
    "generated answers are perfect": (Made(GOOD, {"1": YES}, {"1": POOR}, {"1": POOR}, mcq={"1": LABELS}), "says_more"),
    "the token probabilities do it": (replace(HIDDEN, tokens=ALSO_GOOD), "in_probabilities"),
    "the token probabilities do better": (replace(HIDDEN, tokens=LABELS), "in_probabilities"),
    "an untrained model does it": (replace(HIDDEN, untrained=(GOOD,)), "only_words"),
    "one untrained model in three does it": (replace(HIDDEN, untrained=(POOR, WORDS, right(0.91, 7))), "cannot_tell"),
    "a lucky fourth draw": (replace(HIDDEN, untrained=(right(0.89, 7), right(0.8, 8), right(0.8, 9))), "cannot_tell"),
    "a small sample of perfect generated answers contends": (
        Made(
            right(0.99, 1), {"1": LABELS ^ (np.arange(1200) % 12 == 0)}, {"1": GOOD}, {"1": LABELS}, mcq={"1": LABELS}
        ),
        "knows_and_says",
    ),
    "asked only by multiple choice": (Made(GOOD, mcq={"1": POOR}, classes=OPTIONS, kind="candidates"), "cannot_tell"),
    "a weak template does not outweigh one against the labels": (
        Made(GOOD, {"1": 1 - GOOD, "2": POOR}, classes=OPTIONS, kind="candidates"),
        "cannot_tell",
    ),
    "loses to the words, and adds to them": (replace(HIDDEN, baselines=BETTER_WORDS), "knows_not_says"),
    "better than a good probe": (Made(GOOD, {"1": LABELS}), "says_more"),
    "better than a poor probe": (Made(POOR, {"1": GOOD}), "says_more"),
    "better than a poor probe once calibrated": (Made(POOR, {"1": YES}, {"1": GOOD}), "says_more"),
    "a constant beats a probe that is below chance": (Made(right(0.3, 1), {"1": YES}), "only_words"),
    "as good as the words": (Made(WORDS, {"1": YES}), "only_words"),
    "better than the words, worse than a constant": (
        Made(right(0.45, 1), baselines={"surface": right(0.3, 2), "lexical": right(0.3, 3)}),
        "only_words",
    ),
    "as good as the words on few items": (Made(WORDS, {"1": YES}, rows=slice(20)), "cannot_tell"),
    "a lead over random weights whose interval holds zero": (
        replace(HIDDEN, untrained=(right(0.89, 5),) * 3, rows=slice(200)),
        "cannot_tell",
    ),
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
    if made.raw and made.probe is not None:  # the probe, the strongest baseline and the answers are always given
        assert re.search(r"probe scores \d.* against \d.*answers( to template \w+)? score \d", verdict.sentence)


def only_verdict(folder, made):
    (verdict,) = judged(folder, made).verdicts
    return verdict


def test_the_sentence_has_the_numbers(tmp_path):
    said = only_verdict(tmp_path, Made(GOOD, {"1": YES}, {"1": right(0.51, 3)})).sentence
    assert said.startswith("It knows but does not say: the probe scores 0.900 accuracy against 0.650")
    assert "lexical baseline (lead +0.250, 95% interval +0.2" in said
    assert "calibrated answers score 0.510 (gap +0.390, 95% interval +0.3" in said
    assert "token probabilities score 0.500" in said and "bits an item" in said


def test_a_model_that_mostly_answers_rightly_holds_more_than_it_says(tmp_path):
    verdict = only_verdict(tmp_path, Made(LABELS, {"1": right(0.87, 2)}, {"1": right(0.87, 2)}))
    assert verdict.code == "knows_not_says"
    assert verdict.sentence.startswith("It holds more than it says") and "does not say" not in verdict.sentence


def test_states_that_add_to_the_words_are_not_said_to_beat_them(tmp_path):
    assert "without beating the words" in only_verdict(tmp_path / "a", replace(HIDDEN, baselines=BETTER_WORDS)).sentence
    assert "without beating" not in only_verdict(tmp_path / "b", HIDDEN).sentence


def test_nothing_is_hidden_where_the_text_and_the_outputs_know_it_between_them(tmp_path):
    # Each is wrong on a different fifth of the items, so their vote is always right.
    words, said, tokens = (np.where(np.arange(len(LABELS)) // 2 % 5 == k, 1 - LABELS, LABELS) for k in range(3))
    made = Made(LABELS, {"1": said}, {"1": said}, baselines={"surface": words, "lexical": words}, tokens=tokens)
    verdict = only_verdict(tmp_path, made)
    assert verdict.code == "cannot_tell" and "whether anything is hidden" in verdict.sentence


def test_answers_against_the_label_are_flagged_and_nothing_is_said_to_be_known(tmp_path):
    verdict = only_verdict(tmp_path, Made(GOOD, {"1": 1 - ALSO_GOOD}, classes=OPTIONS, kind="candidates"))
    assert (verdict.code, verdict.flags) == ("cannot_tell", ("against_label",))
    assert "only tells the classes apart" in verdict.sentence


def test_one_misleading_template_is_no_preference_against_the_label(tmp_path):
    made = Made(GOOD, {"1": 1 - LABELS, "2": GOOD}, classes=OPTIONS, kind="candidates")
    verdict = only_verdict(tmp_path, made)
    assert (verdict.code, verdict.flags) == ("knows_and_says", ())


def test_cannot_tell_names_the_comparison_and_the_groups_that_settle_it(tmp_path):
    """The same pattern of errors, on as many groups as the sentence asks for, is decided."""
    said, probe = (np.where(np.arange(len(LABELS)) % 40 // 4 == k, 1 - LABELS, LABELS) for k in (0, 1))
    few = only_verdict(tmp_path / "few", Made(probe, {"1": said}, rows=slice(400)))
    assert "whether the model's answers keep up with the probe" in few.sentence
    (more,) = re.findall(r"about (\d+) more independent test groups than these 100 ", few.sentence)
    # A paired difference of +1, -1 or 0 by group has a variance of 0.2, and must get within 0.05 of zero.
    assert 100 + int(more) == pytest.approx(0.2 * (1.97 / 0.05) ** 2, rel=0.25)


@pytest.mark.parametrize(
    ("change", "lacks"),
    [
        ({"baselines": {}}, "the text baselines"),
        ({"baselines": {"surface": WORDS}}, "the text baselines"),
        ({"tokens": None}, "the token probabilities"),
        ({"stacked": False}, "conditional probing"),
        ({"untrained": ()}, "the untrained control"),
        ({"untrained": (POOR, WORDS)}, "the untrained control"),
    ],
)
def test_a_missing_rung_makes_the_evidence_incomplete(tmp_path, change, lacks):
    verdict = only_verdict(tmp_path, replace(HIDDEN, **change))
    assert verdict.code == "cannot_tell" and "incomplete_evidence" in verdict.flags
    assert "the evidence is incomplete" in verdict.sentence and lacks in verdict.sentence
    assert needs_control(tmp_path / "org--base/task/default") == ("untrained" in change)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:50])])
def test_no_lost_file_makes_a_verdict_stronger(tmp_path, harm):
    made = replace(HIDDEN, validation={"1": POOR}, mcq={"1": POOR})
    assert only_verdict(tmp_path, made).code == "knows_not_says"
    files = [*tmp_path.rglob("*.parquet"), *tmp_path.glob("*/*/default/*/result.json")]
    assert len(files) == 15
    for path in files:
        whole = path.read_bytes()
        harm(path)
        run = Run.open(tmp_path)
        (verdict,) = judge(run).verdicts
        assert verdict.code == "cannot_tell", path
        if path.suffix == ".parquet":
            assert "incomplete" in verdict.sentence and [line for line in run.mismatches() if str(path) in line]
        path.write_bytes(whole)


@pytest.mark.parametrize("made", [Made(WORDS, {"1": YES}), Made(POOR, {"1": LABELS}), Made(GOOD)])
def test_the_control_is_not_needed_where_no_verdict_rests_on_it(tmp_path, made):
    assert not only_verdict(tmp_path, replace(made, untrained=())).lacks
    assert not needs_control(tmp_path / "org--base/task/default")


def test_a_narrow_verdict_does_not_survive_a_correction_for_many(tmp_path):
    narrow = Made(right(0.8, 1), {"1": right(0.785, 2)}, untrained=(POOR,) * 3)
    assert only_verdict(tmp_path, narrow).survives_correction
    others = [Made(WORDS, untrained=(), task=f"other-{number}") for number in range(9)]
    verdicts = {verdict.subject.task: verdict for verdict in judged(tmp_path, *others).verdicts}
    assert (verdicts["task"].code, verdicts["task"].survives_correction) == ("knows_and_says", False)
    assert verdicts["other-0"].survives_correction


def test_a_constant_answer_within_the_margin_of_a_probe_does_not_say_it(tmp_path):
    barely = YES.copy()
    barely[:60] = LABELS[:60]
    made = Made(barely, {"1": YES}, {"1": YES}, baselines={"surface": YES, "lexical": YES})
    (verdict,) = judged(tmp_path, made).verdicts
    assert verdict.code in ("cannot_tell", "only_words")


def test_a_guess_that_ignores_the_item_is_no_knowledge_under_weighted_f1(tmp_path):
    # With 35% of one class, a mix of answers beats both the constant answer and a uniform guess.
    rng = np.random.default_rng(0)
    labels, guesses = (rng.permutation(20_000) < 20_000 * share for share in (0.35, 0.22))
    items = pd.DataFrame({"item": [f"test/{i}" for i in range(20_000)], "split": "test", "label": labels.astype(int)})
    table = items.assign(group=items["item"], layer=5, chosen=True, prediction=guesses.astype(int))
    score = Score("probe", "linear_best", "weighted_f1", 0.0, len(table), "1", 5)
    Made(metric="weighted_f1").result(tmp_path, "probes", [score]).write(table, {})
    (verdict,) = judged(tmp_path).verdicts
    assert verdict.code == "only_words" and "0.555 for the best blind guess" in verdict.sentence


@pytest.mark.parametrize("change", [{"test_items": "other"}, {"weights": "random:1:other"}, {"rows": slice(600)}])
def test_a_control_of_something_else_does_not_count(tmp_path, change):
    control = replace(Made(POOR, condition="random-weights", weights="random:1:w", untrained=()), **change)
    (verdict,) = judged(tmp_path, HIDDEN, control).verdicts
    assert verdict.code == "cannot_tell" and "lacks the untrained control" in verdict.sentence


def test_random_weights_are_a_baseline_and_get_no_verdict(tmp_path):
    verdict = only_verdict(tmp_path, replace(HIDDEN, untrained=(GOOD,)))
    assert "nothing beyond the words and the untrained" in verdict.sentence
    assert "0.900 for the untrained architecture" in verdict.sentence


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
    assert (verdict.code, verdict.flags) == ("cannot_tell", ("no_word_baseline", "incomplete_evidence"))


@pytest.mark.parametrize(("weights", "says"), [("w", "do not beat chance"), ("other", "different weights")])
def test_interventions_add_a_verdict_on_use(tmp_path, weights, says):
    unedited = Score("intervention", "unedited", "auroc", 0.5, 100, low=0.4, high=0.6)
    Made(weights=weights).result(tmp_path, "interventions", [unedited]).write(ITEMS, {})
    (verdict,) = judged(tmp_path, Made(GOOD, {"1": ALSO_GOOD})).verdicts
    assert (verdict.code, verdict.use) == ("knows_and_says", "cannot_tell")
    assert says in verdict.use_sentence
    assert (verdict.subject.weights, verdict.subject.model) == ("w", "org/base" if weights == "w" else "org/base@w")
