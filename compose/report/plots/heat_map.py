"""A matrix of transfers as a heat map: a row for each probe, and a column for each task that it is tested on."""

from collections.abc import Sequence
from math import cos, radians, sin
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle

from compose.report.names import clip, metric_title
from compose.report.plots import canvas
from compose.report.plots.canvas import Slot
from compose.report.plots.style import GREY, INK
from compose.report.transfers import Matrix, accuracy_metric
from compose.results.transfers import CHANCE, TransferScores

_CELL_WIDTH, _CELL_HEIGHT = 0.8, 0.56
_SCALE, _WIDEST = 1.0, 10.0
_TILT = 30
_BOLD: dict[str, Any] = {"size": 10, "weight": "bold"}
_COLOURS = colormaps["RdBu"]


def draw_heat_map(narrow: bool, matrix: Matrix) -> Canvas:
    """Colour each cell by how well the probe ranks the items, from red for inverted through white to blue.

    The cosines between the probes stand in a second matrix: beside it, or below it if that would be too wide.
    """
    rows, columns = ([clip(name, 18 if narrow else 30) for name in names] for names in (matrix.sources, matrix.targets))
    width, height = len(columns) * _CELL_WIDTH, len(rows) * _CELL_HEIGHT
    longest = canvas.widest(columns)
    tilt = _TILT if longest > _CELL_WIDTH - 0.08 else 0
    left = max(canvas.widest(rows) + 0.45, longest * cos(radians(tilt)) - 0.25)
    titles = [matrix.title, *([f"Cosines at layer {matrix.cosines.layer}"] if matrix.cosines else [])]
    slots = [Slot("", height, above=0.36, below=longest * sin(radians(tilt)) + 0.55)] * len(titles)
    abreast = 1 if narrow or 2 * (left + width + _SCALE) > _WIDEST else len(titles)
    figure, grid = canvas.lay_out(slots, [], columns=abreast, width=width, left=left, gap=_SCALE + left, right=_SCALE)
    bars = []
    for axes, title in zip(grid, titles, strict=True):
        _frame(axes, rows, columns, tilt)
        axes.set_title(title, fontsize=canvas.fitting_size(title, (width + 0.9) / 1.1, 9.5))
        beside = axes.inset_axes((1 + 0.12 / width, 0, 0.12 / width, 1))
        bars.append(figure.colorbar(ScalarMappable(Normalize(-1, 1), _COLOURS), cax=beside, ticks=[-1, 0, 1]))
        bars[-1].outline.set(edgecolor=GREY, linewidth=0.4)
    grid[0].set(xlabel="Tested on", ylabel="Fitted on")
    _name_scale(bars[0], matrix)
    for (source, target), scores in matrix.cells.items():
        x, y = matrix.targets.index(target), matrix.sources.index(source)
        _transfer_cell(grid[0], x, y, scores)
        if matrix.cosines and (cosine := matrix.cosines.values.get((source, target))) is not None:
            _cell(grid[1], x, y, cosine, [(f"{cosine:z.2f}", _BOLD)])
    return figure


def _frame(axes: Axes, rows: Sequence[str], columns: Sequence[str], tilt: int) -> None:
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xticks(
        range(len(columns)), columns, rotation=tilt, ha="right" if tilt else "center", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _transfer_cell(axes: Axes, x: int, y: int, scores: TransferScores) -> None:
    ranking, accuracy = scores.standing(scores.ranking_metric), scores.standing(accuracy_metric(scores))
    chance = CHANCE.get(scores.ranking_metric, 0.0)
    # A cell that may be inflated gets no colour, which would be read before its footnote is.
    lead = (ranking.value - chance) / (1 - chance) if ranking and not scores.may_be_inflated else None
    sign = "†" if scores.may_be_inflated else "‡" if scores.leaves_out_seen else ""
    lines: list[tuple[str, dict[str, Any]]] = [
        (f"{ranking.value:.2f}{sign}" if ranking else sign, _BOLD),
        (f"({accuracy.value:.2f})" if accuracy else "", {"size": 8}),
        *[(scores.flag, {"size": 7.5, "style": "italic"})] * bool(scores.flag),
    ]
    _cell(axes, x, y, lead, lines)


def _cell(axes: Axes, x: int, y: int, lead: float | None, lines: Sequence[tuple[str, dict[str, Any]]]) -> None:
    """`lead` gives the colour, from -1 to 1."""
    colour, ink = "#eeeeee" if lead is None else _COLOURS(0.5 + lead / 2), "white" if abs(lead or 0) > 0.6 else INK
    axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white", linewidth=1.5))
    for place, (text, style) in enumerate(lines):
        axes.text(x, y + 0.28 * (place - (len(lines) - 1) / 2), text, ha="center", va="center", color=ink, **style)


def _name_scale(bar: Colorbar, matrix: Matrix) -> None:
    metrics = list(dict.fromkeys(filter(None, (scores.ranking_metric for scores in matrix.cells.values()))))
    if len(metrics) == 1:
        chance = CHANCE[metrics[0]]
        bar.set_ticks([-1, 0, 1], labels=[f"{value:g}" for value in (2 * chance - 1, chance, 1)])
        bar.set_label(metric_title(metrics[0]))
    else:
        bar.set_ticks([-1, 0, 1], labels=["reversed", "chance", "perfect"])
