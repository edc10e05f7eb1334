import numpy as np
import pytest
from safetensors.numpy import load_file

from compose.errors import ComposeError
from probes.settings import Training
from tests.probes.caches import kept, logits_of, planted, probed, probing, score, table, write_cache


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    items = table().assign(text=[f"text {row}" for row in range(240)])
    return probed(write_cache(tmp_path_factory.mktemp("run"), items, planted(items["label"]), task="source"))


def target(out, signal=(0, 1, 9), **options):
    items = table(seed=1).assign(text=[f"text {row % 185}" for row in range(240)])
    return write_cache(out, items, planted(items["label"], signal, seed=1), task="target", **options)


def applied(path, at, x):
    saved = load_file(path)
    return (x.numpy() - saved["mean"][at]) * saved["inverse_std"][at] @ saved["weight"][at].T + saved["bias"][at]


def test_the_sources_weights_scaling_and_layer_are_used(source, caplog):
    cache = target(source.folder.parents[3])
    result = probed(cache, source="source")
    assert result.folder == cache.folder.parent / "transfer-source"
    assert score(result, "transfer:source_best").layer == 5  # though layer 10 does better here
    assert score(result, "transfer:source", layer=10).value > score(result, "transfer:source_best").value
    expected = applied(source.folder / "weights.safetensors", 1, cache.layer(5, "test"))
    np.testing.assert_allclose(logits_of(result.predictions().query("chosen")), expected, atol=1e-5)
    assert "fitted on 55 of the test texts" in caplog.text


def test_classes_are_matched_by_name(source, tmp_path):
    same = probed(target(tmp_path / "a"), source=str(source.folder))
    swapped = probed(target(tmp_path / "b", classes=("c1", "c0")), source=str(source.folder.parent))
    np.testing.assert_equal(logits_of(swapped.predictions()), logits_of(same.predictions())[:, ::-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "other"}, "other weights"),
        ({"signal": (0, 1)}, r"needs layers \[0, 5, 10\]"),
        ({"stack": "decoder"}, "other stack"),
        ({"pooling": "mean"}, "pooling is last, not mean"),
        ({"classes": ("no", "yes")}, "its classes are"),
        ({"kind": "candidates"}, "right candidate"),
    ],
)
def test_a_mismatch_is_refused(source, tmp_path, options, message):
    with pytest.raises(ComposeError, match=message):
        probed(target(tmp_path, **options), source=str(source.folder))


def test_an_unfitted_source_is_refused(tmp_path):
    with pytest.raises(ComposeError, match="Fit them first"):
        probed(target(tmp_path), source="source")


def test_a_cross_validated_source_is_averaged_and_a_refit_makes_the_result_stale(tmp_path):
    items = table().assign(split="test", cv_fold=np.arange(240) // 4 % 3)
    source, cache = write_cache(tmp_path, items, planted(items["label"]), task="source"), target(tmp_path)
    folds = sorted(probed(source).folder.glob("*.safetensors"))
    expected = np.mean([applied(path, 1, cache.layer(5, "test")) for path in folds], axis=0)
    found = probed(cache, source="source").predictions().query("chosen")
    np.testing.assert_allclose(logits_of(found), expected, atol=1e-5)
    assert kept(probing(cache, source="source")) and not probing(source, source="source").applies
    probed(source, l2=[1.0])
    assert not kept(probing(cache, source="source"))


def test_ones_own_probe_transfers(tmp_path):
    items, mine = table(), {"network": {"class_path": "probes.mlp.MLP"}, "training": Training(0.03, max_epochs=2)}
    probed(write_cache(tmp_path, items, planted(items["label"], [4]), task="source"), **mine)
    result = probed(target(tmp_path, [4]), source="source", **mine)
    assert result.folder.name == "transfer-source-mlp" and score(result, "transfer:source-mlp_best").value > 0.9
