"""The interventions' effects by layer, each beside its control, under the probe's curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.artist import Artist
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from compose.report.plots import canvas
from compose.report.plots.canvas import MARGIN, Slot
from compose.report.plots.style import CHANCE_LINE, GREY, INK, NARROW
from compose.results import Score
from compose.verdicts.use import JUDGED_DEPTH

_LEFT = 0.68
_UNJUDGED = "#f1f1f1"
_LEVELS: tuple[dict[str, Any], ...] = (CHANCE_LINE, {"color": INK, "linewidth": 0.9})


@dataclass(frozen=True)
class Effect:
    """One line of a panel, whose scores are in order of layer."""

    label: str
    scores: Sequence[Score]
    second: bool = False
    """Whether it is the second of two kinds, which has another colour and marker."""
    is_control: bool = False
    dashed: bool = False


@dataclass(frozen=True)
class EffectPanel:
    """The lines of one kind of intervention."""

    title: str
    axis: str
    lines: Sequence[Effect]
    levels: Sequence[tuple[str, float]] = (("", 0.0),)
    """Labelled heights: first that of no effect, then at most one more."""


def draw_effects(narrow: bool, panels: Sequence[EffectPanel], colour: str, depth: int) -> Canvas:
    """Draw the panels below each other in the model's `colour`, and shade the layers that no verdict judges."""
    width = NARROW - _LEFT - MARGIN if narrow else 5.6
    slots = [Slot(panel.title, 1.35, above=0.3, below=0.42, keys=_keys(panel, colour)) for panel in panels]
    shade = [Patch(label="too late to count in the verdict", color=_UNJUDGED)]
    figure, grid = canvas.lay_out(slots, shade, columns=1, width=width, left=_LEFT, gap=0)
    for axes, panel in zip(grid, panels, strict=True):
        axes.set(xlim=(-0.03 * depth, 1.03 * depth), xlabel="Layer", ylabel=panel.axis)
        axes.xaxis.labelpad = 1
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.axvspan(JUDGED_DEPTH * depth, 1.03 * depth, color=_UNJUDGED, linewidth=0, zorder=0)
        for (_, level), style in zip(panel.levels, _LEVELS, strict=False):
            axes.axhline(level, **style)
        for place, line in enumerate(panel.lines):  # staggered, or intervals at one layer would hide each other
            pen, shift = _pen(line, colour), (place - (len(panel.lines) - 1) / 2) * 0.008 * depth
            layers = [(score.layer or 0) + shift for score in line.scores]
            axes.plot(layers, [score.value for score in line.scores], **pen)
            for x, score in zip(layers, line.scores, strict=True):
                canvas.point(axes, x, score, pen)
    return figure


def _pen(line: Effect, colour: str) -> dict[str, Any]:
    marker = "s" if line.second else "o"
    if line.is_control:
        hollow = {"markerfacecolor": "white", "markersize": 4, "linewidth": 0.9, "linestyle": (0, (1, 1.5))}
        return {"color": GREY if line.second else colour, "marker": marker, "zorder": 3} | hollow
    dashes = {"linestyle": (0, (3, 1.5)), "linewidth": 1, "markersize": 3} if line.dashed else {}
    return {"color": INK if line.second else colour, "marker": marker, "zorder": 4} | dashes


def _keys(panel: EffectPanel, colour: str) -> list[Artist]:
    keys = [canvas.key(line.label, **_pen(line, colour)) for line in panel.lines]
    return keys + [canvas.key(name, **style) for (name, _), style in zip(panel.levels, _LEVELS, strict=False) if name]
