import json
import tracemalloc

import h5py
import numpy as np
import pytest
from torch.utils.data import DataLoader

from compose.activations import Activations, Embeddings, Pruned, prune, write_shard
from compose.errors import ComposeError
from compose.storage import write_lock
from tests.probes.caches import embeddings_of, planted, table, write_cache

ITEMS = table()
STATES = (planted(ITEMS["label"]) * 70_000).astype(np.float32)


@pytest.fixture
def cache(tmp_path):
    return write_cache(tmp_path, ITEMS, STATES)


def test_rows_come_back_in_the_order_asked_for_and_large_values_stay_finite(cache):
    np.testing.assert_array_equal(cache.layer(5), STATES[:, 1])
    np.testing.assert_array_equal(Activations.open(cache.folder.parent).layer(10, split="test"), STATES[180:, 2])
    rows = np.array([200, 3, 77])
    np.testing.assert_array_equal(cache.take([10, 0], rows), STATES[rows][:, [2, 0]].swapaxes(0, 1))


def test_a_shard_opens_with_plain_h5py(cache):
    with h5py.File(cache.folder / "shard-00001.h5") as file:
        assert file["layer_5"].chunks is None
        np.testing.assert_array_equal(file["layer_5"], STATES[file["index"][()], 1])


def test_reading_holds_no_second_copy(tmp_path):
    cache = write_cache(tmp_path, table(n=4000), np.ones((4000, 1, 256)), shard_size=200)
    tracemalloc.start()
    size = cache.layer(0).nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size < peak < 1.3 * size


def test_nan_names_its_layer_and_leaves_no_file(tmp_path):
    states = np.array([[[1.0], [np.nan]]])
    with pytest.raises(ComposeError, match="layer 5 holds NaN"):
        write_shard(tmp_path / "shard.h5", "", [0], [0, 5], states)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("damage", ["truncated", "empty", "altered", "foreign"])
def test_a_damaged_shard_is_named(cache, tmp_path, damage):
    shard = cache.folder / "shard-00001.h5"
    if damage == "altered":
        with h5py.File(shard, "r+") as file:
            file["layer_5"][3, 3] += 1
    elif damage == "foreign":
        (write_cache(tmp_path / "other", ITEMS, STATES, weights="other").folder / shard.name).replace(shard)
    else:
        shard.write_bytes(shard.read_bytes()[: -100 if damage == "truncated" else 0])
    with pytest.raises(ComposeError, match=r"shard-00001\.h5 is damaged"):
        cache.layer(5)


def test_a_missing_or_duplicated_shard_is_noticed(cache):
    (cache.folder / "shard-00001.h5").write_bytes((cache.folder / "shard-00000.h5").read_bytes())
    with pytest.raises(ComposeError, match="do not cover"):
        cache.layer(0)
    (cache.folder / "shard-00001.h5").unlink()
    with pytest.raises(ComposeError, match="lacks 1 of its 3 shards, shard-00001"):
        Activations.open(cache.folder)


def test_what_is_not_there_is_named(cache, tmp_path):
    with pytest.raises(ComposeError, match=r"has layers \[0, 5, 10\], not 7"):
        cache.layer(7)
    with pytest.raises(ComposeError, match='no split "dev"'):
        cache.layer(0, "dev")
    with pytest.raises(ComposeError, match=r"no manifest\.json"):
        Activations.open(tmp_path)
    for content, message in (({"format": 1}, "is damaged"), ({"format": 99}, "has format 99")):
        (cache.folder / "manifest.json").write_text(json.dumps(content))
        with pytest.raises(ComposeError, match=message):
            Activations.open(cache.folder)


@pytest.mark.filterwarnings("ignore")
def test_dataloader_workers_read_at_once(cache):
    cache.layer(0)
    options = {"num_workers": 2, "multiprocessing_context": "fork"}
    layers = list(DataLoader(cache.layers, batch_size=None, collate_fn=cache.layer, **options))
    np.testing.assert_array_equal(np.stack(layers, axis=1), STATES)


def test_the_identity_follows_labels_and_states(cache, tmp_path):
    assert Activations(cache.folder, cache.manifest, ITEMS).identity == cache.identity
    assert write_cache(tmp_path / "a", ITEMS.assign(label=1 - ITEMS["label"]), STATES).identity != cache.identity
    assert write_cache(tmp_path / "b", ITEMS, STATES, weights="other").identity != cache.identity


def test_another_caches_embeddings_are_never_served(cache, tmp_path):
    embeddings_of([0] * 240, [[0]], [[1.0]]).write(cache, "words")
    assert Embeddings.read(cache).vectors == [[1]]
    assert Embeddings.read(write_cache(tmp_path, ITEMS, STATES, weights="other")) is None


def test_pruning_keeps_the_manifest_and_items_and_waits_for_no_writer(cache):
    with write_lock(cache.folder), pytest.raises(ComposeError, match="another process"):
        prune(cache.folder)
    for folder in (cache.folder, cache.folder, cache.folder / "nothing"):
        prune(folder)
    assert sorted(file.name for file in cache.folder.iterdir()) == ["items.parquet", "manifest.json", "pruned.txt"]
    assert Activations.open(cache.folder, whole=False).identity == cache.identity
    with pytest.raises(Pruned, match="python -m extract"):
        Activations.open(cache.folder)
