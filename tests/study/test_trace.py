"""A command repeats its summary only while nothing that its study consulted has changed."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from compose import bundled, trace
from compose.errors import ComposeError
from compose.study import Study, run_study
from compose.tasks import load_task

STAGES = {"probes": {"init_args": {"baselines": False, "control": False, "l2": [1.0]}}, "logprob": None, "mcq": None}
STUDY = Study(["a"], ["sizes.yaml"], "run", stages=STAGES, report=False, random_weights=False)
SUBJECT = "run/a/sizes/default"
RECORD = Path("run/.current")


def traced(study=STUDY):
    trace.run_or_repeat(RECORD, repr(study), partial(run_study, study))


def is_repeated(study=STUDY):
    runs = []
    trace.run_or_repeat(RECORD, repr(study), lambda: runs.append(study))
    return not runs


def rewritten(name):
    """Write a file in place, and put its time of modification back."""
    path, before = Path(name), Path(name).stat()
    path.write_bytes(path.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_rerun_is_skipped_only_while_nothing_has_changed(monkeypatch, capsys):
    Path("family.yaml").write_text("family: A\nbase: a\n")
    traced(study := replace(STUDY, models=["family.yaml"], tokenizer="b"))
    summary = capsys.readouterr().out
    Path("run/my.log").write_text("A file of the user's changes nothing.")
    assert is_repeated(study) and capsys.readouterr().out == summary
    assert not is_repeated(replace(study, limit=8))
    read = "sizes-train.csv", "sizes.yaml", "family.yaml", "a/model.safetensors", "b/tokenizer.json", "run/results.csv"
    changes = [
        *(partial(rewritten, name) for name in (*read, f"{SUBJECT}/probes/predictions.parquet")),
        Path(f"{SUBJECT}/activations/shard-00000.h5").unlink,
        lambda: Path("a/README.md").write_text("A new file"),
        lambda: shutil.copytree("run/a", "run/copy"),
        lambda: RECORD.write_text("{"),
        lambda: monkeypatch.setenv("COMPOSE_DATA", "elsewhere"),
    ]
    for change in changes:
        change()
        assert not is_repeated(study), change
        shutil.rmtree("run/copy", ignore_errors=True)
        traced(study)
        assert is_repeated(study), change


def test_a_family_file_is_watched_wherever_it_was_found(tmp_path, monkeypatch):
    (tmp_path / "configs").symlink_to(bundled.ROOT / "configs")
    monkeypatch.setattr(bundled, "ROOT", tmp_path)
    (tmp_path / "family.yaml").write_text("family: A\nbase: a\n")
    traced(study := replace(STUDY, models=["family.yaml"]))
    assert is_repeated(study)
    (tmp_path / "family.yaml").write_text("family: A\nbase: b\n")
    assert not is_repeated(study)


def test_a_failure_and_code_of_the_users_leave_no_record():
    Path("b/model.safetensors").write_bytes(b"not weights")
    with pytest.raises(ComposeError, match="b failed"):
        traced(replace(STUDY, models=["a", "b"]))
    assert Path("run/results.csv").is_file() and not RECORD.exists()
    nearest = {"estimator": {"class_path": "tests.estimators.nearest_mean.NearestMean"}}
    own_probe = {"class_path": "probes.stage.Probe", "init_args": nearest | {"baselines": False}}
    for stage in ({"class_path": "tests.job.surprisal.Surprisal"}, own_probe):
        traced(replace(STUDY, stages=STAGES | {"own": stage}))
        assert not RECORD.exists()


def loaded(task):
    """Trace the loading of a task alone, and say whether that was done."""
    tasks = []

    def run():
        tasks.append(load_task(task))
        trace.concludes("")

    trace.run_or_repeat(RECORD, task, run)
    return bool(tasks)


def test_a_marking_of_the_users_leaves_no_record():
    Path("sums.csv").write_text("q,a\n" + "".join(f"{n} + 1?,{n + 1}\n" for n in range(20)))
    task = "kind: open\nsource: {files: sums.csv}\ncorrect: a\nprompts: [{context: '{{ q }}'}]\nmarking: "
    for marking, is_loaded_again in (("mine.marks", True), ("exact", False)):
        Path("sums.yaml").write_text(task + marking)
        assert loaded("sums.yaml") and loaded("sums.yaml") == is_loaded_again


def test_a_hub_model_is_current_only_at_the_same_commit_and_while_no_folder_has_its_name(hub):
    hub.publish("org/name", "a")
    traced(study := replace(STUDY, models=["org/name"]))
    assert is_repeated(study)
    shutil.copytree("a", "org/name")
    assert not is_repeated(study)
    shutil.rmtree("org")
    assert is_repeated(study)
    hub.publish("org/name", "b")
    assert not is_repeated(study)


def test_a_hub_data_set_is_current_only_at_the_same_commit(hub):
    Path("set").mkdir()
    Path("hub.yaml").write_text("source: {hub: org/set}\nlabel: label\nprobe_text: '{{ text }}'\n")
    for count in (40, 50):
        for split in ("train", "test"):
            Path(f"set/{split}.csv").write_text("text,label\n" + "".join(f"{split}{n},{n % 2}\n" for n in range(count)))
        hub.publish("org/set", "set")
        assert loaded("hub.yaml") and not loaded("hub.yaml")


def test_repeating_imports_nothing_slow():
    script = f"""
import sys
sys.path.insert(0, {str(bundled.ROOT)!r})
from compose import trace
from compose.__main__ import main
from compose.study import Study

study = Study(["a"], ["sizes.yaml"], "run")
trace.run_or_repeat(study.out / ".current", repr(study), lambda: trace.concludes("All is current."))
main("run --models a --tasks sizes.yaml --out run".split())
assert not {{"torch", "pandas", "numpy"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("All is current.\n", 0), done.stderr
