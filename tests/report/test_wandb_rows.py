"""No row's text enters a W&B run unless it is asked for. Every cell here holds `SECRET`, and the runs are offline."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import extract.__main__
import functional.__main__
import probes.__main__
from compose import Run
from compose.__main__ import main
from compose.cli.study_file import run_parser, study_of
from compose.report.wandb_report import build
from tests.report.offline_runs import files_with, read_runs

SECRET = "zqxé"
UP, DOWN, NORTH, SOUTH = (f"{SECRET}{word}" for word in ("up", "down", "north", "south"))
SHARED = {
    "description": f"Rows such as {SECRET}1.",
    "source": {"files": "rows.csv"},
    "where": {"region": [NORTH, SOUTH]},
    "hold_out": {"batch": [f"{SECRET}late"]},
    "derived": {"short": f"{{{{ noun | replace('{SECRET}1', 'one') }}}}"},
    "skip_invalid": True,
    "group": "noun",
    "slices": ["region"],
    "subsets": {"northern": {"region": [NORTH]}},
    "shots": 1,
}
ASKED = f"{SECRET}1 goes {UP}.\n{{{{ word }}}} {{{{ noun }}}} goes"
TASKS = {
    "labelled": {
        "label": "way",
        "words": ["word"],
        "pairs": ["noun"],
        "prompts": [{"context": ASKED, "choices": {UP: f" {UP}", DOWN: f" {DOWN}"}}],
    },
    "written": {"kind": "open", "correct": "way", "max_new_tokens": 10, "prompts": [{"context": ASKED}]},
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(Path(__file__).parents[1] / "format-1" / "tiny", "tiny")
    rows = [
        (f"{SECRET}{n}", f"{SECRET}{word}", way, (NORTH, SOUTH)[n % 2], SECRET + ("early" if n < 20 else "late"))
        for n in range(26)
        for word, way in (("light", UP), ("heavy", DOWN))
    ]
    faulty = [rows[0], (f"{SECRET}99", f"{SECRET}odd", f"{SECRET}sideways", *rows[0][3:]), (*rows[-1][:4], rows[0][4])]
    pd.DataFrame(rows + faulty, columns=["noun", "word", "way", "region", "batch"]).to_csv("rows.csv", index=False)
    for name, keys in TASKS.items():
        Path(f"{name}.yaml").write_text(yaml.safe_dump(SHARED | keys))


def wandb_folders(out):
    return [Path(out, "wandb"), *(os.environ[name] for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"))]


def test_only_the_flag_lets_rows_into_a_run(project):
    stages = {
        "extract": {"init_args": {"layers": [1]}},
        "mcq": {"init_args": {"max_new_tokens": 2}},
        "interventions": {"init_args": {"layers": [1], "strengths": [1], "controls": 1}},
    }
    study = {"models": ["tiny"], "tasks": ["labelled.yaml", "written.yaml"], "out": "run", "stages": stages}
    Path("study.yaml").write_text(yaml.safe_dump(study | {"errors": True, "random_weights": False, "report": False}))
    main(["run", "--config", "study.yaml", "--wandb.mode", "offline"])
    runs = {(run.config["task"], run.config["stage"]): run for run in read_runs(Path("run"))}
    assert {stage for _, stage in runs} >= {*stages, "probes", "logprob", "answers", "errors", "verdict"}
    assert files_with(SECRET[:3], *wandb_folders("run")) == []
    outputs = pd.read_parquet("run/tiny/written/default/answers/predictions.parquet")["output"]
    written = max(outputs, key=len)
    assert len(written) > 10 and files_with(written, *wandb_folders("run")) == []
    published = repr(build([Run.open("run")], "team/project").blocks)
    assert runs["labelled", "verdict"].summary["verdict/sentence"][:20] in published and SECRET[:3] not in published

    # The stages' own settings are all there, and those of the task that name columns.
    for (task, stage), run in runs.items():
        if stage != "verdict":
            stored = yaml.safe_load(Path("run/tiny", task, "default", stage, "config.yaml").read_text("utf-8"))
            options = {key: value for key, value in stored.items() if key not in ("data", "task_file")}
            assert {key: run.config.get(key) for key in options} == options
    assert {"label": "way", "shots": 1}.items() <= runs["labelled", "logprob"].config["task_file"].items()

    flags = ["--out", "shared", "--wandb.mode", "offline", "--wandb.items", "true"]
    extract.__main__.main(["--model", "tiny", "--task", "labelled.yaml", *flags])
    probes.__main__.main(["fit", "--model.baselines", "false", *flags])
    functional.__main__.main(["test", "--model.name", "tiny", "--data.task", "written.yaml", *flags])
    runs = {run.config["stage"]: run for run in read_runs(Path("shared"))}
    assert runs["extract"].config["task_file"]["where"] == SHARED["where"]
    assert {row["group"] for row in runs["probes"].table()} == {f"{SECRET}{n}" for n in range(20, 26)}
    assert {".wandb", ".json"} <= {file.suffix for file in files_with(SECRET, "shared/wandb")}
    written = max((row["output"] for row in runs["answers"].table()), key=len)
    assert files_with(written, "shared/wandb")


@pytest.mark.parametrize(
    ("flags", "wanted"), [([], False), (["--wandb.items", "true"], True), (["--wandb", "{items: true}"], True)]
)
def test_a_study_takes_the_flag(flags, wanted):
    parser = run_parser("")
    parsed = parser.parse_args(["--models", "tiny", "--tasks", "mini-addone", "--out", "run", *flags])
    assert study_of(parser.instantiate(parsed)).wandb.items is wanted
