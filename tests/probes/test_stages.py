"""Several probe stages in one study."""

import json

import pandas as pd
from safetensors.numpy import load_file

from compose.__main__ import main
from tests.study.harness import write_task
from tests.tiny import save_tiny

BARE = {"baselines": False, "control": False}
MLP = {"network": {"class_path": "probes.mlp.MLP", "init_args": {"hidden": 2}}, "training": {"max_epochs": 1}}


def test_each_stage_is_known_by_its_key_and_runs_on_the_random_weights_control(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny(tmp_path / "a", num_hidden_layers=2)
    write_task(tmp_path)
    options = {"probes": {"l2": [0.5]}, "strong": {"l2": [7.0], "control": True}, "mlp": MLP}
    stages = {key: {"class_path": "probes.stage.Probe", "init_args": BARE | given} for key, given in options.items()}
    flags = "run --models a --tasks sizes.yaml --out run --random_weights --report false --wandb.mode disabled"
    command = [*flags.split(), "--stages", json.dumps(stages | {"logprob": None, "mcq": None})]
    main(command)

    folder = tmp_path / "run" / "a" / "sizes" / "default"
    assert set(load_file(folder / "probes" / "weights.safetensors")["l2"]) == {0.5}
    assert set(load_file(folder / "probes-strong" / "weights.safetensors")["l2"]) == {7.0}
    methods = pd.read_csv("run/results.csv").groupby("condition")["method"].agg(set)
    assert {"linear", "linear-strong", "linear-strong_control", "mlp"} <= methods["default"]
    assert {"linear_best", "linear-strong_best", "mlp_best"} <= methods["default"] & methods["random-weights"]

    def written():
        return {path: path.stat().st_mtime_ns for path in folder.glob("probes*/*.safetensors")}

    before = written()
    main(command)
    assert written() == before and len(before) == 3
