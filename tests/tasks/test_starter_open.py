"""`compose new` on files of questions and answers."""

import json

import pytest
import yaml

from compose.__main__ import main


@pytest.mark.parametrize(
    ("row", "keys"),
    [
        (lambda i: {"answer": f"name {i}"}, {"kind": "open", "correct": "answer"}),
        (lambda i: {"answer": 1900 + i, "aliases": ["x"]}, {"kind": "open", "correct": ["answer", "aliases"]}),
        (lambda i: {"answers": [f"name {i}", f"other {i}"]}, {"kind": "open", "correct": "answers"}),
        (lambda i: {"answers": {"text": [f"name {i}"]}}, {"kind": "open", "correct": "answers_text"}),
        (lambda i: {"answer": ["yes", "no"][i % 2]}, {"kind": None, "label": "answer"}),
        (lambda i: {"answer": f"a{i}", "choices": [f"a{i}", f"b{i}"]}, {"kind": None, "options": "choices"}),
        (lambda i: {"answers": [f"a{i}", f"b{i}"], "label": i % 2}, {"kind": None, "options": "answers"}),
    ],
)
def test_new_writes_an_open_task_only_where_there_is_nothing_to_choose(tmp_path, row, keys):
    rows = ({"question": f"Who is number {i}?"} | row(i) for i in range(40))
    (file := tmp_path / "qa.jsonl").write_text("\n".join(map(json.dumps, rows)))
    main(["new", str(file), "--out", str(tmp_path / "qa.yaml")])
    written = yaml.safe_load((tmp_path / "qa.yaml").read_text())
    assert {key: written.get(key) for key in keys} == keys
