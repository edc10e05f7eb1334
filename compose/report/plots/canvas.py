"""Laying panels and their legends out.

Sizes are in inches and worked out here: matplotlib's layout engines draw a figure several times over.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from compose.report.plots.style import INK, SIZE
from compose.report.series import Look
from compose.results import Score

MARGIN = 0.12
_CROSS = Path([(0, -1), (0, 1), (-0.45, 0.4), (0.45, 0.4)], [Path.MOVETO, Path.LINETO] * 2)
DAGGER: dict[str, Any] = {"marker": _CROSS, "color": INK, "linestyle": "none", "markersize": 7, "mew": 0.7}
"""The sign † as a legend's handle."""

_KEY_ROW = 0.185
_KEY_HANDLE = 0.52
_FILLS = ("full", "none", "left", "right", "top", "bottom")


@dataclass(frozen=True)
class Slot:
    """A panel's title, the room that it needs, and the entries of its legend."""

    title: str
    height: float
    above: float = 0.32
    below: float = 0.48
    keys: Sequence[Artist] = ()


def lay_out(
    slots: Sequence[Slot],
    keys: Sequence[Artist],
    *,
    columns: int,
    width: float,
    left: float,
    gap: float,
    right: float = MARGIN,
    polar: bool = False,
) -> tuple[Canvas, list[Axes]]:
    """Make a grid of axes `width` wide, each above its legend, and a legend of `keys` below them all."""
    total = left + columns * width + (columns - 1) * gap + right
    room = total - 2 * MARGIN if columns == 1 else width + gap - MARGIN
    tops, bottom = [], 0.0
    for start in range(0, len(slots), columns):
        row = slots[start : start + columns]
        tops += [bottom + max(slot.above for slot in row)] * len(row)
        bottom = tops[-1] + max(slot.height + slot.below + _legend_height(slot.keys, room) for slot in row)
    canvas = Canvas(figsize=(total, bottom + _legend_height(keys, total - 2 * MARGIN) + 0.04))
    height = canvas.get_figheight()
    panels = []
    for index, (slot, top) in enumerate(zip(slots, tops, strict=True)):
        x = left + index % columns * (width + gap)
        box = (x / total, 1 - (top + slot.height) / height, width / total, slot.height / height)
        panels.append(canvas.add_axes(box, polar=polar))
        panels[-1].set_title(slot.title, fontsize=fitting_size(slot.title, width / 1.1, 9.5))
        centre = total / 2 if columns == 1 else x + width / 2
        _legend(canvas, slot.keys, centre, top + slot.height + slot.below, room)
    _legend(canvas, keys, total / 2, bottom, total - 2 * MARGIN)
    return canvas, panels


def even_columns(panels: int, most: int) -> int:
    """Return at most `most` columns, and no more than the rows need: four panels stand two by two."""
    return ceil(panels / ceil(panels / most))


def widest(texts: Iterable[str]) -> float:
    """Return the width of the widest text, in inches."""
    return max(map(_text_width, texts), default=0.0)


def pen(look: Look, line: bool = True) -> dict[str, Any]:
    """Return the arguments of `plot` that draw a series. Its line is solid, or dashed with ever more dots."""
    style = (0, (3.5, 1.2, *(1.0, 1.2) * (look.setting - 1))) if look.setting else "-"
    return {
        "color": look.colour,
        "marker": look.marker,
        "fillstyle": _FILLS[look.setting % len(_FILLS)],
        "markerfacecoloralt": "white",
        "linestyle": style if line else "none",
    }


def key(label: str, **style: Any) -> Artist:
    """Make the entry of a legend for a line or marker of this style."""
    return Line2D([], [], label=label, **style)


def point(axes: Axes, x: float, score: Score, style: dict[str, Any]) -> None:
    """Draw a score as a marker, with its interval as an upright line."""
    style = {"clip_on": score.value < 0, "zorder": 3} | style
    axes.plot(x, score.value, **style)
    if score.low is not None and score.high is not None:
        axes.plot([x, x], [score.low, score.high], color=style["color"], linewidth=0.9)


def _legend_columns(keys: Sequence[Artist], room: float) -> int:
    """As many columns as fit. Like matplotlib, this gives the first columns the keys that are left over."""
    widths = [_text_width(entry.get_label()) for entry in keys]
    for columns in sorted({even_columns(len(keys), most) for most in range(2, len(keys) + 1)}, reverse=True):
        if sum(part.max() + _KEY_HANDLE for part in np.array_split(widths, columns)) <= room:
            return columns
    return 1


def _legend_height(keys: Sequence[Artist], room: float) -> float:
    return ceil(len(keys) / _legend_columns(keys, room)) * _KEY_ROW + 0.1 if keys else 0.0


def _legend(canvas: Canvas, keys: Sequence[Artist], centre: float, top: float, room: float) -> None:
    if not keys:
        return
    columns = _legend_columns(keys, room)
    anchor = (centre / canvas.get_figwidth(), 1 - top / canvas.get_figheight())
    legend = canvas.legend(keys, ["x"] * len(keys), loc="upper center", bbox_to_anchor=anchor, ncols=columns)
    # Set afterwards, because matplotlib drops a label that starts with an underscore.
    for text, entry in zip(legend.get_texts(), keys, strict=True):
        text.set_text(entry.get_label())
        if columns == 1:
            text.set_fontsize(fitting_size(text.get_text(), room - _KEY_HANDLE / 2))


def fitting_size(text: str, room: float, size: float = SIZE) -> float:
    """Return `size`, or the smaller font size at which `text` fits into `room`."""
    return min(size, SIZE * room / max(_text_width(text), 0.01))


@cache
def _text_width(text: str) -> float:
    font = font_manager.FontProperties(size=SIZE)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72
