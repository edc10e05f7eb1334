"""Panels with a labelled row per series, which holds dots or a bar on a scale from 0 to 1."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from compose.report.blocks import file_only
from compose.report.plots import canvas
from compose.report.plots.canvas import MARGIN, Slot
from compose.report.plots.saving import Figure
from compose.report.plots.style import INK
from compose.report.series import Series
from compose.results import Score

_MEAN_COLOUR = "#dcdcdc"
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "||||")
_LANE = 0.11
"""Inches between the lanes of a row, which keep the dots' intervals apart."""

SAYS, CHOICE = "says: log-probability", "says: multiple choice"
PROBE, COSINE, CONSTANT, CHANCE = "probe", "cosine test", "constant answer", "chance"
_MARKERS: dict[str, dict[str, Any]] = {
    SAYS: {"marker": "o", "markersize": 7, "markerfacecolor": "white"},
    CHOICE: {"marker": "x", "markersize": 6.5},
    PROBE: {"marker": "D", "markersize": 6},
    COSINE: {"marker": "D", "markersize": 6},
    CONSTANT: {"marker": "|", "markersize": 12, "markeredgewidth": 1.3, "color": INK},
    CHANCE: {"marker": "|", "markersize": 12, "markeredgewidth": 1.3, "color": "#a0a0a0"},
}
_LANES = {SAYS: 0, CHOICE: 1, PROBE: 2, COSINE: 2}


@dataclass(frozen=True)
class Strip:
    """One row of a panel. Its dots and levels go by their names in the legend, such as `SAYS` and `CONSTANT`."""

    series: Series
    dots: Mapping[str, Score | None] = field(default_factory=dict)
    levels: Mapping[str, float | None] = field(default_factory=dict)
    bar: float | None = None
    spread: float | None = None
    members: Sequence[tuple[Series, float]] = ()
    """The scores that the bar is the mean of."""
    flagged: bool = False
    label: str = ""
    """What stands in place of the series' label."""


StripPanel = tuple[str, str, Sequence[Strip]]
"""A panel's title, the title of its axis, and its rows."""


def strip_figure(name: str, caption: str, panels: Sequence[StripPanel], order: Sequence[str]) -> Figure | None:
    """Draw the panels that have rows, side by side. `order` holds every row's label, from the top.

    The page has these scores in a table, so the figure is only a file.
    """
    panels = [panel for panel in panels if panel[2]]
    return file_only(Figure(name, caption, lambda _: _draw(panels, order))) if panels else None


def _draw(panels: Sequence[StripPanel], order: Sequence[str]) -> Canvas:
    strips = [strip for *_, rows in panels for strip in rows]
    columns = canvas.even_columns(len(panels), 3)
    # Panels side by side share their labels, so a row that one of them lacks stays blank there.
    places = [_places(panels[index - index % columns :][:columns], order) for index in range(len(panels))]
    lanes = sorted({_LANES[name] for strip in strips for name, score in strip.dots.items() if score})
    step = 0.2 + _LANE * max(len(lanes) - 1, bool(lanes))
    left = canvas.widest(label for rows in places for label in rows) + 2 * MARGIN
    width = {1: 3.9, 2: 2.7, 3: 2.1}[columns]
    slots = [Slot(panel[0], step * (max(rows.values()) + 1.2)) for panel, rows in zip(panels, places, strict=True)]
    figure, grid = canvas.lay_out(slots, _keys(strips), columns=columns, width=width, left=left, gap=0.36, right=0.26)
    for index, (axes, (_, axis, members), rows) in enumerate(zip(grid, panels, places, strict=True)):
        axes.set(xlim=(0, 1), xlabel=axis, yticks=[], ylim=(max(rows.values()) + 0.6, -0.6))
        axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
        axes.grid(axis="x")
        axes.spines["left"].set_visible(False)
        for label, y in rows.items():
            if index % columns == 0:
                axes.text(-0.1 / width, y, label, ha="right", va="center")
        for strip in members:
            y = rows[strip.label or strip.series.label]
            _draw_strip(axes, strip, y, step, lanes)
            if strip.flagged:
                axes.text(1 + 0.07 / width, y, "†", va="center")
    return figure


def _places(panels: Sequence[StripPanel], order: Sequence[str]) -> dict[str, float]:
    """The height of each row. The series of different families stand a little apart."""
    families = {s.label or s.series.label: "" if s.label else s.series.family for *_, rows in panels for s in rows}
    labels = sorted(families, key=order.index)
    places, y = {}, -1.0
    for before, label in zip([labels[0], *labels], labels, strict=False):
        y += 1 + 0.4 * (families[label] != families[before])
        places[label] = y
    return places


def _draw_strip(axes: Axes, strip: Strip, y: float, step: float, lanes: list[int]) -> None:
    colour, dots = strip.series.look.colour, {name: score for name, score in strip.dots.items() if score}
    if strip.bar is not None:
        fill, hatch = _MEAN_COLOUR if strip.members else colour, _HATCHES[strip.series.look.setting % len(_HATCHES)]
        axes.barh(y, strip.bar, 0.14 / step, color=fill, hatch=hatch, edgecolor="white", lw=0)
        if strip.bar == 0:  # a score of 0 must not look like a missing one
            axes.plot(0, y, marker="|", markersize=10, markeredgewidth=2, color=fill, clip_on=False)
        if strip.spread:
            ends = [strip.bar - strip.spread, strip.bar + strip.spread]
            axes.plot(ends, [y, y], color="white", linewidth=2.2)  # keeps the line visible on a dark bar
            axes.plot(ends, [y, y], color=INK, linewidth=1)
    for name, score in dots.items():
        height = y + _LANE / step * (lanes.index(_LANES[name]) - (len(lanes) - 1) / 2)
        axes.plot(max(score.value, 0), height, clip_on=False, zorder=3, **_marker(name, colour))
        if score.low is not None and score.high is not None:
            axes.plot([score.low, score.high], [height] * 2, color=colour, linewidth=1.3, solid_capstyle="butt")
    for name, value in strip.levels.items():
        if value is not None:
            axes.plot(value, y, clip_on=False, zorder=2.5, **_marker(name, colour))
    for series, value in strip.members:
        axes.plot(value, y, clip_on=False, zorder=4, **canvas.pen(series.look, line=False))


def _marker(name: str, colour: str) -> dict[str, Any]:
    return {"color": colour, "linestyle": "none"} | _MARKERS[name]


def _keys(strips: Sequence[Strip]) -> list[Artist]:
    used = {name for s in strips for name, score in (*s.dots.items(), *s.levels.items()) if score is not None}
    members = sorted(dict.fromkeys(m for s in strips for m, _ in s.members), key=lambda m: m.family.casefold())
    intervals = any(score and score.low is not None for strip in strips for score in strip.dots.values())
    return [
        *(canvas.key(series.label, **canvas.pen(series.look, line=False)) for series in members),
        *(canvas.key(name, **_marker(name, INK)) for name in _MARKERS if name in used),
        *[canvas.key("95% interval", color=INK, linewidth=1.3)] * intervals,
        *[canvas.key("spread over prompt templates", color=INK, linewidth=1)] * any(s.spread for s in strips),
        *[canvas.key("nearly always one answer", **canvas.DAGGER)] * any(strip.flagged for strip in strips),
    ]
