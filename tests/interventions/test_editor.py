from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from compose import Backbone
from compose.engine.edit.editor import Editor, count_tokens, encode_items, steering_sweep
from compose.engine.edit.trials import Donors, Trials
from compose.engine.encoding import count_nodes
from compose.engine.steps import Span
from compose.errors import ComposeError
from tests.interventions.hooks import Hooked
from tests.tiny import save_tiny

# A duplicate, a context that is a prefix of another, and one that another's candidate runs into.
CONTEXTS = [
    "The red car is a car",
    "The red car is a",
    "The red car is a car",
    "The small dog sat on the old mat",
    "A fake gun is a",
]
LONG = [" car", " car is a gun", " car is not", " dog sat"]
SHORT = [" Yes", " No"]
LAST = 6


def close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-4)


def vector(seed):
    return torch.randn(32, generator=torch.Generator().manual_seed(seed))


@dataclass(frozen=True)
class Donor:
    item: int
    at: range


@dataclass(frozen=True)
class Trial:
    """One trial, with a change that a plain hook can make too."""

    item: int
    layer: int
    at: range
    change: object = None
    read: tuple = ()

    @property
    def group(self):
        if isinstance(self.change, Donor):
            change = Donors(np.array([self.change.item]), np.array([self.change.at.start]))
        else:
            change = self.change and (lambda states, _: self.change(states.cpu()).to(states.device))
        return Trials(self.layer, *np.array([[self.item], [self.at.start], [self.at.stop]]), change, self.read)


def groups(trials):
    return [trial.group for trial in trials]


@pytest.fixture(scope="module")
def llama(tiny_llama):
    return Backbone.load(tiny_llama, device="cpu")


@pytest.mark.parametrize(
    ("architecture", "chat", "pack_size"),
    [
        ("llama", False, 256),
        ("llama", True, 5),
        ("qwen2", False, 7),
        ("gemma2", False, 256),
        ("mistral", False, 3),
        ("falcon", False, 16),
        ("gpt2", False, 16),
        ("bloom", False, 40),
        ("mamba", False, 256),
    ],
)
def test_edits_equal_plain_hooks(tmp_path, architecture, chat, pack_size):
    folder = save_tiny(tmp_path, architecture)
    assert_plain(Backbone.load(folder, device="cpu", chat=chat, pack_size=pack_size), Hooked(folder))


@pytest.mark.gpu
@pytest.mark.parametrize(("architecture", "pack_size"), [("llama", None), ("gemma2", 7), ("bloom", None)])
def test_edits_on_a_gpu_equal_plain_hooks_on_the_cpu(tmp_path, architecture, pack_size):
    folder = save_tiny(tmp_path, architecture)
    assert_plain(Backbone.load(folder, device="cuda", pack_size=pack_size), Hooked(folder))


@pytest.mark.parametrize("architecture", ["llama", "bloom"])
def test_running_out_of_memory_halves_the_pass(tmp_path, architecture):
    def small_device(_, args):
        if args[0].numel() > 45:
            raise torch.OutOfMemoryError

    def cramped():
        backbone = Backbone.load(folder, device="cpu", pack_size=256)
        backbone.network.model.get_input_embeddings().register_forward_pre_hook(small_device)
        return backbone

    folder = save_tiny(tmp_path, architecture)
    backbone, plain = cramped(), Hooked(folder)
    assert_plain(backbone, plain)
    assert backbone.pack_size < 256
    backbone, spans = cramped(), [Span(list(range(first, first + 9)), 2) for first in range(5, 15)]
    close(Editor.of(backbone).token_states(spans, [3]).split(7)[4], plain.run(spans[4].tokens)[1][2:, [3]])
    assert backbone.pack_size < 256


def assert_plain(backbone, plain):
    editor = Editor.of(backbone)
    assert (editor.bypass is not None) == backbone.packed
    items = encode_items(backbone.encoder, CONTEXTS, [LONG, LONG, SHORT, SHORT, LONG[1:3]])
    items[1] = replace(items[1], probed=range(1, 4))
    trials = []
    for index, item in enumerate(items):
        giver = (index + 2) % len(items)
        trials += [
            Trial(index, LAST, item.last, read=(0, 3, LAST)),
            Trial(index, (0, 2, LAST, 5, 3)[index], item.last, vector(index).add, (1, LAST)),
            Trial(index, 2, range(2, 4), vector(9).mul, (2, 4)),  # nodes that several items share
            Trial(index, 3, range(1, 2), Donor(giver, items[giver].last), (5,)),
            Trial(index, 1, range(item.last.stop), vector(index).add),
        ]
    done = []
    outcomes = editor.run(items, groups(trials), done.append)
    assert sum(done) == pytest.approx(len(items))
    for trial, outcome in zip(trials, outcomes, strict=True):
        item, change = items[trial.item], trial.change or torch.clone
        if isinstance(change, Donor):
            given = plain.run(items[change.item].spans[0].tokens)[1][list(change.at), trial.layer]
            change = given.expand_as
        (start,) = {span.start for span in item.spans}
        scores, states = plain.scores([span.tokens for span in item.spans], start, trial.layer, trial.at, change)
        close(outcome.scores[0], torch.tensor(scores + [-torch.inf] * (len(LONG) - len(scores))))
        close(outcome.states[0], states[list(item.probed or item.last)].mean(dim=0)[list(trial.read)])


def test_sweep_equals_hooks_and_strength_zero_changes_nothing(llama, tiny_llama):
    plain, layers, strengths = Hooked(tiny_llama), [0, 4, LAST], [0.0, -2.0]
    vectors = torch.stack([vector(seed) for seed in range(6)]).view(3, 2, 32)
    found = steering_sweep(llama, CONTEXTS, LONG, layers, vectors, strengths)
    clean = torch.stack(llama.score_choices(CONTEXTS, [LONG] * len(CONTEXTS)))
    close(found[:, :, :, 0], clean[:, None, None].expand(-1, 3, 2, -1))
    span = llama.encoder.choices(CONTEXTS[3:4], [LONG])[1]
    last = range(span.start - 1, span.start)
    close(found[3, 1, 0, 1, 1], plain.score(span.tokens, span.start, 4, last, (-2 * vectors[1, 0]).add))
    assert (found[:, :, :, 1] - found[:, :, :, 0]).abs().amax(dim=-1).min() > 0.01


def test_patching_the_last_token_at_the_last_layer_gives_the_donors_scores(llama):
    items = encode_items(llama.encoder, CONTEXTS[3:], [SHORT] * 2)
    assert {len(span) for item in items for span in item.spans} == {1}
    trials = [Trial(1, LAST, items[1].last), Trial(0, LAST, items[0].last, Donor(1, items[1].last))]
    donor, patched = Editor.of(llama).run(items, groups(trials))
    close(patched.scores, donor.scores)


def test_each_token_below_an_edit_is_computed_once(tiny_llama):
    llama = Backbone.load(tiny_llama, device="cpu", pack_size=4)
    editor = Editor.of(llama)
    items = encode_items(llama.encoder, CONTEXTS, [SHORT] * len(CONTEXTS))
    trials = [Trial(i, 4, item.last, vector(seed).add) for i, item in enumerate(items) for seed in range(3)]
    tokens, blocks = Counter(), llama.network.model.model.layers
    handles = [
        block.mlp.register_forward_pre_hook(lambda _, args, n=n: tokens.update({n: args[0].shape[1]}))
        for n, block in enumerate(blocks)
    ]
    editor.run(items, groups(trials))
    for handle in handles:
        handle.remove()
    nodes = count_nodes(llama.encoder.prompts(CONTEXTS))
    assert [tokens[n] for n in range(LAST)] == [nodes] * 4 + [nodes + 15] * 2
    config = llama.network.config
    assert count_tokens(config, items, groups(trials)) == nodes + round(15 * (2 + config.vocab_size / (12 * 32)) / LAST)
    assert not any("forward" in vars(block) for block in blocks)


def test_a_model_that_cannot_start_halfway_runs_whole_sequences(tiny_llama, caplog):
    backbone, aside = Backbone.load(tiny_llama, device="cpu"), {}
    blocks = backbone.network.model.model.layers
    blocks[0].mlp.register_forward_hook(lambda _, args, output: aside.update(early=output))
    blocks[5].mlp.register_forward_hook(lambda _, args, output: output + aside.pop("early", 0))
    assert Editor.of(backbone).bypass is None
    assert "whole sequences" in caplog.text


def test_an_edit_outside_the_context_is_refused(llama):
    (item,) = encode_items(llama.encoder, CONTEXTS[:1], [LONG])
    with pytest.raises(ComposeError, match="inside its context"):
        Editor.of(llama).run([item], [Trial(0, 1, range(item.last.stop, item.last.stop + 1)).group])
