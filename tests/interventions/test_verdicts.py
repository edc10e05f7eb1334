"""The whole stage on a model whose wiring is known."""

import pytest

from compose.results import StageResult
from compose.verdicts.use import use_verdict
from functional.interventions.stage import Intervene
from tests.interventions.wired import DEPTH, save_task


@pytest.fixture
def judged(tmp_path, wired, probed):
    def judge(second, agreement, test_items=200, layers=(2,), keys=(), **settings):
        task = save_task(tmp_path, second, agreement, test_items, **dict(keys))
        job = probed(tmp_path / "run", wired, task, sorted({2, *layers}), bare=True)
        Intervene(**{"layers": list(layers), "strengths": [1], "controls": 1, "patch": []} | settings).run(job)
        result = StageResult.read(job.folder / "interventions")
        return use_verdict(result), {(s.method, s.metric, s.layer, s.slice): s.value for s in result.scores}

    return judge


def test_a_direction_that_drives_the_answer_is_used(judged):
    verdict, scores = judged(("down", "up"), None, patch=["last", "word"])
    assert verdict.code == "used"
    assert "layer 2" in verdict.sentence
    assert scores["erase_probed", "auroc", 2, ""] < 0.7
    # The second word holds the label and the first is blank.
    assert scores["patch_last", "recovered", 2, ""] == pytest.approx(1, abs=0.03)
    assert scores["patch_word", "recovered", 2, ""] == pytest.approx(0, abs=0.03)
    assert scores["patch_last", "recovered_control", 2, ""] == pytest.approx(0, abs=0.03)


def test_a_direction_that_is_only_readable_is_present_but_unused(judged):
    # The answers beat chance, but by way of the other word.
    verdict, scores = judged(("low", "high"), 0.65, test_items=1000)
    assert scores["probe", "auroc", 2, ""] > 0.99
    assert verdict.code == "present_unused"


def test_answers_at_chance_have_nothing_to_lose(judged):
    verdict, _ = judged(("low", "high"), 0.5, erase=["probed"])
    assert verdict.code == "cannot_tell"
    assert "do not beat chance" in verdict.sentence


def test_a_label_that_returns_from_the_words_leaves_it_open(judged):
    verdict, scores = judged(("low", "high"), 1.0, erase=["probed"])
    assert scores["erase_probed", "fresh_auroc", 2, "read_layer=2"] < 0.7
    assert scores["erase_probed", "fresh_auroc", 2, f"read_layer={DEPTH}"] > 0.95
    assert verdict.code == "cannot_tell"
    assert "may read the label again" in verdict.sentence


def test_use_that_only_the_items_tokens_show_is_told_as_such(judged):
    # Both words drive the answer, and the first outweighs the second.
    verdict, scores = judged(("down", "up"), 1.0)
    assert scores["erase_probed", "auroc_drop", 2, ""] < 0.02
    assert verdict.code == "used"
    assert "erasing at the probed tokens alone did not show this" in verdict.sentence


def test_the_last_layer_decides_nothing(judged):
    verdict, scores = judged(("down", "up"), None, layers=[DEPTH], erase=["probed"])
    assert scores["erase_probed", "auroc_drop_excess", DEPTH, ""] > 0.2
    assert verdict.code == "cannot_tell"


_OPTIONS = {
    "source": {"files": {split: f"{split}-options.csv" for split in ("train", "validation", "test")}},
    "options": ["wrong", "right"],
    "correct": "right",
    "prompts": [{"context": "Read", "option": " {{ option }}"}],
    **dict.fromkeys(["label", "pairs", "words"]),
}
_QUOTED = {"probe_text": "{{ first }} {{ second }}", "context": "Read {{ first }} {{ second }} blank0"}
_TASKS = {
    "three classes in folds": (3, {"source": {"files": "test.csv"}, "cross_validate": True}, "over 3 classes"),
    "probe_text": (2, _QUOTED, "where the question quotes"),
    "options": (2, _OPTIONS, "choice by log-probability was not tested"),
}
_JUDGED = {"judgement": " blank0", "judgement_choices": [" no", " yes"], "erase": ["probed"]}


@pytest.mark.parametrize("name", _TASKS)
@pytest.mark.parametrize(
    ("second", "lead", "items", "code"),
    [(("down", "up", "side"), None, 200, "used"), (("low", "high", "mid"), 0.15, 1000, "present_unused")],
)
def test_each_kind_of_task_tells_a_used_feature_from_an_unused_one(judged, name, second, lead, items, code):
    classes, keys, scope = _TASKS[name]
    verdict, scores = judged(second[:classes], lead and 1 / classes + lead, items, keys=keys, **_JUDGED)
    assert scores["probe", "auroc", 2, ""] > 0.99
    assert verdict.code == code and scope in verdict.sentence


def test_a_direction_that_does_not_read_the_label_in_the_question_gives_no_verdict(judged):
    # The question ends in a blank word, so edits there do nothing, though the model uses what the probe reads.
    verdict, scores = judged(("down", "up"), None, keys=_QUOTED | {"probe_text": "blank1 {{ second }}"}, **_JUDGED)
    assert scores["probe_own_text", "auroc", 2, ""] > 0.99
    assert verdict.code == "cannot_tell" and "does not read the label in the edited tokens" in verdict.sentence
