"""Two CPU processes give what one gives. Lightning starts those of one node. Nodes are forks, which is faster."""

import json
import multiprocessing
import os
import re
import runpy
import shutil
import signal
import socket
import sys
import threading
import time
from datetime import timedelta
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.fabric.strategies.launchers import subprocess_script

import extract.__main__
import functional.__main__
from compose import Activations
from compose.__main__ import main
from compose.cli.exits import exit_on_error
from compose.errors import ComposeError
from compose.job import processes
from compose.job.processes import _cluster, launch, on_first, rank_and_size, together
from tests.study.harness import Fork, errors
from tests.tiny import save_tiny

STAGES = {
    "extract": {"init_args": {"shard_size": 13, "layers": [0, 1, 2]}},
    "probes": {"init_args": {"baselines": False, "control": False, "l2": [1.0]}},
    "mcq": {"init_args": {"max_new_tokens": 2}},
    "interventions": {"init_args": {"layers": [1], "strengths": [1], "controls": 1, "patch": []}},
}
WITNESSES = {"shared": {"class_path": "tests.witness.Shared"}, "plain": {"class_path": "tests.witness.Plain"}}
NO_STAGES = dict.fromkeys(["extract", "probes", "logprob", "mcq", "interventions"])
LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def on_one_node(args):
    """The exit code and the output of a study in two processes. The output ends only once both have.

    The first is a fork that runs as `python -m compose`, so that is the command with which Lightning starts the second.
    """

    def first():
        os.environ.update(
            LOOPBACK, PYTHONPATH=str(Path(__file__).parents[1]), CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1"
        )
        torch.cuda.is_available = lambda: False  # a fork cannot use CUDA
        sys.argv[1:] = [*args, "--devices", "2"]
        del sys.modules["compose.__main__"]  # or runpy warns that it has been imported
        runpy.run_module("compose", run_name="__main__", alter_sys=True)

    code, printed = Fork(first).wait()
    assert "Traceback" not in printed, printed
    return code, printed


def on_two_nodes(action, variables=lambda rank: {"NODE_RANK": rank}):
    """The exit codes and the outputs of `action`, which gets the node's rank."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])

    def node(rank):
        os.environ.update(LOOPBACK | variables(rank) | {"MASTER_PORT": port})
        torch.cuda.is_available = lambda: False  # a fork cannot use CUDA
        action(rank)

    codes, printed = zip(*(fork.wait() for fork in [Fork(partial(node, rank)) for rank in "01"]), strict=True)
    assert not any("Traceback" in text for text in printed), printed
    return list(codes), printed


def study(out, *models, stages=STAGES):
    # 21 items a split: an odd number, in an odd number of shards.
    options = ["--tasks", "mini-plane", "--limit", "21", "--out", str(out), "--stages", json.dumps(stages)]
    return ["run", "--models", *map(str, models), *options, "--report=false", "--interventions"]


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
def tiny_llama(tmp_path_factory):
    return str(save_tiny(tmp_path_factory.mktemp("models") / "tiny-llama", num_hidden_layers=2))


@pytest.fixture(scope="module")
def alone(tiny_llama, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    main(study(out, tiny_llama))
    return out


def test_two_processes_on_one_node(tiny_llama, alone, tmp_path):
    doomed, out = shutil.copytree(tiny_llama, tmp_path / "doomed"), tmp_path / "run"
    arguments = study(out, doomed, tiny_llama, stages=STAGES | WITNESSES)
    code, printed = on_one_node(arguments)

    # A failure in the second process fails its model alone, and both go on to the next.
    assert code == 1 and printed.count("process 1: this chunk is doomed.") == 1, printed
    assert len(errors(printed)) == 2 and printed.count("Scores: ") == 1
    for stage, count in (("shared", 2), ("plain", 1)):
        ran = [file.read_text().split() for file in folder(out).glob(f"{stage}-*.txt")]
        assert list(map(len, ran)) == [1] * 5 and len({pid for (pid,) in ran}) == count
        assert re.findall(rf"tiny-llama on mini-plane: {stage} .*?(\d+/\d+)", printed)[-1] == "5/5"
    ours, theirs = Activations.open(folder(out)), Activations.open(folder(alone))
    for layer in theirs.layers:
        torch.testing.assert_close(ours.layer(layer), theirs.layer(layer), rtol=1e-4, atol=1e-5)
    assert_same_predictions(out, alone, "logprob")
    assert_same_predictions(out, alone, "mcq")
    ours, theirs = (pd.read_parquet(folder(run) / "interventions" / "predictions.parquet") for run in (out, alone))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-3)


def srun_in_salloc(rank, tasks):
    """The variables of one task on each of two nodes. Lightning does not take a job of this name for SLURM's."""
    job = {"JOB_ID": 7, "JOB_NAME": "interactive", "NNODES": 2, "NTASKS": 2, "NTASKS_PER_NODE": 1}
    step = {"STEP_NUM_TASKS": tasks, "PROCID": rank, "NODEID": rank, "LOCALID": 0} if tasks else {}
    return {f"SLURM_{name}": str(value) for name, value in (job | step).items()}


def test_two_nodes_under_srun_in_an_interactive_job(tiny_llama, alone, tmp_path):
    args = f"test --model.name {tiny_llama} --task mini-plane --limit 21 --out {tmp_path} --trainer.num_nodes 2"
    codes, printed = on_two_nodes(lambda _: functional.__main__.main(args.split()), partial(srun_in_salloc, tasks=2))
    assert codes == [0, 0] and "Scores: " not in printed[1], printed
    assert_same_predictions(tmp_path, alone, "logprob")


def test_a_node_with_other_weights_computes_nothing(tmp_path):
    for rank in "01":
        save_tiny(tmp_path / rank / "model", seed=int(rank), num_hidden_layers=1)

    def node(rank):
        os.chdir(tmp_path / rank)
        args = "--model model --task mini-plane --limit 21 --shard_size 13 --out ../run --num_nodes 2"
        extract.__main__.main(args.split())

    codes, printed = on_two_nodes(node)
    (line,) = errors("".join(printed))
    assert codes[0] == 1 and "process 1: the weights or the data differ" in line
    assert len(list(tmp_path.rglob("shard-*.h5"))) == 3  # of five


def killed_study(tiny_llama, tmp_path, name):
    return study(tmp_path / "run", shutil.copytree(tiny_llama, tmp_path / name), stages=NO_STAGES | WITNESSES)


def test_a_killed_process_that_the_first_waits_for_is_one_line(tiny_llama, tmp_path):
    args = [*killed_study(tiny_llama, tmp_path, "killed"), "--num_nodes", "2"]
    (code, _), (printed, _) = on_two_nodes(lambda _: main(args))
    (line,) = errors(printed)
    assert code == 1 and "another process was killed" in line and "gloo" not in printed


class ForkedCommand:
    """What Lightning needs of the `Popen` of `python -m compose`, without the imports of a new interpreter."""

    def __init__(self, command, env, cwd):
        def second():
            os.environ.update(env)
            main(command[3:])

        self.process = multiprocessing.get_context("fork").Process(target=second)
        self.process.start()
        self.pid, self.returncode = self.process.pid, None

    def poll(self):
        self.returncode = self.process.exitcode


def test_a_killed_process_that_lightning_notices_first_is_one_line(tiny_llama, tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess_script, "subprocess", SimpleNamespace(Popen=ForkedCommand))
    monkeypatch.setattr(
        subprocess_script, "time", SimpleNamespace(sleep=lambda _: time.sleep(0.1))
    )  # it looks every 5 s
    code, printed = on_one_node(killed_study(tiny_llama, tmp_path, "killed-unnoticed"))
    (line,) = errors(printed)
    assert code == 1 and "another process was killed" in line and "gloo" not in printed


def agree(folder):
    rank, seen = rank_and_size()[0], []

    def attempt(action):
        try:
            seen.append(together(action))
        except ComposeError as error:
            seen.append(str(error))

    def fail_on(failing):
        if rank == failing:
            raise ComposeError("no.")

    def fail_early():
        fail_on(1)
        attempt(list)  # which the second process never reaches

    attempt(lambda: on_first(lambda: {"rank": rank}))
    attempt(lambda: fail_on(0))
    attempt(fail_early)
    attempt(lambda: "in step")
    (folder / f"{rank}.json").write_text(json.dumps(seen))


def test_processes_agree_on_decisions_and_failures(tmp_path):
    assert on_two_nodes(lambda _: launch(partial(agree, tmp_path), num_nodes=2))[0] == [0, 0]
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01")
    assert first == [{"rank": 0}, "no.", "process 1: no.", "process 1: no.", "in step"]
    assert second == [{"rank": 0}, "process 0: no.", "no.", "in step"]


@pytest.mark.parametrize(("seconds", "code", "said"), [(1, 1, "not all have joined"), (600, 143, "Stopped.")])
def test_the_wait_for_a_node_that_never_joins_ends_by_itself_or_on_sigterm(seconds, code, said):
    def node(rank):
        if rank == "0":
            processes.JOINING, join = timedelta(seconds=seconds), torch.distributed.init_process_group

            def joining(*args, **options):
                if code == 143:
                    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGTERM]).start()
                join(*args, **options)

            torch.distributed.init_process_group = joining
            with exit_on_error():
                launch(print, num_nodes=2)

    codes, printed = on_two_nodes(node)
    assert codes[0] == code and said in printed[0]


def test_a_task_that_sees_only_its_own_gpu_uses_that(monkeypatch):
    for package in ("lightning.fabric.utilities.rank_zero", "lightning_utilities.core.rank_zero"):
        monkeypatch.setattr(f"{package}.rank_zero_only.rank", 0, raising=False)  # or later tests would log nothing
    chosen, variables = [], srun_in_salloc(3, tasks=4) | {"SLURM_LOCALID": "1", "SLURM_GPUS_PER_TASK": "1"}
    for name, value in (variables | {"SLURM_NTASKS": "4", "SLURM_NTASKS_PER_NODE": "2", "SLURM_NODEID": "1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("lightning.fabric.Fabric.launch", lambda _: None)
    for name, fake in {"is_available": lambda: True, "device_count": lambda: 1}.items():
        monkeypatch.setattr(torch.cuda, name, fake)

    def choose(number):
        chosen.append(number)
        raise KeyboardInterrupt  # there are no other processes to go on with

    monkeypatch.setattr(torch.cuda, "set_device", choose)
    with pytest.raises(KeyboardInterrupt):
        launch(print, devices=2, num_nodes=2)
    assert chosen == [0]
    with pytest.raises(ComposeError, match=r"sees 1 GPUs.*srun --ntasks 1 --gpus 2"):
        launch(print, devices=2)
    monkeypatch.delenv("SLURM_GPUS_PER_TASK")
    with pytest.raises(ComposeError, match="Lower it"):
        launch(print, devices=2, num_nodes=2)


@pytest.mark.parametrize(("options", "said"), [((0, 1), "at least 1"), ((2, 1, "auto"), "one model in one process")])
def test_what_cannot_be_launched_is_refused(options, said):
    with pytest.raises(ComposeError, match=said):
        launch(print, *options)


@pytest.mark.parametrize("job_name", ["interactive", "batch-job"])
@pytest.mark.parametrize(("tasks", "devices"), [(0, 1), (1, 1), (2, 4)], ids=["no srun", "one task", "too few"])
def test_nodes_do_not_wait_for_ranks_that_slurm_has_not_started(monkeypatch, job_name, tasks, devices):
    for name, value in (srun_in_salloc(0, tasks) | {"SLURM_JOB_NAME": job_name}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ComposeError, match=f"{2 * devices} are needed.* --nodes 2 --ntasks-per-node {devices}` before"):
        _cluster(devices, 2)
    monkeypatch.setenv("NODE_RANK", "0")  # the user starts the nodes in another way
    assert _cluster(devices, 2) is None
