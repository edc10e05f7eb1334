import numpy as np
import probelab
import pytest
import torch
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

from compose import ComposeError
from probes import Attention, Logistic


def needles(n=300, classes=2, width=12, seed=0):
    """Texts of noise, in which one token stands out on the last feature and shows the class on another."""
    rng, texts = np.random.default_rng(seed), []
    for label in (y := np.arange(n) % classes):
        tokens = rng.normal(size=(rng.integers(1, 30), width))
        tokens[rng.integers(len(tokens)), [label, -1]] += 3, 6
        texts.append(torch.tensor(tokens * np.geomspace(0.5, 2, width), dtype=torch.float32))
    return texts, y


def plain_logits(query, weight, bias, train, texts):
    tokens = torch.cat(train).double()
    standardised = [(text - tokens.mean(dim=0)) / tokens.std(dim=0, correction=0) for text in texts]
    return torch.stack([weight.double() @ ((z @ query.double()).softmax(dim=0) @ z) + bias for z in standardised])


def test_its_logits_are_the_formulas_on_the_training_texts_scale():
    texts, y = needles(classes=3)
    texts = [text + 1000 for text in texts]
    probe = Attention(cv=[(range(200), range(200, 300))]).fit(texts, y)
    expected = plain_logits(*(probe.state_[name] for name in ("query", "weight", "bias")), texts[:200], texts)
    np.testing.assert_allclose(probe.decision_function(texts), expected, atol=2e-3)


def test_it_comes_near_the_minimum_of_its_objective():
    texts, y = needles(120)
    train, labels = texts[:80], torch.tensor(y[:80])

    def objective(query, weight, bias):
        loss = torch.nn.functional.cross_entropy(plain_logits(query, weight, bias, train, train), labels)
        return loss + 0.05 / 2 * (query.square().sum() + weight.square().sum())

    plain = [torch.zeros(shape, dtype=torch.float64, requires_grad=True) for shape in (12, (2, 12), 2)]
    optimiser = torch.optim.LBFGS(plain, max_iter=30, line_search_fn="strong_wolfe")
    optimiser.step(lambda: (optimiser.zero_grad(), (loss := objective(*plain)).backward(), loss)[-1])
    state = Attention(0.05).solve(train, labels, train, labels)[0]
    assert objective(state["query"], state["weight"], state["bias"]).item() < objective(*plain).item() + 0.02


def test_it_finds_a_token_that_the_mean_hides_as_probelab_does():
    (texts, y), (new, new_y) = needles(), needles(seed=1)

    def flat(rows):
        return probelab.Activations.from_flat(torch.cat(rows), torch.tensor([0, *map(len, rows)]).cumsum(0))

    def means(rows):
        return torch.stack([text.mean(dim=0) for text in rows])

    theirs = probelab.probes.Attention(hidden_dim=16, learning_rate=1e-2, n_epochs=20, seed=0, device="cpu")
    theirs = log_loss(new_y, theirs.fit(flat(texts), torch.tensor(y)).predict(flat(new)).numpy())
    ours = log_loss(new_y, Attention().fit(texts, y).predict_proba(new))
    assert ours < theirs + 0.02 and ours < 0.15 < 0.4 < log_loss(
        new_y, Logistic().fit(means(texts), y).predict_proba(means(new))
    )


def test_held_out_texts_choose_the_layer_also_in_inference_mode():
    (texts, y), noise = needles(120), torch.Generator().manual_seed(0)
    with torch.inference_mode():
        layers = [torch.stack([torch.randn(text.shape, generator=noise), text], 1).bfloat16() for text in texts]
        probe = Attention(max_epochs=8).fit(layers, np.array(["no", "yes"])[y], groups=np.arange(120) // 4)
        assert probe.layer_ == 1 and ((probe.predict(layers) == "yes") == y).mean() > 0.9
    assert not hasattr(probe, "coef_")


def test_it_takes_arrays_through_scikit_learn_and_leaves_them_alone():
    texts, y = needles(120)
    arrays = [text.numpy().copy() for text in texts]
    assert cross_val_score(Attention(max_epochs=10), arrays, y, cv=2).mean() > 0.8
    assert all(np.array_equal(*pair) for pair in zip(arrays, texts, strict=True))


def test_a_long_text_gets_the_logits_of_the_short_one_that_it_repeats():
    texts, y = needles(60)
    probe = Attention(max_epochs=2).fit(texts, y)
    long = [text.repeat(40_000 // len(text), 1) for text in texts[:6]]
    np.testing.assert_allclose(probe.decision_function(long), probe.decision_function(texts[:6]), atol=5e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: Attention().fit(torch.zeros(20, 3, 4), y), "must be a list"),
        (lambda x, y: Attention().fit([x[0][:0], *x[1:]], y), "text 0 of X"),
        (lambda x, y: Attention().fit([*x[:-1], x[-1][:, :3]], y), "text 19 of X"),
        (lambda x, y: Attention().fit([*x[:-1], x[-1] / 0], y), "NaN"),
        (lambda x, y: Attention(cv=[(range(0, 20, 2), range(1, 20, 2))]).fit(x, y), "all those of a class"),
        (lambda x, y: Attention(patience=0).fit(x, y), "positive"),
        (lambda x, y: Attention(max_epochs=1).fit(x, y).predict([text[:, :3] for text in x]), "same layers and width"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ComposeError, match=message):
        call(*needles(20))
