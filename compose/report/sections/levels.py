"""The findings side by side, level by level, where a run's tasks name several levels."""

from compose.report.blocks import Section
from compose.report.comparison import Comparison
from compose.report.entry import Entry
from compose.report.names import clip
from compose.report.plots.levels import Lane, draw_levels
from compose.report.plots.saving import Figure
from compose.statistics import Estimate
from compose.verdicts.finding import CLAIMS, CODES, SOMETHING

_ORDER = ("subword", "word", "phrase", "sentence", "discourse")
_CAPTION = (
    "First, the bits that the states add to the words and the other baselines, as a share of the label's entropy, with "
    f"95% intervals. A verdict needs an interval above the dashed line at {SOMETHING:.0%}. Second, where they surely "
    "add, the part of that which is gone once the outputs are known; its line spans all that both intervals allow. A "
    "pale mark is a question that the verdict leaves open. Third, the layer that validation chose for the probe, as a "
    "share of the deepest one read, with a tick at each layer whose test score reaches that layer's interval. "
    "Tasks differ in more than their level, and no difference between levels is tested."
)


def levels(comparison: Comparison) -> Section | None:
    """Build the section of one figure, which has a row for each task that names its level."""
    named = {task.level.casefold() for task in comparison.tasks} - {""}
    if len(named) < 2:
        return None
    rows = {
        level: [
            (clip(task.title, 26), list(map(_lane, task.entries)))
            for task in comparison.tasks
            if task.level.casefold() == level
        ]
        for level in [*(level for level in _ORDER if level in named), *sorted(named - set(_ORDER))]
    }
    return Section("Level by level", [Figure("levels", _CAPTION, lambda narrow: draw_levels(narrow, rows))])


def _lane(entry: Entry) -> Lane:
    finding = entry.verdict and entry.verdict.finding
    if not finding or not (bits := finding.beyond_baselines):
        return Lane(entry.series, remark=CODES["cannot_tell"] if finding else "not tested")
    added, verdict, beyond = bits.scaled(1 / finding.entropy), finding.verdict, finding.beyond_outputs
    if verdict not in CLAIMS:
        return Lane(entry.series, added, verdict != "cannot_tell", remark=CODES[verdict])
    carried, remark = (_carried(bits, beyond), "") if beyond else (None, "not asked")
    return Lane(entry.series, added, True, carried, verdict != "beyond_words", remark, *_depths(entry))


def _carried(added: Estimate, beyond: Estimate) -> Estimate:
    """One less the ratio of the two, from 0 to 1. The interval of `added` lies above 0."""
    pairs = ((beyond.value, added.value), (beyond.high, added.low), (beyond.low, added.high))
    value, low, high = (min(max(1 - (above or 0.0) / (below or 1.0), 0.0), 1.0) for above, below in pairs)
    return Estimate(value, low, high)


def _depths(entry: Entry) -> tuple[float | None, list[float]]:
    """The chosen layer, and those that do about as well. The cosine test chooses none."""
    chosen, curve = entry.probed(entry.metric), entry.curve(entry.metric)
    if entry.is_cosine or not (chosen and len(curve) > 1):
        return None, []
    least = chosen.value if chosen.low is None else chosen.low
    return (chosen.layer or 0) / max(curve), [at / max(curve) for at, score in curve.items() if score.value >= least]
