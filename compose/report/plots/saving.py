"""A figure of the report, and saving it in every format."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure as Canvas

from compose.report.blocks import ReportBlock
from compose.report.plots.style import NARROW, styled

Draw = Callable[[bool], Canvas]
"""Draws a figure: narrow for a phone if its argument is true, and otherwise wide."""

_DPI = 200
"""In SVG and PDF, only clouds of dots are pixels."""
_SHAPING_TABLES = ("GDEF", "GPOS", "GSUB", "MATH", "kern")


@dataclass(frozen=True)
class Drawing:
    """A figure for the page, with its size in inches. Its text is left to the browser, which has any script."""

    svg: bytes
    width: float
    height: float


@dataclass(frozen=True)
class Images:
    """A figure in every format. `narrow` is rearranged for a phone, if `wide` would be too small there."""

    png: bytes
    pdf: bytes
    wide: Drawing
    narrow: Drawing | None
    lacks_glyphs: bool


@dataclass(frozen=True)
class Figure(ReportBlock):
    """A figure, which is drawn only once its `images` are asked for."""

    name: str
    caption: str
    draw: Draw

    @cached_property
    def images(self) -> Images:
        return save_all(self.draw)

    @cached_property
    def drawings(self) -> tuple[Drawing, Drawing]:
        """The wide and the narrow drawing, for a figure that has no files."""
        with _drawing_quietly():
            return _drawing(self.draw(False)), _drawing(self.draw(True))


def save_all(draw: Draw) -> Images:
    """Save the figure for a paper, for the page and for a phone."""
    with _drawing_quietly() as missing_glyphs:
        canvas = draw(False)
        png = _saved(canvas, format="png", dpi=_DPI, pil_kwargs={"compress_level": 2})
        with _without_shaping_tables():
            pdf = _saved(canvas, format="pdf", dpi=_DPI, metadata={"CreationDate": None})
        wide = _drawing(canvas)
        narrow = _drawing(draw(True)) if wide.width > NARROW * 1.1 else None
    return Images(png, pdf, wide, narrow, bool(missing_glyphs))


def save_png(draw: Draw, dpi: int) -> tuple[bytes, float]:
    """Save the wide figure as PNG alone, and return it with its width in inches."""
    with _drawing_quietly():
        canvas = draw(False)
        return _saved(canvas, format="png", dpi=dpi), canvas.get_figwidth()


@contextmanager
def _drawing_quietly() -> Iterator[list[warnings.WarningMessage]]:
    """Apply the style. The warnings of missing glyphs are not shown, but put into the list as the block ends."""
    missing_glyphs: list[warnings.WarningMessage] = []
    with styled(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", message="Glyph .* missing")
        yield missing_glyphs
    for warning in caught:
        if str(warning.message).startswith("Glyph"):
            missing_glyphs.append(warning)
        else:
            warnings.warn(warning.message, stacklevel=2)


@contextmanager
def _without_shaping_tables() -> Iterator[None]:
    """Leave kerning and ligature tables out of the fonts that a PDF embeds.

    A PDF places each glyph itself, so no reader uses them, and cutting them down to size takes a third of a report's
    time. Matplotlib has no setting for this, so the function by which it opens a font is wrapped meanwhile.
    """
    from fontTools import subset

    load_font = subset.load_font

    def load_bare_font(*args: Any, **options: Any) -> Any:
        font = load_font(*args, **options)
        for table in filter(font.has_key, _SHAPING_TABLES):
            del font[table]
        return font

    subset.load_font = load_bare_font
    try:
        yield
    finally:
        subset.load_font = load_font


def _saved(canvas: Canvas, **options: Any) -> bytes:
    buffer = BytesIO()
    canvas.savefig(buffer, **options)
    return buffer.getvalue()


def _drawing(canvas: Canvas) -> Drawing:
    svg = _saved(canvas, format="svg", dpi=_DPI, metadata={"Date": None})
    return Drawing(svg, canvas.get_figwidth(), canvas.get_figheight())
