"""The W&B report against the offline runs of a real, tiny study. Whatever would call a server is a mock."""

import json
import shutil
from dataclasses import replace
from unittest.mock import MagicMock

import pytest
import wandb_workspaces.reports.v2 as wr
import yaml
from wandb_workspaces.reports.v2 import interface

from compose import Run
from compose.__main__ import main
from compose.errors import ComposeError
from compose.report import wandb_report
from compose.report.comparison import Comparison
from compose.report.wandb_report import build, publish
from compose.tracking.records import RunRecord
from tests.report.offline_runs import read_runs
from tests.report.synthetic import Made, make_run

GROUP = "it's a=b <study>"


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_llama):
    folder = tmp_path_factory.mktemp("study")
    twin = str(shutil.copytree(tiny_llama, folder / "twin"))
    config = {
        "name": GROUP,
        "out": str(folder / "run"),
        "models": [
            {"name": name, "family": "Tiny", "variant": v} for name, v in ((tiny_llama, "base"), (twin, "large"))
        ],
        "tasks": [{"name": "mini-addone", "limit": 16}, {"name": "compcomb", "limit": 4, "skip": ["mcq"]}],
        "stages": {"probes": {"init_args": {"l2": [1.0]}}, "mcq": {"init_args": {"max_new_tokens": 2}}},
        "report": False,
        "wandb": {"mode": "offline"},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(config))
    main(["run", "--config", str(folder / "study.yaml")])
    return Run.open(folder / "run")


@pytest.fixture(autouse=True)
def no_server(monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "online")
    monkeypatch.setattr(interface, "_get_api", MagicMock())
    monkeypatch.setattr(interface, "execute_graphql", lambda *_: {"project": {"internalId": "1"}})


def grids(run):
    """Each grid's task, the ids of its runs and its panels, as they would be sent."""
    spec = json.loads(build([run], "team/project")._to_model().spec.model_dump_json(by_alias=True, exclude_none=True))
    tasks = {task.title: task.name for task in Comparison.of([run]).tasks}
    for block in spec["blocks"]:
        if block["type"] == "heading":
            task = tasks[block["children"][0]["text"]]
        elif block["type"] == "panel-grid":
            (runset,) = block["metadata"]["runSets"]
            (leaf,) = runset["filters"]["filters"]
            assert (leaf["key"], leaf["op"]) == ({"section": "run", "name": "name"}, "IN")
            yield task, leaf["value"], block["metadata"]["panelBankSectionConfig"]["panels"]


def selected(task, ids, runs):
    chosen = [run for run in runs if run.id in ids]
    assert {run.config["task"] for run in chosen} == {task}
    return chosen


def test_the_study_logs_one_run_per_model_task_and_stage(study):
    runs = [run for run in read_runs(study.folder) if run.config["stage"] not in ("verdict", "comparison")]
    stages = {"mini-addone": ("extract", "probes", "logprob", "mcq"), "compcomb": ("extract", "cosine", "logprob")}
    expected = [(v, task, stage) for v in ("base", "large") for task in stages for stage in stages[task]]
    assert sorted((r.config["variant"], r.config["task"], r.config["stage"]) for r in runs) == sorted(expected)
    assert {(run.group, run.config["family"], run.exit_code) for run in runs} == {(GROUP, "Tiny", 0)}


def test_every_panel_draws_both_models_from_keys_that_one_run_logged(study):
    runs, drawn = read_runs(study.folder), []
    for task, ids, panels in grids(study):
        chosen = selected(task, ids, runs)
        for panel in panels:
            config, kind = panel["config"], panel["viewType"]
            if kind == "Scatter Plot":
                keys = {config[axis].removeprefix("summary:") for axis in ("xAxis", "yAxis")}
                showing = [run for run in chosen if keys <= run.summary.keys()]
            elif config["metrics"][0].startswith("gap/"):
                kind, showing = "Gaps", [run for run in chosen if set(config["metrics"]) <= run.summary.keys()]
            elif kind == "Bar Chart":
                showing = [run for run in chosen if set(config["metrics"]) <= run.summary.keys()]
                assert {run.config[config["groupBy"].removesuffix(".value")] for run in showing} == {"base", "large"}
            else:
                keys = {config["xAxis"], *config["metrics"]}
                showing = [run for run in chosen if sum(keys <= row.keys() for row in run.history) == 3]  # 0, 5, 6
            assert sorted(run.config["variant"] for run in showing) == ["base", "large"], config
            drawn.append((task, kind))
    assert [drawn.count(("mini-addone", kind)) for kind in ("Scatter Plot", "Run History Line Plot", "Bar Chart")] == [
        2,
        1,
        3,
    ]
    assert len({kind for task, kind in drawn if task == "compcomb"}) == 4 and ("mini-addone", "Gaps") in drawn


def test_the_scatter_plots_points_are_the_scores_in_the_result_files(study):
    task, ids = next((task, ids) for task, ids, panels in grids(study) if panels[0]["viewType"] == "Scatter Plot")
    run = selected(task, ids, read_runs(study.folder))[0]
    rows = study.table.query(
        "model == @run.config['model'] and task == 'mini-addone' and slice == '' and prompt == '1'"
    )
    scores = rows[rows["metric"] == run.config["metric"]].set_index("method")["value"]
    logged = [run.summary[f"versus/{name}"] for name in ("inside", "answer", "calibrated")]
    assert logged == [scores["linear_best"], scores["logprob"], scores["logprob_calibrated"]]


def test_a_pair_that_a_later_result_has_outdated_is_not_drawn(study):
    def changed(result):
        stale = result.folder.name == "probes"
        return replace(result, scores=[replace(s, value=-1.0) for s in result.scores]) if stale else result

    kinds = {
        (task, p["viewType"])
        for task, _, panels in grids(replace(study, results=list(map(changed, study.results))))
        for p in panels
    }
    assert ("compcomb", "Scatter Plot") in kinds and ("mini-addone", "Scatter Plot") not in kinds


def test_bars_never_mix_conditions(tmp_path):
    run = make_run(tmp_path, *(Made(variant="instruct", condition=c, strict=(), probe={}) for c in ("default", "chat")))
    for result in run.results:
        RunRecord(result.subject.condition, "group", "", finished=True).write(result.folder)
    assert [ids for _, ids, _ in grids(run)] == [["default"], ["chat"]]


def test_bars_name_the_reading_and_the_constant_answer(tmp_path):
    run = make_run(tmp_path, Made(variant="base", logprob=(), probe={}))
    RunRecord("id", "group", "", finished=True).write(run.results[0].folder)
    (bars,) = build([run], "team/project", "contains").blocks[-1].panels
    assert bars.title == "Multiple choice (contains reading) by variant"
    assert bars.title_x == "Weighted F1 (constant answer: 0.785)"


def test_publishing_saves_and_says_what_is_not_synced(study, monkeypatch):
    said = []
    monkeypatch.setattr(wandb_report, "logged_in", lambda: True)
    monkeypatch.setattr(wandb_report, "notice", said.append)
    monkeypatch.setattr(wr.Report, "save", lambda report: MagicMock(url=f"{report.entity}:{report.project}"))
    assert publish([study], "team/my project", None) == "team:my project"
    assert "wandb sync" in said[0]
    monkeypatch.setattr(wr.Report, "save", MagicMock(side_effect=Exception("project not found")))
    with pytest.raises(ComposeError, match=r"project not found.*wandb sync"):
        publish([study], "team/project", None)


def test_publishing_without_an_account_says_how_to_log_in(study):
    with pytest.raises(ComposeError, match="wandb login"):
        publish([study], "team/project", None)
    interface._get_api.assert_not_called()


@pytest.mark.parametrize("mode", ["offline", "disabled"])
@pytest.mark.parametrize("source", ["WANDB_MODE", "wandb/settings"])
def test_nothing_is_published_against_the_users_setting(study, tmp_path, monkeypatch, mode, source):
    monkeypatch.setattr(wandb_report, "logged_in", lambda: True)
    monkeypatch.setattr(wr.Report, "save", MagicMock())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wandb").mkdir()
    (tmp_path / "wandb" / "settings").write_text(f"[default]\nmode = {mode}\n")
    monkeypatch.setenv("WANDB_MODE", mode if source == "WANDB_MODE" else "")
    with pytest.raises(ComposeError, match=f"{source} sets W&B's mode to {mode}.*WANDB_MODE=online"):
        publish([study], "team/project")
    wr.Report.save.assert_not_called()
    interface._get_api.assert_not_called()


@pytest.mark.parametrize("target", ["", "project", "a/b/c", "/b", "a/", "https://wandb.ai/a/b"])
def test_a_malformed_target(study, target):
    with pytest.raises(ComposeError, match="ENTITY/PROJECT"):
        publish([study], target, None)


def test_a_run_folder_without_wandb_runs(tmp_path):
    with pytest.raises(ComposeError, match="no W&B runs"):
        build([make_run(tmp_path, Made())], "team/project")
