"""Extraction, probing and pruning together, as a study runs them."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from compose.activations import Activations, Pruned, prune, unprune
from compose.engine.lazy import LazyModel
from compose.errors import ComposeError
from compose.job import Cost, Job
from compose.models.spec import ModelSpec
from compose.results import StageResult
from compose.study import run_study
from compose.study.config import Study, TaskChoice
from compose.tasks import load_task
from extract.stage import Extract
from probes.stage import Probe

EXTRACT, PROBE = Extract(layers=[2], shard_size=20), Probe(baselines=False, control=False, l2=[0.1])


@pytest.fixture(scope="module")
def finished(tiny_llama, tmp_path_factory):
    job = Job(tmp_path_factory.mktemp("run"), LazyModel(ModelSpec(tiny_llama)), load_task("mini-plane", limit=12))
    run(job)
    return job


@pytest.fixture
def job(finished, tmp_path):
    return replace(finished, out=tmp_path / "run")


@pytest.fixture
def result(finished, job):
    """What `run(job)` gives and leaves in the job's folder."""
    shutil.copytree(finished.out, job.out)
    return StageResult.read(job.folder / "probes")


def run(job, probe=PROBE):
    EXTRACT.run(job)
    probe.run(job)
    return StageResult.read(job.folder / "probes")


def shards(job):
    return len(list(job.folder.glob("activations/shard-*")))


def test_a_pruned_cache_stays_so_while_its_result_is_current(job, result, monkeypatch):
    prune(job.folder / "activations")
    with monkeypatch.context() as patch:
        patch.delattr(LazyModel, "backbone")
        assert run(job) == result and not shards(job) and EXTRACT.cost(job) == Cost()
        described = replace(job.task, spec=job.task.spec.model_copy(update={"description": "Anew."}))
        again = run(replace(job, task=described))
        assert (again.subject.description, again.scores) == ("Anew.", result.scores)
        with pytest.raises(Pruned) as needed:
            run(job, replace(PROBE, l2=[1.0]))
    unprune(needed.value.folder)
    assert run(job, replace(PROBE, l2=[1.0])).inputs["probe"] == {"l2": [1.0]}


@pytest.mark.parametrize("change", ["labels", "result", "restore"])
def test_a_pruned_cache_is_filled_again_when_it_is_needed(job, result, change):
    prune(job.folder / "activations")
    if change == "labels":
        items = job.task.items
        labels = items["label"].where(items["split"] == "test", 1 - items["label"])
        job = replace(job, task=replace(job.task, items=items.assign(label=labels)))
    elif change == "result":
        shutil.rmtree(result.folder)
    else:
        replace(EXTRACT, restore=True).run(job)
    assert (run(job) == result) == (change in ("result", "restore"))
    assert shards(job) == 2 and not (job.folder / "activations" / "pruned.txt").exists()


def test_other_words_need_no_pruned_shard(job, result):
    prune(job.folder / "activations")
    job = replace(job, task=replace(job.task, spec=job.task.spec.model_copy(update={"words": ["Nn"]})))
    assert run(job).inputs["words"] != result.inputs["words"] and shards(job) == 0


def test_a_wiped_scratch_disk_is_like_a_pruned_cache(job, tmp_path, monkeypatch):
    job.folder.mkdir(parents=True)
    (job.folder / "activations").symlink_to(tmp_path / "scratch" / "cache")
    result = run(job)
    assert len(list(tmp_path.glob("scratch/cache/shard-*"))) == 2
    shutil.rmtree(tmp_path / "scratch")
    with pytest.raises(ComposeError, match="other layers"):
        replace(EXTRACT, layers=[3]).run(job)
    with monkeypatch.context() as patch:
        patch.delattr(LazyModel, "backbone")
        assert run(job) == result and not shards(job)
    unprune(job.folder / "activations")
    assert run(job) == result and shards(job) == 2


def test_overwriting_a_cache_withdraws_its_results(job, result):
    replace(EXTRACT, layers=[3]).run(replace(job, overwrite=True))
    assert StageResult.read(result.folder) is None


def test_a_kill_at_any_change_to_the_folder_loses_nothing(job, tmp_path, monkeypatch):
    """A copy taken just before each rename and deletion is what SIGKILL would leave then."""
    copies = []

    def watched(change):
        def copy_first(path, *args, **options):
            if path.exists() and job.out in path.parents:
                copies.append(shutil.copytree(job.out, tmp_path / f"killed-{len(copies)}"))
            return change(path, *args, **options)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, watched(getattr(Path, name)))
        expected = run(job)
        prune(job.folder / "activations")
    assert len(copies) > 10
    for copy in copies:
        again = replace(job, out=copy)
        finished = {shard: shard.stat().st_ino for shard in copy.rglob("shard-*.h5")}
        result = run(again)
        assert result.scores == expected.scores and result.predictions().equals(expected.predictions())
        assert finished == {shard: shard.stat().st_ino for shard in finished}
        prune(again.folder / "activations")
        assert not shards(again) and not list(copy.rglob("*.partial"))


def test_a_study_runs_an_own_probe_and_a_transfer_on_candidates_and_folds(tiny_llama, tmp_path):
    for name in ("first", "second"):
        rows = [f"{name} {row} dogs,sit,sits" for row in range(30)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["start,good,bad", *rows]))
        prompts = "prompts: [{context: '{{ start }}', choices: {good: ' {{ good }}', bad: ' {{ bad }}'}}]"
        (tmp_path / f"{name}.yaml").write_text(f"source: {{files: {name}.csv}}\nanswer: good\n{prompts}")
    mlp = {"network": {"class_path": "probes.mlp.MLP", "init_args": {"hidden": 4}}, "training": {"max_epochs": 1}}
    stages = {
        "extract": {"init_args": {"layers": [1], "token_probabilities": False}},
        "probes": {"init_args": {"control": False, "l2": [0.1]}},
        "logprob": None,
        "mcq": None,
        "mlp": {"class_path": "probes.stage.Probe", "init_args": mlp | {"baselines": False, "control": False}},
        "transfer": {"class_path": "probes.stage.Probe", "init_args": {"source": "first"}},
    }
    tasks = [TaskChoice(str(tmp_path / "first.yaml"), skip=["mlp"]), str(tmp_path / "second.yaml")]
    for dry_run in (True, False):
        run_study(Study([tiny_llama], tasks, tmp_path / "run", stages=stages, dry_run=dry_run, report=False))
    (folder,) = tmp_path.glob("run/*/second/default")
    found = {file.parent.name: StageResult.read(file.parent) for file in folder.glob("*/result.json")}
    assert (
        found.pop("comparison") and found.pop("components") and set(found) == {"probes", "probes-mlp", "transfer-first"}
    )
    assert Activations.open(folder).manifest.subject.kind == "candidates"
    for result in found.values():
        assert sorted(result.predictions().query("chosen")["item"]) == sorted(load_task(tasks[1]).items["item"])
    baselines = found["probes"].predictions("baselines")
    assert set(baselines["method"]) == {"surface", "lexical", "candidates_only"}
    assert baselines["prediction"].equals(baselines["label"])


def test_a_second_extract_stage_is_refused_before_any_model_is_read(tmp_path):
    stages = {"deep": {"class_path": "extract.stage.Extract", "init_args": {"layers": [3]}}}
    with pytest.raises(ComposeError, match='"deep" would write the same files as "extract"'):
        run_study(Study(["absent"], ["mini-plane"], tmp_path, stages=stages, limit=6, overwrite=True))
    assert not list(tmp_path.iterdir())
