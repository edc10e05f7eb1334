"""Running a model with edited hidden states, so that all below an edit is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from compose.engine.backbone import Backbone
from compose.engine.edit.bypass import Bypass, find_bypass
from compose.engine.edit.passes import packed_passes, plain_passes, token_states
from compose.engine.edit.sweep import Sweep
from compose.engine.edit.tables import ItemTable, TrialTable
from compose.engine.edit.trials import EditedTokens, EncodedItem, Outcomes, Trials
from compose.engine.encoding import Encoder, count_nodes
from compose.engine.hooked import HookedModel
from compose.engine.layers import choose_layers
from compose.engine.packed import Packed
from compose.engine.padded import OneByOne, Padded
from compose.engine.prefix_tree import ints
from compose.engine.steps import Progress, Span, unwatched
from compose.engine.tolerance import TOLERANCE
from compose.errors import ComposeError, first_line, notice
from compose.models.devices import is_out_of_memory

_CHECKED: WeakKeyDictionary[HookedModel, Bypass | None] = WeakKeyDictionary()


@dataclass(frozen=True)
class Editor:
    """An editor runs trials on a backbone. It halves the pass whenever the device runs out of memory."""

    backbone: Backbone
    bypass: Bypass | None
    """None where trials must run as whole sequences."""

    @classmethod
    def of(cls, backbone: Backbone) -> "Editor":
        """Make a backbone's editor. The first time, this checks on a few tokens that the fast way is right."""
        if not backbone.kind.can_be_edited:
            raise ComposeError("this kind of model's hidden states cannot be edited. Choose a causal language model.")
        network = backbone.network
        if network not in _CHECKED:
            with backbone.runtime.running():
                _CHECKED[network] = _checked_bypass(backbone) if backbone.packed else None
        return cls(backbone, _CHECKED[network])

    def run(
        self, items: Sequence[EncodedItem], groups: Sequence[Trials], progress: Progress = unwatched
    ) -> list[Outcomes]:
        """Run the groups of trials and return the outcomes of each. `progress` is told of finished items."""
        numbered = [choose_layers([trials.layer, *trials.read], self.backbone.n_layers) for trials in groups]
        groups = [replace(one, layer=own[0], read=tuple(own[1:])) for one, own in zip(groups, numbered, strict=True)]
        layers = sorted({layer for own in numbered for layer in own})
        if isinstance(self.backbone.kind.batching, OneByOne):
            each = replace(self, bypass=None)._run_each_candidate
            return self.backbone.within_memory(partial(each, items, groups, layers), progress)
        return self.backbone.within_memory(partial(self._run, ItemTable.of(items), groups, layers), progress)

    def token_states(self, spans: Sequence[Span], layers: Sequence[int]) -> Tensor:
        """Read the spans' unedited states, end to end, as [positions, layers, width] on the model's device."""
        backbone, layers = self.backbone, choose_layers(layers, self.backbone.n_layers)
        unhooked = Padded if self.bypass is None else Packed
        batching = OneByOne if isinstance(backbone.kind.batching, OneByOne) else unhooked
        return backbone.within_memory(
            lambda _: token_states(batching(backbone.network, backbone.pack_size), spans, layers), unwatched
        )

    def _run_each_candidate(
        self, items: Sequence[EncodedItem], groups: Sequence[Trials], layers: list[int], progress: Progress
    ) -> list[Outcomes]:
        """Give each whole text a pass of its own, for a model with hooks. States are those of the first candidate's."""
        counts, rounds = ints([len(item.spans) for item in items]), []
        for place in range(counts.max()):
            single = [
                EncodedItem([item.spans[min(place, len(item.spans) - 1)]], item.probed, whole=True) for item in items
            ]
            rounds.append(self._run(ItemTable.of(single), groups, layers, lambda done: progress(done / counts.max())))
        outcomes = []
        for trials, *found in zip(groups, *rounds, strict=True):
            absent = torch.from_numpy(np.arange(counts.max()) >= counts[trials.items, None])
            scores = torch.cat([one.scores for one in found], dim=1).masked_fill(absent, -torch.inf)
            outcomes.append(Outcomes(scores, found[0].states))
        return outcomes

    def _run(self, items: ItemTable, groups: Sequence[Trials], layers: list[int], progress: Progress) -> list[Outcomes]:
        network, trials = self.backbone.network, TrialTable.of(groups, items)
        sweep, lay_out = Sweep(network, items, groups, trials), plain_passes if self.bypass is None else packed_passes
        for step in lay_out(network, self.backbone.pack_size, items, trials, layers):
            sweep.run(step, self.bypass)
            progress(len(items.items) * len(step.trials) / len(trials))
        return sweep.outcomes()


def encode_items(encoder: Encoder, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[EncodedItem]:
    """Tokenise each context with its candidates, as an item that can be edited."""
    spans = iter(encoder.choices(contexts, candidates))
    return [EncodedItem([next(spans) for _ in options]) for options in candidates]


def steering_sweep(
    backbone: Backbone,
    contexts: Sequence[str],
    candidates: Sequence[str],
    layers: Sequence[int],
    vectors: Tensor,
    strengths: Sequence[float],
) -> Tensor:
    """Score the candidates with strength times vector added to the state at each context's last token.

    `vectors` is [layers, vectors, width]; the result is [contexts, layers, vectors, strengths, candidates].
    """
    layers = choose_layers(layers, backbone.n_layers)
    if vectors.ndim != 3 or len(vectors) != len(layers):
        raise ComposeError(f"vectors has shape {list(vectors.shape)}. Give [{len(layers)} layers, vectors, width].")
    items = encode_items(backbone.encoder, contexts, [candidates] * len(contexts))
    steps = vectors.to("cpu", torch.float32)[:, :, None] * torch.tensor(strengths)[:, None]
    editor, each = Editor.of(backbone), steps.shape[1] * steps.shape[2]
    edited, stops = np.arange(len(items)).repeat(each), ints([item.last.stop for item in items]).repeat(each)

    def add(grid: Tensor, states: Tensor, tokens: EditedTokens) -> Tensor:
        return states + grid[tokens.trial % each]

    grids = zip(layers, steps.flatten(1, 2).to(backbone.network.device), strict=True)
    found = editor.run(items, [Trials(layer, edited, stops - 1, stops, partial(add, grid)) for layer, grid in grids])
    scores = torch.stack([outcomes.scores.view(len(items), each, -1) for outcomes in found], dim=1)
    return scores.view(len(items), *steps.shape[:3], len(candidates))


def count_tokens(config: Any, items: Sequence[EncodedItem], groups: Sequence[Trials]) -> int:
    """Estimate the work of these trials for a model with `config`, in tokens that pass through every block."""
    config = config.get_text_config(decoder=True)
    depth = config.num_hidden_layers
    # Most trials are one token through a few blocks, so the head counts. A block has about 12 width^2 weights.
    head = config.vocab_size / (12 * config.hidden_size)
    nodes, last = ints([len(item.tree.nodes) for item in items]), ints([item.last.start for item in items])
    blocks = sum(
        ((nodes[trials.items] - trials.starts) * (depth - trials.layer) + (nodes - last)[trials.items] * head).sum()
        for trials in groups
    )
    return count_nodes([sequence for item in items for sequence in item.sequences]) + round(blocks / depth)


def _checked_bypass(backbone: Backbone) -> Bypass | None:
    """Some architectures pass more than the hidden state from block to block, and so cannot start halfway."""
    network = backbone.network
    tokens = np.random.default_rng(0).integers(network.config.vocab_size, size=6).tolist()
    items, last = [EncodedItem([Span(tokens, 5)])], network.n_layers
    places = ints([0]), ints([2]), ints([3])
    trials = [Trials(layer, *places, lambda states, _: -states, (last,)) for layer in sorted({1, last // 2, last - 1})]
    plain = Editor(backbone, None)
    expected = torch.stack([outcomes.states for outcomes in plain.run(items, trials)])
    try:
        fast = replace(plain, bypass=find_bypass(network))
        found = torch.stack([outcomes.states for outcomes in fast.run(items, trials)])
    except Exception as error:  # each architecture objects in its own way
        if is_out_of_memory(error):
            raise
        fault = f"it refuses to start at a later block: {first_line(error)}"
    else:
        if ((found - expected).norm(dim=-1) <= TOLERANCE[network.dtype] * expected.norm(dim=-1)).all():
            return fast.bypass
        fault = "its values change when it starts at a later block"
    notice(f"this model's edits run on whole sequences, which is slower, because {fault}.")
    return None
