import pandas as pd
import pytest
import yaml

from compose.activations import prune
from compose.results import StageResult
from probes.__main__ import main
from tests.probes.caches import planted, score, table, write_cache


@pytest.fixture
def cache(tmp_path):
    items = table(n=80)
    return write_cache(tmp_path, items, planted(items["label"], signal=(0, 3)), task="addone")


def result_of(cache, stage="probes"):
    return StageResult.read(cache.folder.parent / stage)


def failure(capsys, *args):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, args)))
    assert stop.value.code
    return capsys.readouterr().err.splitlines()[-1]


def test_fit_then_test_give_the_same_scores(cache, tmp_path):
    other = write_cache(tmp_path, cache.items, planted(cache.items["label"]), task="other")
    main(["fit", "--config", "configs/probes/addone.yaml", "--out", str(tmp_path), "--model.code_length"])
    fitted, rows = result_of(cache), pd.read_csv(tmp_path / "results.csv")
    assert {"linear", "linear_best", "constant", "chance", "surface", "control"} <= set(rows["method"])
    assert {"selectivity", "code_length", "auroc"} <= set(rows["metric"]) and result_of(other) is None
    main(["test", "--data.activations", str(cache.folder)])
    assert result_of(cache) == fitted

    (fitted.folder / "result.json").unlink()
    main(["test", "--data.activations", str(cache.folder)])
    assert score(result_of(cache), "linear_best") == score(fitted, "linear_best")
    assert result_of(cache).inputs["control"] is False  # so that a study fits it again


def test_fit_twice_with_wandb_keeps_each_config(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for l2 in (0.5, 2.0):
        main(["fit", "--out", str(tmp_path), "--model.l2", str(l2), "--model.baselines", "false"])
        assert yaml.safe_load((result_of(cache).folder / "config.yaml").read_text())["l2"] == [l2]
    assert len(list(tmp_path.glob("wandb/offline-*/run-*.wandb"))) == 4  # each fit, and its verdict


def test_the_mlp_example_and_transfer(cache, tmp_path, capsys):
    other = write_cache(tmp_path, cache.items, planted(cache.items["label"]), task="other")
    mlp = ["--config", "configs/probes/mlp.yaml", "--out", str(tmp_path)]
    main(["fit", *mlp, "--data.task", "addone", "--model.training.max_epochs", "2"])
    main(["test", *mlp, "--model.source", "addone"])
    assert score(result_of(cache, "probes-mlp"), "mlp_best").n == 20
    assert score(result_of(other, "transfer-addone-mlp"), "transfer:addone-mlp_best").n == 20
    assert "model on other: transfer:addone-mlp_best has accuracy" in capsys.readouterr().out


def test_a_task_is_chosen_by_its_name_or_file_and_a_limit_is_never_ignored(cache, tmp_path, capsys):
    other = write_cache(tmp_path, cache.items, planted(cache.items["label"]), task="other")
    flags = ["fit", "--out", str(tmp_path), "--model.baselines", "false", "--model.control", "false"]
    assert "has 40 train items, more than --limit" in failure(capsys, *flags, "--task", "other", "--limit", 39)
    main([*flags, "--task=configs/tasks/addone.yaml", "--limit", "{train: 40}"])
    assert score(result_of(cache), "linear_best").n == 20 and result_of(other) is None


def test_faults_get_one_line(cache, tmp_path, capsys):
    out = ["--out", tmp_path, "--model.baselines", "false"]
    assert "Run `python -m probes fit` first" in failure(capsys, "test", *out)
    assert "no activations of plane" in failure(capsys, "fit", *out, "--data.task", "plane")
    assert "did not fit each layer" in failure(
        capsys, "fit", *out, "--trainer.limit_train_batches", 0.5, "--data.memory_mb", 0
    )
    main(["fit", *map(str, out)])
    fitted = result_of(cache)

    write_cache(tmp_path, cache.items.assign(label=1 - cache.items["label"]), planted([0] * 80, (0, 3)), task="addone")
    assert "other activations or labels" in failure(capsys, "test", *out)
    write_cache(tmp_path, cache.items, planted([0] * 80, (0, 3)), task="addone")
    weights, shard = fitted.folder / "weights.safetensors", cache.folder / "shard-00000.h5"
    whole = weights.read_bytes()
    for file, command in ((weights, "test"), (shard, "fit")):
        file.write_bytes(file.read_bytes()[:-50])
        assert f"{file} is damaged" in failure(capsys, command, *out)

    prune(cache.folder)
    assert "was pruned" in failure(capsys, "fit", *out)  # damaged weights are fitted again
    weights.write_bytes(whole)
    main(["fit", *map(str, out)])
    assert "was pruned" in failure(capsys, "fit", *out, "--model.l2", 3)
    assert result_of(cache) == fitted
