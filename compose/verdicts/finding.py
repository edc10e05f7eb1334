"""From the bits that the states add to each item, to intervals, a verdict and its sentence."""

from dataclasses import dataclass, field
from functools import cached_property
from math import ceil, log

import numpy as np
import pandas as pd

from compose.statistics import Estimate, mean_estimate

CODES = {
    "only_words": "nothing beyond the words",
    "beyond_words": "beyond the words",
    "in_outputs": "in its outputs",
    "beyond_outputs": "beyond its outputs",
    "cannot_tell": "cannot tell",
}
"""Each verdict, in a few words."""
CLAIMS = ("beyond_words", "in_outputs", "beyond_outputs")
"""The verdicts which say that the states add to the baselines."""
SOMETHING, NOTHING_MUCH = 0.01, 0.05
"""Shares of the label's entropy. An interval must lie above the first, or below the second."""
FEWEST_ITEMS, FEWEST_GROUPS, FEWEST_RARE = 100, 10, 10
"""With fewer, no bits are measured."""
FEWEST_FOR_VERDICT = 400
"""With fewer items, readers learn too little for the error rates to hold."""

# These were fixed on planted tasks.
_WIDENING, _LEAST_REACH = 1.15, 3.0
"""The folds share training items, which resampling the tested ones does not see. Least reach is in bits in all."""
_USUAL_LEARNING, _STILL_LEARNING = 0.3, 3.0


@dataclass(frozen=True)
class Finding:
    """What the states add to the baselines, and to those and the outputs together."""

    items: pd.DataFrame = field(repr=False)
    """A row for each tested item, with its `group`, its label's share of the `entropy`, and the bits that the states
    add: `beyond_baselines` and, if there were outputs, `beyond_outputs`. With too few items there are no bits."""
    baselines: tuple[str, ...] = ("the baselines",)
    """The names of what the states were compared with."""
    outputs: str = "the model's outputs"
    lacks: tuple[str, ...] = ()
    """Baselines that are missing. The states are then not said to add anything."""
    lacks_outputs: tuple[str, ...] = ()
    """Outputs that are missing. The states are then not said to add to the outputs."""
    level: float = 0.95

    @cached_property
    def entropy(self) -> float:
        """The bits an item that there are to know."""
        return float(self.items["entropy"].mean())

    @cached_property
    def beyond_baselines(self) -> Estimate | None:
        """The bits an item that the states add to the baselines, with `value`, `low` and `high`."""
        return self._estimate("beyond_baselines")

    @cached_property
    def beyond_outputs(self) -> Estimate | None:
        """The bits an item that they add to the baselines and the outputs together, if there were outputs."""
        return self._estimate("beyond_outputs")

    @cached_property
    def baselines_accuracy(self) -> Estimate | None:
        """The share of the items that the baselines' own readers get right. Numbers have none."""
        right = self.items.get("baselines_right")
        return None if right is None or right.isna().any() else mean_estimate(right.astype(bool), self.items["group"])

    @property
    def adds(self) -> bool:
        """Whether the states surely add to those baselines that are there."""
        return self._is_something(self.beyond_baselines)

    @property
    def waits_for_outputs(self) -> bool:
        """Whether the states surely add to those outputs that are there, but some are missing."""
        return self.adds and self._is_something(self.beyond_outputs) and bool(self.lacks_outputs)

    @property
    def verdict(self) -> str:
        """`only_words`, `beyond_words`, `in_outputs`, `beyond_outputs` or `cannot_tell`."""
        if not self.adds:
            return "only_words" if self._is_little(self.beyond_baselines) else "cannot_tell"
        if self.lacks:
            return "cannot_tell"
        if self._is_something(self.beyond_outputs):
            return "beyond_words" if self.lacks_outputs else "beyond_outputs"
        return "in_outputs" if self._is_little(self.beyond_outputs) else "beyond_words"

    @property
    def sentence(self) -> str:
        """The verdict in one sentence, which names what the states were compared with."""
        words, outputs, baselines = self.beyond_baselines, self.beyond_outputs, listed(self.baselines)
        if words is None:
            return f"There are too few items to tell whether the states add to {baselines}."
        match self.verdict:
            case "only_words":
                return f"The states add next to nothing to {baselines}: {_bits(words)}."
            case "cannot_tell" if self.adds:
                return f"The states add {_bits(words)} to {baselines}, but have yet to meet {listed(self.lacks)}."
            case "cannot_tell" if self._are_few:
                return f"There are too few items to trust the {_bits(words)} that the states add to {baselines}."
            case "cannot_tell":
                return f"The data cannot tell whether the states add to {baselines}: {_bits(words)}."
            case "beyond_outputs" if outputs:
                return f"The states add {_bits(outputs)} to {listed((*self.baselines, self.outputs))} together."
            case "in_outputs":
                return f"The states add {_bits(words)} to {baselines}, but next to nothing more to {self.outputs}."
        rest = f"whether they add to {self.outputs} is open" if outputs else f"{self.outputs} were not compared"
        return f"The states add {_bits(words)} to {baselines}; {rest}."

    @property
    def next_step(self) -> str:
        """What would settle the question. It is empty if that is settled."""
        if self.verdict not in ("cannot_tell", "beyond_words"):
            return ""
        if self._are_few:
            return (
                f"A verdict needs {FEWEST_FOR_VERDICT} tested items in {FEWEST_GROUPS} groups, with each class in "
                "several groups. Add rows, or raise any limit and `compared_items`."
            )
        if self.adds and (missing := self.lacks or self.lacks_outputs * self.waits_for_outputs):
            return f"Run the study with its default settings, which adds {listed(missing)}."
        if (open_one := self.beyond_outputs if self.adds else self.beyond_baselines) is None:
            asking = "give the task `prompts` and run the stage `logprob`"
            return f"Compare {self.outputs} too, if the model gives any: for labels, {asking}."
        return f"{self._items_needed(open_one)} Add rows of new groups, or raise any limit and `compared_items`."

    @property
    def _are_few(self) -> bool:
        return self.beyond_baselines is None or len(self.items) < FEWEST_FOR_VERDICT

    def _is_something(self, bits: Estimate | None) -> bool:
        return bits is not None and not self._are_few and bits.above(SOMETHING * self.entropy)

    def _is_little(self, bits: Estimate | None) -> bool:
        """States that surely do harm show that the fit has failed, and not that they hold little."""
        if bits is None or self._are_few or bits.below(-SOMETHING * self.entropy):
            return False
        return bits.below(NOTHING_MUCH * self.entropy)

    def _items_needed(self, found: Estimate) -> str:
        """This supposes that the estimate stays where it is, and that its interval shrinks with the root."""
        if found.low is None or found.high is None:
            return "More independent items may settle it."
        below = (found.value - found.low, found.value - SOMETHING * self.entropy)
        above = (found.high - found.value, NOTHING_MUCH * self.entropy - found.value)
        times = min(((reach / room) ** 2 for reach, room in (below, above) if room > 0), default=1.0)
        return f"About {max(2, ceil(times))} times as many independent items should settle it."

    def _estimate(self, column: str) -> Estimate | None:
        if column not in self.items:
            return None
        bits = self.items[column].to_numpy()
        found = mean_estimate(bits, self.items["group"], self.level)
        if found.high is None:
            return found
        reach = max(_WIDENING * (found.high - found.value), _LEAST_REACH / len(bits))
        # A gain's variance grows with the gain, so the interval is symmetric in its root, and leans upwards.
        size = max(found.value, float(np.mean(bits**2)) * log(2) / 2, 1e-12)
        lean, gain = min(reach**2 / (4 * size), reach / 2), max(found.value, 0.0)
        # Where half as many items left the baselines much further behind, more might have closed the gap.
        shrunk = float(self.items[f"{column}_half"].mean()) - found.value
        unlearnt = _STILL_LEARNING * max(0.0, shrunk - _USUAL_LEARNING * gain)
        low = found.value - reach + min(lean, gain / 2)
        return Estimate(found.value, low - min(unlearnt, gain), found.value + reach + lean)


def listed(names: tuple[str, ...]) -> str:
    """Join names with commas, and "and" before the last."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _bits(found: Estimate) -> str:
    digits = 2 if abs(found.value) >= 0.1 else 3
    interval = "" if found.low is None else f" ({found.low:z.{digits}f} to {found.high:z.{digits}f})"
    return f"{found.value:z.{digits}f} bits an item{interval}"
