import numpy as np
import pytest
import torch

from compose import ComposeError
from probes import CCS


def pairs(n=200, width=8, seed=0):
    """Both sides share their content. Truth moves them apart a little, and the mark of the side does so far more."""
    rng, (truth, mark) = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(2, width))
    y, side = rng.integers(2, size=n), np.array([-1, 1])[None, :, None]
    x = rng.normal(size=(n, 1, width)) + 0.4 * rng.normal(size=(n, 2, width)) + 20 * side * mark
    return (x + 0.5 * side * (2 * y - 1)[:, None, None] * truth).astype(np.float32), y


def plain_ccs(train, test, steps):
    """The paper's method with one linear layer: the probability that each pair's second side is true."""
    train, test = ((torch.tensor(x) - train.mean(axis=0)) / train.std(axis=0) for x in (train, test))
    with torch.random.fork_rng():
        torch.manual_seed(1)
        probe = torch.nn.Sequential(torch.nn.Linear(train.shape[2], 1), torch.nn.Sigmoid())
    optimiser = torch.optim.AdamW(probe.parameters(), lr=0.01)
    for _ in range(steps):
        no, yes = probe(train[:, 0]), probe(train[:, 1])
        optimiser.zero_grad()
        ((yes - (1 - no)) ** 2 + torch.min(yes, no) ** 2).mean().backward()
        optimiser.step()
    return ((probe(test[:, 1]) + 1 - probe(test[:, 0])) / 2).detach().numpy()[:, 0]


@pytest.mark.filterwarnings("ignore:__array_wrap__")
def test_it_finds_what_a_plain_implementation_does():
    (x, y), (new, new_y) = pairs(), pairs(seed=1)
    ours, theirs = CCS().fit(x, y).predict_proba(new)[:, 1], plain_ccs(x, new, 1000)
    theirs = theirs if np.corrcoef(ours, theirs)[0, 1] > 0 else 1 - theirs
    assert np.abs(ours - theirs).mean() < 0.02 and ((ours > 0.5) == new_y).mean() > 0.95


def test_labels_choose_only_the_sign():
    x, y = pairs()
    shuffled = np.random.default_rng(0).permutation(y)
    right, flipped, *others = (
        CCS(steps=100).fit(x, labels).decision_function(x) for labels in (y, 1 - y, shuffled, None)
    )
    assert ((right > 0) == y).mean() > 0.9
    np.testing.assert_allclose(flipped, -right, atol=1e-5)
    np.testing.assert_allclose(np.abs(others), [np.abs(right)] * 2, atol=1e-5)


def test_held_out_pairs_choose_the_layer_also_in_inference_mode():
    x, y = pairs()
    noise = np.random.default_rng(5).normal(size=x.shape).astype(np.float32)
    with torch.inference_mode():
        layers = torch.tensor(np.stack([noise, x], axis=2))
        probe = CCS(steps=100, cv=2).fit(layers, np.array(["first", "second"])[y])
        assert probe.layer_ == 1 and ((probe.predict(layers) == "second") == y).mean() > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: CCS().fit(x[:, 0], y), "must be pairs"),
        (lambda x, y: CCS().fit(x[:, [0, 1, 1]], y), "must be pairs"),
        (lambda x, y: CCS().fit(x, np.arange(len(y)) % 3), "3 classes"),
        (lambda x, y: CCS().fit(np.stack([x, x], axis=2)), "among the layers"),
        (lambda x, y: CCS(restarts=0).fit(x, y), "positive"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ComposeError, match=message):
        call(*pairs())
