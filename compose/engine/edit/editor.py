"""Running a model with edited hidden states, so that all below an edit is computed once."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from compose.engine.backbone import Backbone, choose_layers
from compose.engine.edit.hooks import Bypass, find_bypass
from compose.engine.edit.passes import Pass, packed_passes, plain_passes, token_states
from compose.engine.edit.trials import Donor, Item, Outcome, Trial
from compose.engine.encoding import Encoder, count_nodes
from compose.engine.hooked import HookedModel, standing_in
from compose.engine.packed import Packed
from compose.engine.padded import Padded
from compose.engine.self_check import TOLERANCE
from compose.engine.steps import Progress, Span, refuse_nan, unwatched
from compose.errors import ComposeError, first_line, notice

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
            _CHECKED[network] = _checked_bypass(backbone) if backbone.packed else None
        return cls(backbone, _CHECKED[network])

    def run(self, items: Sequence[Item], trials: Sequence[Trial], progress: Progress = unwatched) -> list[Outcome]:
        """Run the trials and return the outcome of each. `progress` is told of finished items."""
        for trial in trials:
            _check(trial, items, self.backbone.n_layers)
        return self.backbone.within_memory(partial(self._run, items, trials), progress)

    def token_states(self, spans: Sequence[Span], layers: Sequence[int]) -> tuple[Tensor, ...]:
        """Read each span's unedited states, as [positions, layers, width]."""
        backbone, batching = self.backbone, Padded if self.bypass is None else Packed
        return backbone.within_memory(
            lambda _: token_states(batching(backbone.network, backbone.pack_size), spans, layers), unwatched
        )

    @torch.no_grad()
    def _run(self, items: Sequence[Item], trials: Sequence[Trial], progress: Progress) -> list[Outcome]:
        lay_out = plain_passes if self.bypass is None else packed_passes
        outcomes: dict[int, Outcome] = {}
        for step in lay_out(self.backbone.network, self.backbone.pack_size, items, trials) if trials else ():
            outcomes.update(zip(step.trials, self._forward(step, items, [trials[i] for i in step.trials]), strict=True))
            progress(len(items) * len(step.trials) / len(trials))
        return [outcomes[index] for index in range(len(trials))]

    def _forward(self, step: Pass, items: Sequence[Item], trials: list[Trial]) -> list[Outcome]:
        network, edited_layer = self.backbone.network, trials[0].layer
        rows = torch.from_numpy(np.concatenate([rows for by_sequence in step.rows for rows in by_sequence]))
        values = torch.cat([part for trial in trials for part in _edited(step, items[trial.item], trial)])
        wanted = {layer for trial in trials for layer in trial.read if layer >= edited_layer}
        found: dict[int, Tensor] = {}

        def visit(layer: int, hidden: Tensor) -> Tensor:
            if layer == edited_layer:
                hidden = hidden.flatten(0, 1).index_put((rows.to(hidden.device),), values.to(hidden)).view(hidden.shape)
            if layer in wanted:
                found[layer] = hidden.flatten(0, 1).to("cpu", torch.float32, copy=True)
            return hidden

        at, targets, lengths = _scored(step, items, trials)
        kept, row = map(network.tensor, np.unique(at, return_inverse=True))
        # No block runs below the edit. Positions, masks, the final norm and the head remain the model's own work.
        skipping = standing_in(list(network.blocks)[:edited_layer], self.bypass) if self.bypass else nullcontext()
        with skipping, network.visiting(wanted | {edited_layer}, visit):
            logits = network.logits(step.inputs, kept)
        log_p = (logits[row, network.tensor(targets)] - logits.logsumexp(dim=-1)[row]).cpu()
        refuse_nan(log_p)
        owners = torch.repeat_interleave(torch.tensor(lengths))
        scores = torch.zeros(len(lengths)).index_add_(0, owners, log_p)
        by_trial = scores.split([len(items[trial.item].spans) for trial in trials])
        return [
            Outcome(score, {layer: _read(step, items[trial.item], trial, at[0], found, layer) for layer in trial.read})
            for trial, score, at in zip(trials, by_trial, step.rows, strict=True)
        ]


def encode_items(encoder: Encoder, contexts: Sequence[str], candidates: Sequence[Sequence[str]]) -> list[Item]:
    """Tokenise each context with its candidates, as an item that can be edited."""
    spans = iter(encoder.choices(contexts, candidates))
    return [Item([next(spans) for _ in options]) for options in candidates]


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
    changes = [(layer, step.add) for layer, grid in zip(layers, steps, strict=True) for step in grid.flatten(0, 1)]
    trials = [Trial(index, layer, item.last, add) for index, item in enumerate(items) for layer, add in changes]
    scores = torch.stack([outcome.scores for outcome in Editor.of(backbone).run(items, trials)])
    return scores.view(len(items), *steps.shape[:3], len(candidates))


def count_tokens(config: Any, items: Sequence[Item], trials: Sequence[Trial]) -> int:
    """Estimate the work of these trials for a model with `config`, in tokens that pass through every block."""
    config = config.get_text_config(decoder=True)
    depth = config.num_hidden_layers
    # Most trials are one token through a few blocks, so the head counts. A block has about 12 width^2 weights.
    head = config.vocab_size / (12 * config.hidden_size)
    blocks = 0.0
    for trial in trials:
        nodes = items[trial.item].n_nodes
        blocks += (nodes - trial.at.start) * (depth - trial.layer) + (nodes - items[trial.item].last.start) * head
    return count_nodes([sequence for item in items for sequence in item.sequences]) + round(blocks / depth)


def _edited(step: Pass, item: Item, trial: Trial) -> list[Tensor]:
    """For each of the item's sequences, its states at the trial's layer from the first edited position on."""
    at, change = trial.at, trial.change
    if isinstance(change, Donor):
        states = step.clean(change.item, 0, slice(change.at.start, change.at.stop), trial.layer)
    else:
        states = step.clean(trial.item, 0, slice(at.start, at.stop), trial.layer)
        states = states if change is None else change(states)
    return [
        torch.cat([states, step.clean(trial.item, place, slice(at.stop, None), trial.layer)])
        if at.stop < len(tokens)
        else states
        for place, tokens in enumerate(item.sequences)
    ]


def _scored(step: Pass, items: Sequence[Item], trials: list[Trial]) -> tuple[np.ndarray, list[int], list[int]]:
    """The rows that predict the candidates' tokens, those tokens, and how many each candidate has."""
    at, targets, lengths = [], [], []
    for trial, rows in zip(trials, step.rows, strict=True):
        item = items[trial.item]
        for span, place in zip(item.spans, item.sequence_of, strict=True):
            at.append(rows[place][span.start - 1 - trial.at.start :])
            targets += list(span.tokens[span.start :])
            lengths.append(len(span))
    return np.concatenate(at), targets, lengths


def _read(step: Pass, item: Item, trial: Trial, rows: np.ndarray, found: dict[int, Tensor], layer: int) -> Tensor:
    """The mean state over the probed positions. Those before or below the edit are as they were."""
    probed = item.probed or item.last
    cut = probed.stop if layer < trial.layer else min(max(trial.at.start, probed.start), probed.stop)
    parts = [step.clean(trial.item, 0, slice(probed.start, cut), layer)] if cut > probed.start else []
    if cut < probed.stop:
        parts.append(found[layer][torch.from_numpy(rows[cut - trial.at.start : probed.stop - trial.at.start])])
    return torch.cat(parts).mean(dim=0)


def _check(trial: Trial, items: Sequence[Item], last_layer: int) -> None:
    choose_layers((trial.layer, *trial.read), last_layer)
    places = [(trial.item, trial.at)]
    if isinstance(trial.change, Donor):
        places.append((trial.change.item, trial.change.at))
    for item, at in places:
        if not (0 <= at.start < at.stop <= items[item].last.stop and len(at) == len(trial.at)):
            raise ComposeError(f"item {item} cannot be edited at {at}. Give as many positions, inside its context.")


def _checked_bypass(backbone: Backbone) -> Bypass | None:
    """Some architectures pass more than the hidden state from block to block, and so cannot start halfway."""
    network = backbone.network
    tokens = np.random.default_rng(0).integers(network.config.vocab_size, size=6).tolist()
    items, last = [Item([Span(tokens, 5)])], network.n_layers
    trials = [Trial(0, layer, range(2, 3), torch.neg, (last,)) for layer in sorted({1, last // 2, last - 1})]
    plain = Editor(backbone, None)
    expected = torch.stack([outcome.states[last] for outcome in plain.run(items, trials)])
    try:
        fast = replace(plain, bypass=find_bypass(network))
        found = torch.stack([outcome.states[last] for outcome in fast.run(items, trials)])
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # each architecture objects in its own way
        fault = f"it refuses to start at a later block: {first_line(error)}"
    else:
        if ((found - expected).norm(dim=-1) <= TOLERANCE[network.dtype] * expected.norm(dim=-1)).all():
            return fast.bypass
        fault = "its values change when it starts at a later block"
    notice(f"this model's edits run on whole sequences, which is slower, because {fault}.")
    return None
