"""The shortcut of a study that has nothing to do."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from compose import bundled
from compose.cli.commands import run_unless_current
from compose.errors import ComposeError
from compose.study import Study, rerun, schedule

STAGES = {"probes": {"init_args": {"baselines": False, "control": False, "l2": [1.0]}}, "logprob": None, "mcq": None}
STUDY = Study(["a"], ["sizes.yaml"], "run", stages=STAGES, report=False, random_weights=False)
SUBJECT = "run/a/sizes/default"


def altered(name):
    """Change one bit, and put the file's time of modification back."""
    path, before = Path(name), Path(name).stat()
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_rerun_is_skipped_only_while_nothing_has_changed(monkeypatch, capsys):
    run_unless_current(STUDY)
    summary, runs = capsys.readouterr().out, []

    def pretended(study, watch):
        runs.append(study)
        watch.before_tables()
        watch.record(summary.rstrip("\n"))

    monkeypatch.setattr(schedule, "run_study", pretended)
    Path("run/my.log").write_text("A file of the user's changes nothing.")
    run_unless_current(STUDY)
    assert (runs, capsys.readouterr().out) == ([], summary)
    changes = [
        *(lambda name=name: altered(name) for name in ("sizes-train.csv", "a/model.safetensors", "run/results.csv")),
        lambda: altered(f"{SUBJECT}/probes/predictions.parquet"),
        lambda: Path(f"{SUBJECT}/activations/shard-00000.h5").unlink(),
        lambda: Path("sizes.yaml").write_text(Path("sizes.yaml").read_text() + "slices: [size]\n"),
        lambda: Path("a/added_tokens.json").write_text("{}"),
        lambda: Path("run/.current").write_text("{"),
        lambda: monkeypatch.setenv("COMPOSE_DATA", "elsewhere"),
    ]
    for count, change in enumerate(changes, start=1):
        change()
        run_unless_current(STUDY)
        run_unless_current(STUDY)
        assert len(runs) == count
    run_unless_current(replace(STUDY, limit=8))
    assert runs[-1].limit == 8


def test_a_failure_and_code_of_the_users_get_no_shortcut():
    Path("b/model.safetensors").write_bytes(b"not weights")
    with pytest.raises(ComposeError, match="b failed"):
        run_unless_current(replace(STUDY, models=["a", "b"]))
    assert Path("run/results.csv").is_file() and not Path("run/.current").exists()
    assert rerun.Watch.start(replace(STUDY, stages={"mine": {"class_path": "mine.Stage"}})) is None


def test_a_hub_model_is_current_only_at_the_same_commit(monkeypatch):
    commits = iter(["one", "one", "two"])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: f"snapshots/{next(commits)}/config.json")
    first, same, moved = (rerun.Watch.start(replace(STUDY, models=["org/name"])).inputs for _ in range(3))
    assert first == same != moved


def test_the_shortcut_imports_nothing_slow():
    script = f"""
import sys
sys.path.insert(0, {str(bundled.ROOT)!r})
from compose.__main__ import main
from compose.study import Study, rerun

study = Study(["a"], ["sizes.yaml"], "run")
sources = rerun.Sources(["sizes.yaml"], [["a", None]], [])
watch = rerun.Watch(study, sources, rerun._inputs(study, sources)[0], {{}})
watch.before_tables()
watch.record("All is current.")
main("run --models a --tasks sizes.yaml --out run".split())
assert not {{"torch", "pandas", "numpy"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("All is current.\n", 0), done.stderr
