"""Reading a causal model's hidden states and its log-probabilities of the input's tokens in the same pass."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from compose.engine.prefix_tree import Ints, ints
from compose.engine.steps import Batching, Progress, Span, Step, add_states, owners_of
from compose.engine.transfer import to_host

# The head takes this many positions at once, or up to twice as many. A whole pass's logits can take gigabytes.
_HEAD_ROWS = 256


def covering(pooled: Span, scored: Span) -> Span:
    """Find the span of one text that holds both its pooled positions and those that predict its scored tokens."""
    if not len(scored):
        return pooled
    return Span(max(pooled.tokens, scored.tokens[:-1], key=len), min(pooled.start, scored.start - 1))


@torch.no_grad()
def states_and_token_scores(
    batching: Batching, pooled: Sequence[Span], layers: Sequence[int], scored: Sequence[Span], progress: Progress
) -> tuple[Tensor, Sequence[Tensor]]:
    """Compute the mean states [texts, layers, width], and for each text the log-probabilities [scored tokens]."""
    network, spans = batching.network, list(map(covering, pooled, scored))
    owners = owners_of(spans)
    positions = np.concatenate([np.arange(span.start, len(span.tokens)) for span in spans])
    is_pooled = _inside(pooled, owners.numpy(), positions)
    predicts = _inside(scored, owners.numpy(), positions + 1)
    slots = predicts.cumsum() - 1  # the scored tokens come in the order of the reads that predict them
    targets = ints([token for span in scored for token in span.tokens[span.start :]])
    values = torch.empty(len(targets), device=network.device)

    def read(step: Step) -> tuple[tuple[Ints, Ints], Tensor]:
        averaged, predicting = is_pooled[step.reads], predicts[step.reads]
        at, row = np.unique(step.at[averaged], return_inverse=True)
        nodes, node = np.unique(step.at[predicting], return_inverse=True)
        with network.reading_only(network.tensor(np.union1d(at, nodes))):
            states, output = network.states_and_output(step.inputs, network.tensor(at), layers)
        for some in np.array_split(np.arange(len(nodes)), max(1, len(nodes) // _HEAD_ROWS)) if len(nodes) else ():
            log_p = network.head(output, network.tensor(nodes[some])).log_softmax(dim=-1)
            here = (some[0] <= node) & (node <= some[-1])
            slot = slots[step.reads[predicting][here]]
            values[network.tensor(slot)] = log_p[network.tensor(node[here] - some[0]), network.tensor(targets[slot])]
        return (step.reads, row), states

    sums = torch.empty(0)
    for (reads, row), states in to_host(map(read, batching.steps(spans))):
        if not sums.numel():
            sums = torch.zeros(len(spans), *states.shape[1:])
        add_states(sums, owners[reads[is_pooled[reads]]], states, row)
        progress(len(spans) * len(reads) / len(owners))
    means = sums.div_(torch.tensor(list(map(len, pooled)))[:, None, None])
    return means, values.cpu().split(list(map(len, scored)))


def _inside(spans: Sequence[Span], owners: Ints, positions: Ints) -> np.ndarray:
    """Whether each position lies in its owner's span."""
    starts, stops = ints([span.start for span in spans]), ints([len(span.tokens) for span in spans])
    return (starts[owners] <= positions) & (positions < stops[owners])
