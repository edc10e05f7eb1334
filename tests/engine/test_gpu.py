"""On a CUDA device, the engine and the solver give what the CPU gives.

With COMPOSE_TEST_DEVICE=cpu these tests are rehearsed without one. They need only the engine's libraries.
"""

import os

import numpy as np
import pytest
import torch
from sklearn.base import clone

from compose import Backbone
from compose.conditions import Pooling
from compose.engine.edit import steering_sweep
from compose.engine.edit.editor import Editor, encode_items
from compose.engine.edit.trials import Donors, Trials
from compose.engine.side_requests import TokenScores
from probes import CCS, Attention, Logistic, MeanDifference, fit_linear
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.interventions.hooks import Hooked
from tests.tiny import START, save_tiny

DEVICE = os.environ.get("COMPOSE_TEST_DEVICE", "cuda")
pytestmark = [] if DEVICE == "cpu" else pytest.mark.gpu

TEXTS = [f"Is the {a} {b} {n} a {b}?" for a in ("fake", "red", "old") for b in ("gun", "dog") for n in range(60)]
PAIRS = [(text, " true or not") for text in TEXTS]
SOME = slice(None, None, 31)
FEW = TEXTS[SOME]
CANDIDATES = [[" 1", " 10", " the old mat"]] * len(FEW)


def assert_plain(lm, folder):
    plain = Reference(folder)
    assert_scores(lm.score(PAIRS)[SOME], plain.scores(PAIRS[SOME], START))
    assert_states(lm.hidden_states(TEXTS, range(7))[SOME], plain.last_states(TEXTS[SOME], START))
    assert lm.generate(TEXTS, 4)[SOME] == plain.generate(TEXTS[SOME], 4, START)


@pytest.mark.parametrize("pack_size", [None, 500])
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma2", "mistral", "mixtral", "falcon", "gpt2", "bloom"])
def test_float32_equals_a_plain_pass_on_the_cpu(architecture, pack_size, tmp_path):
    lm = Backbone.load(save_tiny(tmp_path, architecture), pack_size=pack_size, device=DEVICE)
    assert lm.network.device.type == torch.device(DEVICE).type and lm.packed == (architecture != "bloom")
    assert_plain(lm, tmp_path)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_is_packed_and_close(dtype, llama_folder, plain):
    lm = Backbone.load(llama_folder, dtype=dtype, device=DEVICE)
    assert lm.packed
    torch.testing.assert_close(lm.score(PAIRS)[SOME], plain.scores(PAIRS[SOME], START), rtol=0.05, atol=0)


def on_both(folder, **options):
    return [Backbone.load(folder, device=device, **options) for device in (DEVICE, "cpu")]


def assert_same_answers(found, expected):
    for answer, other in zip(found, expected, strict=True):
        assert (answer.text, answer.tokens, answer.cut_off) == (other.text, other.tokens, other.cut_off)
        torch.testing.assert_close(answer.log_probabilities, other.log_probabilities, rtol=1e-4, atol=1e-4)
        assert_states(answer.question_state, other.question_state)
        assert_states(answer.answer_state, other.answer_state)


@pytest.mark.parametrize(
    ("architecture", "stack"),
    [(name, "encoder") for name in ("llama", "bloom", "mamba", "bert", "modernbert", "t5")] + [("bart", "decoder")],
)
def test_each_kind_of_model_scores_and_reads_as_on_the_cpu(architecture, stack, tmp_path):
    models = on_both(save_tiny(tmp_path, architecture), stack=stack, pack_size=200)
    assert_scores(*(torch.cat(lm.score_choices(FEW, CANDIDATES, ends=True)) for lm in models))
    assert_states(*(lm.hidden_states(FEW, pooling="last" if stack == "decoder" else "mean") for lm in models))
    asked = [TokenScores([(3, len(text)) for text in FEW]) for _ in models]
    assert_states(*(lm.hidden_states(FEW, token_scores=ask) for lm, ask in zip(models, asked, strict=True)))
    if asked[1].rows is not None:
        torch.testing.assert_close(*(torch.cat(list(ask.rows)) for ask in asked), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("architecture", ["gemma2", "bloom", "mamba", "bert", "t5"])
def test_the_lens_is_the_cpus(architecture, tmp_path):
    models = on_both(save_tiny(tmp_path, architecture), **({"stack": "decoder"} if architecture == "t5" else {}))
    assert_scores(*(torch.stack(lm.lens(FEW, CANDIDATES, [0, 2, lm.n_layers], ends=True)) for lm in models))


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "bloom", "mamba", "t5"])
def test_answers_and_their_states_are_the_cpus(architecture, tmp_path):
    device, cpu = models = on_both(save_tiny(tmp_path, architecture), pack_size=100)
    expected = cpu.answer(FEW, 5, ["e"])
    assert_same_answers(device.answer(FEW, 5, ["e"]), expected)
    assert_same_answers(*(lm.read_answers(FEW, [answer.tokens for answer in expected]) for lm in models))
    assert_same_answers(*([one for row in lm.choose(FEW, CANDIDATES) for one in row] for lm in models))


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "bloom"])
def test_edits_equal_a_plain_hook_on_the_cpu(architecture, tmp_path):
    lm, plain = Backbone.load(save_tiny(tmp_path, architecture), device=DEVICE), Hooked(tmp_path)
    items = encode_items(lm.encoder, FEW, CANDIDATES)
    spans, donor = items[0].spans, plain.run(items[-1].sequences[0])[1][3:5, 2]
    vectors = torch.randn(1, 1, 32, generator=torch.Generator().manual_seed(0))

    def expected(*edit):
        return torch.stack([plain.score(span.tokens, span.start, 2, *edit) for span in spans])

    steered = steering_sweep(lm, FEW, CANDIDATES[0], [2], vectors, [3.0])
    assert_scores(steered[0].flatten(), expected(items[0].last, lambda states: states + 3 * vectors[0]))
    changes = (lambda states, _: -states, Donors(np.array([len(items) - 1]), np.array([3])))
    trials = [Trials(2, *np.array([[0], [3], [5]]), change, (6,)) for change in changes]
    for outcome, change in zip(Editor.of(lm).run(items, trials), (torch.neg, lambda _: donor), strict=True):
        assert_scores(outcome.scores[0], expected(range(3, 5), change))
        assert_states(
            outcome.states[0, 0], plain.run(spans[0].tokens, 2, range(3, 5), change)[1][spans[0].start - 1, 6]
        )


def test_an_eraser_fitted_on_the_device_leaves_the_classes_with_one_mean():
    pytest.importorskip("concept_erasure")
    from functional.interventions.directions import Moments

    draws, labels = torch.Generator().manual_seed(0), torch.arange(300) % 3
    states = torch.randn(300, 16, generator=draws) + torch.randn(3, 16, generator=draws)[labels]
    erased = Moments(16, 3, DEVICE).add(states.to(DEVICE), labels).geometry(2, draws).eraser()(states, None)
    for label in range(3):
        torch.testing.assert_close(erased[labels == label].mean(dim=0), states.mean(dim=0), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("architecture", "site"), [("llama", "mlp"), ("bert", "intermediate"), ("t5", "layer.1")])
def test_spans_sites_and_token_states_are_those_of_the_cpu(architecture, site, tmp_path):
    models = on_both(save_tiny(tmp_path, architecture), pack_size=200)
    pairs = Pooling("mean", spans=((((0, 2),), ((7, 14),)),) * len(FEW))
    assert_states(*(lm.hidden_states(FEW, pooling=pairs) for lm in models))
    assert_states(*(torch.cat(lm.token_states(FEW, site=site)) for lm in models))


def test_conversations_are_read_as_on_the_cpu(llama_folder):
    turns = [[("user", TEXTS[0]), ("assistant", "No"), ("user", "Sure?"), ("assistant", text)] for text in FEW]
    chats = [[{"role": role, "content": content} for role, content in chat] for chat in turns]
    assert_states(*(lm.hidden_states(chats, pooling="role:assistant") for lm in on_both(llama_folder)))


def planted(*shape):
    y, x = torch.arange(400) % 2, torch.randn(400, *shape, 12, generator=torch.Generator().manual_seed(0))
    return x + 3 * y.reshape(-1, *[1] * (len(shape) + 1)), y


@pytest.mark.parametrize("estimator", [Logistic(), MeanDifference(), Attention(max_epochs=3), CCS(steps=100)], ids=repr)
def test_each_estimator_predicts_as_on_the_cpu(estimator):
    x, y = planted(2)
    if estimator.reads == "pairs":
        x[:, 0] *= -1
    given = [list(on) if estimator.reads == "tokens" else on for on in (x.to(DEVICE), x)]
    found, expected = (clone(estimator).fit(rows, y).predict_proba(rows) for rows in given)
    np.testing.assert_allclose(found, expected, atol=2e-2)
    assert (found.argmax(axis=1) == y.numpy()).mean() > 0.95


def test_compare_takes_tensors_from_the_device():
    pytest.importorskip("pydantic")
    from probes import compare

    x, y = planted()
    noise = torch.randn(400, 4, generator=torch.Generator().manual_seed(1))
    assert compare(y.to(DEVICE), x.to(DEVICE), baselines=[noise.to(DEVICE)]).verdict == "beyond_words"


@pytest.mark.gpu
def test_a_pass_that_does_not_fit_is_halved(tmp_path):
    folder = save_tiny(tmp_path, intermediate_size=1 << 15, num_hidden_layers=1)
    lm, cpu = on_both(folder, pack_size=4096)
    texts = [f"{number} {text}" for number, text in enumerate(TEXTS)]
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**28  # each of the MLP's activations takes twice that in a whole pass
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        states = lm.hidden_states(texts, pooling="mean")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert lm.pack_size < 4096
    assert_states(states[SOME], cpu.hidden_states(texts[SOME], pooling="mean"))


def test_a_model_spread_over_two_gpus(llama_folder):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    lm = Backbone.load(llama_folder, device_map="balanced")
    assert len({weight.device for weight in lm.network.model.parameters()}) > 1
    assert_plain(lm, llama_folder)


@pytest.mark.parametrize(("items", "classes"), [(360, 2), (360, 3), (20, 2)])
def test_probes_beside_the_model_have_the_cpus_weights(items, classes, llama_folder):
    lm = Backbone.load(llama_folder, device=DEVICE)
    x, y = lm.hidden_states(TEXTS[:items], [2, 6]).transpose(0, 1), torch.arange(items) % 60 % classes
    x = (x - x.mean(dim=1, keepdim=True)) / x.std(dim=1, keepdim=True)
    there, here = (fit_linear(x.to(device), y, l2=[1e-2, 1]) for device in (DEVICE, "cpu"))
    assert there.converged.all() and there.weight.device == lm.network.device
    torch.testing.assert_close(there.weight.cpu(), here.weight, atol=1e-2, rtol=0)
