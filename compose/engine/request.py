"""One reading of a model that serves all who ask: hidden states, token probabilities, scores and the lens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from compose.engine.device_copies import to_host
from compose.engine.endings import END, EndedSpan
from compose.engine.hooked import Found, HookedModel
from compose.engine.prefix_tree import Ints, ints
from compose.engine.steps import Progress, Span, owners_of

# The most positions that the head takes at once. A whole pass's logits can take gigabytes, and on a CPU,
# memory for a large tensor is asked of the system anew each time, which costs a fifth of the product.
_HEAD_ROWS = {"cpu": 160}
_ACCELERATOR_HEAD_ROWS = 1024


@dataclass(frozen=True)
class Request:
    """All that is wanted of some texts. Whatever tokens its spans share are computed once."""

    pooled: Sequence[Span] = ()
    """Spans whose hidden states are averaged, as `Encoder.pooled` gives them."""
    layers: Sequence[int] = ()
    scored: Sequence[Span] = ()
    """Spans whose tokens get their log-probabilities, as `Encoder.scored`, `choices` and `answers` give them."""
    lensed: Sequence[Span] = ()
    """Spans whose tokens are scored from each of `lens_layers`. At the last layer, that is what `scored` gives."""
    lens_layers: Sequence[int] = ()
    owners: Tensor | None = None
    """For each token that `pooled` reads, the number of the mean that it goes into. By default that of its span."""
    site: str = ""
    """The submodule of each block that `pooled` reads, in place of the block's output."""

    @property
    def predicted(self) -> list[Span]:
        """The spans that need the model's head."""
        return [*self.scored, *self.lensed]

    @property
    def visited(self) -> set[int]:
        """The layers whose states are needed."""
        return {*(self.layers if self.pooled else ()), *(self.lens_layers if self.lensed else ())}

    def split(self, last_layer: int) -> "Request":
        """Ask for the lens's last layer as plain scores, which every model gives, and which share the head's work."""
        earlier = [layer for layer in self.lens_layers if layer != last_layer]
        return replace(self, scored=self.predicted, lensed=self.lensed if earlier else (), lens_layers=earlier)

    def joined(self, found: "Response", last_layer: int) -> "Response":
        """Turn the response to `split` into that to this request."""
        lensed = [terms[:, None] for terms in found.scored[len(self.scored) :]]
        if found.lensed:
            lensed = [torch.cat(pair, dim=1) for pair in zip(found.lensed, lensed, strict=True)]
        order = [*self.split(last_layer).lens_layers, last_layer]
        if order != list(self.lens_layers):
            lensed = [terms[:, list(map(order.index, self.lens_layers))] for terms in lensed]
        return Response(found.states, found.scored[: len(self.scored)], lensed)


@dataclass(frozen=True)
class Response:
    """What a request gave, in float32 on the CPU."""

    states: Tensor
    """[means, layers, width]"""
    scored: Sequence[Tensor]
    """For each scored span, [tokens]."""
    lensed: Sequence[Tensor]
    """For each lensed span, [tokens, lens layers]."""


@dataclass(frozen=True)
class Served:
    """What one forward pass found. A request's reads are numbered token by token: pooled, scored and then lensed."""

    reads: Ints
    rows: Ints
    """Where each of `reads` lies in `found`."""
    found: Found
    pooled: Found
    """What the pooled spans read. It is `found`, unless they read a site."""


@torch.no_grad()
def gather(request: Request, passes: Iterable[Served], network: HookedModel, progress: Progress) -> Response:
    """Put together what the passes found. `progress` is told shares of the work, which add up to 1."""
    owners = owners_of(request.pooled) if request.owners is None else request.owners
    counts = owners.bincount()
    scored = _Scores(request.scored, [network.n_layers], len(owners), network)
    lensed = _Scores(request.lensed, request.lens_layers, scored.stop, network)

    def read(served: Served) -> tuple[tuple[Ints, Ints, int], Tensor]:
        scored.take(served)
        lensed.take(served)
        pooled = served.reads < len(owners)
        distinct, row = np.unique(served.rows[pooled], return_inverse=True)
        states = served.pooled.stacked(request.layers, network.tensor(distinct)) if len(row) else torch.empty(0)
        return (served.reads[pooled], row, len(served.reads)), states

    sums = torch.zeros(len(counts), len(request.layers), 0)
    for (reads, row, count), states in to_host(map(read, passes)):
        if len(reads):
            sums = sums if sums.numel() else torch.zeros(len(sums), *states.shape[1:])
            # A shared node is read by every span below it, so copy it out a bounded number of times at once.
            for owner, some in zip(owners[reads].split(1024), torch.from_numpy(row).split(1024), strict=True):
                sums.index_add_(0, owner, states[some])
        progress(count / lensed.stop)
    if not lensed.stop:
        progress(1)
    means = sums.div_(counts[:, None, None])
    return Response(means, [terms[:, 0] for terms in scored.by_span()], lensed.by_span())


def head_rows(device_type: str) -> int:
    """Count the positions that the head takes at once on this type of device."""
    return _HEAD_ROWS.get(device_type, _ACCELERATOR_HEAD_ROWS)


def by_context(terms: Sequence[Tensor], candidates: Sequence[Sequence[str]]) -> list[Tensor]:
    """Sum each candidate's [tokens, layers], and return each context's [layers, candidates]."""
    if not terms:
        return []
    sums = torch.stack([of_span.sum(dim=0) for of_span in terms])
    return [scores.T for scores in sums.split(list(map(len, candidates)))]


class _Scores:
    """The log-probabilities of some spans' tokens from some layers. They stay on the device until all are there."""

    def __init__(self, spans: Sequence[Span], layers: Sequence[int], start: int, network: HookedModel) -> None:
        self._layers, self._network, self._lengths = layers, network, list(map(len, spans))
        self._targets = ints([token for span in spans for token in span.read])
        lasts = (np.cumsum(self._lengths) - 1).tolist()
        self._ended = {last: span for last, span in zip(lasts, spans, strict=True) if isinstance(span, EndedSpan)}
        self._values = torch.empty(len(self._targets), len(layers), device=network.device)
        self.start, self.stop = start, start + len(self._targets)

    def take(self, served: Served) -> None:
        mine = (self.start <= served.reads) & (served.reads < self.stop)
        if not mine.any():
            return
        network, slots = self._network, served.reads[mine] - self.start
        distinct, row = np.unique(served.rows[mine], return_inverse=True)
        limit = head_rows(network.device.type)
        for some in np.array_split(np.arange(len(distinct)), -(-len(distinct) // max(1, limit // len(self._layers)))):
            here = (some[0] <= row) & (row <= some[-1])
            logits = network.lens_logits(served.found, self._layers, network.tensor(distinct[some]))
            self._keep(logits, row[here] - some[0], slots[here])

    def _keep(self, logits: Tensor, rows: Ints, slots: Ints) -> None:
        """Store the targets' log-probabilities from logits [rows, layers, vocabulary]."""
        tensor, log_p = self._network.tensor, torch.log_softmax(logits, -1, out=logits if logits.is_cpu else None)
        found = log_p[tensor(rows), :, tensor(self._targets[slots])]
        for place in np.flatnonzero(self._targets[slots] == END).tolist():
            found[place] = self._ended[slots[place]].end_score(log_p[int(rows[place])])
        self._values[tensor(slots)] = found

    def by_span(self) -> Sequence[Tensor]:
        return self._values.cpu().split(self._lengths) if self._lengths else []
