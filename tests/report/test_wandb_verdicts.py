"""Gaps and verdicts in offline W&B runs, and in the W&B report. Whatever would call a server is a mock."""

from dataclasses import replace
from unittest.mock import MagicMock

import pandas as pd
import pytest
import wandb
import wandb_workspaces.reports.v2 as wr

from compose.errors import ComposeError
from compose.report.wandb_report import build
from compose.report.wandb_verdicts import log_verdicts
from compose.tracking import session
from compose.tracking.settings import Wandb
from tests.report.offline_runs import read_runs
from tests.report.synthetic import compared
from tests.verdicts.made import Made, judged, right

MADE = Made(right(0.9, 0), {"1": right(0.6, 1)}, {"1": right(0.62, 2)})
OFFLINE = Wandb("offline")


@pytest.fixture
def init(monkeypatch):
    monkeypatch.setattr(session, "_unreachable", set())
    monkeypatch.setattr(wandb, "init", MagicMock())
    return wandb.init


def log(found, settings=OFFLINE, models=("org/base",)):
    folders = [v.subject.folder(found.run.folder) for v in found.verdicts if v.subject.model in models]
    log_verdicts(found.run, settings, folders)


def test_the_run_holds_the_tables_values_and_the_report_draws_them_until_they_change(tmp_path):
    compared(tmp_path, MADE.result(tmp_path, "probes", []).subject, 0.3, 0.2)
    found = judged(tmp_path, MADE)
    log(found)
    (run,) = read_runs(tmp_path)
    gaps = pd.read_csv(found.write_tables()).query("view == 'gap'")
    for row in gaps.dropna(subset="low").itertuples():
        logged = [run.summary[f"gap/{row.method}/{row.metric}{end}"] for end in ("", "_low", "_high")]
        assert logged == pytest.approx([row.value, row.low, row.high])
    assert run.summary["gap/raw/score"] == pytest.approx(0.3)
    assert (run.summary["verdict/verdict"], run.config["stage"]) == ("beyond_outputs", "verdict")

    _, sentence, *grids = build([found.run], "team/project").blocks
    assert (
        found.verdicts[0].sentence == run.summary["verdict/sentence"]
        and run.summary["verdict/sentence"] in sentence.text
    )
    bars = [panel for grid in grids for panel in grid.panels if isinstance(panel, wr.BarPlot)]
    assert len(bars) == 2 and {key for panel in bars for key in panel.metrics} <= run.summary.keys()
    assert all(run.id in str(grid.runsets[0].filters) for grid in grids)
    with pytest.raises(ComposeError, match="no W&B runs"):
        build([judged(tmp_path, replace(MADE, probe=right(0.7, 0))).run], "team/project")


def test_a_verdict_is_logged_once_and_again_only_when_it_changes(tmp_path, init):
    for made in (MADE, MADE, replace(MADE, probe=right(0.7, 0))):
        log(judged(tmp_path, made))
    assert [round(call.args[0]["gap/raw/score"], 6) for call in init.return_value.log.call_args_list] == [0.3, 0.1]
    assert len({call.kwargs["id"] for call in init.call_args_list}) == init.call_count == 2


def test_nothing_is_logged_when_disabled_or_for_another_commands_subjects(tmp_path, init):
    found = judged(tmp_path, MADE, replace(MADE, model="org/private"))
    log(found, Wandb())  # the tests' WANDB_MODE is disabled
    assert not init.called and not list(tmp_path.rglob("wandb.json"))
    log(found)
    assert [call.kwargs["config"]["model"] for call in init.call_args_list] == ["org/base"]


def test_an_unreachable_server_leaves_an_offline_run_and_a_failure_is_made_up_for(tmp_path, init, monkeypatch):
    monkeypatch.setattr(session, "logged_in", lambda: True)
    init.side_effect = [TimeoutError("no answer"), broken := MagicMock(), sound := MagicMock()]
    broken.log.side_effect = OSError("no room")
    found = judged(tmp_path, MADE)
    for _ in range(3):
        log(found, Wandb("online"))
    assert [call.kwargs["mode"] for call in init.call_args_list] == ["online", "offline", "offline"]
    assert broken.finish.called and sound.log.call_count == 1


def test_the_report_says_when_it_leaves_out_gaps_that_have_changed(tmp_path, init, caplog):
    other = replace(MADE, model="org/other")
    log(found := judged(tmp_path, MADE, other), models=("org/base", "org/other"))
    build([found.run], "team/project")
    assert "leaves out the gaps" not in caplog.text
    build([judged(tmp_path, MADE, replace(other, probe=right(0.7, 0))).run], "team/project")
    assert "leaves out the gaps" in caplog.text and "1 (other on task)" in caplog.text
