"""A model that the user has loaded gives the values of its own plain pass over each text, and is left as it was."""

import io
from copy import deepcopy
from functools import partial

import peft
import pytest
import torch
import transformers
from torch import nn

from compose import Backbone, ComposeError
from compose.engine.edit import steering_sweep
from compose.models import onednn
from tests.engine import test_encoder_decoder, test_masked
from tests.engine.reference import Reference, assert_scores, assert_states
from tests.tiny import START, save_tiny

TEXTS = ["A fake gun", "A fake gun is a gun", "A fake car", "The red car is"]
PAIRS = [(text, candidate) for text in TEXTS[:3] for candidate in (" a", " true", " the old mat")]
VECTOR = torch.linspace(-3, 3, 32)


def everywhere(module, args, output):
    return output + VECTOR


def at_the_end(module, args, output):
    output[:, -1] += torch.linspace(-3, 3, output.shape[-1])


def before_the_end(module, args):
    hidden = args[0].clone()
    hidden[0, -2:] *= -2
    return hidden, *args[1:]


def last_of_the_stack(module, args, output):
    output.last_hidden_state[:, -2:] += VECTOR


class Steered(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        output = self.inner(*args, **kwargs)
        at_the_end(self, args, output)
        return output


def replace_forward(module):
    module.forward = partial(Steered.forward, Steered(module.forward))


CHANGES = {
    "a vector everywhere": lambda model: model.model.layers[1].register_forward_hook(everywhere),
    "the last position": lambda model: model.model.layers[1].register_forward_hook(at_the_end),
    "a pre-hook in the last block": lambda model: model.model.layers[2].mlp.register_forward_pre_hook(before_the_end),
    "the activation": lambda model: model.model.layers[0].mlp.act_fn.register_forward_hook(at_the_end),
    "the embeddings": lambda model: model.model.embed_tokens.register_forward_hook(at_the_end),
    "the final norm": lambda model: model.model.norm.register_forward_pre_hook(before_the_end),
    "the stack": lambda model: model.model.register_forward_hook(last_of_the_stack),
    "the head": lambda model: model.lm_head.register_forward_pre_hook(before_the_end),
    "a replaced forward": lambda model: replace_forward(model.model.layers[1].mlp),
    "a module of one's own": lambda model: setattr(model.model.layers[1], "mlp", Steered(model.model.layers[1].mlp)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("loaded"), num_hidden_layers=3, attention_dropout=0.5)


@pytest.fixture(scope="module")
def unused(folder):
    """Only copies of these run: after one pass, transformers would record their states before any later hook."""
    return transformers.AutoModelForCausalLM.from_pretrained(folder), Reference(folder)


@pytest.fixture
def model(unused):
    return deepcopy(unused[0])


@pytest.fixture
def plain(unused):
    """A second copy, so that nothing the backbone does to its own can reach the reference."""
    return deepcopy(unused[1])


@pytest.fixture(scope="module")
def unchanged(unused):
    return values_of(deepcopy(unused[1]))


@pytest.fixture(scope="module", params=CHANGES)
def changed(request, unused):
    """A change, and the plain values under it."""
    change, plain = CHANGES[request.param], deepcopy(unused[1])
    change(plain.model)
    return change, values_of(plain)


def values_of(plain):
    return plain.scores(PAIRS, START), plain.last_states(TEXTS, START), plain.generate(TEXTS, 4, START)


def assert_values(lm, expected):
    scores, states, answers = expected
    assert_scores(lm.score(PAIRS), scores)
    assert_states(lm.hidden_states(TEXTS, range(4)), states)
    assert lm.generate(TEXTS, 4) == answers


def state_of(model, tokenizer):
    modules = [
        (name, type(module), dict(vars(module)).keys(), module.training, list(module._forward_hooks.items()))
        for name, module in model.named_modules()
    ]
    weights = [(id(w), w.dtype, w.requires_grad, w.grad, w.tolist()) for w in model.parameters()]
    config = model.config.to_dict(), model.config._attn_implementation, repr(getattr(model, "generation_config", None))
    return modules, weights, config, tokenizer.padding_side, tokenizer.backend_tokenizer.to_str()


def test_without_hooks_prefixes_are_shared(model, plain, unchanged):
    model(torch.tensor([[1]]), output_hidden_states=True)  # transformers leaves hooks of its own
    model.enable_input_require_grads()
    lm = Backbone.load(model, tokenizer=plain.tokenizer)
    assert lm.packed
    assert_values(lm, unchanged)
    assert Backbone.load(torch.compile(model, backend="eager")).packed  # the tokenizer is the checkpoint's


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_users_code_acts_as_in_a_plain_pass(changed, when, model, plain, unchanged):
    change, expected = changed
    assert not all(map(torch.allclose, unchanged[:2], expected[:2]))
    if when == "before":
        change(model)
    lm = Backbone.load(model, tokenizer=plain.tokenizer)
    if when == "after":
        lm.score(PAIRS)
        change(model)
    assert_values(lm, expected)


def test_a_hook_that_is_removed_gives_the_fast_path_back(model, unchanged):
    calls = []
    with model.model.layers[1].register_forward_hook(lambda *seen: calls.append(1) or at_the_end(*seen)):
        lm = Backbone.load(model)
        assert not calls and not lm.packed
    assert lm.packed
    assert_values(lm, unchanged)


def test_a_hook_on_every_module(model, plain):
    def hook(module, args, output):
        return at_the_end(module, args, output) if type(module).__name__ == "LlamaMLP" else None

    lm = Backbone.load(model)
    with nn.modules.module.register_module_forward_hook(hook):
        assert_values(lm, values_of(plain))


def test_a_hook_sees_the_whole_text_of_a_word_of_an_answer_and_of_the_lens(model, plain):
    for one in (model, plain.model):
        one.model.layers[1].register_forward_pre_hook(before_the_end)
    lm, whole = Backbone.load(model), plain.states(START + "A fake gun is a gun")
    assert_states(lm.hidden_states(["A fake gun is a gun"], range(4), pooling=[(2, 6)])[0], whole[2])
    (answer,) = lm.read_answers(["A fake gun"], [plain.tokens(" is a gun")], range(4))
    assert_states(answer.answer_state, whole[4:].mean(0))
    logits = plain.model.lm_head(plain.model.model.norm(whole[-2, 2]))
    expected = logits.log_softmax(-1)[plain.tokens(" gun")]
    assert_scores(lm.lens(["A fake gun is a"], [[" gun"]], [2])[0][0], expected)
    assert_states(lm.embeddings([5, 6]), plain.model.model.embed_tokens.weight[5:7])
    model.lm_head.register_forward_hook(at_the_end)
    with pytest.raises(ComposeError, match="no lens, because it has hooks"):
        lm.lens(["A"], [[" gun"]], [2])


@pytest.mark.parametrize("hooked", [False, True])
def test_steering_with_negative_layers(hooked, model, plain):
    for one in (model, plain.model) if hooked else ():
        one.model.layers[0].register_forward_pre_hook(before_the_end)
    candidates = [" a", " the old mat"]
    found = steering_sweep(Backbone.load(model.train()), TEXTS, candidates, [-3], VECTOR[None, None], [0.0, 2.0])

    def score(text, candidate, strength):
        def steer(module, args, output):
            output[:, len(plain.tokens(text))] += strength * VECTOR

        with plain.model.model.layers[0].register_forward_hook(steer):
            return plain.score(START + text, candidate).item()

    expected = [[[score(text, one, strength) for one in candidates] for strength in (0, 2)] for text in TEXTS]
    assert_scores(found[:, 0, 0], torch.tensor(expected))


def test_negative_layers_count_from_the_end(model, plain):
    lm = Backbone.load(model)
    assert_states(lm.hidden_states(TEXTS, [-1, 1, -4, 3]), plain.last_states(TEXTS, START)[:, [-1, 1, -4, 3]])
    assert torch.equal(*(lm.lens(["A"], [[" gun"]], layers)[0] for layers in ([-2, -1], [2, 3])))


@pytest.mark.parametrize("hook", [everywhere, at_the_end])
def test_a_masked_encoder(hook, tmp_path):
    save_tiny(tmp_path, "bert", num_hidden_layers=2)
    plain, own = (test_masked.Plain(tmp_path) for _ in range(2))
    own.states("A")  # transformers' own hooks now come before the user's
    lm = Backbone.load(own.model.train(), tokenizer=own.tokenizer)
    assert_scores(lm.score(PAIRS), torch.stack([plain.terms(*pair).sum() for pair in PAIRS]))
    for one in (plain, own):
        one.model.bert.encoder.layer[0].register_forward_hook(hook)
    before = state_of(own.model, own.tokenizer)
    assert_scores(lm.score(PAIRS), torch.stack([plain.terms(*pair).sum() for pair in PAIRS]))
    expected = torch.stack([plain.states(text)[1:-1].mean(0) for text in TEXTS])
    assert_states(lm.hidden_states(TEXTS, range(3), pooling="mean"), expected)
    assert state_of(own.model, own.tokenizer) == before


@pytest.mark.parametrize("stack", ["encoder", "decoder"])
def test_an_encoder_decoder(stack, tmp_path):
    save_tiny(tmp_path, "t5", num_layers=2, num_decoder_layers=2)
    plain, own = (test_encoder_decoder.Plain(tmp_path) for _ in range(2))
    before, pairs = state_of(own.model.train(), own.tokenizer), test_encoder_decoder.PAIRS[:5]
    lm = Backbone.load(own.model, tokenizer=own.tokenizer)
    assert_states(lm.hidden_states(TEXTS, range(3)), torch.stack([plain.states(t, "encoder")[-2] for t in TEXTS]))
    assert state_of(own.model, own.tokenizer) == before
    for one in (plain, own):
        getattr(one.model, stack).block[0].layer[-1].register_forward_hook(at_the_end)

    def score(context, answer):  # the decoder reads the answer without its last token, as it does under `labels`
        labels = torch.tensor([plain.tokenizer(answer).input_ids[:-1]])
        return -plain.model(**plain.tokenizer(context, return_tensors="pt"), labels=labels).loss * labels.numel()

    assert_scores(lm.score(pairs), torch.stack([score(*pair) for pair in pairs]))
    assert_states(lm.hidden_states(TEXTS, range(3)), torch.stack([plain.states(t, "encoder")[-2] for t in TEXTS]))
    written = [plain.model.generate(**plain.tokenizer(t, return_tensors="pt"), max_new_tokens=3)[0] for t in TEXTS]
    assert lm.generate(TEXTS, 3) == plain.tokenizer.decode(written, skip_special_tokens=True)


def test_adapters_that_are_added_switched_and_merged(model, plain, unchanged):
    lm = Backbone.load(model)
    config = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False, lora_dropout=0.5)
    tuned = peft.get_peft_model(model, config).train()
    plain.model = deepcopy(tuned).eval()
    adapted = values_of(plain)
    for backbone in (lm, Backbone.load(tuned)):
        assert backbone.packed
        assert_values(backbone, adapted)
        with tuned.disable_adapter():
            assert_values(backbone, unchanged)
    tuned.merge_and_unload()
    assert_values(lm, adapted)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_the_model_is_left_as_it_was_found(attention, tmp_path, monkeypatch):
    monkeypatch.setattr(onednn, "suits_this_cpu", lambda: True)  # which would take over layers as wide as these
    plain = Reference(folder := save_tiny(tmp_path, num_hidden_layers=3, attention_dropout=0.5, intermediate_size=2048))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation=attention).train()
    model.model.layers[0].eval().requires_grad_(False)
    model.config.return_dict = False
    model.generation_config.update(do_sample=True, temperature=9.0, repetition_penalty=3.0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    tokenizer(TEXTS, padding=True, truncation=True, max_length=2)
    before, seed = state_of(model, tokenizer), torch.get_rng_state()
    lm = Backbone.load(model, tokenizer=tokenizer)
    with torch.autocast("cpu"):
        scores = lm.score(PAIRS)
    expected = values_of(plain)
    assert_scores(scores, expected[0])
    assert_values(lm, expected)
    with (
        model.model.layers[1].register_forward_hook(everywhere),
        plain.model.model.layers[1].register_forward_hook(everywhere),
    ):
        assert lm.generate(TEXTS, 4) == plain.generate(TEXTS, 4, START)
    with model.model.layers[1].register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        lm.hidden_states(TEXTS)
    assert state_of(model, tokenizer) == before and torch.equal(seed, torch.get_rng_state())
    torch.save(model, io.BytesIO())


def test_a_model_keeps_its_dtype_also_if_that_changes(model, plain):
    lm = Backbone.load(model)
    model.bfloat16()
    found = lm.score(PAIRS)
    assert lm.packed and model.dtype == torch.bfloat16 and found.dtype == torch.float32
    torch.testing.assert_close(found, plain.scores(PAIRS, START), rtol=0.05, atol=0)


def test_what_cannot_be_honoured_is_refused(model, plain, folder):
    def refused(message, given, **options):
        with pytest.raises(ComposeError, match=message):
            Backbone.load(given, **options).score(PAIRS)

    refused("takes no `dtype`", model, dtype="bfloat16")
    refused("no language-model head", model.model)
    refused("a Linear is not a model", nn.Linear(1, 1))
    refused("goes with a loaded model", folder, tokenizer=plain.tokenizer)
    refused("dtype is one of", deepcopy(model).double())
    prompted = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    refused("PROMPT_TUNING adapter acts through", peft.get_peft_model(deepcopy(model), prompted))
    tuned = peft.get_peft_model(deepcopy(model), peft.LoraConfig())
    tuned.register_forward_hook(lambda *_: None)
    refused("a hook lies on the PeftModel", tuned)
    refused(
        "needs its transformers tokenizer",
        type(model)(transformers.LlamaConfig(**model.config.to_dict() | {"_name_or_path": ""})),
    )
    model.resize_token_embeddings(50)
    refused("but the model knows 50", model)
