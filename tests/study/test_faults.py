"""A fault costs only what it touches: one task, one result file, or one control."""

import errno
import fcntl
import os
import threading
from pathlib import Path

import pandas as pd
import pytest

from compose import Backbone
from compose.__main__ import main
from compose.errors import ComposeError
from compose.results.stage_files import tables_lock, withdraw
from compose.storage import write_lock
from compose.study import steps
from tests.study.harness import LOGPROB_ONLY, NO_MCQ, PROBES_ONLY, contents, errors, run, scores, write_task

THREE = "sizes.yaml second.yaml third.yaml"


@pytest.fixture(autouse=True)
def three_tasks(workdir):
    for name in ("second", "third"):
        write_task(Path(), name)


def test_a_text_that_is_too_long_shows_before_any_model_loads_and_costs_only_its_task(monkeypatch, capsys):
    rows = pd.read_csv("second-test.csv")
    rows.assign(size=["very " * 3000, *rows["size"][1:]]).to_csv("second-test.csv", index=False)
    load, before_loading = Backbone.of, []
    monkeypatch.setattr(Backbone, "of", lambda *a, **k: before_loading.append(capsys.readouterr().err) or load(*a, **k))
    with pytest.raises(SystemExit):
        run(*PROBES_ONLY, "--random_weights", tasks=THREE)
    (said,) = errors(before_loading[0])
    assert "second-test.csv" in said and "2048" in said.replace(",", "")
    done = set(scores()[["task", "condition"]].itertuples(index=False, name=None))
    assert done == {(task, condition) for task in ("sizes", "third") for condition in ("default", "random-weights")}


def test_a_later_fault_costs_only_its_task(monkeypatch, fails):
    score, calls = Backbone.score_choices, []

    def scoring(*args, **options):
        calls.append(None)
        if len(calls) == 1:
            raise ComposeError("a score is not finite.")
        return score(*args, **options)

    monkeypatch.setattr(Backbone, "score_choices", scoring)
    monkeypatch.setattr(Backbone, "lens_fault", "all its scores are to come from `score_choices`")
    assert "a failed on sizes," in fails(run, *LOGPROB_ONLY, tasks=THREE)
    assert set(scores()["task"]) == {"second", "third"}


def test_a_model_that_cannot_load_is_tried_once(work, fails):
    Path("a/model.safetensors").write_bytes(b"not weights")
    fails(run, *LOGPROB_ONLY, tasks=THREE)
    assert work.take()[0] == ["a"]


def test_truncated_results_are_named_and_redone_and_the_rest_is_reported(work, capsys, monkeypatch):
    monkeypatch.setattr("compose.report.write_report", lambda *_: "not drawn")
    run(*NO_MCQ, tasks="sizes.yaml second.yaml")
    whole, _ = contents("run"), work.take()
    cut = [Path("run/a/sizes/default", name) for name in ("probes/result.json", "logprob/predictions.parquet")]
    cut.append(Path("run/a/second/default/probes/validation.parquet"))
    for file in [*cut, Path("run/study.json")]:
        file.write_bytes(file.read_bytes()[:30])
    capsys.readouterr()
    main(["report", "run"])
    said = capsys.readouterr().out
    assert all(f"{file} is damaged" in said for file in cut) and "study.json is damaged" in said
    assert set(scores()["task"]) == {"second"}
    run(*NO_MCQ, tasks="sizes.yaml second.yaml")
    assert contents("run") == whole
    assert work.take() == ([], [])


def test_no_result_is_withdrawn_while_the_tables_are_built(first_run):
    first_run(*LOGPROB_ONLY)
    folder = Path("run/a/sizes/default/logprob")
    overwriting = threading.Thread(target=withdraw, args=[folder])
    with tables_lock(Path("run")):
        overwriting.start()
        overwriting.join(0.3)
        assert (folder / "result.json").is_file()
    overwriting.join()
    assert not (folder / "result.json").exists()


def test_a_read_only_run_folder_names_the_flag(monkeypatch, fails, first_run):
    first_run(*LOGPROB_ONLY)
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind the root user
    assert "run is read-only. Give a folder for the report as --out" in fails(main, ["report", "run"])

    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(Path, "mkdir", refuse)
    assert "is read-only. Give a folder that you can write as --out" in fails(run, *LOGPROB_ONLY, models="b")


def test_without_file_locks_no_soft_lock_is_left_to_outlive_its_job(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", unsupported)
        with pytest.raises(ComposeError, match="has no file locks"), write_lock(Path("run/cache")):
            pass
    with write_lock(Path("run/cache")):
        assert Path("run").is_dir()


def test_the_control_runs_where_it_is_needed_and_keeps_no_states(monkeypatch, work):
    monkeypatch.setattr(steps, "needs_control", lambda folder, stage: folder.parent.name == "second")
    run(*PROBES_ONLY, tasks="sizes.yaml second.yaml")
    (control,) = Path("run").glob("a/*/random-weights*")
    assert control == Path("run/a/second/random-weights") and not list(control.glob("activations/*.h5"))
    work.take()
    run(*PROBES_ONLY, tasks="sizes.yaml second.yaml")
    assert work.take() == ([], [])
    run(*PROBES_ONLY, "--random_weights", "false", tasks="second.yaml", out="without")
    assert set(scores("without")["condition"]) == {"default"}


def test_a_control_that_cannot_run_is_no_failure(monkeypatch, capsys):
    load = Backbone.of

    def loading(checkpoint, chat):
        if checkpoint.spec.random_weights is not None:
            raise ComposeError("there is no room for it.")
        return load(checkpoint, chat)

    monkeypatch.setattr(steps, "needs_control", lambda folder, stage: True)
    monkeypatch.setattr(Backbone, "of", loading)
    run(*PROBES_ONLY)
    assert capsys.readouterr().err.count("gets no untrained control on sizes, so its evidence is incomplete") == 1
