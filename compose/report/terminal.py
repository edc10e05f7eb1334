"""The text that ends a run."""

from collections.abc import Iterator, Sequence
from textwrap import wrap
from unicodedata import east_asian_width

from compose.report.blocks import Cell, ReportTable
from compose.report.comparison import Comparison, TaskResults
from compose.report.names import clip, one_line
from compose.report.sections.answers import answer_scores
from compose.report.sections.recall import recall_table
from compose.report.sections.scores import further_scores, main_scores
from compose.report.statements import statements
from compose.report.tables import INTERVALS
from compose.results import StoredRun

_WIDTH = 120
_LONGEST_LABEL = 36


def summary(runs: Sequence[StoredRun], reading: str | None = None) -> str:
    """Return the main scores and the findings as text.

    The notes on the data stand under their task's findings. Any reason why scores do not compare comes last.
    """
    comparison = Comparison.of(runs, reading)
    tables = [main_scores(comparison), recall_table(comparison), further_scores(comparison, True)]
    tables += map(answer_scores, comparison.tasks)
    parts = [*map(_table, filter(None, tables)), *map(_findings, comparison.tasks), comparison.mismatches()]
    return "\n\n".join(filter(None, map("\n".join, parts)))


def _findings(task: TaskResults) -> Iterator[str]:
    yield clip(task.title, _WIDTH)
    for said in statements(task):
        yield f"  {said.about}: {said.summary}"
        yield from _wrapped(said.text, indent=4)
    yield from (f"  About the data: {note}" for note in task.notes)


def _table(table: ReportTable) -> Iterator[str]:
    """Intervals are left to the page."""
    columns = [_padded(["", *(f"  {clip(row.series.label, _LONGEST_LABEL)}" for row in table.rows)], False)]
    for place, heading in enumerate(table.headings):
        cells = [_text(row.cells[place], heading.numeric) for row in table.rows]
        columns.append(_padded([f"{heading.title} ", *cells], heading.numeric))
    header, *lines = (" ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    yield from (*_wrapped(table.caption), header)
    group = ""
    for row, line in zip(table.rows, lines, strict=True):
        yield from [clip(row.group, _WIDTH), line] if row.group != group else [line]
        group = row.group
    yield from (line for note in table.notes if note != INTERVALS for line in _wrapped(note))


def _text(cell: Cell | None, numeric: bool) -> str:
    if cell is None:
        return "- " * numeric
    return cell.text + ("".join(mark.sign for mark in cell.marks) or " ")


def _padded(cells: list[str], to_right: bool) -> list[str]:
    widths = [sum(2 if east_asian_width(char) in "WF" else 1 for char in cell) for cell in cells]
    gaps = [" " * (max(widths) - width) for width in widths]
    return [gap + cell if to_right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]


def _wrapped(text: str, indent: int = 0) -> list[str]:
    return [" " * indent + line for line in wrap(one_line(text), _WIDTH - indent, break_on_hyphens=False)]
