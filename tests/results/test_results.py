import json
import threading
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from compose import Run
from compose.conditions import Condition, Pooling
from compose.errors import ComposeError
from compose.report.publishing import tabulated
from compose.results import Score, StageResult, Subject

SUBJECT = Subject("lab/tiny", "", "", "task", "default", "accuracy", ("no", "yes"), "", "weights", "items")


def write(run, subject=SUBJECT, stage="own", **score):
    scores = [Score("behaviour", stage, "accuracy", 0.25, 4, **score)]
    result = StageResult(subject.folder(run) / stage, subject, {"input": 1}, scores)
    result.write(pd.DataFrame({"item": ["test/1"]}), {"setting": 1})
    return result


def test_a_result_reads_back_as_it_was_written(tmp_path):
    result = write(tmp_path, replace(SUBJECT, data="hash", seed=3), layer=2, low=0.1, high=0.5)
    (found,) = Run.open(tmp_path).results
    assert found == result
    assert (found.subject.data, found.subject.seed) == ("hash", 3)
    assert found.predictions()["item"].tolist() == ["test/1"]


def test_different_names_never_share_a_folder_or_leave_the_run():
    names = ["a/b", "a--b", "/a/b", "a-/b", "a/-b", "a b", "a_b", "a:b", "..", "../a", ".", "é", "x" * 300, "x" * 301]
    folders = [replace(SUBJECT, model=name).folder(Path("run")).parts for name in names]
    assert len(set(folders)) == len(names)
    assert all(len(parts) == 4 and not parts[1].startswith(".") and len(parts[1]) < 255 for parts in folders)
    assert folders[0] == ("run", "a--b", "task", "default")


def test_a_condition_names_what_differs():
    assert str(Condition()) == "default"
    condition = Condition(fold=2, revision="step1", chat=True, pooling=Pooling.of("word:Adj"), random_weights=True)
    name = str(condition)
    assert Condition.parse(name) == condition and Condition.parse("default") == Condition()
    assert name == "fold-2+revision-step1+chat+pooling-word-Adj+random-weights"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda text: text[:40], "is damaged"),
        (lambda text: text.replace('"scores"', '"sores"'), "is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format": 99}), "Upgrade Compose"),
    ],
)
def test_a_damaged_or_newer_result_is_named(tmp_path, change, expected):
    marker = write(tmp_path).folder / "result.json"
    marker.write_text(change(marker.read_text()))
    with pytest.raises(ComposeError, match=f"result.json .*{expected}"):
        Run.open(tmp_path)


def test_text_is_no_formula_in_a_spreadsheet(tmp_path):
    write(tmp_path, replace(SUBJECT, task="=1+1"), slice="@kind=x")
    row = pd.read_csv(Run.open(tmp_path).write_csv()).iloc[0]
    assert (row["task"], row["slice"], row["value"]) == ("'=1+1", "'@kind=x", 0.25)


def test_a_carriage_return_starts_no_row_in_a_spreadsheet(tmp_path):
    write(tmp_path, slice="kind=x\r=1+1")
    assert pd.read_csv(Run.open(tmp_path).write_csv())["slice"].tolist() == ["kind=x\r=1+1"]


def test_stages_that_saw_other_weights_are_pointed_out(tmp_path):
    write(tmp_path)
    write(tmp_path, replace(SUBJECT, weights="others"), "second")
    assert "different weights" in Run.open(tmp_path).mismatches()[-1]


def test_only_a_name_that_stands_for_several_checkpoints_is_split(tmp_path):
    old, new = replace(SUBJECT, weights="files:0123456789"), replace(SUBJECT, task="later", weights="files:abcdefabcd")
    control = replace(new.under(random_weights=1), weights="random:0:files:abcdefabcd")
    revision = replace(SUBJECT.under(revision="step1"), weights="commit:5555555555")
    folders = {write(tmp_path, subject).folder for subject in (old, new, control, revision)}
    run = Run.open(tmp_path)
    assert run.table[["model", "task", "condition"]].to_numpy().tolist() == [
        ["lab/tiny@abcdefab", "later", "default"],
        ["lab/tiny@abcdefab", "later", "random-weights"],
        ["lab/tiny@01234567", "task", "default"],
        ["lab/tiny", "task", "revision-step1"],
    ]
    assert {result.subject.folder(tmp_path) / "own" for result in run.results} == folders
    (sentence,) = run.mismatches()
    assert sentence.startswith("lab/tiny changed between its results")


def test_a_job_that_waited_its_turn_tabulates_what_came_meanwhile(tmp_path):
    def later():
        with tabulated(tmp_path):
            pass

    write(tmp_path)
    (tmp_path / ".results.csv.killed.partial").touch()
    with tabulated(tmp_path):
        waiting = threading.Thread(target=later)
        waiting.start()
        waiting.join(0.3)
        assert waiting.is_alive()
        write(tmp_path, replace(SUBJECT, model="lab/other"))
    waiting.join()
    assert set(pd.read_csv(tmp_path / "results.csv")["model"]) == {"lab/tiny", "lab/other"}
    assert not list(tmp_path.glob("*.partial"))
