"""Models and data from the hub, used where the hub cannot be reached."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from compose import Run
from compose.__main__ import main
from tests.study.harness import LOGPROB_ONLY, SIZES, run


def answers(out):
    results = Run.open(out).results
    return {r.subject: r.predictions().query("split == 'test'")["scores"].map(tuple).tolist() for r in results}


def publish_data(hub):
    """In the two shapes of the built-in tasks: Parquet by split, and one JSON object with a field for each."""
    tables = {split: pd.read_csv(f"sizes-{split}.csv") for split in SIZES}
    for folder in ("splits/data", "fields"):
        Path(folder).mkdir(parents=True)
    for split, table in tables.items():
        table.to_parquet(f"splits/data/{split}-00000-of-00001.parquet")
    fields = {f"{split}_2": table.to_dict("list") for split, table in tables.items()}
    Path("fields/all.json").write_text(json.dumps(fields))
    sources = {
        "splits": "{hub: lab/splits}",
        "fields": "{hub: lab/fields, folds: 2, fields: {train: 'train_{fold}', test: 'test_{fold}'}}",
    }
    for name, source in sources.items():
        hub.publish(f"lab/{name}", name)
        task = Path("sizes.yaml").read_text().replace("name: sizes", f"name: {name}")
        Path(f"{name}.yaml").write_text(re.sub("source: .*", f"source: {source}", task))


def test_a_fetched_study_runs_offline_with_its_revisions_side_by_side(hub, work):
    Path("a/optimizer.pt").write_bytes(b"large, and of no use to a run")
    commits = {"default": hub.publish("lab/tiny", "a"), "revision-step1": hub.publish("lab/tiny", "b", "step1")}
    publish_data(hub)
    Path("study.yaml").write_text(
        "out: run\nreport: false\nfold: 2\ntasks: [splits.yaml, fields.yaml]\nmodels: [lab/tiny, lab/tiny@step1]\n"
    )
    main(["fetch", "--config", "study.yaml"])
    assert work.take() == ([], [])
    assert not Path("run").exists()
    assert "optimizer.pt" not in hub.downloaded

    hub.disconnect()
    main(["run", "--config", "study.yaml", *LOGPROB_ONLY])
    run(*LOGPROB_ONLY, models="a b", out="local")
    local, fetched = {subject.model: scores for subject, scores in answers("local").items()}, answers("run")
    assert len(fetched) == 4
    for subject, scores in fetched.items():
        revision = "revision-step1" if "revision-step1" in subject.condition else "default"
        assert (subject.model, subject.weights) == ("lab/tiny", f"commit:{commits[revision]}")
        assert scores == local["a" if revision == "default" else "b"]


def test_fetch_names_what_it_could_not_get_and_gets_the_rest(hub, fails):
    hub.publish("lab/tiny", "a")
    said = fails(main, ["fetch", "--models", "lab/tinny", "lab/tiny@step9", "lab/tiny"])
    assert 'has no revision "step9"' in said
    assert "error: lab/tinny failed, lab/tiny@step9 failed" in said
    assert "model.safetensors" in hub.downloaded


def test_a_dry_run_downloads_no_weights(hub):
    hub.publish("lab/tiny", "a")
    run("--dry_run", models="lab/tiny")
    assert "config.json" in hub.downloaded
    assert "model.safetensors" not in hub.downloaded


@pytest.mark.parametrize(("spare", "said"), [(-1, "is free, which is too little"), (0, "share a disk")])
def test_a_dry_run_checks_the_room_for_the_weights(hub, monkeypatch, capsys, spare, said):
    hub.publish("lab/tiny", "a")
    disk = shutil.disk_usage(".")._replace(free=Path("a/model.safetensors").stat().st_size + spare)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    run("--dry_run", *LOGPROB_ONLY, models="lab/tiny")
    last = capsys.readouterr().out.splitlines()[-1]
    assert str(Path("hf/hub")) in last and said in last


def test_what_was_not_fetched_fails_offline_by_name(hub, fails):
    publish_data(hub)
    hub.disconnect()
    assert "lab/splits" in fails(run, tasks="splits.yaml")
    assert "lab/tiny failed" in fails(run, models="lab/tiny")
