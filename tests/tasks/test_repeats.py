"""No row is tested by a probe, or after worked examples, that has seen it."""

import pytest

from compose.errors import ComposeError
from compose.tasks import questions
from tests.tasks.conftest import noted

GIVEN = {"files": {"train": "train.csv", "test": "rows.csv"}}
PAIRS = [{"context": "", "choices": {"good": "{{ text }}", "bad": "{{ other }}"}}]
OPTIONS = [{"context": "{{ text }}", "option": " {{ option }}"}]
KINDS = {
    "choice": {},
    "group": {"group": "word"},
    "sets": {"sets": {"column": "member", "members": ["a", "b"]}},
    "number": {"kind": "number", "label": "size", "prompts": None, "probe_text": "{{ text }}"},
    "candidates": {"label": None, "answer": "good", "prompts": PAIRS},
    "options": {"label": None, "options": ["other", "label"], "correct": "other", "prompts": OPTIONS},
    "open": {"kind": "open", "label": None, "correct": "other", "prompts": [{"context": "{{ text }}"}]},
}


@pytest.fixture
def table(rows):
    return [row | {"size": str(number % 7)} for number, row in enumerate(rows(80))]


def respelt(row, **cells):
    return row | {"text": row["text"].upper().replace(" ", "  ")} | cells


def plain(task):
    return task.cells["text"].str.lower().str.split().str.join(" ")


@pytest.mark.parametrize("keys", KINDS.values(), ids=KINDS)
def test_given_test_rows_are_taken_out_of_training(load, task_file, table, keys):
    task_file(table[:60], file="train.csv")
    clean = load(table[60:], source=GIVEN, **keys)
    task_file([*table[:60], *(respelt(row, word="far") for row in [*table[60:63], table[60]])], file="train.csv")
    task = load(table[60:], source=GIVEN, **keys)
    assert task.items.equals(clean.items) and task.cells.equals(clean.cells) and not clean.notes
    (note,) = task.notes
    assert note.flag == "repeats_taken_out" and note.text.startswith("Test rows") and note.text.endswith("training: 4.")
    assert (
        "learn from: 3 (" in note.text and "rows.csv, row 2 repeats" in note.text and "train.csv, row 62" in note.text
    )


@pytest.mark.parametrize("cross_validate", [True, False])
@pytest.mark.parametrize("keys", KINDS.values(), ids=KINDS)
def test_repeats_in_one_table_are_on_one_side(load, table, keys, cross_validate):
    again = [respelt(row, word=f"again{number // 2}") for number, row in enumerate(table[::4])]
    task = load(table + again, cross_validate=cross_validate, **keys)
    side = task.items.get("cv_fold", task.items["split"])
    assert len(task.items) == 100 and side.groupby(plain(task)).nunique().max() == 1
    assert "on the same side of every split: 20 (" in noted(task)


def test_a_phrase_in_every_group_does_not_chain_them(load, table):
    stock = [{**table[0], "text": "Thanks.", "word": f"w{group}"} for group in range(20)]
    task = load(table + stock, group="word")
    assert task.items["cv_fold"].nunique() == 5 and task.items["cv_fold"][plain(task) == "thanks."].nunique() == 1
    assert len(task.items) == 84 and "repeat a row of another group: 16." in noted(task)


def test_rows_are_the_same_if_their_probed_text_is(load, table):
    prompts = [{"context": "{{ text }} {{ other }}?", "choices": {"no": " No", "yes": " Yes"}}]
    task = load(table + [row | {"other": "else"} for row in table], prompts=prompts, probe_text="{{ text }}")
    assert task.items["cv_fold"].groupby(task.cells["text"]).nunique().max() == 1


def test_held_out_rows_leave_training_and_validation(load, table):
    task = load([*table, *(respelt(row, word="held") for row in table[:30])], hold_out={"word": "held"})
    assert set(plain(task)[task.items["split"] != "test"]) == {f"text {i}" for i in range(30, 80)}
    assert (task.items["split"] == "test").sum() == 30


@pytest.mark.parametrize("keys", [{"source": GIVEN}, {"test_size": 2}], ids=["given", "sampled"])
def test_no_test_row_is_a_worked_example(load, task_file, rows, keys):
    task_file([respelt(row) for row in rows(6)], file="train.csv")
    task = load(rows(4) if "source" in keys else rows(4) + list(map(respelt, rows(4))), shots=2, probe=False, **keys)
    assert not {" ".join(row["text"].lower().split()) for row, _ in task.examples} & set(plain(task))
    assert questions(task, task.spec.prompts[0]).contexts[0].count("Answer:") == 3


def test_a_task_whose_training_rows_are_all_tested_is_refused(load, task_file, table):
    task_file(table, file="train.csv")
    with pytest.raises(ComposeError, match="every training row of task is also held out"):
        load(table, source=GIVEN)
