"""From a stored comparison to its verdict and flags. Nothing that is missing makes a verdict stronger."""

from dataclasses import replace
from pathlib import Path

import pytest

from compose import Run
from compose.results import Score
from compose.verdicts import judge, needs_control
from tests.verdicts.made import ITEMS, YES, Made, N, gap_scores, judged, right

GOOD, POOR = right(0.9, 1), right(0.6, 3)
HIDDEN = Made(GOOD, {"1": POOR}, bits=(0.4, 0.3))
OPTIONS = {"classes": ("option 1", "option 2"), "kind": "candidates"}
FOLDER = "org--base/task/default"


def only_verdict(folder, made):
    (verdict,) = judged(folder, made).verdicts
    return verdict


def test_the_stored_bits_reach_the_sentence_and_the_table(tmp_path):
    found = judged(tmp_path, HIDDEN)
    (verdict,), scores = found.verdicts, gap_scores(found)
    assert (verdict.code, verdict.flags, verdict.next_step) == ("beyond_outputs", (), "")
    assert verdict.sentence.startswith("The states add 0.30 bits an item (0.2")
    assert "to the words, the untrained architecture and the model's outputs" in verdict.sentence
    for method, bits in zip(("beyond_baselines", "beyond_outputs"), HIDDEN.bits, strict=True):
        score = scores[method, "bits"]
        assert (score.value, score.n) == (pytest.approx(bits), N) and score.low < bits < score.high


@pytest.mark.parametrize(
    ("compared", "code", "flags", "names"),
    [
        ({"rivals": {}}, "cannot_tell", ("incomplete_evidence",), "the untrained architecture"),
        ({"lacks": ["the input embeddings"]}, "cannot_tell", ("incomplete_evidence",), "the input embeddings"),
        ({"lacks_outputs": ["the token probabilities"]}, "beyond_words", (), "the token probabilities"),
        ({"examples": False}, "beyond_outputs", ("no_examples",), ""),
    ],
)
def test_what_the_comparison_lacked_is_named(tmp_path, compared, code, flags, names):
    verdict = only_verdict(tmp_path, replace(HIDDEN, compared=compared))
    assert (verdict.code, verdict.flags) == (code, flags) and names in verdict.next_step
    assert needs_control(tmp_path / FOLDER, "probes") == ("rivals" in compared)


@pytest.mark.parametrize(("bits", "code"), [((0.0,), "only_words"), ((0.03,), "cannot_tell"), ((), "cannot_tell")])
def test_the_control_is_not_needed_where_nothing_is_claimed(tmp_path, bits, code):
    verdict = only_verdict(tmp_path, replace(HIDDEN, bits=bits, compared={"rivals": {}}))
    assert (verdict.code, verdict.flags, needs_control(tmp_path / FOLDER, "probes")) == (code, (), False)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:50])])
def test_a_verdict_goes_with_any_file_that_it_rests_on(tmp_path, harm):
    assert only_verdict(tmp_path, replace(HIDDEN, mcq={"1": POOR})).code == "beyond_outputs"
    files = [*tmp_path.glob(f"{FOLDER}/*/*.parquet"), *tmp_path.glob(f"{FOLDER}/*/result.json")]
    assert len(files) == 10
    for path in files:
        whole = path.read_bytes()
        harm(path)
        run = Run.open(tmp_path)
        (verdict,) = judge(run).verdicts
        # The probe's own scores only describe the run.
        assert verdict.code == ("beyond_outputs" if path.parent.name == "probes" else "cannot_tell"), path
        if path.suffix == ".parquet":
            assert "incomplete_evidence" in verdict.flags and [line for line in run.mismatches() if str(path) in line]
        path.write_bytes(whole)


def test_a_narrow_verdict_does_not_survive_a_correction_for_many(tmp_path):
    assert only_verdict(tmp_path, replace(HIDDEN, bits=(0.4, 0.035))).survives_correction
    others = [Made(bits=(0.4,), task=f"other-{number}") for number in range(9)]
    verdicts = {verdict.subject.task: verdict for verdict in judged(tmp_path, *others).verdicts}
    assert (verdicts["task"].code, verdicts["task"].survives_correction) == ("beyond_outputs", False)
    assert verdicts["other-0"].survives_correction


@pytest.mark.parametrize(
    ("answers", "flags"), [({"1": 1 - GOOD}, ("against_label",)), ({"1": GOOD, "2": 1 - GOOD}, ())]
)
def test_answers_against_the_label_are_flagged(tmp_path, answers, flags):
    assert only_verdict(tmp_path, Made(GOOD, answers, **OPTIONS)).flags == flags


def lopsided(share):
    answers = YES.copy()
    answers[: round((1 - share) * N)] = 0
    return answers


@pytest.mark.parametrize(
    ("first", "second", "probed", "is_flagged"),
    [(0.95, 0.5, "1", True), (0.94, 1, "1", False), (0.94, 1, "probe_text", True), (1, 0.5, "probe_text", False)],
)
def test_one_answer_is_flagged_in_the_answers_that_stand_against_the_probe(tmp_path, first, second, probed, is_flagged):
    made = Made(GOOD, {"1": lopsided(first), "2": lopsided(second)}, probed_prompt=probed)
    assert only_verdict(tmp_path, made).flags == ("one_answer",) * is_flagged


@pytest.mark.parametrize(("weights", "says"), [("w", "do not beat chance"), ("other", "different weights")])
def test_interventions_add_a_verdict_on_use(tmp_path, weights, says):
    unedited = Score("intervention", "unedited", "auroc", 0.5, 100, low=0.4, high=0.6)
    Made(weights=weights).result(tmp_path, "interventions", [unedited]).write(ITEMS, {})
    (verdict,) = judged(tmp_path, HIDDEN).verdicts
    assert (verdict.code, verdict.use) == ("beyond_outputs", "cannot_tell")
    assert says in verdict.use_sentence
    assert (verdict.subject.weights, verdict.subject.model) == ("w", "org/base" if weights == "w" else "org/base@w")
