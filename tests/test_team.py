"""Two CPU processes give what one gives. They are real processes, since Lightning starts them from the command."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from compose import Activations
from compose.__main__ import main
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.loops.chunks import _loaded
from compose.loops.ranks import launch
from compose.models.spec import ModelSpec

STAGES = {"extract": {"init_args": {"shard_size": 13}}, "probes": None}
LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def start(*args, **env):
    env = os.environ | LOOPBACK | env | {"PYTHONPATH": str(Path(__file__).parents[1]), "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.Popen([sys.executable, "-m", *map(str, args)], env=env, stderr=subprocess.PIPE, text=True)


def study(out, *models, stages=STAGES):
    # 21 items a split: an odd number, in an odd number of shards.
    options = ["--tasks", "mini-plane", "--limit", "21", "--out", str(out), "--stages", json.dumps(stages)]
    return ["run", "--models", *map(str, models), *options]


def folder(run, model="tiny-llama"):
    (found,) = run.glob(f"*{model}*/mini-plane/default")
    return found


def assert_same_predictions(found, expected, stage):
    ours, theirs = (pd.read_parquet(folder(run) / stage / "predictions.parquet") for run in (found, expected))
    lists = [name for name in ours if name.startswith("scores")]
    pd.testing.assert_frame_equal(ours.drop(columns=lists), theirs.drop(columns=lists))
    for name in lists:
        np.testing.assert_allclose(np.stack(ours[name]), np.stack(theirs[name]), rtol=1e-4)
    assert not ours.duplicated(list({"item", "prompt", "order"} & set(ours))).any()


@pytest.fixture(scope="module")
def alone(tiny_llama, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    main(study(out, tiny_llama))
    return out


def test_two_processes_on_one_node(tiny_llama, alone, tmp_path):
    doomed, out = shutil.copytree(tiny_llama, tmp_path / "doomed"), tmp_path / "run"
    stages = STAGES | {"witness": {"class_path": "tests.witness.Witness"}}
    command = start("compose", *study(out, doomed, tiny_llama, stages=stages), "--devices", 2)
    errors = command.communicate(timeout=300)[1]

    # A failure in the second process fails its model alone, and both go on to the next.
    assert command.returncode == 1 and errors.count("process 1: this chunk is doomed.") == 1, errors
    assert "Traceback" not in errors
    ran = [file.read_text().split() for file in sorted(folder(out).glob("chunk-*.txt"))]
    assert list(map(len, ran)) == [1] * 5 and len({pid for (pid,) in ran}) == 2
    assert (folder(out) / "progress.txt").read_text() == "5"
    ours, theirs = Activations.open(folder(out)), Activations.open(folder(alone))
    for layer in theirs.layers:
        torch.testing.assert_close(ours.layer(layer), theirs.layer(layer), rtol=1e-4, atol=1e-5)
    assert_same_predictions(out, alone, "logprob")
    assert_same_predictions(out, alone, "mcq")


def test_two_nodes(tiny_llama, alone, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    args = ["--model.name", tiny_llama, "--data.task", "mini-plane", "--data.limit", 21, "--out", tmp_path]
    nodes = [
        start("functional", "test", *args, "--trainer.num_nodes", 2, NODE_RANK=rank, MASTER_PORT=port) for rank in "01"
    ]
    try:
        errors = [node.communicate(timeout=300)[1] for node in nodes]
    finally:
        for node in nodes:
            node.kill()

    assert [node.returncode for node in nodes] == [0, 0], errors
    assert_same_predictions(tmp_path, alone, "logprob")


def test_a_process_that_finds_other_weights_computes_nothing(tiny_llama):
    with pytest.raises(ComposeError, match="other weights here than in the first process"):
        _loaded(LazyModel(ModelSpec(tiny_llama)).spec, "files:another")


@pytest.mark.parametrize(("options", "said"), [((0, 1), "at least 1"), ((2, 1, "auto"), "one model in one process")])
def test_what_cannot_be_launched_is_refused(options, said):
    with pytest.raises(ComposeError, match=said), launch(*options):
        pass
