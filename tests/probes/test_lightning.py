"""Callbacks, loggers and subclasses work with the probe modules as they do with any LightningModule."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback, Trainer
from safetensors.numpy import load_file

from compose.errors import ComposeError
from compose.results import StageResult
from probes.__main__ import main
from probes.data import ShardData
from probes.linear import LinearProbe
from probes.network import NetworkModule
from probes.settings import ProbeSettings, Training
from tests.probes.caches import LAYERS, kept, planted, probed, probing, score, table, write_cache

MLP = {"class_path": "probes.mlp.MLP", "init_args": {"hidden": 4}}


class Watcher(Callback):
    def __init__(self):
        self.seen = {}

    def on_validation_end(self, trainer, module):
        self.seen |= {name: float(value) for name, value in trainer.callback_metrics.items()}

    on_train_end = on_test_end = on_validation_end


class FirstFeature(LinearProbe):
    def fit_layers(self, fold, layers, x, y, validation):
        return super().fit_layers(fold, layers, x * (torch.arange(x.shape[2]) == 0), y, validation)


class Frozen(NetworkModule):
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


@pytest.fixture
def cache(tmp_path):
    items = table()
    return write_cache(tmp_path, items, planted(items["label"], signal=(0, 2, 1)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("cross_validated", [False, True])
def test_a_stock_trainer_logs_what_the_stage_stores(tmp_path, cross_validated):
    items = table().assign(split="test", cv_fold=np.arange(240) // 4 % 4) if cross_validated else table()
    cache, watcher = write_cache(tmp_path, items, planted(items["label"], signal=(0, 1.5, 1.5))), Watcher()
    trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, callbacks=[watcher])
    module, data = LinearProbe(ProbeSettings(control=False)), ShardData(cache)
    trainer.fit(module, data)
    trainer.test(module, data, verbose=False)
    result = probed(cache)
    for metric in ("accuracy", "weighted_f1"):
        assert watcher.seen[f"test_{metric}"] == pytest.approx(score(result, "linear_best", metric).value)
        for layer in LAYERS:
            stored = score(result, "linear", metric, layer).value
            assert watcher.seen[f"test_{metric}/layer_{layer}"] == pytest.approx(stored)
    assert watcher.seen["train_loss/layer_5"] < watcher.seen["train_loss/layer_0"]
    if not cross_validated:
        saved = load_file(result.folder / "weights.safetensors")
        assert watcher.seen["validation_accuracy"] == pytest.approx(saved["validation_score"].max())


def logged(cache, tmp_path, *flags):
    logger = {"class_path": "lightning.pytorch.loggers.CSVLogger", "init_args": {"save_dir": str(tmp_path / "logs")}}
    plain = ["--model.baselines", "false", "--wandb.mode", "disabled"]
    main(["fit", "--out", str(tmp_path), "--trainer.logger", json.dumps(logger), *plain, *flags])
    (file,) = tmp_path.glob("logs/*/*/metrics.csv")
    return pd.read_csv(file)


def test_a_csv_logger_gets_the_linear_probes_metrics(cache, tmp_path):
    rows, result = logged(cache, tmp_path), StageResult.read(cache.folder.parent / "probes")
    assert rows["test_accuracy"].dropna().tolist() == pytest.approx([score(result, "linear_best").value])
    assert rows["validation_accuracy/layer_5"].count() == 1


def test_a_csv_logger_gets_each_epoch_of_each_network(cache, tmp_path):
    network = ["--model.network", json.dumps(MLP), "--model.training.max_epochs", "2"]
    rows = logged(cache, tmp_path, *network)
    saved = load_file(cache.folder.parent / "probes-mlp" / "weights.safetensors")
    losses = rows.query("control == 0").groupby("layer")["validation_loss"]
    assert losses.count().tolist() == [2, 2, 2] and rows["train_loss"].count() > 0
    assert losses.min().tolist() == pytest.approx(saved["validation_loss"].tolist())


def test_a_subclass_of_the_linear_probe_is_a_probe_of_ones_own(cache):
    module = f"{__name__}.FirstFeature"
    result = probed(cache, module=module)
    weight = load_file(result.folder / "weights.safetensors")["weight"]
    assert result.folder.name == "probes-firstfeature" and score(result, "firstfeature_best").layer == 5
    assert weight[1, 1, 0] < -0.1 and np.abs(weight[..., 1:]).max() < 1e-5
    assert kept(probing(cache, module=module))
    with pytest.raises(ComposeError, match=r"not a subclass of probes\.network\.NetworkModule"):
        probed(cache, module=module, network=MLP)


def test_a_subclass_of_the_network_module_trains_the_network(tmp_path):
    cache, found = write_cache(tmp_path, table(), planted(table()["label"], [2])), []
    for module in (f"{__name__}.Frozen", None):
        result = probed(cache, network=MLP, module=module, training=Training(max_epochs=3))
        found.append(load_file(result.folder / "weights.safetensors")["epoch"][0])
    assert found == [1, 3]
