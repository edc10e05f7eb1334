"""`probes.compare` on planted arrays, and how often its verdicts and intervals are wrong."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from typing import Any

import pandas as pd

from benchmarks.audit.arrays import CEILINGS, FAMILIES, planted
from compose.verdicts import CLAIMS
from probes import compare

SEEDS = {200: 3, 400: 6, 500: 13, 2000: 3}
"""By number of items, the tasks of each type of target, with groups and without: 200 in a family."""

_TWICE = (500, 2)
"""At this size, the first few tasks of each kind are split in a second way too."""
_CELL = ["family", "items", "target", "grouped", "ceiling"]


def tasks(first_seed: int) -> Iterator[dict[str, Any]]:
    """List the tasks, in an order of which any beginning covers all the families."""
    for number, (at, items), name in product(range(max(SEEDS.values())), enumerate(SEEDS), FAMILIES):
        for (kind, target), grouped in product(enumerate(FAMILIES[name].targets), (False, True)):
            if number < SEEDS[items]:
                cell = dict(
                    zip(_CELL, (name, items, target, grouped, CEILINGS[(at + kind + grouped) % 3]), strict=True)
                )
                yield cell | {
                    "seed": first_seed + 4 * number + kind,
                    "twice": items == _TWICE[0] and number < _TWICE[1],
                }


def trial(task: dict[str, Any]) -> dict[str, Any]:
    """Add a task's verdict, and the bits of the comparison that its family is about."""
    family = FAMILIES[task["family"]]
    arrays = planted(family, *(task[key] for key in _CELL[1:]), task["seed"])
    found = compare(**arrays, seed=task["seed"])
    bits = found.beyond_baselines if family.truth in ("nothing", "words") else found.beyond_outputs
    again = compare(**arrays, seed=task["seed"] + 1).verdict if task["twice"] else None
    return task | {"verdict": found.verdict, "again": again} | (asdict(bits) if bits else {})


def rates(trials: pd.DataFrame) -> pd.DataFrame:
    """Count by family the verdicts of `beyond_outputs` where something is hidden, and otherwise the false claims.

    An interval covers if it holds the mean estimate of the other tasks of its kind, which is what these readers get.
    """
    cells = trials.groupby(_CELL)["value"]
    expected = (cells.transform("sum") - trials["value"]) / (cells.transform("count") - 1)
    counted = [FAMILIES[name].false or ("beyond_outputs",) for name in trials["family"]]
    trials = trials.assign(
        hit=[verdict in codes for verdict, codes in zip(trials["verdict"], counted, strict=True)],
        denied=trials["verdict"]
        .isin(["only_words", "in_outputs"])
        .where([not FAMILIES[name].false for name in trials["family"]]),
        covers=expected.between(trials["low"], trials["high"]).where(expected.notna() & (trials["items"] >= 500)),
        opposite=trials.dropna(subset="again").apply(lambda row: _are_opposite(row["verdict"], row["again"]), axis=1),
    )
    by_size = trials.groupby(["family", "items"], sort=False)["hit"].agg(_share).unstack(sort=False)
    by_family = trials.groupby("family", sort=False)
    return by_size.assign(**{name: by_family[name].agg(_share) for name in ("denied", "covers", "opposite")})


def _are_opposite(*verdicts: str) -> bool:
    return {"in_outputs", "beyond_outputs"} == set(verdicts) or (
        "only_words" in verdicts and not set(CLAIMS).isdisjoint(verdicts)
    )


def _share(flags: pd.Series) -> str:
    return f"{flags.sum():.0f}/{flags.count()}"
