"""Kills, signals and full disks: none may cost finished work or change a number."""

import random
import resource
import signal
from functools import partial
from pathlib import Path

import pytest
import torch
from lightning.pytorch.strategies import Strategy

import extract.__main__
import functional.__main__
import probes.__main__
from compose.__main__ import main
from tests.study.harness import (
    BARE_PROBES,
    EXTRACT_ONLY,
    PROBES_ONLY,
    SMALL_SHARDS,
    Fork,
    contents,
    count_steps,
    errors,
    kill_at,
    run,
    written_at,
)

KILLS = 6
ONE_ANSWER = ("--stages.mcq", "{init_args: {max_new_tokens: 1, both_orders: false}}")
OPTIONS = (*SMALL_SHARDS, *BARE_PROBES, *ONE_ANSWER)


def check_resumes(out, work, expected, all_batches):
    """The rerun completes, repeats at most one batch and no finished result, and gives the undisturbed numbers."""
    before, finished = work.take()[1], written_at(out)
    run(*OPTIONS, out=out)
    after = work.take()[1]
    assert set(before) | set(after) == set(all_batches)
    assert set(before) & set(after) <= set(before[-1:])
    assert len(after) == len(set(after))
    assert finished.items() <= written_at(out).items()
    assert contents(out) == expected
    assert not list(Path(out).rglob("*.partial"))
    return len(after)


def test_a_study_killed_at_any_moment_goes_on_to_the_same_results(work, first_run):
    all_batches = first_run(*OPTIONS)  # in this process, so that no fork pays for what is imported on first use
    expected = contents("run")
    steps = count_steps("whole", partial(run, *OPTIONS, out="whole"))
    assert contents("whole") == expected
    work.take()
    draw, left = random.Random(0), []
    for part in range(KILLS):  # a random moment in each part of the work
        moment, out = draw.randrange(part * steps // KILLS, (part + 1) * steps // KILLS), f"killed-{part}"
        assert Fork(kill_at(moment, out, partial(run, *OPTIONS, out=out))).wait()[0] == -signal.SIGKILL
        left.append(check_resumes(out, work, expected, all_batches))
    assert len(set(left)) >= KILLS // 2


def test_a_full_disk_is_one_error_and_the_study_goes_on_afterwards(work, first_run):
    def cramped(out, limit):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        run(*OPTIONS, models="a b", out=out)

    all_batches = first_run(*OPTIONS)
    expected = contents("run")
    for out, too_large in (("full-early", "activations/shard-*"), ("full-late", "mcq/*.parquet")):
        limit = max(path.stat().st_size for path in Path("run/a/sizes/default").glob(too_large)) - 1
        if out == "full-late":
            run(*OPTIONS, "--stages.mcq", "null", "--stages.compare", "null", out=out)
        code, said = Fork(lambda out=out, limit=limit: cramped(out, limit)).wait()
        assert code == 1
        assert "Traceback" not in said
        (line,) = errors(said)
        assert f"no room to write {out}/a/sizes/default/" in line
        assert "run the same command" in line
        assert not Path(out, "b").exists()
        check_resumes(out, work, expected, all_batches)


EXTRACT = ["--model", "a", "--task", "sizes.yaml", "--out", "run"]
STUDY = ["run", "--models", "a", "b", "--tasks", "sizes.yaml", "--out", "run", *PROBES_ONLY]
COMMANDS = {
    "extract": (extract.__main__.main, EXTRACT, "test_step"),
    "probes": (probes.__main__.main, ["fit", "--out", "run"], "training_step"),
    "functional": (
        functional.__main__.main,
        ["test", "--model.name", "a", "--data.task", "sizes.yaml", "--out", "run"],
        "test_step",
    ),
    "compose": (main, STUDY, "training_step"),
}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
@pytest.mark.parametrize("name", COMMANDS)
def test_a_signal_inside_lightning_stops_cleanly(name, number, monkeypatch, first_run):
    command, args, step = COMMANDS[name]
    if name == "probes":
        first_run(*EXTRACT_ONLY)
    compute = getattr(Strategy, step)

    def signalled(*arguments, **options):
        signal.raise_signal(number)
        return compute(*arguments, **options)

    monkeypatch.setattr(Strategy, step, signalled)
    code, said = Fork(lambda: command(args)).wait()
    assert code == 128 + number
    assert said.endswith("Stopped. Finished work is kept: run the same command to go on.\n")
    assert "Traceback" not in said
    assert not written_at()
    assert not Path("run/b").exists()


def test_a_signal_that_a_library_turns_into_an_error_still_stops_the_study(monkeypatch):
    def wrapping(*_, **__):
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException:
            raise OSError("cannot write") from None

    monkeypatch.setattr(Strategy, "test_step", wrapping)
    code, said = Fork(lambda: main(STUDY)).wait()
    assert (code, errors(said)) == (128 + signal.SIGTERM, [])
    assert not Path("run/b").exists()


def test_a_signal_inside_a_finaliser_is_not_lost(monkeypatch):
    class Doomed:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def working(*_, **__):
        Doomed()
        while True:
            torch.ones(1)

    monkeypatch.setattr(Strategy, "test_step", working)
    code, said = Fork(lambda: main(STUDY)).wait()
    assert code == 128 + signal.SIGTERM
    assert "Exception ignored" not in said
