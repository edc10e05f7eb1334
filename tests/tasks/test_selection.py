"""Choosing rows: `where`, `hold_out`, `skip_invalid`, `derived`, `extends`, and several files or group columns."""

import pytest

from compose.cli.task_commands import show
from compose.errors import ComposeError
from compose.tasks import load_task, questions
from compose.tasks.spec import read_spec
from tests.tasks.conftest import noted

PAIR = {"context": "", "choices": {"right": "{{ good }}", "wrong": "{{ bad }}"}}


@pytest.fixture
def voices(rows):
    return [row | {"Voice": ("active", "Passive")[i % 2], "n": str(i % 5)} for i, row in enumerate(rows(60))]


def test_where_keeps_the_rows_that_meet_every_condition_under_their_names(load, voices):
    voices[0]["label"] = "never checked"
    task = load(voices, where={"voice": "passive", "n": [1, 2]}, probe=False)
    expected = [i for i in range(60) if i % 2 and i % 5 in (1, 2)]
    assert task.cells["text"].tolist() == [f"text {i}" for i in expected]
    assert task.items["item"].tolist() == [f"rows/{i + 1}" for i in expected]
    assert task.where("rows/8").endswith("rows.csv, row 9")


def test_the_rows_that_where_leaves_out_are_counted_once_over_all_splits(load, task_file, voices):
    task_file(voices[:40], file="train.csv")
    source = {"files": {"train": "train.csv", "test": "rows.csv"}}
    (note,) = load(voices[40:], source=source, where={"n": [1, 2]}).notes
    assert note.flag == "rows_left_out" and note.text.endswith("do not meet `where`: 36 of 60.")
    assert not load(source=source, where={"voice": ["active", "passive"]}).notes


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"where": {"Voice": "pasive"}}, 'no row has "pasive" under "Voice". Correct `where`.*active, Passive'),
        ({"where": {"vice": "active"}}, "Correct `where` in task.yaml: did you mean voice"),
        ({"where": {"text": "text 0", "n": 1}}, "no row meets all the conditions"),
        ({"hold_out": {"text": "text 0", "n": 1}}, "is met by no row"),
        ({"hold_out": {"Voice": ["active", "passive"]}}, "leaves no rows to train on"),
        ({"hold_out": {"n": 1}, "cross_validate": True}, "Remove one"),
        ({"derived": {"voice": "{{ n }}"}}, 'already has a column "voice"'),
        ({"derived": {"third": "{{ text.split()[2] }}"}}, "row 2: the template"),
        ({"extends": "task"}, "Name a built-in task"),
        ({"source": {"files": ["rows.csv", "rows.csv"]}}, "lists a file twice"),
    ],
)
def test_a_slip_in_a_condition_is_named(load, voices, keys, message):
    with pytest.raises(ComposeError, match=message):
        load(voices, **keys)


def test_held_out_rows_are_the_test_split_and_in_no_other(load, voices):
    task = load(voices, hold_out={"Voice": "passive"})
    assert task.cells["Voice"].groupby(task.items["split"]).agg(set).to_dict() == {
        "train": {"active"},
        "validation": {"active"},
        "test": {"Passive"},
    }
    assert (task.items["split"] == "test").sum() == 30 and "cv_fold" not in task.items


def test_hold_out_replaces_a_published_test_split(load, task_file, voices):
    task_file(voices[:40], file="train.csv")
    task = load(
        voices[40:], source={"files": {"train": "train.csv", "test": "rows.csv"}}, hold_out={"Voice": "passive"}
    )
    tested = task.items["split"] == "test"
    assert task.cells["text"][tested].tolist() == [f"text {i}" for i in range(1, 60, 2)]
    assert set(task.cells["text"][~tested]) == {f"text {i}" for i in range(0, 40, 2)}
    assert "do not meet `hold_out`: 10." in noted(task)


def test_invalid_rows_are_left_out_counted_and_listed(task_file, capsys):
    file = task_file("text,label\na,no\n,no\nb,-1\nc,maybe\nd,e,no\nf,yes\n", skip_invalid=True, probe=False)
    task = load_task(file)
    assert task.cells["text"].tolist() == ["a", "f"] and task.items["label"].tolist() == [0, 1]
    assert task.where(task.items["item"][1]).endswith("row 7") and "left out: 4 (" in noted(task)
    show(file)
    out = capsys.readouterr().out
    for listed in ('3: "text" is empty', "4: the row is unlabelled", '5: the label "maybe"', "6 has 3 cells"):
        assert f"rows.csv, row {listed}" in out


def test_unlabelled_rows_are_named_with_the_key_that_leaves_them_out(load):
    with pytest.raises(ComposeError, match=r"row 3: the row is unlabelled .*all 2 such rows out with `skip_invalid"):
        load("text,label\na,no\nb,-1\nc,yes\nd,-1.0\n", probe=False)


def test_equal_candidates_and_broken_lines_are_invalid(load):
    lines = '{"good": "a", "bad": "a "}\n{"good": \n{"good": "b", "bad": "c"}\n'
    task = load(lines, file="r.jsonl", label=None, answer="right", prompts=[PAIR], skip_invalid=True, probe=False)
    assert sorted(questions(task, task.spec.prompts[0]).candidates[0]) == ["b", "c"] and len(task.skipped) == 2


def test_a_set_is_left_out_whole_and_never_shifted(load):
    keys = {"sets": {"column": "side", "members": ["x", "y"]}, "skip_invalid": True, "probe": False}
    task = load("text,label\na,no\nb,\nc,no\nd,yes\n", **keys)
    assert task.cells[["text", "side"]].to_numpy().tolist() == [["c", "x"], ["d", "y"]] and len(task.skipped) == 2
    with pytest.raises(ComposeError, match="row 2 has 3 cells"):
        load("text,label\na,a,no\nb,yes\nc,no\nd,yes\n", **keys)
    with pytest.raises(ComposeError, match=r"every row of .* is invalid"):
        load("text,label\na,no\nb,oui\n", **keys)


def test_several_files_are_one_table_whose_rows_know_their_file(load, tmp_path):
    (tmp_path / "more.jsonl").write_text('\n{"Label": "yes", "Text": "c d"}\n')
    keys = {"source": {"files": ["rows.csv", "more.jsonl"], "file_column": "part"}, "slices": ["part"], "probe": False}
    task = load("text,label\na b,no\n", derived={"last": "{{ text.split()[-1] }}"}, group="last", **keys)
    assert task.items[["label", "group", "slice:part"]].to_numpy().tolist() == [[0, "b", "rows"], [1, "d", "more"]]
    assert task.where("rows/2").endswith("more.jsonl, line 2")
    with pytest.raises(ComposeError, match=r"rows\.csv has no rows"):
        load("text,label\n", **keys)


def test_no_value_of_several_group_columns_straddles_a_split(load, rows):
    chain = [row | {"a": f"w{i}", "b": f"W{i + 1}"} for i, row in enumerate(rows(100))]
    task = load(chain, group=["a", "b"])
    values = task.cells[["a", "b"]].set_index(task.items["cv_fold"]).stack().str.lower().reset_index(name="value")
    assert values.groupby("value")["cv_fold"].nunique().max() == 1
    assert 60 < len(task.items) <= 75 and f"{100 - len(task.items)} of the 100 rows are left out" in noted(task)


def test_a_task_takes_the_keys_that_it_does_not_give_from_the_one_it_extends(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: sentiment\nprobe: false\n")
    task, base = load_task(str(tmp_path / "mine.yaml")), load_task("sentiment")
    assert (task.name, task.is_probed, task.spec.prompts) == ("mine", False, base.spec.prompts)
    assert task.test_identity == base.test_identity


def test_a_further_condition_keeps_those_of_the_task_that_is_extended(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: events\nwhere: {Voice: active}\n")
    assert read_spec(tmp_path / "mine.yaml").where == {"TrialType": ["AI", "AAN"], "Voice": ["active"]}
