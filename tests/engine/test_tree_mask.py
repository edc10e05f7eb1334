"""Attention pack by pack equals attention under the whole mask."""

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from compose import Backbone
from compose.engine import tree_mask as masks
from compose.engine.prefix_tree import PrefixTree
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.engine.shallow import EVERY_LAYER, save_shallow
from tests.tiny import START

CPU = torch.device("cpu")
TEXTS = [f"Is the {a} {b} is a {c}" for a in ("fake", "red", "old") for b in "vwxyz" for c in ("gun", "dog of mine")]


@pytest.fixture
def key_counts(monkeypatch):
    """For each attention that was done pack by pack, how many keys a pack had."""
    counts = []

    def spy(query, key, value, **options):
        counts.append(key.shape[2])
        return scaled_dot_product_attention(query, key, value, **options)

    attend = masks._Packs.attend

    def watched(*args):
        with monkeypatch.context() as patch:
            patch.setattr(masks, "scaled_dot_product_attention", spy)
            return attend(*args)

    monkeypatch.setattr(masks._Packs, "attend", watched)
    return counts


@pytest.mark.parametrize("window", [None, 3])
@pytest.mark.parametrize("seed", range(4))
def test_each_node_attends_to_its_own_path(seed, window, key_counts):
    rng = np.random.default_rng(seed)
    tree = PrefixTree.of([rng.integers(3, size=rng.integers(1, 9)).tolist() for _ in range(90)])
    count, cut = len(tree.nodes), 17
    query, key, value = torch.tensor(rng.normal(size=(3, 1, 2, count, 4)), dtype=torch.float32)
    mask = masks.tree_mask(tree.nodes[cut:], tree.nodes, window, torch.float32, CPU)

    found = scaled_dot_product_attention(query[:, :, cut:], key, value, attn_mask=mask, scale=0.7)

    assert len(key_counts) == 1 and key_counts[0] < count / 2
    assert type(found) is type(mask + 0) is torch.Tensor
    for path in tree.paths:
        for end in np.flatnonzero(path >= cut):
            seen = path[: end + 1][-(window or 0) :]
            weights = (0.7 * key[0, :, seen] @ query[0, :, path[end], :, None]).softmax(dim=1)
            torch.testing.assert_close(found[0, :, path[end] - cut], (weights * value[0, :, seen]).sum(dim=1))
            assert (mask[0, 0, path[end] - cut] == 0).nonzero().flatten().tolist() == seen.tolist()


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "mixtral", "falcon", "gpt2"])
def test_many_packs_a_pass_equal_a_plain_pass(architecture, tmp_path, key_counts):
    plain = Reference(save_shallow(tmp_path, architecture))
    lm = Backbone.load(tmp_path, device="cpu", pack_size=150)
    key_counts.clear()
    pairs = [(text, " true or not") for text in TEXTS]

    assert_scores(lm.score(pairs)[::5], plain.scores(pairs[::5], START))
    states = plain.last_states(TEXTS[::5], START)
    assert_states(lm.hidden_states(TEXTS, EVERY_LAYER)[::5], states)
    assert_states(lm.hidden_states(TEXTS, [2])[::5], states[:, [2]])
    assert lm.generate(TEXTS, 4)[::5] == plain.generate(TEXTS[::5], 4, START)
    assert key_counts and all(lm.network.skippable)


def test_the_last_needed_mlp_runs_only_where_it_is_read(llama):
    rows = {}
    mlps = [block.mlp for block in llama.network.model.model.layers]
    hooks = [
        mlp.down_proj.register_forward_hook(lambda _, args, __, k=k: rows.setdefault(k, args[0].shape[1]) and None)
        for k, mlp in enumerate(mlps, start=1)
    ]
    llama.hidden_states(TEXTS[:3], [2])
    for hook in hooks:
        hook.remove()
    assert list(rows) == [1, 2] and rows[1] > rows[2] == 3
