"""A score at each layer, with the model's outputs, the strongest baseline and the controls on the same axes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import floor
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from compose.report.names import axis_title, clip
from compose.report.plots import canvas
from compose.report.plots.canvas import MARGIN, Slot
from compose.report.plots.style import CHOSEN, GREY, NARROW
from compose.report.series import Series
from compose.results import Score

LOWEST = -1
"""No axis goes below this. R² can, without limit."""

_MOST_IN_A_PANEL = 4
_LEFT = 0.55
_MINUS_SIGN = 0.12
_GAP = 0.7
_COLUMN = 0.46
_BAND: dict[str, Any] = {"facecolor": "#e6e6e6", "linewidth": 0, "zorder": 0.5}
_LINES: dict[str, tuple[str, dict[str, Any]]] = {
    "lens": ("lens", {"linewidth": 1, "marker": "d", "markersize": 5, "markerfacecolor": "white", "zorder": 2.5}),
    "cosine_centred": ("after centring", {"linewidth": 0.9, "marker": "+", "markersize": 5}),
    "untrained": ("random weights", {"linewidth": 0.7, "marker": "x", "markersize": 4, "markeredgewidth": 0.8}),
    "control": ("control task", {"linewidth": 1.3, "linestyle": (0, (0.1, 2)), "dash_capstyle": "round"}),
    "question": ("at the question", {"linewidth": 1, "marker": "s", "markerfacecolor": "white", "linestyle": "--"}),
}


@dataclass(frozen=True)
class Curve:
    """All that a figure of layers shows of one series."""

    series: Series
    points: Mapping[int, Score]
    """The score by layer, in order. Empty for a series that was only asked."""
    chosen: Score | None
    """The score at the layer that validation chose."""
    outputs: Mapping[str, Score | None]
    """The scores of the model's own outputs, under the title of each column."""
    baseline: tuple[str, float] | None
    """The name and score of the strongest one."""
    controls: Mapping[str, Mapping[int, Score]]
    """Further scores by layer, by method."""

    @property
    def depth(self) -> int | None:
        """The last layer that is drawn. The lens goes on to the model's last, wherever the probe stops."""
        return max((layer for line in (self.points, *self.controls.values()) for layer in line), default=None)


def draw_curve(narrow: bool, metric: str, view: str, curve: Curve) -> Canvas:
    """Draw one series, low enough to stand beside its sentence. `view` names what it measures, for the legend."""
    left = _LEFT + (_MINUS_SIGN if _floor([curve]) < 0 else 0)
    width = (NARROW if narrow else 5.4) - left - MARGIN
    slot = Slot("", 1.35, above=0.2, below=0.45)
    figure, (axes,) = canvas.lay_out([slot], _keys(view, [curve]), columns=1, width=width, left=left, gap=0)
    axes.set(ylim=(_floor([curve]), 1.02), ylabel=axis_title(metric))
    _draw_panel(axes, [curve], curve.depth, width)
    return figure


def draw_curves(narrow: bool, title: str, metric: str, view: str, curves: Sequence[Curve]) -> Canvas:
    """Draw the curves in one panel, or in one per family."""
    panels = _panels(title, curves)
    columns = 1 if narrow else min(len(panels), 2)
    left = _LEFT + (_MINUS_SIGN if _floor(curves) < 0 else 0)
    width = NARROW - left - MARGIN if narrow else 5.6 if columns == 1 else 4.1
    slots = [
        Slot(heading, 2.5, 0.32, 0.52, keys=[canvas.key(c.series.label, **canvas.pen(c.series.look)) for c in members])
        for heading, members in panels
    ]
    right = MARGIN if columns == 1 else _GAP / 2  # a panel's legend reaches half a gap beyond it
    figure, grid = canvas.lay_out(
        slots, _keys(view, curves), columns=columns, width=width, left=left, gap=_GAP, right=right
    )
    depths = {curve.depth for curve in curves if curve.depth is not None}
    for axes, (_, members) in zip(grid, panels, strict=True):
        axes.set(ylim=(_floor(curves), 1.02), ylabel=axis_title(metric))
        _draw_panel(axes, members, max(depths) if len(depths) == 1 else None, width)
    return figure


def _floor(curves: Sequence[Curve]) -> float:
    """A round number below everything drawn. From 0, the lines that matter would crowd together."""
    marked = [score for curve in curves for score in (curve.chosen, *curve.outputs.values()) if score]
    lines = [line for curve in curves for line in (curve.points, *curve.controls.values())]
    lowest = min(
        [score.value if score.low is None else score.low for score in marked]
        + [score.value for line in lines for score in line.values()]
        + [curve.baseline[1] - 0.03 for curve in curves if curve.baseline]
    )
    return max(LOWEST if lowest < 0 else 0, min(5, floor(10 * (lowest - 0.02))) / 10)


def _panels(title: str, curves: Sequence[Curve]) -> list[tuple[str, Sequence[Curve]]]:
    """One panel, or one per family when there are more lines than the eye can follow."""
    if len(curves) <= _MOST_IN_A_PANEL:
        return [(title, curves)]
    families = defaultdict(list)
    for curve in curves:
        families[clip(curve.series.family)].append(curve)
    panels: list[tuple[str, Sequence[Curve]]] = []
    for family, members in families.items():
        size = canvas.even_columns(len(members), _MOST_IN_A_PANEL)
        heading = f"{title}: {family}" if family else title
        panels += [(heading, members[start : start + size]) for start in range(0, len(members), size)]
    return panels


def _draw_panel(axes: Axes, curves: Sequence[Curve], depth: int | None, width: float) -> None:
    """Layers take x from 0 to 1, and each of the outputs a column to their right."""
    ways = [way for way in curves[0].outputs if any(curve.outputs[way] for curve in curves)]
    column = 1.09 * _COLUMN / (width - _COLUMN * len(ways))
    centres = [1.05 + column * (index + 0.5) for index in range(len(ways))]
    for index, curve in enumerate(curves):
        look = curve.series.look
        last = curve.depth or 1
        every = max(1, len(curve.points) // 10)
        axes.plot(*_xy(curve.points, last), markevery=every, zorder=3, linewidth=1.8, **canvas.pen(look))
        if curve.chosen and curve.chosen.layer is not None:
            canvas.point(axes, curve.chosen.layer / last, curve.chosen, CHOSEN | {"color": look.colour})
        for method in filter(curve.controls.get, curve.controls):
            axes.plot(*_xy(curve.controls[method], last), color=look.colour, markevery=every, **_LINES[method][1])
        if curve.baseline:
            axes.axhspan(LOWEST, curve.baseline[1], **_BAND)
            axes.axhline(curve.baseline[1], color=look.colour if len(curves) > 1 else GREY, linewidth=0.6)
        for centre, way in zip(centres, ways, strict=True):
            if score := curve.outputs[way]:  # staggered, since models that give one answer all score the same
                x = centre + (index - (len(curves) - 1) / 2) * column * 0.8 / _MOST_IN_A_PANEL
                canvas.point(axes, x, score, canvas.pen(look, line=False))
    ticks = _ticks(depth)
    axes.set_xticks([*ticks, *centres], [*ticks.values(), *ways])
    axes.set_xlim(-0.04, 1.05 + column * len(ways))
    name = "Layer" if depth is not None else "Relative depth"
    axes.annotate(name, (0.5, 0), (0, -24), ("data", "axes fraction"), "offset points", ha="center")
    if ways:
        axes.axvline(1.05, color=GREY, linewidth=0.6)
        middle = sum(centres) / len(centres)
        axes.annotate("Outputs", (middle, 1), (0, 3), ("data", "axes fraction"), "offset points", ha="center")


def _xy(points: Mapping[int, Score], last: int) -> tuple[list[float], list[float]]:
    return [layer / last for layer in points], [score.value for score in points.values()]


def _ticks(depth: int | None) -> dict[float, str]:
    if depth is None:
        return {x: f"{x:g}" for x in (0, 0.25, 0.5, 0.75, 1)}
    layers = MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]).tick_values(0, depth or 1)
    return {layer / (depth or 1): f"{layer:.0f}" for layer in layers if 0 <= layer <= depth}


def _keys(view: str, curves: Sequence[Curve]) -> list[Artist]:
    used = {method for curve in curves for method, points in curve.controls.items() if points}
    colour = curves[0].series.look.colour if len(curves) == 1 else GREY
    keys = [canvas.key(view, color=colour, marker=curves[0].series.look.marker, linewidth=1.8)]
    if any(curve.chosen and curve.chosen.layer is not None for curve in curves):
        keys.append(canvas.key("chosen layer", color=colour, **CHOSEN))
    keys += [canvas.key(name, color=colour, **style) for method, (name, style) in _LINES.items() if method in used]
    names = sorted({clip(curve.baseline[0]) for curve in curves if curve.baseline})
    label = f"baseline: {names[0]}" if len(names) == 1 else "strongest baseline"
    return keys + [Patch(label=label, **_BAND)] * bool(names)
