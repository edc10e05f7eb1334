"""What earlier releases wrote is upgraded as it is read. `tests/format-1` and `tests/format-2` go on from it."""

import errno
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from compose import Run
from tests.study.harness import Fork

TESTS = Path(__file__).parents[1]
CHANGES = ("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.chmod", "os.utime", "os.link", "os.symlink")


def open_read_only(folder):
    """Root may write whatever a folder's mode says, so the interpreter refuses instead. For forks only."""

    def refuse_writes(event, arguments):
        writes = event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT))
        if writes and any(str(path).startswith(str(folder)) for path in arguments[:2]):
            print("refused", event)
            raise OSError(errno.EROFS, "Read-only file system")

    sys.addaudithook(refuse_writes)
    for run in map(Run.open, sorted(folder.iterdir())):
        print(len(run.results), len(run.verdicts), len(run.items()) > 0, run.mismatches())
    with suppress(OSError):
        run.write_csv()


def state(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_a_read_only_folder_of_either_format_opens_whole_and_stays_as_it_was(tmp_path):
    for name in ("format-1", "format-2"):
        shutil.copytree(TESTS / name / "run", tmp_path / name)
    before = state(tmp_path)
    code, said = Fork(lambda: open_read_only(tmp_path)).wait()
    assert code == 0, said
    assert said.splitlines()[:3] == ["17 5 True []", "33 9 True []", "refused os.mkdir"]  # the last is `write_csv`
    assert state(tmp_path) == before


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_folder_without_notes_has_none(name):
    assert not Run.open(TESTS / name / "run").verdicts["flags"].str.contains("notes_damaged").any()


@pytest.mark.parametrize("has_caches", [True, False])
def test_every_result_of_format_1_knows_its_tasks_kind(tmp_path, has_caches):
    left_out = shutil.ignore_patterns("parts", "*.h5", *["activations"] * (not has_caches))
    run = Run.open(shutil.copytree(TESTS / "format-1/run", tmp_path / "run", ignore=left_out))
    kinds = {("sizes", "choice"), ("few", "choice"), ("verbs", "candidates"), ("triples", "similarity")}
    assert {(result.subject.task, result.subject.kind) for result in run.results} == kinds


def test_classes_named_first_and_second_do_not_make_a_similarity_task(tmp_path):
    folder = shutil.copytree(TESTS / "format-1/run/tiny/sizes/default", tmp_path / "tiny/sizes/default")
    shutil.rmtree(folder / "interventions")
    for file in folder.glob("*/*.json"):
        content = json.loads(file.read_text())
        content["subject"]["classes"] = ["first", "second"]
        file.write_text(json.dumps(content))
    assert [result.subject.kind for result in Run.open(tmp_path).results] == ["choice"] * 4
