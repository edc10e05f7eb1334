"""States and features that lie on the disk give what those in memory give."""

import mmap
import resource
from tempfile import gettempdir

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from scipy import sparse

from compose import paged
from compose.activations.token_log_probabilities import part_paths, write_part
from compose.errors import NoRoomError
from compose.estimators.fitting import standardise
from compose.estimators.solver import Centred
from probes import sparse_rows, surface, token_probabilities
from tests.probes.caches import embeddings_of, logits_of, planted, probed, table, write_cache


@pytest.fixture
def files(monkeypatch):
    """The sizes of the files that get mapped."""
    sizes = []

    class Counted(mmap.mmap):
        def __init__(self, *args):
            sizes.append(len(self))

    monkeypatch.setattr(mmap, "mmap", Counted)
    return sizes


def whole_cache(folder):
    items, rng = table(), np.random.default_rng(0)
    words = rng.integers(6, size=len(items)) + 3 * items["label"].to_numpy()
    items["text"] = [f"a word{word} of {row % 7} and {row % 3}" for row, word in enumerate(words)]
    cache = write_cache(folder, items, planted(items["label"]))
    embeddings_of(words, [[token] for token in range(9)], rng.normal(size=(9, 4)), [True, False, False]).write(
        cache, ""
    )
    for path, index in zip(part_paths(cache), np.split(rng.permutation(len(items)), [100, 200]), strict=True):
        write_part(path, cache.manifest, index, [-rng.random(3 + row % 4, np.float32) - words[row] for row in index])
    return cache


def test_a_probe_and_its_baselines_are_the_same_from_the_disk(tmp_path, monkeypatch, files):
    held = probed(whole_cache(tmp_path / "a"), baselines=True, control=True)
    assert not files
    monkeypatch.setattr(paged, "HELD", 4096)
    monkeypatch.setattr(surface, "_CHARACTERS_AT_ONCE", 500)
    monkeypatch.setattr(token_probabilities, "_VALUES_AT_ONCE", 2000)
    streamed = probed(whole_cache(tmp_path / "b"), memory_mb=0, baselines=True, control=True)
    assert files.count(180 * 8 * 4) >= 3 and len(set(files)) > 5
    for name in ("predictions", "baselines", "token_probabilities"):
        np.testing.assert_allclose(*(logits_of(one.predictions(name)) for one in (held, streamed)), atol=2e-2)
    pd.testing.assert_frame_equal(held.predictions("control"), streamed.predictions("control"))


def test_another_estimator_is_the_same_from_the_disk(tmp_path, monkeypatch, files):
    settings = {"control": True, "estimator": {"class_path": "probes.MeanDifference"}}
    held = probed(whole_cache(tmp_path / "a"), **settings)
    assert not files
    monkeypatch.setattr(paged, "HELD", 4096)
    streamed = probed(whole_cache(tmp_path / "b"), memory_mb=0, **settings)
    assert files.count(180 * 8 * 4) >= 3
    np.testing.assert_allclose(logits_of(held.predictions()), logits_of(streamed.predictions()), atol=2e-2)
    pd.testing.assert_frame_equal(held.predictions("control"), streamed.predictions("control"))


@pytest.mark.skipif(not hasattr(mmap, "MADV_DONTNEED"), reason="this system keeps the pages that it likes")
def test_a_fit_leaves_little_of_a_large_layer_in_memory(monkeypatch):
    monkeypatch.setattr(paged, "HELD", 2**21)
    rng, count, width = np.random.default_rng(0), 2**15, 256
    parts = ((places, rng.random((len(places), width))) for places in np.split(rng.permutation(count), 8))
    x = torch.from_numpy(paged.scattered(parts, count, width, held=0))[None]
    standardise(x, count)
    Centred(x).solve(torch.arange(count) % 2, [1.0])
    (ours,) = (one for one in psutil.Process().memory_maps(grouped=False) if one.addr.startswith(f"{x.data_ptr():x}"))
    assert ours.size == x.nbytes and ours.rss <= paged.HELD
    np.testing.assert_allclose(x[0].std(dim=0), 1, atol=1e-3)


@pytest.mark.parametrize("rows", [np.arange(5, 35), np.array([3, 5, 4, 6, 20, 9, 11, 10])])
def test_variances_of_selected_rows_are_numpys_across_blocks(rows, monkeypatch):
    monkeypatch.setattr(paged, "HELD", 128)
    matrix, counts = sparse.random(40, 6, 0.4, "csr", np.float32, rng=0), 1 + rows % 3
    taken, dense = sparse_rows.take_rows(matrix, rows), matrix.toarray()[rows]
    np.testing.assert_array_equal(taken.toarray(), dense)
    np.testing.assert_allclose(sparse_rows.variance(taken), dense.var(axis=0), atol=1e-6)
    np.testing.assert_allclose(sparse_rows.variance(taken, counts), dense.repeat(counts, axis=0).var(axis=0), atol=1e-6)


@pytest.mark.parametrize(
    "write", [lambda x: paged.joined([x] * 4, np.float32), lambda x: paged.scattered([(np.arange(64), x)], 64, 64, 0)]
)
def test_a_full_temporary_folder_is_named(write, monkeypatch):
    monkeypatch.setattr(paged, "HELD", 64)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
    try:
        with pytest.raises(NoRoomError, match=f"in {gettempdir()}, which TMPDIR"):
            write(np.ones((64, 64), np.float32))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="cannot follow"):
        paged.joined([np.ones((2, 4)), np.ones((4, 2))], float)
