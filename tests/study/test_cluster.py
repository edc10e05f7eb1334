"""Job arrays, scratch disks and pruning."""

import multiprocessing
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import torch

from compose import Activations, bundled
from compose.__main__ import main
from compose.cli.study_file import run_parser, study_of
from compose.report import publishing
from compose.study.plan import chosen_models
from tests.study.harness import (
    EXTRACT_ONLY,
    LOGPROB_ONLY,
    NO_MCQ,
    PROBES_ONLY,
    SHARD_SIZE,
    SIZES,
    SMALL_SHARDS,
    Fork,
    run,
    scores,
    written_at,
)

CACHE = Path("run/a/sizes/default/activations")
OTHER_L2 = ("--stages.probes", "{init_args: {baselines: false, control: false, l2: [0.5]}}")


def shards(folder):
    return sorted(Path(folder).glob("shard-*.h5"))


def test_jobs_of_an_array_fill_one_folder_at_once(monkeypatch, unsaved_figures):
    both_done, tabulated = multiprocessing.get_context("fork").Barrier(2), publishing.tabulated
    options = (*NO_MCQ, "--stages.components", "null")  # that stage adds nothing to the tables, and is slow to draw

    def together(*args):
        both_done.wait(300)
        return tabulated(*args)

    def job(index):
        # As srun sets them for one of two tasks: Lightning would wait for the other, or leave it half the work.
        slurm = {"NTASKS": 2, "NTASKS_PER_NODE": 2, "PROCID": index, "LOCALID": index, "NODEID": 0, "NNODES": 1}
        slurm |= {"JOB_ID": 100, "JOB_NAME": "study", "NODELIST": "localhost", "ARRAY_TASK_ID": index}
        os.environ.update({f"SLURM_{name}": str(value) for name, value in slurm.items()})
        monkeypatch.setattr(publishing, "tabulated", together)
        monkeypatch.setattr(torch.distributed, "init_process_group", None)
        run("--model_index", str(index), "--report", *options, models="a ./b c")

    run(*options, models="a b", out="alone")
    jobs = [Fork(lambda index=index: job(index)) for index in (0, 1)]
    for code, said in [job.wait() for job in jobs]:
        assert code == 0, said
    for table in ("results.csv", "verdicts.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"run/{table}"), pd.read_csv(f"alone/{table}"))
    assert "2 models" in Path("run/report.html").read_text()


def test_a_model_index_outside_the_study_is_refused(fails):
    for index in ("2", "-1"):
        assert "this study has models 0 to 1" in fails(run, "--model_index", index, models="a b ./a")


def test_the_example_sbatch_file_covers_its_study(tmp_path):
    script = bundled.ROOT / "docs/examples/study.sbatch"
    last = int(re.search(r"#SBATCH --array=0-(\d+)", script.read_text())[1])
    python = Path(".venv/bin/python")
    python.parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python.chmod(0o755)
    environment = {"PATH": os.defpath, "SCRATCH": str(tmp_path), "SLURM_ARRAY_TASK_ID": str(last)}
    args = subprocess.run(["bash", script], env=environment, capture_output=True, text=True, check=True).stdout
    assert args.splitlines()[:3] == ["-m", "compose", "run"]
    parser = run_parser("")
    study = study_of(parser.instantiate(parser.parse_args(args.splitlines()[3:])))
    assert [model.name for model in chosen_models(study).values()] == ["google/gemma-2-9b"]


def test_the_example_sbatch_file_moves_the_cache_and_keeps_the_users_token(tmp_path):
    token = tmp_path / "home/.cache/huggingface/token"
    token.parent.mkdir(parents=True)
    token.write_text("made-up")
    python = Path(".venv/bin/python")
    python.parent.mkdir(parents=True)
    code = (
        "from huggingface_hub import constants as c, get_token; print(get_token(), c.HF_HUB_CACHE, c.HF_ASSETS_CACHE)"
    )
    python.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, '-c', code])}\n")
    python.chmod(0o755)
    places = {"HOME": str(tmp_path / "home"), "SCRATCH": str(tmp_path / "scratch")}
    environment = {"PATH": os.defpath, "SLURM_ARRAY_TASK_ID": "0"} | places
    script = bundled.ROOT / "docs/examples/study.sbatch"
    printed = subprocess.check_output(["bash", script], env=environment, text=True)
    assert printed.strip() == f"made-up {tmp_path}/scratch/huggingface/hub {tmp_path}/scratch/huggingface/assets"


def test_activations_on_scratch_are_found_through_the_run_folder():
    import probes.__main__

    run("--scratch", "fast", *PROBES_ONLY)
    assert CACHE.resolve().is_relative_to(Path("fast").resolve())
    assert len(Activations.open(CACHE).layer(2)) == sum(SIZES.values())
    Path("run/results.csv").unlink()
    probes.__main__.main(["fit", "--data.activations", str(CACHE), "--model.l2", "1", "--model.baselines", "false"])
    assert "control" in set(scores()["method"])
    run("--scratch", "fast", *EXTRACT_ONLY, out="elsewhere/run")
    assert Path("elsewhere", CACHE).resolve() != CACHE.resolve()


def test_a_wiped_scratch_costs_no_result_and_is_filled_again_when_needed(work):
    run("--scratch", "fast", *PROBES_ONLY)
    finished, batches = written_at(), work.take()[1]
    shutil.rmtree("fast")
    run("--scratch", "fast", *PROBES_ONLY)
    assert (work.take(), written_at()) == (([], []), finished)

    shutil.rmtree("fast", ignore_errors=True)
    run("--scratch", "another", *PROBES_ONLY, *OTHER_L2)
    assert work.take()[1] == batches
    assert shards(CACHE)[0].resolve().is_relative_to(Path("another").resolve())


def test_a_cache_already_in_the_run_folder_stays_there(work, first_run):
    first_run(*PROBES_ONLY)
    run("--scratch", "fast", *PROBES_ONLY, *OTHER_L2)
    assert work.take() == ([], [])
    assert not CACHE.is_symlink()


def test_pruning_keeps_the_results_and_is_undone_only_for_new_work(work):
    options = ("--prune", "--scratch", "fast", *PROBES_ONLY, *SMALL_SHARDS)
    run(*options)
    finished, batches = written_at(), work.take()[1]
    assert len(batches) == -(-sum(SIZES.values()) // SHARD_SIZE)
    assert not shards(CACHE)
    run(*options)
    assert (work.take(), written_at()) == (([], []), finished)

    run(*options, *OTHER_L2)
    assert work.take() == (["a"], batches)
    assert not shards(CACHE)
    run(*PROBES_ONLY, *SMALL_SHARDS, *OTHER_L2, out="unpruned")
    pd.testing.assert_frame_equal(scores(), scores("unpruned"))


def test_a_cache_that_no_probe_has_read_is_not_pruned():
    run("--prune", *EXTRACT_ONLY)
    assert shards(CACHE)


def test_the_report_is_drawn_again_when_results_or_the_page_change(monkeypatch):
    drawn = []

    def draw(runs):
        drawn.append({result.subject.model for result in runs[0].results})
        Path("run/report.html").write_text("page")
        return Path("run/report.html")

    monkeypatch.setattr("compose.report.write_report", draw)
    for models in ("a", "a", "b"):
        run(*LOGPROB_ONLY, "--report", models=models)
    Path("run/report.html").write_text("another reading")
    main(["run", "--models", "b", "--tasks", "sizes.yaml", "--out", "run", *LOGPROB_ONLY])
    assert drawn == [{"a"}, {"a", "b"}, {"a", "b"}]
