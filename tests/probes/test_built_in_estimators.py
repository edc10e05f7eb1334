"""The further estimators on caches with planted states."""

import tracemalloc

import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestCentroid

from compose import ComposeError
from compose.activations import prune
from compose.activations.shards import writing
from compose.activations.token_states import StoredTokens, token_arrays, token_paths
from probes import Attention
from tests.estimators.test_attention import needles
from tests.estimators.test_ccs import pairs
from tests.probes.caches import logits_of, planted, probed, probing, score, table, write_cache

CCS = {"class_path": "probes.CCS", "init_args": {"steps": 150}}
ATTENTION = {"class_path": "probes.Attention", "init_args": {"max_epochs": 10}}


def test_mean_difference_reads_the_states_on_their_own_scale(tmp_path):
    items = table(classes=3)
    states = planted(items["label"]) * np.geomspace(0.3, 3, 8)
    result = probed(
        write_cache(tmp_path, items, states), estimator={"class_path": "probes.MeanDifference"}, control=True
    )
    expected = NearestCentroid().fit(states[:120, 1], items["label"][:120]).predict(states[180:, 1])
    assert result.predictions().query("split == 'test' and layer == 5")["prediction"].tolist() == expected.tolist()
    assert result.inputs["probe"] == {"estimator": {"class_path": "probes.MeanDifference", "init_args": {}}}


def yes_or_no(out, task="task", flips_test_labels=False, seed=0):
    """Each item lists " No" and " Yes" in an order of its own, and the states show that word far more than truth."""
    (x, y), items = pairs(240), table()
    is_swapped = np.random.default_rng(seed + 50).integers(2, size=240)
    items["label"] = y ^ is_swapped ^ (flips_test_labels & (items["split"] == "test").to_numpy())
    sides = np.c_[is_swapped, 1 - is_swapped].ravel()
    rows = items.loc[items.index.repeat(2)].reset_index(drop=True)
    rows = rows.assign(candidate=np.arange(480) % 2, text=rows["item"] + np.array([" No", " Yes"])[sides])
    return write_cache(out, rows, x[np.arange(480) // 2, sides][:, None], kind="candidates", task=task)


def test_ccs_sees_through_the_candidates_words_and_no_test_label_turns_it(tmp_path):
    plain = probed(yes_or_no(tmp_path / "a"), estimator=CCS)
    flipped = probed(yes_or_no(tmp_path / "b", flips_test_labels=True), estimator=CCS)
    assert score(plain, "ccs_best").value > 0.9 and score(flipped, "ccs_best").value < 0.1
    np.testing.assert_array_equal(logits_of(plain.predictions()), logits_of(flipped.predictions()))
    reordered = probed(yes_or_no(tmp_path / "a", "other", seed=1), fit=False, estimator=CCS, source="task")
    ours, theirs = (np.sort(logits_of(result.predictions().query("chosen"))) for result in (plain, reordered))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_ccs_needs_two_candidates_for_every_item(tmp_path):
    states, rows = np.zeros((240, 1, 2)), table()
    caches = [
        write_cache(tmp_path / "a", rows, states),
        write_cache(tmp_path / "b", rows, states, kind="candidates", classes=("1", "2", "3")),
        write_cache(
            tmp_path / "c", rows.assign(n_options=[2, 3] * 120), states, kind="options", classes=("1", "2", "3")
        ),
        write_cache(tmp_path / "d", rows.assign(n_options=2), states, kind="options", classes=("1", "2", "3")),
    ]
    assert [probing(cache, estimator=CCS).applies for cache in caches] == [False, False, False, True]


def with_tokens(out, texts, y):
    """A cache of one layer, whose token states are stored out of order and in several groups."""
    cache = write_cache(out, table(len(y)).assign(label=y), np.zeros((len(y), 1, texts[0].shape[1])))
    shares = np.array_split(np.random.default_rng(0).permutation(len(y)), len(paths := token_paths(cache)))
    for path, share in zip(paths, shares, strict=True):
        with writing(path, fingerprint=cache.manifest.fingerprint) as add:
            for index in np.array_split(share, 4):
                add(token_arrays(index, [0], [texts[row][:, None] for row in index]))
    return cache


def test_attention_fits_from_the_files_as_it_does_on_arrays(tmp_path):
    texts, y = needles(240)
    result = probed(with_tokens(tmp_path, texts, y), estimator=ATTENTION)
    state = Attention(max_epochs=10).solve(texts[:120], torch.tensor(y[:120]), texts[120:180], torch.tensor(y[120:180]))
    found = logits_of(result.predictions().query("chosen"))
    assert any(np.allclose(found, Attention().logits(one, texts[180:]), atol=1e-5) for one in state)
    assert score(result, "attention_best").value > 0.9


def test_token_states_are_never_all_in_memory(tmp_path):
    texts, y = [torch.randn(400, 64, generator=torch.Generator().manual_seed(0))] * 400, np.arange(400) % 2
    cache, labels = with_tokens(tmp_path, texts, y), torch.tensor(y)
    tracemalloc.start()  # which sees NumPy's arrays, and so all that is read
    stored = StoredTokens.open(cache, 0)
    Attention(max_epochs=1).solve(stored, labels, stored, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(text.nbytes for text in texts) / 3


def test_damaged_missing_and_pruned_token_states_are_named(tmp_path):
    texts, y = needles(240)
    cache = with_tokens(tmp_path, texts, y)
    first = token_paths(cache)[0]
    stored = next(bytes(text.numpy()) for text in texts if bytes(text.numpy()) in first.read_bytes())
    first.write_bytes(first.read_bytes().replace(stored, stored[::-1]))
    with pytest.raises(ComposeError, match="checksum is wrong"):
        probed(cache, estimator=ATTENTION)
    first.unlink()
    with pytest.raises(ComposeError, match="`token_states` set to true"):
        probed(cache, estimator=ATTENTION)
    prune(cache.folder)
    assert not list(cache.folder.glob("*.h5"))
