import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from sklearn.metrics import log_loss

from compose.errors import ComposeError
from probes.settings import Training
from tests.probes.caches import kept, logits_of, probed, probing, score, table, write_cache

MLP = {"class_path": "probes.mlp.MLP", "init_args": {"hidden": 16}}
QUICK = Training(learning_rate=0.05, batch_size=100, max_epochs=25, patience=3)


class Normalised(torch.nn.Sequential):
    def __init__(self, width, classes):
        super().__init__(torch.nn.BatchNorm1d(width), torch.nn.Linear(width, classes))


@pytest.fixture
def xor(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 1, 2))
    items = table(n=400).assign(label=(x[:, 0, 0] * x[:, 0, 1] > 0).astype(int))
    return write_cache(tmp_path, items, x + np.sign(x))


def test_an_mlp_learns_what_no_linear_probe_can_and_is_saved_whole(xor):
    result = probed(xor, network=MLP, training=QUICK, control=True)
    assert result.folder.name == "probes-mlp"
    assert score(result, "mlp_best").value > 0.95 and score(probed(xor), "linear_best").value < 0.8
    assert score(result, "mlp_control").value < 0.75
    saved = {name: value[0] for name, value in load_file(result.folder / "weights.safetensors").items() if value.ndim}
    x = (xor.layer(0, "test").numpy() - saved["mean"]) * saved["inverse_std"]
    hidden = np.maximum(x @ saved["network.0.weight"].T + saved["network.0.bias"], 0)
    expected = hidden @ saved["network.3.weight"].T + saved["network.3.bias"]
    np.testing.assert_allclose(logits_of(result.predictions().query("chosen")), expected, atol=1e-4)
    assert probed(xor, fit=False, network=MLP).scores == result.scores
    with pytest.raises(ComposeError, match="another network"):
        probed(xor, fit=False, network=MLP | {"init_args": {"hidden": 8}})


def test_training_is_seeded_stops_early_and_keeps_the_best_epoch(tmp_path):
    """The labels are random, so the validation loss soon rises."""
    cache = write_cache(tmp_path, table(), np.random.default_rng(1).normal(size=(240, 1, 30)))
    endless = Training(learning_rate=0.01, max_epochs=10**6, patience=3)
    result = probed(cache, network=MLP, training=endless)
    stopped, held = (
        load_file(result.folder / "weights.safetensors"),
        result.predictions().query("split == 'validation'"),
    )
    shares = torch.tensor(logits_of(held)).softmax(dim=1)
    assert stopped["validation_loss"][0] == pytest.approx(log_loss(held["label"], shares), abs=1e-5)
    torch.manual_seed(123)
    probed(cache, network=MLP, training=Training(learning_rate=0.01, max_epochs=int(stopped["epoch"][0])))
    np.testing.assert_equal(load_file(result.folder / "weights.safetensors"), stopped)


@pytest.mark.parametrize("path", ["torch.nn.Linear", "tests.probes.test_network.Normalised"])
def test_any_module_will_do(xor, path):
    settings = {"network": {"class_path": path}, "name": "mine", "training": Training(batch_size=199, max_epochs=1)}
    assert score(probed(xor, **settings), "mine_best").n == 100
    assert kept(probing(xor, **settings))
    assert not kept(probing(xor, **settings | {"training": QUICK}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": {"class_path": "nowhere.Probe"}}, "cannot be imported"),
        ({"network": {"class_path": "pathlib.Path"}}, "not a subclass"),
        ({"network": MLP | {"init_args": {"hiden": 3}}}, "hiden"),
        ({"network": MLP | {"init_arg": {}}}, "Give it a `class_path`"),
        ({"network": {"class_path": "torch.nn.Identity"}}, "no parameters"),
        ({"network": {"class_path": "torch.nn.Linear"}}, 'cannot be named "linear"'),
        ({"network": MLP, "name": "../x"}, "cannot be named"),
        ({"name": "mlp"}, "has no `network`"),
        ({"network": MLP, "training": Training(patience=0)}, "positive"),
        ({"network": MLP, "training": Training(learning_rate=1e30)}, "finite validation loss"),
    ],
)
def test_a_faulty_probe_is_explained(xor, settings, message):
    with pytest.raises(ComposeError, match=message):
        probed(xor, **settings)


def test_an_edit_beside_the_class_counts_and_weights_that_do_not_fit_are_explained(xor, tmp_path, monkeypatch):
    code = (
        "from torch import nn\nHIDDEN = {}\nclass Own(nn.Sequential):\n    def __init__(self, width, classes):\n"
        "        super().__init__(nn.Linear(width, HIDDEN), nn.Linear(HIDDEN, classes))\n"
    )
    (tmp_path / "edited_probe.py").write_text(code.format(2))
    monkeypatch.syspath_prepend(tmp_path)
    settings = {"network": {"class_path": "edited_probe.Own"}, "training": Training(max_epochs=1)}
    probed(xor, **settings)
    monkeypatch.setattr("edited_probe.HIDDEN", 30)
    with pytest.raises(ComposeError, match="saved weights do not fit"):
        probed(xor, fit=False, **settings)
    assert kept(probing(xor, **settings))
    (tmp_path / "edited_probe.py").write_text(code.format(30))
    assert not kept(probing(xor, **settings))
