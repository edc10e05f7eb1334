"""The work that is done and left undone, and the values that are read."""

import json
import math
import subprocess
import sys
from contextlib import contextmanager

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook
from transformers import GenerationConfig

from compose import Backbone
from compose.engine.encoding import count_nodes
from compose.errors import ComposeError
from tests.engine.reference import Reference, assert_states
from tests.engine.shallow import save_shallow
from tests.tiny import START, save_tiny

HEAD = "Is the following statement true or false? "
TEXTS = [HEAD + item for item in ("A fake gun is", "A fake gun is a gun", "A fake car is", "The red car is")]


@contextmanager
def outputs_of(wanted):
    """The outputs, in order, of each module for which `wanted` holds."""
    outputs = []

    def record(module, _, output):
        if wanted(module):
            outputs.append(output)

    with register_module_forward_hook(record):
        yield outputs


def embedding(module):
    return isinstance(module, torch.nn.Embedding)


def positions(outputs):
    return sum(output.shape[:-1].numel() for output in outputs)


def prefixes(sequences):
    return {tuple(tokens[:end]) for tokens in sequences for end in range(1, len(tokens) + 1)}


@pytest.mark.parametrize("size", [3, 256])
def test_each_shared_token_is_computed_once(size, llama_folder, plain):
    lm = Backbone.load(llama_folder, pack_size=size)
    sequences = [plain.tokens(START + text) for text in TEXTS]
    nodes = len(prefixes(sequences))
    assert count_nodes(sequences) == nodes < sum(map(len, sequences)) / 2

    with outputs_of(embedding) as embedded:
        lm.hidden_states(TEXTS * 2)
    assert positions(embedded) == nodes
    assert max(output.shape[1] for output in embedded) <= size

    # The last token of a candidate or an answer is only predicted, never read.
    with outputs_of(embedding) as embedded:
        lm.score([(text, candidate) for text in TEXTS for candidate in (" true", " false")])
    assert positions(embedded) == nodes

    with outputs_of(embedding) as embedded:
        lm.generate(TEXTS * 2, 3)
    assert positions(embedded) == nodes + 2 * len(TEXTS)


def test_logits_are_computed_only_at_scored_nodes(llama, plain):
    def head(module):
        return getattr(module, "out_features", None) == len(plain.tokenizer)

    with outputs_of(head) as logits:
        llama.score([(text, candidate) for text in TEXTS for candidate in (" true", " false", " not true")])
    assert positions(logits) == 2 * len(TEXTS)

    with outputs_of(head) as logits:
        llama.generate(TEXTS, 3)
    assert positions(logits) == 3 * len(TEXTS)

    with outputs_of(head) as logits:
        llama.hidden_states(TEXTS)
    assert not logits


@pytest.fixture(scope="module", params=["llama", "bloom"], ids=["packed", "padded"])
def deep(request, tmp_path_factory):
    """A backbone of six blocks for each way of batching, and the texts' plain states."""
    folder = save_tiny(tmp_path_factory.mktemp("deep"), request.param)
    return Backbone.load(folder, device="cpu"), Reference(folder).last_states(TEXTS, START)


@pytest.mark.parametrize("layers", [[0], [2], [4, 1, 4], [5], [6]], ids=str)
def test_no_block_runs_past_the_deepest_wanted_layer(layers, deep):
    lm, expected = deep
    with outputs_of(lambda module: type(module).__name__.endswith("MLP")) as ran:
        states = lm.hidden_states(TEXTS, layers)
    assert len(ran) == max(layers)
    assert_states(states, expected[:, layers])


def test_blocks_may_return_a_tensor_or_a_tuple(tmp_path):
    kinds = set()
    for architecture, block in (("llama", "LlamaDecoderLayer"), ("falcon", "FalconDecoderLayer")):
        folder = save_shallow(tmp_path / architecture, architecture)
        plain = Reference(folder)
        with outputs_of(lambda module, block=block: type(module).__name__ == block) as outputs:
            expected = plain.last_states(TEXTS, START)
        kinds.add(type(outputs[0]))
        assert_states(Backbone.load(folder).hidden_states(TEXTS, [2]), expected[:, [2]])
    assert kinds == {torch.Tensor, tuple}


def test_default_layers_are_every_fifth_and_the_last(llama, plain):
    assert_states(llama.hidden_states(TEXTS), plain.last_states(TEXTS, START)[:, [0, 5, 6]])


def test_generation_ends_at_any_end_token(either):
    plain = Reference(either)
    free = [plain.new_tokens(START + text, 8) for text in TEXTS]
    GenerationConfig(eos_token_id=[free[0][1], free[1][4]]).save_pretrained(either)
    plain = Reference(either)
    ended = [plain.new_tokens(START + text, 8) for text in TEXTS]
    assert len(ended[0]) <= 2 and len(ended[1]) <= 5 and len(set(map(len, ended))) > 1
    assert Backbone.load(either).generate(TEXTS, 8) == list(map(plain.decode, ended))


def test_generation_ends_once_the_answer_is_decided(either):
    plain, lm = Reference(either), Backbone.load(either)
    free = [plain.new_tokens(START + text, 8) for text in TEXTS]
    growing = [[plain.decode(tokens[:end]) for end in range(1, 9)] for tokens in free]
    expected = [next((text for text in texts if len(text) > 5), texts[-1]) for texts in growing]
    assert len({texts.index(text) for texts, text in zip(growing, expected, strict=True)}) > 1
    assert lm.generate(TEXTS, 8, stop=lambda text: len(text) > 5) == expected

    with outputs_of(embedding) as passes:
        lm.generate(TEXTS[:1], 8, stop=lambda _: True)
    assert len(passes) == 1


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
def test_greedy_ignores_the_checkpoints_sampling_and_penalties(file, either):
    plain = Reference(either)
    expected = plain.generate(TEXTS, 8, START)
    first = plain.new_tokens(START + TEXTS[0], 1)
    settings = {"do_sample": True, "temperature": 5.0, "repetition_penalty": 9.0, "suppress_tokens": first}
    if file == "config.json":  # where older checkpoints keep them
        (either / "generation_config.json").unlink()
    (either / file).write_text(json.dumps(json.loads((either / file).read_text()) | settings))
    assert Backbone.load(either).generate(TEXTS, 8) == expected


def test_bfloat16_scores_are_summed_in_float32_and_ties_stay_ties(copy):
    model = Reference(copy).model
    model.lm_head.weight.zero_()
    model.save_pretrained(copy)
    scores = Backbone.load(copy, dtype="bfloat16").score([("A", " gun" * 301), ("A", " Yes"), ("A", " No")])
    uniform = -math.log(model.config.vocab_size)
    torch.testing.assert_close(scores, torch.tensor([301, 1, 1]) * uniform, rtol=1e-5, atol=0)
    assert scores[1] == scores[2]


def test_an_activation_beyond_float16_stays_finite(copy):
    model = Reference(copy).model
    model.model.embed_tokens.weight[:, 0] = 70_000
    model.save_pretrained(copy)
    states = Backbone.load(copy, dtype="bfloat16").hidden_states(TEXTS, [0, 3])
    torch.testing.assert_close(states[..., 0], torch.full((len(TEXTS), 2), 70_000.0), rtol=1e-2, atol=0)


def test_nan_stops_the_run_and_names_the_layer(either):
    model = Reference(either).model
    second = next(module for module in model.modules() if isinstance(module, torch.nn.ModuleList))[1]
    next(second.mlp.parameters()).fill_(math.nan)
    model.save_pretrained(either)
    lm = Backbone.load(either)
    assert lm.hidden_states(TEXTS, [1]).isfinite().all()
    with pytest.raises(ComposeError, match="layer 2 holds NaN"):
        lm.hidden_states(TEXTS, [3, 2, 1])
    with pytest.raises(ComposeError, match="NaN"):
        lm.score([("A", " gun")])
    with pytest.raises(ComposeError, match="NaN"):
        lm.generate(TEXTS)


def test_progress_adds_up_to_the_inputs(either):
    lm, texts = Backbone.load(either, pack_size=5), TEXTS * 2
    for call in (
        lambda progress: lm.score([(text, " the mat") for text in texts], progress=progress),
        lambda progress: lm.score_choices(texts, [[" Yes", " No"]] * len(texts), progress=progress),
        lambda progress: lm.hidden_states(texts, pooling="mean", progress=progress),
        lambda progress: lm.generate(texts, 2, progress=progress),
    ):
        told = []
        call(told.append)
        assert sum(told) == pytest.approx(len(texts))


def test_no_inputs_give_no_outputs(deep):
    lm, _ = deep
    assert lm.score([]).shape == (0,)
    assert lm.hidden_states([]).shape == (0, 3, 32)
    assert lm.generate([]) == []


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("hidden_states", (["A"], [7]), "layers 0 to 6"),
        ("hidden_states", (["A"], [-8]), "layers 0 to 6"),
        ("hidden_states", (["A"], []), "layers 0 to 6"),
        ("hidden_states", ("A gun",), "one string"),
        ("score_choices", (["A"], [" gun"]), "one string"),
        ("score_choices", (["A"], [[]]), "text 0 has no candidates"),
        ("score", ([("A", " gun"), ("A", "")],), "text 1 has an empty candidate"),
        ("generate", (["A"], 0), "max_new_tokens must be at least 1"),
    ],
)
def test_bad_arguments_are_named(method, arguments, message, llama):
    with pytest.raises(ComposeError, match=message):
        getattr(llama, method)(*arguments)


def test_the_engine_runs_without_datasets_wandb_and_jsonargparse(llama_folder):
    # Collecting garbage among the imports, or at the exit, would only take time.
    script = (
        "import gc, sys; gc.disable(); sys.modules.update(datasets=None, wandb=None, jsonargparse=None);"
        "from compose import Backbone; print(Backbone.load(sys.argv[1]).n_layers); gc.freeze()"
    )
    done = subprocess.run([sys.executable, "-c", script, llama_folder], capture_output=True, text=True)
    assert done.stdout == "6\n", done.stderr
