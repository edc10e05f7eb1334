"""An error probe's AUROC by layer, beside the model's accuracy when it may abstain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from compose.report.plots import canvas
from compose.report.plots.canvas import MARGIN, Slot
from compose.report.plots.style import CHANCE_LINE, CHOSEN, GREY, INK, NARROW
from compose.results import Score

_LEFT = 0.6
_GAP = 0.7
_LEAST_COVERAGE = 0.05
"""Below this share of the items, an accuracy rests on too few of them to be drawn."""
_MOST_POINTS = 400
_CONFIDENCE: dict[str, Any] = {"color": INK, "linewidth": 1.1}
_BASELINE: dict[str, Any] = {"color": GREY, "linewidth": 1, "linestyle": (0, (6, 2, 1, 2))}


@dataclass(frozen=True)
class ErrorCurves:
    """All that the figure shows of one error probe."""

    question: Sequence[Score]
    answer: Sequence[Score]
    """The AUROC at each position, in order of layer."""
    chosen: Score
    confidence: float | None
    baseline: float | None
    """The strongest baseline's AUROC."""
    accuracies: Mapping[str, NDArray]
    """For the `probe`, the `confidence` and a `perfect` ranking, the accuracy of the best 1, 2, ... answers."""


def draw_errors(narrow: bool, curves: ErrorCurves, colour: str) -> Canvas:
    """Draw the layers and the coverage side by side, or below each other on a phone."""
    pens = _layer_pens(colour), _coverage_pens(colour)
    shown = {"confidence": curves.confidence, "strongest baseline": curves.baseline}
    keys = [
        [canvas.key(name, **pen) for name, pen in pens[0].items() if shown.get(name, 0) is not None],
        [canvas.key(name, **pen) for key, (name, pen) in pens[1].items() if key in curves.accuracies],
    ]
    keys[1].append(canvas.key("never abstaining", **CHANCE_LINE))
    figure, (layers, coverage) = canvas.lay_out(
        [Slot("Telling right from wrong", 2.2, keys=keys[0]), Slot("Answering only the surest", 2.2, keys=keys[1])],
        [],
        columns=1 if narrow else 2,
        width=NARROW - _LEFT - 2 * MARGIN if narrow else 3.3,
        left=_LEFT,
        gap=_GAP,
        right=2 * MARGIN if narrow else _GAP / 2,
    )
    _draw_layers(layers, curves, pens[0])
    _draw_coverage(coverage, curves.accuracies, pens[1])
    return figure


def _layer_pens(colour: str) -> dict[str, dict[str, Any]]:
    return {
        "at the answer": {"color": colour, "marker": "o"},
        "at the question": {"color": colour, "marker": "s", "markerfacecolor": "white", "linestyle": (0, (3, 1.5))},
        "chosen": {"color": colour} | CHOSEN,
        "confidence": _CONFIDENCE,
        "strongest baseline": _BASELINE,
        "chance": CHANCE_LINE,
    }


def _coverage_pens(colour: str) -> dict[str, tuple[str, dict[str, Any]]]:
    return {
        "probe": ("by the probe", {"color": colour, "linewidth": 1.8, "zorder": 4}),
        "confidence": ("by confidence", _CONFIDENCE | {"zorder": 3}),
        "perfect": ("the best possible", {"color": "#cfcfcf", "linewidth": 3}),
    }


def _draw_layers(axes: Axes, curves: ErrorCurves, pens: Mapping[str, dict[str, Any]]) -> None:
    for name, scores in (("at the question", curves.question), ("at the answer", curves.answer)):
        axes.plot([score.layer or 0 for score in scores], [score.value for score in scores], **pens[name])
    canvas.point(axes, curves.chosen.layer or 0, curves.chosen, pens["chosen"])
    for name, level in (("confidence", curves.confidence), ("strongest baseline", curves.baseline), ("chance", 0.5)):
        if level is not None:
            axes.axhline(level, **pens[name])
    axes.set(xlabel="Layer", ylabel="AUROC", ylim=(max(0, min(0.45, axes.get_ylim()[0])), 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))


def _draw_coverage(
    axes: Axes, accuracies: Mapping[str, NDArray], pens: Mapping[str, tuple[str, dict[str, Any]]]
) -> None:
    n = len(accuracies["probe"])
    kept = np.unique(np.linspace(np.ceil(_LEAST_COVERAGE * n), n, _MOST_POINTS).round().astype(int))
    for name, accuracy in accuracies.items():
        axes.plot(kept / n, accuracy[kept - 1], **pens[name][1])
    axes.axhline(accuracies["probe"][-1], **CHANCE_LINE)
    axes.set(xlabel="Coverage: the share of questions answered", ylabel="Accuracy", xlim=(0, 1))
    axes.set_ylim(max(0, axes.get_ylim()[0] - 0.05), 1.02)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
