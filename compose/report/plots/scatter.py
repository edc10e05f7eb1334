"""Predicted numbers against the true ones, with a panel for each series."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure as Canvas
from numpy.typing import NDArray

from compose.report.plots import canvas
from compose.report.plots.canvas import Slot
from compose.report.plots.style import INK
from compose.report.series import Series

_SIDE = 2.7
_LEFT = 0.8


@dataclass(frozen=True)
class Cloud:
    """The test items of one series."""

    series: Series
    true: NDArray
    predicted: NDArray


def draw_clouds(narrow: bool, quantity: str, clouds: Sequence[Cloud]) -> Canvas:
    """Draw each cloud on the same square axes, with the diagonal on which a perfect prediction lies."""
    columns = 1 if narrow else canvas.even_columns(len(clouds), 3)
    slots = [Slot(cloud.series.label, _SIDE) for cloud in clouds]
    figure, grid = canvas.lay_out(slots, [], columns=columns, width=_SIDE, left=_LEFT, gap=_LEFT, right=0.25)
    values = np.concatenate([side for cloud in clouds for side in (cloud.true, cloud.predicted)])
    limits = (values.min() - 0.04 * np.ptp(values), values.max() + 0.04 * np.ptp(values))
    for axes, cloud in zip(grid, clouds, strict=True):
        colour, opacity = cloud.series.look.colour, float(np.clip(12 / np.sqrt(len(cloud.true)), 0.08, 0.7))
        # Thousands of markers would make the page and the PDF slow to open.
        axes.scatter(cloud.true, cloud.predicted, 9, color=colour, alpha=opacity, linewidths=0, rasterized=True)
        axes.plot(limits, limits, color=INK, linewidth=0.7)
        axes.set(xlim=limits, ylim=limits, xlabel=f"True {quantity}", ylabel=f"Predicted {quantity}")
    return figure
