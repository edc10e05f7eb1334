"""Timing rivals fairly on a machine whose speed drifts: checked first, then in alternating runs.

The contenders take turns on the same items, and only ratios compare. Tokenising counts for everyone, and loading or
converting a model for nobody. Apart from the usual tool of one call, a peer that took over 1.3 times the fastest
peer's time is timed only once. Batch sizes are tried upwards until one is 10% slower.
"""

import gc
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import torch
from torch import Tensor

OURS = "Compose"
STOCK = "stock"
"""This is the name of the usual tool when it runs without our kernels."""
SCRIPT = "a script"
"""This is the usual tool of a race in which every run is a new process."""

Contender = Callable[[], Any]
Check = Callable[[Any, Any], float]
"""Takes our output and a peer's, gives their difference, and raises `Disagreement` if that is too large."""

_STILL_IN_THE_RACE = 1.3
"""After the first round, a peer is timed again only if it took at most this many times the fastest peer's time."""


class Disagreement(Exception):
    """A peer's values are not ours, so its time does not count."""


@dataclass(frozen=True)
class Outcome:
    """The times of everyone who did one piece of work."""

    work: str
    items: int
    usual: str
    """The tool that users would reach for."""
    seconds: dict[str, list[float]]
    """Each contender's times, round by round."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The peers that failed or disagreed, with the reason."""
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def fastest(self) -> str:
        return min(self.seconds.keys() - {OURS}, key=lambda name: median(self.ratios(name)))

    def ratios(self, peer: str) -> list[float]:
        """Divide a peer's time by ours in each round. One that ran only once is set against our median."""
        theirs, ours = self.seconds[peer], self.seconds[OURS]
        return [a / b for a, b in zip(theirs, ours if len(theirs) > 1 else [median(ours)], strict=False)]


def timed(contender: Contender) -> tuple[float, Any]:
    start = time.perf_counter()
    output = contender()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start, output


def race(
    work: str, items: int, usual: str, contenders: Mapping[str, Contender], check: Check, rounds: int, **facts: Any
) -> Outcome:
    """Time the contenders, of which ours is one. Every output of every peer is checked against ours."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    peers, left_out, differences = [name for name in contenders if name != OURS], {}, {}
    gc.freeze()  # or whoever set off the collector would pay for walking through all of the peers' imports
    if usual != SCRIPT:  # the peers have had their first run in the search for a batch size
        contenders[OURS]()
    for turn in range(rounds):
        spent, expected = timed(contenders[OURS])
        seconds[OURS].append(spent)
        for name in peers[:: -1 if turn % 2 else 1]:
            try:
                spent, output = timed(contenders[name])
                differences[name] = max(check(expected, output), differences.get(name, 0))
                seconds[name].append(spent)
            except Exception as error:  # each tool fails in its own way
                traceback.print_exc()
                left_out[name] = f"{type(error).__name__}: {error}"
                del seconds[name]
        if not (peers := [name for name in peers if name in seconds]):
            raise Disagreement(f"no peer gave Compose's values for the work '{work}': {left_out}")
        best = min(seconds[name][0] for name in peers)
        peers = [name for name in peers if name == usual != SCRIPT or seconds[name][0] <= _STILL_IN_THE_RACE * best]
    return Outcome(work, items, usual, seconds, left_out, facts | {"largest difference": differences})


def best_batch_size(run: Callable[[int], Any], sizes: Sequence[int]) -> int:
    """Try the ascending `sizes`, until one does not fit or is clearly slower than a smaller one."""
    seconds: dict[int, float] = {}
    for size in sizes:
        try:
            seconds[size] = timed(lambda: run(size))[0]  # noqa: B023
        except (torch.OutOfMemoryError, MemoryError):
            break
        if seconds[size] > 1.1 * min(seconds.values()):
            break
    print(f"  seconds by batch size: { {size: round(s, 2) for size, s in seconds.items()} }", file=sys.stderr)
    return min(seconds, key=seconds.__getitem__, default=sizes[0])


def relative_errors(ours: Tensor, theirs: Tensor) -> Tensor:
    """Compare scores [n], or vectors [..., width], each relative to its own size."""
    if ours.ndim == 1:  # a log-probability near zero has no size to speak of
        return (ours - theirs).abs() / theirs.abs().clamp(min=1)
    return (ours - theirs).norm(dim=-1) / theirs.norm(dim=-1)


def within(tolerance: float) -> Check:
    return lambda ours, theirs: agreed(float(relative_errors(ours, theirs).max()), tolerance)


def agreed(difference: float, tolerance: float) -> float:
    if not difference <= tolerance:
        raise Disagreement(f"the outputs differ by {difference:.2g}, which is over {tolerance:g}")
    return difference
