"""No test here starts an online run: where one is asked for, `wandb.init` is a mock."""

import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
import wandb

from compose.errors import notice
from compose.results import Score, Subject
from compose.tracking import session
from compose.tracking.account import logged_in, wandb_setting
from compose.tracking.logger import _table, log_scores, log_summary, tracked
from compose.tracking.records import keyed
from compose.tracking.settings import Wandb
from tests.report.offline_runs import files_with, read_runs

SUBJECT = Subject("org/m", "M", "base", "task", "default", "accuracy", ("no", "yes"), "", "weights", "items")
OFFLINE = Wandb("offline")
ITEMS = pd.DataFrame({"item": ["test/1"], "split": "test"})


@pytest.fixture(autouse=True)
def notices(monkeypatch):
    said = []
    monkeypatch.setattr(session, "notice", said.append)
    session._say_once.cache_clear()
    monkeypatch.setattr(session, "_unreachable", set())
    return said


@pytest.fixture
def init(monkeypatch):
    monkeypatch.setattr(wandb, "init", MagicMock())
    return wandb.init


def stage(out, settings=OFFLINE, subject=SUBJECT, scores=(), items=ITEMS, stopped=False):
    with tracked(settings, out, subject, "logprob", {"seed": 3}) as logger:
        if stopped:
            raise KeyboardInterrupt
        log_scores(logger, subject, scores, items)
    return logger


def test_a_run_holds_config_curves_intervals_the_flag_and_the_items(tmp_path, capfd, notices):
    scores = [
        Score("probe", "linear", "accuracy", 0.8, 9, "1", 5, low=0.7, high=0.9),
        Score("probe", "linear", "accuracy", 0.6, 9, "1", 0),
        Score("probe", "linear", "accuracy", 0.1, 3, "1", 0, "kind=a"),
        Score("probe", "linear_best", "accuracy", 0.8, 9, "1", 5),
        Score("behaviour", "logprob", "top_answer_share", 0.95, 9, "mean"),
    ]
    items = pd.DataFrame({"split": ["validation", "test"], "scores": [np.ones(2)] * 2, "output": ["a", None]})
    stage(tmp_path, Wandb("offline", items=True), scores=scores, items=items)
    (run,) = read_runs(tmp_path)
    about = {"model": "org/m", "family": "M", "variant": "base", "task": "task", "stage": "logprob", "seed": 3}
    assert about.items() <= run.config.items()
    assert (run.group, run.tags, run.exit_code) == (tmp_path.name, ["one-answer"], 0)
    curve = [(row["layer"], row["probe/linear/score"], row.get("probe/linear/score_low")) for row in run.history[:2]]
    assert curve == [(0, 0.6, None), (5, 0.8, 0.7)]
    assert run.axes["probe/linear/score"] == "layer"
    assert (run.summary["probe/linear_best/layer"], run.summary["behaviour/logprob/one_answer"]) == (5, 1)
    assert run.table() == [{"split": "test", "scores": "[1.0, 1.0]", "output": None}]
    assert (capfd.readouterr().err, notices) == ("", [])


def test_a_setting_that_nobody_has_allowed_is_logged_only_if_it_has_no_text(tmp_path, init):
    new = {"note": "row 3 is 'cat'", "counts": {"cat": 2}, "share": 0.5, "sizes": [1, 2], "limit": None}
    with tracked(OFFLINE, tmp_path, SUBJECT, "logprob", new | {"task_file": {"source": new | {"hub": "org/rows"}}}):
        config = init.call_args.kwargs["config"]
    numbers = {"share": 0.5, "sizes": [1, 2], "limit": None}
    assert {key: config[key] for key in new if key in config} == numbers
    assert config["task_file"] == {"source": numbers | {"hub": "org/rows"}}


def test_wandbs_own_settings_capture_no_notice_error_or_script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text("ROWS = ['a private cell']")
    eager = {"save_code": True, "code_dir": ".", "console": "wrap", "capture_loggers": {"root": "INFO"}}
    wandb.teardown()
    try:
        wandb.setup(wandb.Settings(mode="offline", program=str(tmp_path / "script.py"), **eager))
        with pytest.raises(ValueError, match="private"), tracked(OFFLINE, tmp_path / "run", SUBJECT, "logprob", {}):
            print("a private cell")
            notice("a private cell")
            raise ValueError("a private cell")
    finally:
        wandb.teardown()
    (run,) = read_runs(tmp_path / "run")
    assert (run.exit_code, files_with("private cell", tmp_path / "run", os.environ["WANDB_DATA_DIR"])) == (1, [])


def test_no_score_takes_anothers_key():
    kinds = [
        *(
            ("behaviour", method, "accuracy", prompt, None, "")
            for method in ("logprob", "logprob_pmi")
            for prompt in ("1", "2", "mean")
        ),
        *(
            ("probe", method, metric, "1", layer, "")
            for method in ("linear", "mlp", "transfer:a")
            for metric in ("accuracy", "selectivity")
            for layer in (0, 5)
        ),
        *(
            ("baseline", method, "accuracy", "", layer, "")
            for method, layer in (("control", 0), ("control", 5), ("lexical", None))
        ),
        *(("intervention", "steer", "flips", "1", layer, f"strength={k}") for layer in (0, 5) for k in (1, 2)),
    ]
    scores = [Score(*kind[:3], number, 9, *kind[3:]) for number, kind in enumerate(kinds)]
    assert {value for values in keyed(scores, "accuracy").values() for value in values.values()} == set(
        range(len(kinds))
    )


def test_a_long_table_is_sampled_from_end_to_end():
    shown = [row for (row,) in _table(pd.DataFrame({"row": range(30_000)}))]
    assert (len(shown), shown == sorted(shown), shown[-1] > 29_000) == (2_000, True, True)


def test_a_stopped_stage_keeps_its_id_and_a_finished_one_does_not(tmp_path, capfd):
    with pytest.raises(KeyboardInterrupt):
        stage(tmp_path, stopped=True)
    stage(tmp_path)
    stage(tmp_path)
    stopped, resumed, anew = read_runs(tmp_path)
    assert stopped.id == resumed.id != anew.id
    assert (stopped.exit_code, resumed.exit_code, capfd.readouterr().err) == (1, 0, "")


def test_the_id_is_on_disk_before_the_work_starts_and_other_work_gets_another(tmp_path, init):
    killed = tracked(OFFLINE, tmp_path, SUBJECT, "logprob", {})
    killed.__enter__()  # and never left, as after SIGKILL
    record = SUBJECT.folder(tmp_path) / "logprob" / "wandb.json"
    unfinished = record.read_text()
    stage(tmp_path)
    record.write_text(unfinished)
    stage(tmp_path, subject=replace(SUBJECT, weights="others"))
    record.write_text(unfinished)
    stage(tmp_path, replace(OFFLINE, items=True))
    record.write_text("{")
    stage(tmp_path)
    killed.__exit__(None, None, None)
    first, *rest = [(call.kwargs["id"], call.kwargs["resume"]) for call in init.call_args_list]
    assert [(id == first[0], resume) for id, resume in rest] == [(True, "allow"), *[(False, None)] * 3]


@pytest.mark.parametrize("broken", ["init", "log", "define_metric", "finish"])
def test_wandbs_trouble_never_reaches_the_stage(tmp_path, init, notices, broken):
    (init if broken == "init" else getattr(init.return_value, broken)).side_effect = OSError("no room")
    with tracked(OFFLINE, tmp_path, SUBJECT, "probes", {}) as logger:
        log_summary(logger, {"a": 1})
        log_scores(logger, SUBJECT, [Score("probe", "linear", "accuracy", 0.5, 9, layer=0)], ITEMS)
        if logger:
            logger.log_metrics({"loss": 1.0}, step=1)  # as Lightning's loops do
    assert len(notices) == 1 and "no room" in notices[0]


def test_an_unreachable_server_is_waited_for_once(tmp_path, init, monkeypatch):
    def start(mode, **_):
        if mode == "online":
            raise TimeoutError("no answer")
        return MagicMock()

    init.side_effect = start
    monkeypatch.setattr(session, "logged_in", lambda: True)
    assert stage(tmp_path, Wandb("online")) and stage(tmp_path, Wandb("online"))
    assert [call.kwargs["mode"] for call in init.call_args_list] == ["online", "offline", "offline"]


@pytest.mark.parametrize(("mode", "told"), [("auto", 0), ("online", 1)])
def test_without_an_account_runs_are_offline_and_report_no_errors_home(
    tmp_path, init, monkeypatch, notices, mode, told
):
    for name in ("WANDB_MODE", "WANDB_ERROR_REPORTING", "WANDB_DATA_DIR"):
        monkeypatch.delenv(name)
    with tracked(Wandb(mode), tmp_path, SUBJECT, "probes", {}):
        assert (os.environ["WANDB_ERROR_REPORTING"], os.environ["WANDB_DATA_DIR"]) == ("false", str(tmp_path / "wandb"))
    assert (init.call_args.kwargs["mode"], len(notices), "WANDB_DATA_DIR" in os.environ) == ("offline", told, False)


def test_a_disabled_run_needs_no_wandb(tmp_path, monkeypatch, notices):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert stage(tmp_path, Wandb("disabled")) is None
    assert (notices, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("machine", "saved", "found"),
    [
        ("api.wandb.ai", "", True),
        ("api.forge.coreweave.com", "", True),
        ("own.example", "", False),
        ("own.example", "https://own.example", True),
        ("api.wandb.ai", "https://own.example", False),
    ],
)
def test_a_login_counts_only_for_its_own_server(tmp_path, monkeypatch, machine, saved, found):
    (tmp_path / "netrc").write_text(f"machine {machine} login user password made-up\n")
    (tmp_path / "settings").write_text(f"[default]\nbase_url = {saved}\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))
    assert logged_in() == found


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory of a user who is logged in and has set no mode."""
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.delenv("WANDB_DIR", raising=False)
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path / "home"))
    monkeypatch.setattr(session, "logged_in", lambda: True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def save_setting(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "settings").write_text(f"[default]\n{text}\n")


@pytest.mark.parametrize(("command", "root", "started"), [("offline", "", ["offline"]), ("disabled", "scratch", [])])
def test_wandbs_own_commands_keep_the_rows_at_home(project, init, monkeypatch, command, root, started):
    if root:
        (project / root).mkdir()
        monkeypatch.setenv("WANDB_DIR", str(project / root))
    subprocess.run([sys.executable, "-m", "wandb", command], check=True, capture_output=True)
    stage(project / "run", Wandb())
    assert [call.kwargs["mode"] for call in init.call_args_list] == started


@pytest.mark.parametrize("variable", [None, "online", "disabled"])
@pytest.mark.parametrize("folder", ["wandb", ".wandb"])
@pytest.mark.parametrize("local", ["", "mode = online", "mode = offline", "mode = dryrun", "damaged"])
@pytest.mark.parametrize("home", ["", "mode = disabled"])
def test_the_mode_is_the_one_that_wandb_resolves(project, monkeypatch, home, local, folder, variable):
    save_setting(project / "home", home)
    save_setting(project / folder, local)
    if variable:
        monkeypatch.setenv("WANDB_MODE", variable)
    reference = wandb.Settings(settings_system=str(project / "home" / "settings"), silent=True)
    reference.update_from_system_settings()
    reference.update_from_env_vars(dict(os.environ))
    assert (wandb_setting("mode")[0] or "online") == reference.mode


@pytest.mark.parametrize(
    ("saved", "flag", "started"), [("dryrun", "auto", "offline"), ("disabled", "online", "online"), ("", "auto", None)]
)
def test_only_the_flag_forces_an_upload(project, init, saved, flag, started):
    save_setting(project / "wandb", f"mode = {saved}")
    stage(project / "run", Wandb(flag))
    assert init.call_args.kwargs["mode"] == started
