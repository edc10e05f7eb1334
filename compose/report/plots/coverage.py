"""The model's accuracy when it may abstain."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Canvas
from numpy.typing import NDArray

from compose.report.plots import canvas
from compose.report.plots.canvas import MARGIN, Slot
from compose.report.plots.style import CHANCE_LINE, INK, NARROW

_LEFT = 0.6
_LEAST_COVERAGE = 0.05
"""Below this share of the items, an accuracy rests on too few of them to be drawn."""
_MOST_POINTS = 400


def draw_coverage(accuracies: Mapping[str, NDArray], colour: str) -> Canvas:
    """Draw the accuracy of the best 1, 2, ... answers, as the `probe`, the `confidence` and `perfect` rank them."""
    pens: dict[str, dict[str, Any]] = {
        "probe": {"label": "by the probe", "color": colour, "linewidth": 1.8, "zorder": 4},
        "confidence": {"label": "by confidence", "color": INK, "linewidth": 1.1, "zorder": 3},
        "perfect": {"label": "the best possible", "color": "#cfcfcf", "linewidth": 3},
    }
    keys = [*(canvas.key(**pens[name]) for name in accuracies), canvas.key("never abstaining", **CHANCE_LINE)]
    figure, (axes,) = canvas.lay_out(
        [Slot("Answering only the surest", 2.2)], keys, columns=1, width=NARROW - _LEFT - MARGIN, left=_LEFT, gap=0
    )
    n = len(accuracies["probe"])
    kept = np.unique(np.linspace(np.ceil(_LEAST_COVERAGE * n), n, _MOST_POINTS).round().astype(int))
    for name, accuracy in accuracies.items():
        axes.plot(kept / n, accuracy[kept - 1], **pens[name])
    axes.axhline(accuracies["probe"][-1], **CHANCE_LINE)
    axes.set(xlabel="Coverage: the share of questions answered", ylabel="Accuracy", xlim=(0, 1))
    axes.set_ylim(max(0, axes.get_ylim()[0] - 0.05), 1.02)
    return figure
