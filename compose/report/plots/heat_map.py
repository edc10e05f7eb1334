"""A matrix of transfers as a heat map: a row for each probe, and a column for each task that it is tested on."""

from math import cos, radians, sin
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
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
_TILT = 30
_COLOURS = colormaps["RdBu"]


def draw_heat_map(narrow: bool, matrix: Matrix) -> Canvas:
    """Colour each cell by how well the probe ranks the items, from red for inverted through white to blue."""
    rows, columns = ([clip(name, 18 if narrow else 30) for name in names] for names in (matrix.sources, matrix.targets))
    width, height = len(columns) * _CELL_WIDTH, len(rows) * _CELL_HEIGHT
    longest = canvas.widest(columns)
    tilt = _TILT if longest > _CELL_WIDTH - 0.08 else 0
    left = max(canvas.widest(rows) + 0.45, longest * cos(radians(tilt)) - 0.25)
    slot = Slot("", height, above=0.36, below=longest * sin(radians(tilt)) + 0.55)
    figure, (axes,) = canvas.lay_out([slot], [], columns=1, width=width, left=left, gap=0, right=1.0)
    for (source, target), scores in matrix.cells.items():
        _cell(axes, matrix.targets.index(target), matrix.sources.index(source), scores)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5), xlabel="Tested on", ylabel="Fitted on")
    axes.set_xticks(
        range(len(columns)), columns, rotation=tilt, ha="right" if tilt else "center", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set_title(matrix.title, fontsize=canvas.fitting_size(matrix.title, (width + 0.9) / 1.1, 9.5))
    _scale(figure, axes.inset_axes((1 + 0.12 / width, 0, 0.12 / width, 1)), matrix)
    return figure


def _cell(axes: Axes, x: int, y: int, scores: TransferScores) -> None:
    ranking, accuracy = scores.standing(scores.ranking_metric), scores.standing(accuracy_metric(scores))
    chance = CHANCE.get(scores.ranking_metric, 0.0)
    lead = (ranking.value - chance) / (1 - chance) if ranking else 0.0
    # A cell that may be inflated gets no colour, which would be read before its footnote is.
    is_plain = scores.may_be_inflated or ranking is None
    colour, ink = (
        "#eeeeee" if is_plain else _COLOURS(0.5 + lead / 2),
        "white" if abs(lead) > 0.6 and not is_plain else INK,
    )
    axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor="white", linewidth=1.5))
    sign = "†" if scores.may_be_inflated else "‡" if scores.leaves_out_seen else ""
    lines: list[tuple[str, dict[str, Any]]] = [
        (f"{ranking.value:.2f}{sign}" if ranking else sign, {"size": 10, "weight": "bold"}),
        (f"({accuracy.value:.2f})" if accuracy else "", {"size": 8}),
        *[(scores.flag, {"size": 7.5, "style": "italic"})] * bool(scores.flag),
    ]
    for place, (text, style) in enumerate(lines):
        axes.text(x, y + 0.28 * (place - (len(lines) - 1) / 2), text, ha="center", va="center", color=ink, **style)


def _scale(figure: Canvas, axes: Axes, matrix: Matrix) -> None:
    metrics = list(dict.fromkeys(filter(None, (scores.ranking_metric for scores in matrix.cells.values()))))
    bar = figure.colorbar(ScalarMappable(Normalize(-1, 1), _COLOURS), cax=axes)
    if len(metrics) == 1:
        chance = CHANCE[metrics[0]]
        bar.set_ticks([-1, 0, 1], labels=[f"{value:g}" for value in (2 * chance - 1, chance, 1)])
        bar.set_label(metric_title(metrics[0]))
    else:
        bar.set_ticks([-1, 0, 1], labels=["reversed", "chance", "perfect"])
    bar.outline.set(edgecolor=GREY, linewidth=0.4)
