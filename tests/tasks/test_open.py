"""Open tasks: their accepted texts, their splits, their marking, and what `new` and `show` make of them."""

import json

import pandas as pd
import pytest

from compose.__main__ import main
from compose.errors import ComposeError
from compose.tasks import load_task, questions
from compose.tasks.marking import marks
from tests.tasks.conftest import noted

OPEN = {"kind": "open", "label": None, "correct": "answers", "prompts": [{"context": "Q: {{ question }}\nA: "}]}
FACTS = [{"question": f"Who is number {i}?", "answers": f"name {i}", "topic": f"t{i // 2}"} for i in range(40)]


def accepted(task):
    return [task.kind.accepted(row) for row in task.rows(task.items.index)]


def lines(rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(
    ("cell", "texts"),
    [
        ("1,000", ["1,000"]),
        ("(1, 2)", ["(1, 2)"]),
        ("[citation needed]", ["[citation needed]"]),
        ('["a, b", 3.50, ""]', ["a, b", "3.50"]),
        ("['O\\'Neil', 'x']", ["O'Neil", "x"]),
        ("['New York' \"it's\"\n 'NY']", ["New York", "it's", "NY"]),  # as pandas saves a NumPy array
    ],
)
def test_a_cell_holds_a_text_or_a_list(load, cell, texts):
    assert accepted(load([{"question": "Which?", "answers": cell}], **OPEN, correct_as="list", probe=False)) == [texts]


@pytest.mark.parametrize(
    ("cell", "key", "texts"),
    [
        ("[3, 8, 9]", {"correct_as": "list"}, ["3", "8", "9"]),
        ("tin; Sn", {"separator": ";"}, ["tin", "Sn"]),
        ("U.K.|UK", {"separator": "|"}, ["U.K.", "UK"]),
        ("[tin, Sn]", {"correct_as": "list"}, ["tin", "Sn"]),
        ("('tin', 'Sn')", {"correct_as": "list"}, ["tin", "Sn"]),
    ],
)
def test_a_string_is_one_text_and_where_there_are_no_lists_a_key_says_so(load, cell, key, texts):
    rows = [{"question": "A?", "answers": "x"}, {"question": "B?", "answers": cell}]
    assert accepted(load(lines(rows), file="rows.jsonl", **OPEN, probe=False)) == [["x"], [cell]]
    with pytest.raises(ComposeError, match=f"row 3: .* may be one accepted text or a list.*`{next(iter(key))}: "):
        load(rows, **OPEN, probe=False)
    assert accepted(load(rows, **OPEN, probe=False, correct_as="text")) == [["x"], [cell]]
    assert accepted(load(rows, **OPEN, probe=False, **key)) == [["x"], texts]


def test_one_key_for_lists_does_not_hide_the_other_form(load):
    rows = [{"question": "A?", "answers": '["a, b", "c"]'}, {"question": "B?", "answers": "d; e"}]
    with pytest.raises(ComposeError, match=r'row 3: .*`separator: ";"`'):
        load(rows, **OPEN, probe=False, correct_as="list")
    assert accepted(load(rows, **OPEN, probe=False, separator=";")) == [["a, b", "c"], ["d", "e"]]


def test_a_row_whose_answer_would_be_stopped_too_soon_is_invalid(load):
    rows = [{"question": "A?", "answers": "Four less one.\nSo: 3"}]
    with pytest.raises(ComposeError, match="row 2: no answer could be right"):
        load(rows, **OPEN, probe=False)
    last = {"derived": {"result": "{{ answers.split('So:')[-1] }}"}, "correct": "result"}
    assert accepted(load(rows, **OPEN | last, probe=False)) == [["3"]]
    assert accepted(load([{"question": "A?", "answers": "Rome."}], **OPEN, stop=".", probe=False)) == [["Rome."]]


def test_accepted_texts_come_from_json_lists_and_from_several_columns(load):
    rows = [{"question": "A?", "answers": ["x", "[1, 2]"], "also": "y"}, {"question": "B?", "answers": "007"}]
    task = load(lines(rows), file="rows.jsonl", **OPEN | {"correct": ["answers", "also"]}, probe=False)
    assert accepted(task) == [["x", "[1, 2]", "y"], ["007"]]


def test_a_row_without_an_accepted_text_is_invalid(load):
    rows = [{"question": "A?", "answers": "x"}, {"question": "B?", "answers": "[]"}]
    with pytest.raises(ComposeError, match=r'row 3: "answers" holds no accepted text'):
        load(rows, **OPEN, correct_as="list", probe=False)
    assert len(load(rows, **OPEN, correct_as="list", probe=False, skip_invalid=True).items) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"correct": None}, "give `correct`"),
        ({"correct": "answer"}, "did you mean answers"),
        ({"kind": None}, "or `kind: open`"),
        ({"stop": "\\n"}, "backslash"),
        ({"marking": "fuzzy"}, "`marking` is sole, exact, contains or"),
        ({"max_new_tokens": 0}, "max_new_tokens"),
        ({"prompts": [{"context": "{{ question }}", "choices": {"a": "a", "b": "b"}}]}, "no `choices`"),
        ({"p_true": {"context": "{{ output }} {{ answers }}", "choices": {"true": "y", "false": "n"}}}, '"answers"'),
        ({"p_true": {"context": "{{ asked }}", "choices": {"true": "y", "false": "n"}}}, "{{ output }}"),
    ],
)
def test_a_slip_in_the_keys_is_named(load, keys, message):
    with pytest.raises(ComposeError, match=message):
        load(FACTS, **OPEN | keys)


def test_other_kinds_refuse_the_keys_of_writing(load, rows):
    with pytest.raises(ComposeError, match="`max_new_tokens` is for answers that the model writes"):
        load(rows(20), max_new_tokens=4)


def test_worked_examples_show_the_first_accepted_text_and_no_space_ends_the_prompt(load):
    task = load(
        [row | {"answers": json.dumps([row["answers"], "other"])} for row in FACTS], **OPEN, shots=2, correct_as="list"
    )
    for context, question in zip(questions(task, task.spec.prompts[0]).contexts, task.cells["question"], strict=True):
        *examples, last = context.split("\n\n")
        assert last == f"Q: {question}\nA:"
        assert len(examples) == 2 and set(examples) <= {f"Q: {row['question']}\nA: {row['answers']}" for row in FACTS}


def test_rows_that_ask_the_same_question_never_straddle_a_split(load):
    again = [row | {"question": row["question"].upper()[:-1], "topic": f"u{i}"} for i, row in enumerate(FACTS)]
    for keys in ({}, {"group": "topic"}, {"group": "topic", "cross_validate": False}):
        task = load(FACTS + again, **OPEN, **keys)
        side = task.items.get("cv_fold", task.items["split"])
        assert side.nunique() >= 3 and side.groupby(task.cells["answers"]).nunique().max() == 1
    held = load(FACTS + again, **OPEN, hold_out={"topic": ["u0", "u1"]})
    assert held.items["split"][held.cells["answers"].isin(["name 0", "name 1"])].tolist() == ["test", "test"]


def written(outputs):
    return pd.DataFrame({"output": outputs, "question": "", "cut_off": False})


def test_another_rows_answer_is_a_rival_whatever_the_limit(load):
    rows = [{"question": f"Which {i}?", "answers": "Guinea"} for i in range(30)]
    task = load([*rows, {"question": "And?", "answers": "Equatorial Guinea"}], **OPEN, probe=False, limit=3)
    assert set(task.cells["answers"]) == {"Guinea"}
    found = marks(task, written(["It is Guinea.", "Equatorial Guinea", "Guinea or Mali"]))
    assert found[["contains", "right", "unsettled"]].to_numpy().tolist() == [[1, 1, 0], [1, 0, 0], [1, 0, 1]]


def by_topic(output, accepted, row):
    return {"t0": output == accepted[0].upper(), "t1": 0.2}[row["topic"]]


def test_a_function_decides_what_is_right_and_must_say_true_or_false(load):
    def marked(outputs, marking=f"{__name__}.by_topic"):
        task = load(FACTS, **OPEN, marking=marking)
        return marks(task, written(outputs))

    assert marked(["NAME 0", "name 1"])[["exact", "right"]].to_numpy().tolist() == [[True, True], [True, False]]
    assert [marked(["is name 0"], marking)["right"][0] for marking in ("exact", "contains")] == [False, True]
    with pytest.raises(ComposeError, match=r"returned 0\.2"):
        marked(["a", "b", "c"])
    with pytest.raises(ComposeError, match="cannot be imported"):
        marked(["a"], "no_such_module.mark")


def test_show_prints_the_prompt_and_warns_of_doubtful_marks(task_file, capsys):
    odd = [{"question": "Red or blue?", "answers": text, "topic": "t"} for text in ("red", "green")]
    file = task_file(odd + FACTS, **OPEN)
    main(["show", file])
    assert '  | Q: Red or blue?\n  | A:\n  accepted: "red"\n' in capsys.readouterr().out
    said = noted(load_task(file))
    for warning in ("question holds an accepted text: 1", "other accepted texts: 1"):
        assert warning in said


def test_bear_open_asks_every_fact_and_keeps_subjects_together(public_data):
    task = load_task("bear-open")
    by_question = dict(zip(task.cells["question"], accepted(task), strict=True))
    assert len(task.items) == 7731 and task.items["slice:relation"].nunique() == 60
    assert by_question["What is the capital of Morocco?"] == ["Rabat"]
    assert ["the United States of America", "United States", "USA", "U.S."] in by_question.values()
    assert task.items["split"].groupby(task.cells["sub_label"].str.casefold()).nunique().max() == 1
