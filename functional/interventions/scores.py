"""Each effect beside its control, with paired intervals over groups.

A slope is the least-squares change of the margin for a unit of strength, in standard deviations of the unedited margin,
and `movement` is the same over absolute changes. A random direction has no right way round, so its effect counts as if
it always pointed the right way. With more than two classes, the margin is against a random rival, and AUROC is the mean
of each class against the rest. A metric also comes with `_control`, and with `_excess` for its paired difference from
that. The slice `interval=corrected` holds the verdict's intervals.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compose.results import Score
from compose.statistics import Estimate, estimate, mean_estimate, ratio_estimate
from compose.verdicts.use import CORRECTED, VIEW, is_judged

_SMALLEST_GAP = 0.1
"""Pairs whose margins differ by no more than this many standard deviations have next to nothing to recover."""


@dataclass(frozen=True)
class _Sample:
    """The edited test items. Every array has a row for each of them."""

    names: pd.Index
    labels: NDArray
    groups: NDArray
    margin: NDArray
    logits: NDArray
    """[items, classes], unedited."""
    unit: float
    """The standard deviation of the unedited margin."""

    @classmethod
    def of(cls, clean: pd.DataFrame) -> "_Sample":
        labels, groups, margin = (clean[name].to_numpy() for name in ("label", "group", "margin"))
        logits, unit = _logits(clean), margin.std()
        if "rival" in clean:
            # As with two classes, a liking for one class in all items is no part of the spread.
            mean = logits.mean(axis=0)
            unit = np.sqrt(np.mean((margin - mean[labels] + mean[clean["rival"]]) ** 2))
        return cls(pd.Index(clean["item"]), labels, groups, margin, logits, float(unit))

    def column(self, rows: pd.DataFrame, name: str) -> NDArray:
        return rows.set_index("item")[name].reindex(self.names).to_numpy()

    def margins(self, rows: pd.DataFrame) -> NDArray:
        """[items, strengths, controls], both ascending."""
        return self._arranged(rows, rows["margin"].to_numpy())

    def answers(self, rows: pd.DataFrame) -> NDArray:
        """The logits [items, strengths, controls, classes]."""
        return self._arranged(rows, _logits(rows))

    def auroc(self, logits: Sequence[NDArray], weights: Sequence[float] = (1,), level: float = 0.95) -> Estimate:
        return estimate("auroc", self.labels, self.groups, logits, weights, level)

    def _arranged(self, rows: pd.DataFrame, values: NDArray) -> NDArray:
        strength, control = (np.unique(rows[name], return_inverse=True)[1] for name in ("strength", "control"))
        grid = np.full((len(self.names), strength.max() + 1, control.max() + 1, *values.shape[1:]), np.nan)
        grid[self.names.get_indexer(rows["item"]), strength, control] = values
        return grid


def _logits(rows: pd.DataFrame) -> NDArray:
    """[rows, classes], from either table. Of two classes, only the difference is stored."""
    name = next(name for name in ("scores", "logits", "margin", "logit") if name in rows)
    values = np.array(rows[name].tolist())
    return values if values.ndim == 2 else np.stack([np.zeros_like(values), values], axis=1)


Measured = tuple[str, str, Estimate, int]
"""Slice, metric, estimate, and the number of items."""


def intervention_scores(margins: pd.DataFrame, readings: pd.DataFrame, prompt: str, depth: int) -> list[Score]:
    """Compute all of the stage's scores from its two tables alone. `depth` is the model's number of blocks."""
    clean = margins[margins["method"] == "unedited"]
    sample = _Sample.of(clean)
    scores = []

    def add(method: str, layer: int | None, measured: Sequence[Measured]) -> None:
        for part, metric, found, n in measured:
            if isfinite(found.value):
                scores.append(Score(VIEW, method, metric, found.value, n, prompt, layer, part, found.low, found.high))

    n = len(clean)
    add("unedited", None, [("", "auroc", sample.auroc([sample.logits]), n)])
    add("unedited", None, [("", "margin_std", Estimate(sample.unit), n)])
    add("unedited", None, [("", "n_layers", Estimate(depth), n)])
    edits = {(str(method), int(layer)): rows for (method, layer), rows in margins.groupby(["method", "layer"])}
    tests = [key for key in edits if key[0].startswith("erase") and is_judged(key[1], depth)]
    steered = [key for key in edits if key[0] in ("steer_probe", "steer_mean") and is_judged(key[1], depth)]
    # "Used" needs an erasure and a steering test to succeed together, so the larger family sets the correction.
    corrected = 1 - 0.05 / max(len(tests), len(steered), 1)
    for (method, layer), rows in edits.items():
        if method == "steer_random":
            continue
        if method.startswith("patch"):
            add(method, layer, list(_patching(sample, rows)))
            continue
        if method.startswith("steer"):
            controls = edits["steer_random", layer]
            add(method, layer, list(_by_strength(sample, rows, controls)))
            headline = partial(_slopes, sample, rows, controls)
        else:
            add(method, layer, [("", "auroc", sample.auroc([sample.answers(rows)[:, 0, 0]]), n)])
            headline = partial(_drops, sample, rows)
        add(method, layer, headline(0.95))
        if is_judged(layer, depth):
            add(method, layer, [(CORRECTED, *found[1:]) for found in headline(corrected)])
    for (method, layer, read_layer), rows in readings.groupby(["method", "layer", "read_layer"]):
        part = f"read_layer={read_layer}" if method.startswith("erase") else ""
        metric = "auroc" if method.startswith("probe") else "fresh_auroc"
        logits = _logits(rows.set_index("item").loc[sample.names])
        add(method, int(layer), [(part, metric, sample.auroc([logits]), n)])
    return scores


def _compared(
    part: str, metric: str, effect: NDArray, control: NDArray, measure: Callable[[NDArray], Estimate]
) -> list[Measured]:
    by_suffix = {"": effect, "_control": control, "_excess": effect - control}
    return [(part, metric + suffix, measure(values), len(effect)) for suffix, values in by_suffix.items()]


def _by_strength(sample: _Sample, rows: pd.DataFrame, controls: pd.DataFrame) -> Iterator[Measured]:
    before, steered, random = sample.margin[:, None], sample.margins(rows), sample.margins(controls)
    mean = partial(mean_estimate, groups=sample.groups)
    flipped = [
        sample.answers(table).argmax(-1) != sample.logits.argmax(-1)[:, None, None] for table in (rows, controls)
    ]
    for place, strength in enumerate(np.unique(rows["strength"])):
        part, edited, others = f"strength={strength:g}", steered[:, place], random[:, place]
        # A random direction has no right way round, so each counts as if it pointed the way of the strength.
        sizes = np.sign(strength) * np.abs(others - before).mean(axis=1)
        yield from _compared(part, "margin_change", (edited - before)[:, 0], sizes, mean)
        flips, random_flips = (flip[:, place].mean(axis=1) for flip in flipped)
        shares = {"": (flips, 0), "_control": (random_flips, 0), "_excess": (flips - random_flips, -1)}
        for suffix, (values, least) in shares.items():
            yield part, f"flip_share{suffix}", mean(values, bounds=(least, 1)), len(flips)


def _slopes(sample: _Sample, rows: pd.DataFrame, controls: pd.DataFrame, level: float) -> list[Measured]:
    """Standard deviations of the margin per unit of strength. In the slope, damage that both signs do alike
    cancels, and so do items that move opposite ways. In the movement nothing does."""
    if not sample.unit:
        return []
    strengths = np.unique(rows["strength"])
    weights = strengths / (strengths @ strengths * sample.unit)
    changes = [sample.margins(table) - sample.margin[:, None, None] for table in (rows, controls)]
    slope, random_slopes = (weights @ change for change in changes)
    movement, random_movements = (np.abs(weights) @ np.abs(change) for change in changes)
    mean = partial(mean_estimate, groups=sample.groups, level=level)
    return [
        *_compared("", "slope", slope[:, 0], np.abs(random_slopes).mean(axis=1), mean),
        *_compared("", "movement", movement[:, 0], random_movements.mean(axis=1), mean),
    ]


def _drops(sample: _Sample, rows: pd.DataFrame, level: float) -> list[Measured]:
    erased, *random = sample.answers(rows)[:, 0].swapaxes(0, 1)
    each, n = [1 / len(random)] * len(random), len(erased)
    return [
        ("", "auroc_drop", sample.auroc([sample.logits, erased], [1, -1], level), n),
        ("", "auroc_drop_control", sample.auroc([sample.logits, *random], [1, *(-w for w in each)], level), n),
        ("", "auroc_drop_excess", sample.auroc([erased, *random], [-1, *each], level), n),
    ]


def _patching(sample: _Sample, rows: pd.DataFrame) -> Iterator[Measured]:
    """The moves towards the partner's margin, as a share of the distances to it. It is between their two classes."""
    partner = sample.names.get_indexer(sample.column(rows[rows["control"] == 0], "donor"))
    paired, classes = partner >= 0, np.eye(sample.logits.shape[1])
    contrast = classes[sample.labels] - classes[sample.labels[partner]]
    gap = ((sample.logits[partner] - sample.logits) * contrast).sum(axis=1)
    kept = paired & (np.abs(gap) > _SMALLEST_GAP * sample.unit)
    yield "", "pairs_left_out", Estimate(float(paired.sum() - kept.sum())), int(paired.sum())
    if kept.any():
        changes = ((sample.answers(rows)[:, 0] - sample.logits[:, None]) * contrast[:, None]).sum(axis=2)
        moves = (changes * np.sign(gap)[:, None])[kept]
        share = partial(ratio_estimate, denominators=np.abs(gap[kept]), groups=sample.groups[kept])
        yield from _compared("", "recovered", moves[:, 0], moves[:, 1], share)
