"""`probes.compare`: the test behind every verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from compose.errors import ComposeError
from compose.tasks.sampling import COMPARED_ITEMS, comparison_costs, spread_sample
from compose.verdicts.finding import FEWEST_GROUPS, FEWEST_ITEMS, FEWEST_RARE, Finding
from probes.conditional import inputs
from probes.conditional.folds import Folds, near_duplicates
from probes.conditional.imitation import imitations
from probes.conditional.readers import averaged, read, read_each
from probes.conditional.stacks import stacked
from probes.conditional.targets import RidgeTarget
from probes.conditional.text import text_features
from probes.conditional.views import WIDEST_CROSSED, View, standardised

_MOST_LONELY = 0.25


def compare(
    labels: Any,
    states: Any,
    *,
    texts: Sequence[str] | None = None,
    outputs: Sequence[Any] | None = None,
    baselines: Sequence[Any] | None = None,
    groups: Any = None,
    seed: int = 0,
    options_of: Any = None,
    spans_of: Any = None,
    held_out: Any = None,
    crossed_with: Any = None,
    lookup: Any = None,
    max_items: int = COMPARED_ITEMS,
) -> Finding:
    """Measure how many bits an item hidden states add to baselines, and to those and the model's outputs.

    Every argument has a row for each label, as an array or a tensor. Give `texts` or `baselines`, or both.

    Args:
        labels: Classes, or numbers as floats.
        states: [rows, width] or [rows, layers, width].
        texts: Their words, characters and order are baselines.
        outputs: Arrays [rows, width] of what the model gives out, such as its scores under each prompt template.
        baselines: Arrays [rows, width] of other features, such as input embeddings or an untrained model's states.
        groups: Rows of one group are never on two sides of a split. By default, rows with similar states are a group.
        seed: Decides the sample and the folds.
        options_of: Rows with the same value are one item's options, and the label marks the right one.
        spans_of: Without `groups`, rows with the same value are spans of one text, and are clustered as one.
        held_out: Marks the rows to test, which no reader is then fitted on. By default every row is tested once.
        crossed_with: A few kinds of row, such as active and passive, for each of which the baselines get weights.
        lookup: The usual label of the rows with the same value is a baseline, which is never crossed with another.
        max_items: More items are sampled, across as many groups as possible.
    """
    labels = inputs.column(labels, "labels")
    n, random = len(labels), np.random.default_rng(seed)
    states = inputs.numbers(states, "states", n)
    baselines, outputs = inputs.arrays(baselines, "baselines", n), inputs.arrays(outputs, "outputs", n)
    named = {
        "texts": texts,
        "groups": spans_of if groups is None else groups,
        "held_out": held_out,
        "crossed_with": crossed_with,
        "lookup": lookup,
    }
    given = {name: inputs.column(values, name, n) for name, values in named.items() if values is not None}
    if states.ndim > 3:
        raise ComposeError(f"`states` has the shape {states.shape}. Give [rows, width] or [rows, layers, width].")
    if texts is None and not baselines:
        raise ComposeError("there is nothing to compare the states with. Give `texts` or `baselines`.")
    if held_out is not None and not np.isin(given["held_out"], (0, 1)).all():
        raise ComposeError("`held_out` says of each row whether it is tested. Give True or False.")

    if options_of is None:
        by_item = list(np.arange(n)[:, None])
    else:
        by_item = inputs.option_rows(labels, inputs.column(options_of, "options_of", n), random)
    first, sizes = np.array([rows.min() for rows in by_item]), np.array(list(map(len, by_item)))
    group = pd.factorize(given["groups"])[0][first] if "groups" in given else first
    tested = given["held_out"][first].astype(bool) if "held_out" in given else None
    kept = spread_sample(group, comparison_costs(sizes), max_items, seed, tested)
    by_item = [by_item[at] for at in np.flatnonzero(kept)]
    first, group, tested, rows = first[kept], group[kept], None if tested is None else tested[kept], np.hstack(by_item)
    if options_of is not None:
        target = RidgeTarget(np.array([labels[own].argmax() for own in by_item]), sizes[kept])
    elif (y := inputs.targets(labels)[rows]).dtype.kind == "f":
        target = RidgeTarget(ndtri(rankdata(y) / (len(y) + 1)))  # or a few extreme numbers would decide every fit
    else:
        target = RidgeTarget(np.unique(y, return_inverse=True)[1])

    layers = list(map(standardised, states[rows].swapaxes(0, 1) if states.ndim == 3 else [states.reshape(n, -1)[rows]]))
    if groups is None and len(first) >= FEWEST_ITEMS:
        own, means = np.unique(group, return_inverse=True)[1], target.apart_from_classes(np.hstack(layers))
        if spans_of is None:
            group = near_duplicates(means)
        elif own.max() >= FEWEST_GROUPS:
            group = near_duplicates(pd.DataFrame(means).groupby(own).mean().to_numpy())[own]
    table = pd.DataFrame({"row": first, "group": group, "entropy": target.entropy})
    if _are_enough(target, group, tested):
        counted = (
            [] if texts is None else text_features(list(map(str, given["texts"][rows])), group.repeat(sizes[kept]))
        )
        levels = pd.factorize(given["crossed_with"][first])[0] if "crossed_with" in given else None
        lower = {"beyond_baselines": _Views.of([x[rows] for x in baselines], target, counted, levels)}
        if outputs:
            said = [one for x in outputs for one in (x[rows], *target.answers(x[rows]))]
            lower["beyond_outputs"] = _Views.of(said, target)
        looked_up = [_indicators(given["lookup"][rows])] if "lookup" in given else []
        folds = Folds.dealt(group, target.strata, tested, target.owners, random)
        table = table.assign(**_added_bits(layers, lower, looked_up, target, group, folds))
    names = ("the words",) * (texts is not None) + ("the baselines",) * bool(baselines)
    return Finding(table if tested is None else table[tested].reset_index(drop=True), names)


def _indicators(values: NDArray) -> NDArray:
    return pd.get_dummies(pd.factorize(values)[0], dtype=np.float32).to_numpy()


def _are_enough(target: RidgeTarget, groups: NDArray, tested: NDArray | None) -> bool:
    """Say whether the items that are tested, and those that are learnt from, are enough for the error rate to hold."""
    for side in [slice(None)] if tested is None else [tested, ~tested]:
        labels, names = target.labels[side], groups[side]
        if len(labels) < FEWEST_ITEMS:
            return False
        values, counts = np.unique(labels, return_counts=True)
        rare = names[labels != values[counts.argmax()]] if target.options is None else names
        if len(rare) < FEWEST_RARE or len(set(names)) < FEWEST_GROUPS:
            return False
        # No reader learns a class of one or two groups, whatever the states hold.
        is_lonely = pd.Series(names).groupby(labels).transform("nunique").to_numpy() < 3
        if (
            target.options is None
            and not target.is_number
            and np.average(is_lonely, weights=target.entropy[side]) > _MOST_LONELY
        ):
            return False
    return True


@dataclass(frozen=True)
class _Views:
    """The baselines, or the outputs."""

    linear: list[View]
    arrays: list[NDArray]

    @classmethod
    def of(
        cls, arrays: list[NDArray], target: RidgeTarget, counted: Sequence[NDArray] = (), levels: NDArray | None = None
    ) -> "_Views":
        views = [View.of(target.cases(x)) for x in (*map(standardised, arrays), *counted)]
        if levels is not None and levels.max():
            views += [
                view.crossed(levels[target.owners])
                for view in views[: len(arrays) + 1]
                if view.width * (levels.max() + 1) <= WIDEST_CROSSED
            ]
        return cls(views, arrays)


def _added_bits(
    layers: list[NDArray],
    lower: dict[str, _Views],
    looked_up: list[NDArray],
    target: RidgeTarget,
    groups: NDArray,
    folds: Folds,
) -> dict[str, NDArray]:
    """Count the bits [items] that the states save. Each of the `lower` views comes on top of those before it."""
    values, found = target.values, {}
    probe = averaged(read_each((View.of(target.cases(x)) for x in layers), values, folds), values, folds)
    views, arrays = list[View](), list[NDArray]()
    scores = [folds.unseen(read(View.of(target.cases(x)), values, folds)) for x in looked_up]
    for name, more in lower.items():
        views, arrays = views + more.linear, arrays + more.arrays
        scores += map(folds.unseen, read_each(more.linear, values, folds, screened=True))
        if name == "beyond_baselines":
            found["baselines_right"] = stacked(scores, target, folds)[1]
        both = imitations(probe, views, arrays, target, groups[target.owners], folds)
        for column, imitated in zip((name, f"{name}_half"), both, strict=True):
            without = [*scores, *map(folds.unseen, imitated)]
            with_states = [*without, folds.unseen(probe)]
            found[column] = stacked(without, target, folds)[0] - stacked(with_states, target, folds)[0]
    return found
