"""The gap, the contrasts and the tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from compose import Run
from compose.errors import ComposeError
from compose.results import Score
from compose.statistics import estimate
from compose.verdicts import judge
from tests.verdicts.made import ITEMS, LABELS, YES, Made, N, gap_scores, judged, right

PROBE, FIRST, SECOND = right(0.9, 1), right(0.7, 2), right(0.6, 3)


def f1(predictions):
    return f1_score(LABELS, predictions, average="weighted")


def test_gaps_are_differences_on_the_same_items(tmp_path):
    made = Made(PROBE, {"1": YES, "2": YES}, {"1": FIRST, "2": SECOND}, {"1": SECOND, "2": FIRST}, metric="weighted_f1")
    scores = gap_scores(judged(tmp_path, made))
    expected = {
        "raw": ("1", YES),
        "calibrated": ("1", FIRST),
        "best_wording": ("2", SECOND),
        "over_baseline": ("lexical", made.baselines["lexical"]),
        "over_untrained": ("", made.untrained),
        "over_token_probabilities": ("", made.tokens),
    }
    for method, (prompt, other) in expected.items():
        score = scores[method, "weighted_f1"]
        assert (score.view, score.prompt, score.layer, score.n) == ("gap", prompt, 5, N)
        assert score.value == pytest.approx(f1(PROBE) - f1(other))
        paired = estimate("weighted_f1", LABELS, ITEMS["group"], [PROBE, other], (1, -1))
        assert (score.low, score.high) == pytest.approx((paired.low, paired.high))
    table = pd.crosstab(PROBE == LABELS, FIRST == LABELS, normalize=True).to_numpy().ravel()
    cells = ("both_wrong", "only_answer_right", "only_probe_right", "both_right")
    assert [scores["calibrated", cell].value for cell in cells] == pytest.approx(table)


def test_a_probe_of_its_own_text_meets_the_mean_of_the_templates(tmp_path):
    scores = gap_scores(judged(tmp_path, Made(PROBE, {"1": FIRST, "2": SECOND}, probed_prompt="probe_text")))
    assert (scores["raw", "accuracy"].prompt, scores["raw", "accuracy"].value) == ("mean", pytest.approx(0.25))


def test_under_cross_validation_each_item_is_read_at_its_own_layer(tmp_path):
    made, own = Made(None, {"1": FIRST}), np.arange(N) % 3
    layers = [ITEMS.assign(layer=k, chosen=own == k, prediction=np.where(own == k, PROBE, 0)) for k in range(3)]
    best = Score("probe", "linear_best", "accuracy", 0.9, N, "1", 0)
    made.result(tmp_path, "probes", [best]).write(pd.concat(layers), {})
    assert gap_scores(judged(tmp_path, made))["raw", "accuracy"].value == pytest.approx(0.2)


def test_the_cosine_test_is_taken_at_the_final_layer_against_both_word_orders(tmp_path):
    made, triples = Made(classes=("first", "second"), kind="similarity"), ITEMS.drop(columns="label")[:200]
    place = np.arange(200)
    cosine = pd.concat([triples.assign(layer=0, correct=True), triples.assign(layer=6, correct=place < 180)])
    overlap = triples.assign(method="token_overlap", correct=np.where(place < 40, 1, 0.5))
    curve = [Score("similarity", "cosine", "accuracy", 0.0, 200, layer=layer) for layer in (0, 6)]
    made.result(tmp_path, "cosine", curve).write(cosine, {}, baselines=overlap)
    orders = pd.concat([triples.assign(label=0), triples.assign(label=1, item=triples["item"] + "/swapped")])
    asked = [orders.assign(prompt="1", prediction=0), orders.assign(prompt="2", prediction=orders["label"])]
    made.result(tmp_path, "logprob", []).write(pd.concat(asked), {})
    found = judge(Run.open(tmp_path))
    scores = gap_scores(found)
    assert scores["raw", "accuracy"].value == pytest.approx(0.9 - 0.75)
    assert scores["raw", "only_answer_right"].value == pytest.approx(0.1 * 0.75)
    lead = scores["over_baseline", "accuracy"]
    assert (lead.prompt, lead.value, lead.n) == ("token_overlap", pytest.approx(0.9 - 0.6), 200)


@pytest.mark.parametrize(
    ("change", "named"),
    [({"weights": "other"}, "weights"), ({"test_items": "other"}, "test items"), ({"rows": slice(600)}, "test items")],
)
def test_stages_that_saw_different_things_are_not_compared(tmp_path, change, named):
    found = judged(tmp_path, Made(PROBE, bits=(0.3, 0.3)), Made(None, {"1": FIRST}, **change))
    assert not gap_scores(found)
    assert found.verdicts[0].code == "cannot_tell"
    assert f"different {named}" in found.verdicts[0].sentence


def test_contrasts_are_paired_and_corrected_for_their_number(tmp_path):
    base = Made(PROBE, {"1": FIRST, "2": SECOND}, family="F", variant="base")
    tuned = replace(base, model="tuned", variant="instruct", raw={"1": SECOND, "2": YES}, probe=FIRST)
    large = replace(base, model="large", variant="large", probe=None)
    strangers = [
        replace(tuned, model="of another family", family="G"),
        replace(tuned, model="in a chat", condition="chat"),
        replace(tuned, model="on other items", test_items="other"),
        replace(large, model="in other wordings", raw={"1": FIRST}),
    ]
    found = judged(tmp_path, base, tuned, large, *strangers)
    table = found.run.table
    contrasts = table[table["method"].str.endswith("_vs_base")]
    pairs = {("tuned", "logprob_vs_base"), ("tuned", "probe_vs_base"), ("large", "logprob_vs_base")}
    assert set(zip(contrasts["model"], contrasts["method"], strict=True)) == pairs
    scores = gap_scores(found, "tuned")
    assert scores["logprob_vs_base", "accuracy"].value == pytest.approx(0.55 - 0.65)
    corrected = estimate("accuracy", LABELS, ITEMS["group"], [FIRST, PROBE], (1, -1), level=1 - 0.05 / 3)
    probe = scores["probe_vs_base", "accuracy"]
    assert (probe.value, probe.low, probe.high) == pytest.approx((-0.2, corrected.low, corrected.high))


def test_tables_have_the_gap_and_a_row_per_subject(tmp_path):
    found = judged(
        tmp_path, Made(PROBE, {"1": YES}, {"1": SECOND}, task="=1+1", bits=(0.3, 0.3)), Made(None, {"1": FIRST})
    )
    assert judge(found.run).run.table.equals(found.run.table)
    assert set(pd.read_csv(found.write_tables()).query("view == 'gap'")["method"]) >= {"raw", "calibrated"}
    verdicts = pd.read_csv(tmp_path / "verdicts.csv", keep_default_na=False).set_index("task")
    assert verdicts["verdict"].to_dict() == {"'=1+1": "beyond_outputs", "task": "cannot_tell"}
    assert verdicts.loc["'=1+1", "flags"] == "one_answer"
    assert verdicts["survives_correction"].tolist() == ["True", ""]
    assert "Its answers score 0.700 in accuracy, against 0.500" in verdicts.loc["task", "sentence"]


def test_damaged_predictions_are_named(tmp_path):
    Made(PROBE, untrained=None).write(tmp_path)
    next(tmp_path.rglob("predictions.parquet")).write_bytes(b"cut")
    with pytest.raises(ComposeError, match=r"predictions\.parquet is damaged"):
        judge(Run.open(tmp_path))


def test_under_weighted_f1_the_best_guess_that_ignores_the_item_is_a_baseline(tmp_path):
    # With 35% of one class, a mix of answers beats both the constant answer and a uniform guess.
    rng = np.random.default_rng(0)
    labels, guesses = (rng.permutation(20_000) < 20_000 * share for share in (0.35, 0.22))
    items = pd.DataFrame({"item": [f"test/{i}" for i in range(20_000)], "split": "test", "label": labels.astype(int)})
    table = items.assign(group=items["item"], layer=5, chosen=True, prediction=guesses.astype(int))
    score = Score("probe", "linear_best", "weighted_f1", 0.0, len(table), "1", 5)
    Made(metric="weighted_f1").result(tmp_path, "probes", [score]).write(table, {})
    lead = gap_scores(judged(tmp_path))["over_baseline", "weighted_f1"]
    assert lead.prompt == "best_guess"
    assert lead.value == pytest.approx(f1_score(labels, guesses, average="weighted") - 0.555, abs=1e-3)


@pytest.mark.parametrize("change", [{}, {"test_items": "other"}, {"weights": "random:1:other"}, {"rows": slice(600)}])
def test_a_control_of_something_else_is_no_baseline_and_gets_no_verdict(tmp_path, change):
    control = replace(Made(FIRST, condition="random-weights", weights="random:1:w", untrained=None), **change)
    found = judged(tmp_path, Made(PROBE, untrained=None), control)
    assert (("over_untrained", "accuracy") in gap_scores(found), len(found.verdicts)) == (not change, 1)


def test_another_pooling_meets_the_answers_that_were_already_given(tmp_path):
    found = judged(tmp_path, Made(None, {"1": FIRST}), Made(PROBE, condition="pooling-mean"))
    assert gap_scores(found)["raw", "accuracy"].value == pytest.approx(0.2)
