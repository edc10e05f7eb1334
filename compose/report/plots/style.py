"""The look of every figure, whatever the user's own matplotlib settings are."""

import logging
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import matplotlib.style
from matplotlib import font_manager

INK = "#222222"
GREY = "#777777"
NARROW = 3.8
"""The width at which text keeps its size on a phone."""
SIZE = 8.5
CHANCE_LINE: dict[str, Any] = {"color": "#999999", "linewidth": 1, "linestyle": (0, (3, 3))}
CHOSEN: dict[str, Any] = {"marker": "o", "markersize": 10, "fillstyle": "none", "linestyle": "none"}

_OTHER_SCRIPTS = ("Noto Sans CJK", "WenQuanYi Zen Hei", "Droid Sans Fallback", "Microsoft YaHei", "Arial Unicode MS")


def styled() -> AbstractContextManager[None]:
    """Apply the look to what is drawn and saved in the block."""
    return matplotlib.style.context(["default", _style()])


@cache
def _style() -> dict[str, Any]:
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # it warns of each weight that a font lacks
    fallbacks = sorted(name for name in font_manager.get_font_names() if name.startswith(_OTHER_SCRIPTS))
    return {
        "text.parse_math": False,
        "font.family": ["sans-serif", *fallbacks],
        "font.sans-serif": ["DejaVu Sans", "Verdana"],  # equally wide, and a reader has one of them
        "font.size": SIZE,
        "text.color": INK,
        "axes.edgecolor": GREY,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.titlelocation": "left",
        "axes.titley": 1.0,
        "axes.titleweight": "bold",
        "grid.color": "#e6e6e6",
        "grid.linewidth": 0.6,
        "lines.linewidth": 1.4,
        "lines.markersize": 4.5,
        "hatch.linewidth": 0.7,
        "legend.frameon": False,
        "legend.borderaxespad": 0,
        "legend.borderpad": 0.2,
        "legend.handlelength": 2.6,
        "legend.handletextpad": 0.5,
        "legend.columnspacing": 1.4,
        "xtick.color": GREY,
        "ytick.color": GREY,
        "xtick.labelcolor": INK,
        "ytick.labelcolor": INK,
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "svg.fonttype": "none",
        "svg.hashsalt": "compose",  # the same results give the same bytes
    }
