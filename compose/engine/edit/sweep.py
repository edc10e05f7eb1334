"""Running the passes of some trials. Their results gather on the model's device, so no pass waits for another."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

from compose.engine.edit.bypass import Bypass
from compose.engine.edit.passes import Pass
from compose.engine.edit.tables import ItemTable, TrialTable
from compose.engine.edit.trials import EditedTokens, Outcomes, Trials
from compose.engine.head import standing_in
from compose.engine.hooked import HookedModel
from compose.engine.prefix_tree import Ints, firsts, ints, unrolled
from compose.engine.steps import refuse_nan


class Sweep:
    """A sweep runs each pass that it is given, and hands the outcomes of all to the host at the end."""

    def __init__(self, network: HookedModel, items: ItemTable, groups: Sequence[Trials], trials: TrialTable) -> None:
        self.network, self.items, self.groups, self.trials = network, items, groups, trials
        self._n_scored = items.n_scored[trials.item]
        self._n_read = ints([len(group.read) for group in groups])[trials.group]
        self._first_scored, self._first_read = firsts(self._n_scored), firsts(self._n_read)
        # By group and layer: the layer's place among those that the group reads, or -1.
        self._read_as = np.full((len(groups), network.n_layers + 1), -1)
        for places, group in zip(self._read_as, groups, strict=True):
            places[list(group.read)] = np.arange(len(group.read))
        self._log_p = torch.empty(self._n_scored.sum(), device=network.device)
        self._sums: Tensor | None = None

    def run(self, step: Pass, bypass: Bypass | None) -> None:
        """Make the pass's edits, and keep its candidates' log-probabilities and the states that it reads."""
        network, items, trials = self.network, self.items, step.trials
        edited_layer = int(trials.layer[0])
        row_of = np.empty(step.copies.max() + 1, dtype=np.int64)
        row_of[step.copies] = step.rows
        # Node k of a trial's item, from the edit on, is copy `shift` + k.
        shift = firsts(trials.n_copies(items)) - trials.start
        rows, copies = network.tensor(np.stack([step.rows, step.copies]))
        values = self._edited(step, edited_layer)[copies]
        reads = self._reads(step, edited_layer, row_of, shift)

        def visit(layer: int, hidden: Tensor) -> Tensor:
            if layer == edited_layer:
                hidden = hidden.flatten(0, 1).index_put((rows.to(hidden.device),), values.to(hidden)).view(hidden.shape)
            if layer in reads:
                slots, at = reads[layer]
                self._add(slots, network.rows(hidden, at))
            return hidden

        trial, offset = unrolled(items.n_scored[trials.item])
        token = items.first_scored[trials.item][trial] + offset
        kept, row = np.unique(row_of[shift[trial] + items.predictor[token]], return_inverse=True)
        facts = np.stack([row, items.target[token], self._first_scored[trials.number][trial] + offset])
        predicting, targets, slots = network.tensor(facts)
        # No block runs below the edit. Positions, masks, the final norm and the head remain the model's own work.
        skipping = standing_in(list(network.blocks)[:edited_layer], bypass) if bypass else nullcontext()
        with skipping, network.visiting({*reads, edited_layer}, visit):
            logits = network.logits(step.inputs, network.tensor(kept))
        self._log_p[slots] = logits[predicting, targets] - logits.logsumexp(dim=-1)[predicting]

    def outcomes(self) -> list[Outcomes]:
        """Wait for the device, and return each group's outcomes."""
        items, trials, log_p = self.items, self.trials, self._log_p.cpu()
        refuse_nan(log_p)
        most = items.n_candidates.max()
        trial, offset = unrolled(self._n_scored)
        slots = trial * most + items.candidate[items.first_scored[trials.item][trial] + offset]
        empty = np.where(np.arange(most) < items.n_candidates[trials.item, None], 0, -np.inf).astype(np.float32)
        scores = torch.from_numpy(empty).flatten().index_add_(0, torch.from_numpy(slots), log_p).view(-1, most)
        sums = torch.empty(0, 0) if self._sums is None else self._sums.cpu()
        means = sums / torch.from_numpy(items.n_probed[trials.item].repeat(self._n_read))[:, None]
        shapes = [(len(group.items), len(group.read)) for group in self.groups]
        parts = zip(shapes, scores.split([n for n, _ in shapes]), means.split([n * k for n, k in shapes]), strict=True)
        return [Outcomes(found, states.view(*shape, sums.shape[1])) for shape, found, states in parts]

    def _edited(self, step: Pass, layer: int) -> Tensor:
        """The states [copies, width] with which the pass goes on from the edited layer."""
        items, trials = self.items, step.trials
        trial, offset = unrolled(trials.n_copies(items))
        length = (trials.stop - trials.start)[trial]
        own, given = items.first_node[trials.item] + trials.start, items.first_node[trials.donor] + trials.donor_start
        states = step.clean.at(np.where(offset < length, given[trial], own[trial]) + offset, layer)
        # One upload serves all groups, whose tokens then lie side by side.
        edited = np.flatnonzero(offset < length)
        edited = edited[trials.group[trial[edited]].argsort(kind="stable")]
        facts = self.network.tensor(np.stack([edited, trials.place[trial[edited]], offset[edited], length[edited]]))
        groups, counts = np.unique(trials.group[trial[edited]], return_counts=True)
        for group, (at, *tokens) in zip(groups, facts.split(counts.tolist(), dim=1), strict=True):
            if callable(change := self.groups[group].change):
                states.index_copy_(0, at, change(states.index_select(0, at), EditedTokens(*tokens)))
        return states

    def _reads(self, step: Pass, edited_layer: int, row_of: Ints, shift: Ints) -> dict[int, Tensor]:
        """Add up the probed states before or below the edit. For the others, return by layer their slots and rows."""
        items, trials, later = self.items, step.trials, {}
        read_as = self._read_as[trials.group]
        for layer in np.flatnonzero((read_as >= 0).any(axis=0)).tolist():
            trial, offset = unrolled(items.n_probed[trials.item] * (read_as[:, layer] >= 0))
            item, slots = trials.item[trial], self._first_read[trials.number[trial]] + read_as[trial, layer]
            position = items.probed_start[item] + offset
            changed = (position >= trials.start[trial]) & (layer >= edited_layer)
            if not changed.all():
                nodes = items.first_node[item] + position
                self._add(self.network.tensor(slots[~changed]), step.clean.at(nodes[~changed], layer))
            if changed.any():
                rows = row_of[(shift[trial] + position)[changed]]
                later[layer] = self.network.tensor(np.stack([slots[changed], rows]))
        return later

    def _add(self, slots: Tensor, states: Tensor) -> None:
        if self._sums is None:  # a layer's width need not be the config's
            self._sums = states.new_zeros(self._n_read.sum(), states.shape[1])
        self._sums.index_add_(0, slots, states)
