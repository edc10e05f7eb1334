"""Several scores of each series on spokes around a centre."""

from collections.abc import Mapping, Sequence
from math import nan, pi, tau
from typing import Any, cast

from matplotlib.figure import Figure as Canvas
from matplotlib.projections.polar import PolarAxes

from compose.report.plots import canvas
from compose.report.plots.canvas import Slot
from compose.report.plots.style import GREY, NARROW
from compose.report.series import Series

_DIAMETER = 2.3
_BASELINE: dict[str, Any] = {"color": "#c4c4c4", "linewidth": 4, "solid_capstyle": "butt"}


def draw_radar(
    title: str, spokes: Mapping[str, Sequence[float]], scores: Mapping[Series, Mapping[str, float]]
) -> Canvas:
    """Draw each series' scores by spoke.

    Each spoke comes with its baselines, of which there are several if the series had different test items.
    """
    keys = [canvas.key(series.label, **canvas.pen(series.look)) for series in scores]
    keys.append(canvas.key("constant answer or chance", **_BASELINE))
    side = (NARROW - _DIAMETER) / 2
    slot = Slot("", _DIAMETER, above=0.62, below=0.4)
    figure, grid = canvas.lay_out([slot], keys, columns=1, width=_DIAMETER, left=side, right=side, gap=0, polar=True)
    axes = cast(PolarAxes, grid[0])
    size = canvas.fitting_size(title, NARROW / 1.2, 9.5)
    figure.suptitle(title, y=1 - 0.08 / figure.get_figheight(), fontsize=size, fontweight="bold")
    # Half a step round from the top, the labels fall into the corners, where there is room.
    angles = [tau * (index - 0.5) / len(spokes) for index in range(len(spokes))]
    axes.set_theta_zero_location("N")
    axes.set_theta_direction(-1)
    axes.set_xticks([angle % tau for angle in angles], [""] * len(spokes))
    axes.set_ylim(0, 1)
    axes.set_yticks([0.25, 0.5, 0.75, 1], ["", "0.5", "", "1"], color=GREY, fontsize=7.5)
    axes.set_rlabel_position(0)
    axes.spines["polar"].set_color("#cccccc")
    for angle, (name, baselines) in zip(angles, spokes.items(), strict=True):
        below, label = abs(angle - pi) < 0.1, name.replace(" ", "\n")
        axes.text(angle, 1.06 if below else 1.32, label, ha="center", va="top" if below else "center")
        for level in baselines:
            reach = 0.1 / max(level, 0.1)  # an arc of the same length at any radius
            axes.plot([angle + reach * step / 4 for step in range(-4, 5)], [level] * 9, **_BASELINE)
    for series, by_spoke in scores.items():
        values = [by_spoke.get(name, nan) for name in spokes]
        axes.plot([*angles, angles[0]], [*values, values[0]], clip_on=False, **canvas.pen(series.look))
    axes.set_xlim(0, tau)
    return figure
