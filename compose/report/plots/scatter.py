"""Clouds of items: predicted numbers against the true ones, and states on their principal components."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.colors import to_hex
from matplotlib.figure import Figure as Canvas

from compose.report.names import clip
from compose.report.plots import canvas
from compose.report.plots.canvas import MARGIN, Slot
from compose.report.plots.style import GREY, INK
from compose.report.series import HUES, Series

_SIDE = 2.7
_LEFT = 0.8
_SMALL_SIDE, _SMALL_GAP = 1.12, 0.1
_OTHER = "#c8c8c8"


def draw_clouds(narrow: bool, quantity: str, clouds: Mapping[Series, pd.DataFrame]) -> Canvas:
    """Draw each series' `prediction` against its `label`, on the same square axes, with the perfect diagonal."""
    columns = 1 if narrow else canvas.even_columns(len(clouds), 3)
    slots = [Slot(series.label, _SIDE) for series in clouds]
    figure, grid = canvas.lay_out(slots, [], columns=columns, width=_SIDE, left=_LEFT, gap=_LEFT, right=0.25)
    values = pd.concat(clouds.values())[["label", "prediction"]].to_numpy()
    limits = (values.min() - 0.04 * np.ptp(values), values.max() + 0.04 * np.ptp(values))
    for axes, (series, rows) in zip(grid, clouds.items(), strict=True):
        colour, opacity = series.look.colour, float(np.clip(12 / np.sqrt(len(rows)), 0.08, 0.7))
        # Thousands of markers would make the page and the PDF slow to open.
        axes.scatter(rows["label"], rows["prediction"], 9, color=colour, alpha=opacity, linewidths=0, rasterized=True)
        axes.plot(limits, limits, color=INK, linewidth=0.7)
        axes.set(xlim=limits, ylim=limits, xlabel=f"True {quantity}", ylabel=f"Predicted {quantity}")
    return figure


def draw_components(narrow: bool, names: Sequence[str], samples: Mapping[Series, pd.DataFrame]) -> Canvas:
    """Draw a row of layers for each series. `names` are those of the classes, or that of the number."""
    colours, keys = _colouring(names, pd.concat(samples.values())["label"])
    layers = {series: list(rows.groupby("layer")) for series, rows in samples.items()}
    columns = 3 if narrow else max(3, *map(len, layers.values()))
    places: list[tuple[str, int, pd.DataFrame | None]] = []
    for series, panels in layers.items():
        places += [(series.label * (at == 0), layer, rows) for at, (layer, rows) in enumerate(panels)]
        places += [("", 0, None)] * (-len(panels) % columns)
    slots = [Slot("", _SMALL_SIDE, above=0.28 if title else 0.04, below=0.24) for title, *_ in places]
    figure, grid = canvas.lay_out(slots, keys, columns=columns, width=_SMALL_SIDE, left=MARGIN, gap=_SMALL_GAP)
    for axes, (title, layer, rows) in zip(grid, places, strict=True):
        if rows is None:
            axes.remove()
            continue
        share = rows["share"].iloc[0]
        axes.set(xticks=[], yticks=[], xlabel=f"Layer {layer}" + f", {share:.0%}" * bool(share))
        axes.set_title(title, fontsize=canvas.fitting_size(title, columns * _SMALL_SIDE / 1.1, 9.5))
        axes.spines[:].set(visible=True, color=_OTHER)
        if share:
            dots = [colours[label] for label in rows["label"]]
            axes.scatter(rows["x"], rows["y"], 5, dots, alpha=0.75, linewidths=0, rasterized=True)
            axes.set_aspect("equal", "datalim")  # or a second component of mere rounding would fill the panel
        else:
            axes.text(0.5, 0.5, "all the same", ha="center", va="center", color=GREY, style="italic")
    return figure


def _colouring(names: Sequence[str], labels: pd.Series) -> tuple[dict[float, str], list[Artist]]:
    """A colour for each label, and the legend. Numbers go by rank, so that an outlier leaves colours for the rest."""
    if labels.dtype == float:
        shades = [to_hex(colour) for colour in colormaps["viridis"](labels.rank(pct=True).to_numpy())]
        colours = dict(zip(labels, shades, strict=True))
        marked = labels.quantile([0, 0.25, 0.5, 0.75, 1], interpolation="nearest")
        legend = {f"{clip(names[0])} {value:,.6g}": colours[value] for value in marked}
    else:
        commonest = sorted(labels.value_counts().index[: len(HUES)])
        colours = dict.fromkeys(labels, _OTHER) | dict(zip(commonest, HUES, strict=False))
        legend = {clip(names[label]): colours[label] for label in commonest}
        legend |= {f"{len(colours) - len(commonest):,} more": _OTHER} if len(colours) > len(commonest) else {}
    return colours, [canvas.key(name, color=colour, marker="o", linestyle="none") for name, colour in legend.items()]
