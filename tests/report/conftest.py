from dataclasses import dataclass

import pytest

from compose.report.blocks import ReportTable, Section
from compose.report.comparison import Comparison
from compose.report.plots import saving
from compose.report.plots.saving import Drawing, Figure, Images
from compose.report.plots.style import styled


@dataclass(frozen=True)
class Built:
    """A section's blocks, with the matplotlib figures behind them."""

    section: Section | None
    figures: dict

    def blocks(self, kind):
        return [block for block in self.section.walk() if isinstance(block, kind)]

    def table(self, name):
        return next(table for table in self.blocks(ReportTable) if table.name == name)

    def cells(self, name):
        """A table's text, by (row group, row label) and then by (column group, heading)."""
        table = self.table(name)
        return {
            (row.group, row.series.label): {
                (heading.group, heading.title): cell.text + "".join(mark.sign for mark in cell.marks)
                for heading, cell in zip(table.headings, row.cells, strict=True)
                if cell
            }
            for row in table.rows
        }


@pytest.fixture
def figures(monkeypatch):
    """Figures are drawn and kept here by name, but not saved, which is the slow part."""
    drawn, make, blank = {}, Figure.__init__, Drawing(b"<svg/>", 1, 1)

    def make_and_draw(figure, name, caption, draw, **rest):
        with styled():
            canvas = drawn[name] = draw(False)
        make(figure, name, caption, lambda _: canvas, **rest)

    monkeypatch.setattr(saving, "save_all", lambda _: Images(b"png", b"pdf", blank, None, False))
    monkeypatch.setattr(Figure, "drawings", (blank, blank))
    monkeypatch.setattr(Figure, "__init__", make_and_draw)
    return drawn


@pytest.fixture
def build(figures):
    return lambda section, *runs, reading=None: Built(section(Comparison.of(runs, reading)), figures)
