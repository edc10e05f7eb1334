"""One reading of a model that serves all who ask: hidden states, token probabilities, scores and the lens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from compose.engine.device_copies import to_host
from compose.engine.endings import END, EndedSpan
from compose.engine.hooked import Found, HookedModel
from compose.engine.prefix_tree import Ints, ints, places_of
from compose.engine.steps import Progress, Reads, Span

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
        if not self.lensed:
            return found
        own, split = sum(map(len, self.scored)), self.split(last_layer)
        last, order = found.scored[own:, None], [*split.lens_layers, last_layer]
        lensed = torch.cat([found.lensed, last], dim=1) if split.lensed else last
        return Response(found.states, found.scored[:own], lensed[:, list(map(order.index, self.lens_layers))])


@dataclass(frozen=True)
class Response:
    """What a request gave, in float32 on the CPU."""

    states: Tensor
    """[means, layers, width]"""
    scored: Tensor
    """[tokens], those of the scored spans end to end."""
    lensed: Tensor
    """[tokens, lens layers], likewise."""


@dataclass(frozen=True)
class Served:
    """What one forward pass found. A request's reads are numbered token by token: pooled, scored and then lensed."""

    reads: Ints
    rows: Ints
    """Where each of `reads` lies in `found`."""
    found: Found
    pooled: Found
    """What the pooled spans read. It is `found`, unless they read a site."""


def gather(request: Request, passes: Iterable[Served], network: HookedModel, progress: Progress) -> Response:
    """Put together what the passes found. `progress` is told shares of the work, which add up to 1."""
    owners = torch.from_numpy(Reads(request.pooled).span) if request.owners is None else request.owners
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
    return Response(means, scored.values.cpu()[:, 0], lensed.values.cpu())


def head_rows(device_type: str) -> int:
    """Count the positions that the head takes at once on this type of device."""
    return _HEAD_ROWS.get(device_type, _ACCELERATOR_HEAD_ROWS)


def by_span(terms: Tensor, spans: Sequence[Span]) -> Sequence[Tensor]:
    """Cut what a response holds for some spans' tokens into each span's part."""
    return terms.split(list(map(len, spans))) if spans else ()


class _Scores:
    """The log-probabilities of some spans' tokens from some layers. They stay on the device until all are there."""

    def __init__(self, spans: Sequence[Span], layers: Sequence[int], start: int, network: HookedModel) -> None:
        self._layers, self._network = layers, network
        self._targets = ints(list(chain.from_iterable(span.read for span in spans)))
        ends = [span.end_score for span in spans if isinstance(span, EndedSpan)]
        self._end_scores = dict(zip(np.flatnonzero(self._targets == END).tolist(), ends, strict=True))
        self.values = torch.empty(len(self._targets), len(layers), device=network.device)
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
        ends = np.flatnonzero(self._targets[slots] == END)
        for end_score, alike in places_of(self._end_scores[slot] for slot in slots[ends].tolist()).items():
            found[tensor(ends[alike])] = end_score(log_p[tensor(rows[ends[alike]])])
        self.values[tensor(slots)] = found
