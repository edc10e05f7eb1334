"""The benchmarks count a time only for right values, lose no row, and run where little is installed."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks import gpu_check
from benchmarks.race import OURS, Disagreement, Outcome, agreed, race
from benchmarks.table import Figures, Results, cells
from compose import bundled

ABSENT = "datasets wandb jsonargparse pydantic pooch openpyxl concept_erasure lm_eval nnsight transformer_lens"


def test_a_peer_with_other_values_or_a_fault_is_named_and_not_timed():
    contenders = {OURS: lambda: 1, "right": lambda: 1, "wrong": lambda: 2, "broken": lambda: 1 / 0}
    outcome = race("work", 1, "right", contenders, lambda ours, theirs: agreed(abs(ours - theirs), 0), rounds=2)
    assert {name: len(times) for name, times in outcome.seconds.items()} == {OURS: 2, "right": 2}
    assert list(outcome.left_out) == ["wrong", "broken"]
    with pytest.raises(Disagreement, match="no peer"):
        race("work", 1, "wrong", {OURS: lambda: 1, "wrong": lambda: 2}, lambda a, b: agreed(abs(a - b), 0), rounds=1)


def test_a_row_is_against_the_fastest_peer_and_outlasts_the_run(tmp_path):
    seconds = {OURS: [1, 2, 4], "lm-eval": [5, 10, 20], "stock": [18], "llama.cpp": [2, 6, 16]}
    row = Outcome("Scoring", 1200, "lm-eval", seconds, {"CTranslate2": "it differs"})
    assert cells(row)[1:] == [
        "1,200",
        "2.00",
        "lm-eval",
        "5.0x",
        "9.0x",
        "failed",
        "3.0x",
        "**3.0x** (2.0 to 4.0), llama.cpp",
    ]
    rows = [row, Figures("other", {"A measure": "1 s"})]
    Results(tmp_path, {"scale": 1}, {"score": rows}).save()
    assert "CTranslate2 is left out. it differs" in (tmp_path / "results.md").read_text()
    assert Results.resume(tmp_path, {"scale": 1}, ["score"]).rows == rows
    assert Results.resume(tmp_path, {"scale": 2}, ["score"]).rows == []


def test_the_gpu_check_writes_its_file_when_a_step_fails_and_time_runs_out(tmp_path, monkeypatch):
    def steps(options, scratch):
        (scratch / "results.md").write_text("| a finished row |")
        code = {
            "Machine": "pass",
            "Tests": "raise SystemExit('one failed')",
            "Benchmark": "import time; time.sleep(99)",
        }
        return [gpu_check.Step(name, ["-S", "-c", line]) for name, line in code.items()]

    real = gpu_check.Step.run
    monkeypatch.setattr(gpu_check, "_steps", steps)
    monkeypatch.setattr(
        gpu_check.Step, "run", lambda step, limit, env: real(step, limit * (step.name != "Benchmark"), env)
    )
    assert gpu_check.main(["--out", str(tmp_path / "gpu.md")]) == 1
    assert [file.name for file in tmp_path.iterdir()] == ["gpu.md"]
    for line in ("Machine: passed", "Tests: failed", "one failed", "Benchmark: ran out of time", "| a finished row |"):
        assert line in (tmp_path / "gpu.md").read_text()


def test_the_gpu_checks_steps_run_offline_with_only_the_engines_libraries(tmp_path):
    rehearsal = ["--device", "cpu", "--model", "tiny-shape", "--scale", "0.01", "--tests", "beside and 20"]
    _, tests, benchmark = gpu_check._steps(gpu_check._options(rehearsal), tmp_path)
    # One process runs both, since importing torch takes most of the time.
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({[*ABSENT.split(), 'ctranslate2', 'llama_cpp']}))\n"
        "import gc; gc.set_threshold(100_000)\n"
        "import pytest; from benchmarks.__main__ import main\n"
        f"sys.exit(pytest.main({tests.arguments[2:]}) or main({[*benchmark.arguments[2:], '--rounds', '1']}))"
    )
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "COMPOSE_TEST_DEVICE": "cpu"}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the steps may count on no plugin
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=bundled.ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout and "not installed, and are left out: lm-eval" in done.stderr
    parts = json.loads((tmp_path / "results.json").read_text())["parts"]
    assert {part for part, rows in parts.items() if rows} == set(gpu_check._PARTS)
