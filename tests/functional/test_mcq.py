import re

import pytest

from compose.engine.backbone import Backbone
from functional.stage import LogProbability, MultipleChoice
from tests.functional.conftest import TEMPLATES
from tests.functional.outcome import assert_scored_as_by_sklearn, finished, values

THREE = [TEMPLATES[0] | {"choices": {"no": " No", "maybe": " Maybe", "yes": " Yes"}}]


@pytest.fixture
def plant(monkeypatch):
    """Puts a function from a prompt to its answer in the model's place."""

    def put(answer):
        monkeypatch.setattr(Backbone, "generate", lambda _, prompts, *a, **k: list(map(answer, prompts)))

    return put


def letter_of(option, prompt):
    return re.search(rf"^([A-Z])\. (?:{option})", prompt, re.MULTILINE)[1]


def knowing(prompt):
    return letter_of("No|not a" if "fake" in prompt else "Yes|a ", prompt)


def test_the_layout_in_both_orders(new_job, plant):
    plant(knowing)
    table = finished(MultipleChoice(), new_job()).predictions().query("item == 'test/1'")
    assert table.set_index(["prompt", "order"])["text"].to_dict() == {
        ("1", 0): "Choose one of these options.\nA. No\nB. Yes\n\nIs a red gun a gun?\nAnswer:",
        ("1", 1): "Choose one of these options.\nA. Yes\nB. No\n\nIs a red gun a gun?\nAnswer:",
        ("2", 0): "A red gun is ...\nWhich option completes the text?\nA. not a gun\nB. a gun\nAnswer:",
        ("2", 1): "A red gun is ...\nWhich option completes the text?\nA. a gun\nB. not a gun\nAnswer:",
    }


@pytest.mark.parametrize(
    ("answer", "task", "accuracy", "follows", "top", "unreadable", "contains"),
    [
        (knowing, {}, 1, 0, 2 / 3, 0, 1),
        (lambda _: " A", {}, 0.5, 1, 1, 0, 0.5),
        (lambda prompt: letter_of("Yes|a ", prompt), {}, 2 / 3, 0, 1, 0, 2 / 3),
        (lambda _: "A or B", {}, 0, 0, 0, 1, 1),
        (knowing, {"prompts": THREE}, 1, 0, 2 / 3, 0, 1),
        (lambda _: "B", {"prompts": THREE}, 0, 0, 1, 0, 0),
        (lambda prompt: letter_of("Yes|a ", prompt), {"label": None, "answer": "yes"}, 1, 0, (1 + 8 / 15) / 2, 0, 1),
        (lambda _: "B", {"label": None, "answer": "yes"}, 0.5, 1, 1, 0, 0.5),
    ],
    ids=["knows", "always A", "always yes", "both", "three", "middle", "row knows", "row always B"],
)
def test_knowing_is_told_from_habit(new_job, plant, answer, task, accuracy, follows, top, unreadable, contains):
    plant(answer)
    result = finished(MultipleChoice(), new_job(**task))
    found = values(result, "mcq_strict")
    metrics = ["accuracy", "follows_position_share", "top_answer_share", "unreadable_share"]
    assert [found[metric] for metric in metrics] == pytest.approx([accuracy, follows, top, unreadable])
    assert values(result, "mcq_contains")["accuracy"] == pytest.approx(contains)


def test_validation_items_are_asked_in_both_orders_and_change_no_score(new_job, plant):
    plant(knowing)
    before = finished(MultipleChoice(validation_items=0), new_job())
    result = finished(MultipleChoice(validation_items=6), new_job())
    assert result.scores == before.scores
    sample = finished(LogProbability(6), new_job()).predictions().query("split == 'validation' and prompt == '1'")
    validation = result.predictions().query("split == 'validation'")
    assert validation.groupby(["prompt", "order"])["item"].agg(list).tolist() == [sample["item"].tolist()] * 4
    assert set(validation["prediction"]) == {1} and not validation["follows_position"].any()


@pytest.mark.parametrize("task", [{"source": {"files": "test.csv"}}, {"probe": False}], ids=["folds", "not probed"])
def test_a_task_without_validation_items_asks_only_test_items(new_job, plant, task):
    plant(knowing)
    assert set(finished(MultipleChoice(), new_job(**task)).predictions()["split"]) == {"test"}


def test_mixed_answers_are_scored_over_both_orders(new_job, plant):
    def answer(prompt):
        if "gun" in prompt:
            return "A"
        return "B or A" if "dog" in prompt and "..." in prompt else knowing(prompt)

    plant(answer)
    result = finished(MultipleChoice(), new_job(slices=["noun"]))
    assert_scored_as_by_sklearn(result, "mcq_strict", "prediction")
    assert_scored_as_by_sklearn(result, "mcq_contains", "prediction_contains")
    assert [values(result, "mcq_strict", p)["unreadable_share"] for p in ("1", "2", "mean")] == [0, 0.2, 0.1]
    assert values(result, "mcq_strict")["follows_position_share"] == 0.2
    assert values(result, "mcq_strict", slice="noun=gun")["follows_position_share"] == 1


@pytest.mark.parametrize(("answer", "accuracy", "follows"), [("A", 0.5, 1), ("earthworm", 1, 0), ("", 0, 0)])
def test_a_similarity_task_is_asked_in_its_two_word_orders_only(new_job, plant, tmp_path, answer, accuracy, follows):
    plant(lambda _: answer)
    (tmp_path / "words.csv").write_text("noun,near,far\nworm,earthworm,bookworm\nworm,earthworm,earworm\n")
    template = {"context": "Closer to {{ anchor }}?", "choices": {"first": " {{ first }}", "second": " {{ second }}"}}
    columns = {"label": None, "anchor": "noun", "near": "near", "far": "far"}
    job = new_job(kind="similarity", source={"files": "words.csv"}, prompts=[template], **columns)
    result = finished(MultipleChoice(), job)
    found = values(result, "mcq_strict")
    assert result.predictions()["order"].tolist() == [0] * 4
    assert (found["accuracy"], found["follows_position_share"]) == (accuracy, follows)


@pytest.mark.parametrize(("both_orders", "choices"), [(False, (" No", " Yes")), (True, (" A", " B"))])
def test_one_order_says_nothing_of_position(new_job, plant, both_orders, choices):
    plant(lambda _: "B")
    template = TEMPLATES[0] | {"choices": dict(zip(("no", "yes"), choices, strict=True))}
    result = finished(MultipleChoice(both_orders=both_orders), new_job(prompts=[template]))
    assert result.predictions()["prediction"].tolist() == [1] * 30
    assert "follows_position_share" not in values(result, "mcq_strict")
