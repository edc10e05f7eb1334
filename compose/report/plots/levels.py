"""A row for each task, under its level: what the states add, what of that the outputs carry, and at which depth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from compose.report.names import clip, sentence_case
from compose.report.plots import canvas
from compose.report.plots.canvas import MARGIN, Slot
from compose.report.plots.style import CHANCE_LINE, GREY, NARROW
from compose.report.series import Series
from compose.statistics import Estimate
from compose.verdicts.finding import SOMETHING

_LANE = 0.125
"""Inches."""
_PALE = 0.35
_PANELS = {
    "Added to the words": "Share of the label's entropy",
    "Carried by the outputs": "Share of what is added",
    "Read best at": "Relative depth",
}


@dataclass(frozen=True)
class Lane:
    """One series on one task. What is not known is None, and the `remark` says why."""

    series: Series
    added: Estimate | None = None
    added_is_settled: bool = False
    carried: Estimate | None = None
    carried_is_settled: bool = False
    remark: str = ""
    depth: float | None = None
    as_good: Sequence[float] = ()
    """The depths at which the probe does about as well."""


def draw_levels(narrow: bool, levels: Mapping[str, Sequence[tuple[str, Sequence[Lane]]]]) -> Canvas:
    """Draw three panels with the same rows. `levels` holds each task's title and lanes."""
    placed, labels, stripes, y = list[tuple[float, Lane]](), list[tuple[float, str, str]](), [], 0.0
    for level, tasks in levels.items():
        labels.append((y + 1, sentence_case(clip(level, 22)), "bold"))
        y += 1.8
        for title, lanes in tasks:
            labels.append((y + (len(lanes) + 0.5) / 2, title, "normal"))
            stripes.append((y + 0.08, y + len(lanes) + 0.42))
            placed += [(y + 0.75 + place, lane) for place, lane in enumerate(lanes)]
            y += len(lanes) + 0.5
    left = 1.1 * canvas.widest(label for _, label, _ in labels) + 2 * MARGIN
    keys = [canvas.key(s.label, **canvas.pen(s.look, line=False)) for s in dict.fromkeys(n.series for _, n in placed)]
    slots, width = (
        [Slot(title, y * _LANE, above=0.3) for title in _PANELS],
        max(NARROW - left - 0.26, 1.6) if narrow else 2.1,
    )
    figure, grid = canvas.lay_out(slots, keys, columns=1 if narrow else 3, width=width, left=left, gap=0.36, right=0.26)
    for axes, axis in zip(grid, _PANELS.values(), strict=True):
        axes.set(xlabel=axis, ylim=(y, 0), yticks=[])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%".replace("-", "\N{MINUS SIGN}"))
        axes.spines["left"].set_visible(False)
        for top, bottom in stripes:
            axes.axhspan(top, bottom, color="#f4f4f4", linewidth=0, zorder=0)
        for at, label, weight in labels if narrow or axes is grid[0] else ():
            axes.text(
                -0.1 / width, at, label, ha="right", va="center", weight=weight, transform=axes.get_yaxis_transform()
            )
    added, carried, depth = grid
    added.axvline(SOMETHING, **CHANCE_LINE)
    for at, lane in placed:
        _interval(added, at, lane.series, lane.added, lane.added_is_settled)
        _interval(carried, at, lane.series, lane.carried, lane.carried_is_settled)
        carried.text(0.5, at, lane.remark, ha="center", va="center", color=GREY, size=7, style="italic")
        depth.plot(lane.as_good, [at] * len(lane.as_good), "|", color=lane.series.look.colour, markeredgewidth=0.7)
        _interval(depth, at, lane.series, None if lane.depth is None else Estimate(lane.depth), True)
    for axes in (carried, depth):
        axes.set_xlim(-0.04, 1.04)
    return figure


def _interval(axes: Axes, y: float, series: Series, found: Estimate | None, is_settled: bool) -> None:
    if found is None:
        return
    opacity = 1.0 if is_settled else _PALE
    axes.plot(found.value, y, alpha=opacity, markeredgewidth=0.6, zorder=3, **canvas.pen(series.look, line=False))
    if found.low is not None and found.high is not None:
        axes.plot([found.low, found.high], [y, y], color=series.look.colour, alpha=opacity, solid_capstyle="butt")
