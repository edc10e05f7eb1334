"""The work that stores one comparison, with whichever baselines that have states of their own are at hand."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightning.pytorch.loggers import Logger
from numpy.typing import NDArray

from compose.activations import Activations
from compose.job import Outcome, Work
from compose.results import StageResult
from compose.results.agreement import resting_on
from compose.storage import fingerprint
from compose.tasks import Task
from compose.verdicts.finding import FEWEST_ITEMS
from probes import baselines
from probes.conditional.comparison import compare

VERSION = 3
"""Raise this whenever the test or its views change, so that stored comparisons are made again."""


def design_of(task: Task) -> dict[str, Any]:
    """Give what a comparison needs to know of its task, beside the items."""
    spec = task.spec
    is_grouped, holds_out = bool(spec.group or spec.sets), bool(spec.hold_out)
    design = {"seed": task.seed, "grouped": is_grouped, "held_out": holds_out, "items": spec.compared_items}
    design |= {"spans": True} if spec.span and not is_grouped else {}
    return design | {"example_groups": sorted(map(str, task.example_groups))}


class ComparisonWork(Work, ABC):
    """A subclass says which `rows` are compared, and gives their `arrays`."""

    waits_for_lock = True
    logged_as = None

    own: Sequence[Activations]
    rivals: dict[str, Sequence[Activations]]
    """By method, the states of the untrained architecture and of other models. They may have been pruned."""
    demanded: Sequence[str] = ()
    """The rivals that the verdict waits for. Where their states are pruned, those are computed again."""
    design: dict[str, Any]
    rows: pd.DataFrame
    """The `item`, `split`, `group` and `label` of each row of the arrays."""

    @property
    @abstractmethod
    def made_from(self) -> dict[str, Any]:
        """All that shapes the result but for the rivals, and what it `lacks` and `lacks_outputs`."""

    @abstractmethod
    def arrays(self) -> dict[str, Any]:
        """Give the arguments of `compare`, but for the states and those that the design settles."""

    @abstractmethod
    def states(self, caches: Sequence[Activations]) -> NDArray:
        """Read [rows, layers, width], with the layers of one cache after those of another."""

    @cached_property
    def inputs(self) -> dict[str, Any]:
        made_from, stored = (
            self.made_from | {"design": self.design, "versions": [VERSION, baselines.VERSION]},
            self.stored,
        )
        known = {name: fingerprint(one.manifest.fingerprint for one in caches) for name, caches in self.rivals.items()}
        at_hand = {name: known[name] for name in known if name in self.demanded or self._are_whole(self.rivals[name])}
        if stored and stored.inputs == made_from | {"rivals": (met := stored.inputs["rivals"])}:
            is_behind = at_hand.keys() - met.keys() and (self.demanded or self._are_whole(self.own))
            if not is_behind and all(known.get(name, was) == was for name, was in met.items()):
                return stored.inputs
        return made_from | {"rivals": at_hand}

    @property
    def config(self) -> dict[str, Any]:
        return self.design | {"rivals": list(self.inputs["rivals"])}

    @property
    def pruned(self) -> list[Path]:
        """The caches without which some rival cannot be met."""
        needed = [*self.own, *(cache for caches in self.rivals.values() for cache in caches)]
        is_short = self.rivals.keys() - self.inputs["rivals"].keys()
        return [cache.folder for cache in needed if is_short and not self._are_whole([cache])]

    def prepare(self) -> None:
        for caches in [self.own, *map(self.rivals.__getitem__, self.inputs["rivals"])] if self._has_enough else ():
            for one in caches:
                one.check_whole()

    def assemble(self, logger: Logger | None) -> Outcome:
        rows, design = self.rows.reset_index(drop=True), self.design
        if not self._has_enough:
            return Outcome([], rows.drop_duplicates("item")[["item", "split", "group"]].assign(entropy=np.nan))
        arrays = self.arrays()
        arrays["baselines"] += [self.states(self.rivals[name]) for name in self.inputs["rivals"]]
        found = compare(
            states=self.states(self.own),
            groups=rows["group"] if design["grouped"] else None,
            spans_of=rows["group"] if design.get("spans") else None,
            held_out=rows["split"] == "test" if design["held_out"] else None,
            seed=design["seed"],
            max_items=design["items"],
            **arrays,
        ).items
        about = rows.loc[found["row"], ["item", "split", "label", *["group"] * design["grouped"]]]
        return Outcome([], found.drop(columns="row").assign(**about.reset_index(drop=True)))

    def resting_on(self, results: Sequence[StageResult]) -> dict[str, Any]:
        """Give the entry of the inputs that ties the comparison to these results."""
        return {"rests_on": {k: v for one in results for k, v in resting_on(self.folder, one)["rests_on"].items()}}

    @property
    def _has_enough(self) -> bool:
        """With fewer items no state is read, so none is computed again."""
        return self.rows["item"].nunique() >= FEWEST_ITEMS

    def _are_whole(self, caches: Sequence[Activations]) -> bool:
        return not self._has_enough or all(one.is_whole for one in caches)
