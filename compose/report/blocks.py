"""What a report is made of. Every string here is plain text: the page and LaTeX escape it themselves."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

from compose.report.series import Series


@dataclass(frozen=True, kw_only=True)
class ReportBlock:
    """A part of the report."""

    on_page: bool = True
    """A figure or table whose numbers the page has elsewhere is only written to its file."""

    @property
    def kind(self) -> str:
        """The name by which the page's template knows how to show the block."""
        return type(self).__name__


_Block = TypeVar("_Block", bound=ReportBlock)


@dataclass(frozen=True)
class Paragraph(ReportBlock):
    """A paragraph of prose, which stands out if it is a `caution`."""

    text: str
    caution: bool = False


@dataclass(frozen=True)
class Terms(ReportBlock):
    """A list of terms, each with its meaning."""

    meanings: Mapping[str, str]


@dataclass(frozen=True)
class Footnote:
    """A sign after a number, and the footnote that a table gets when it holds one."""

    sign: str
    meaning: str


@dataclass(frozen=True)
class Cell:
    """A table's cell. Its `detail` is smaller text, such as an interval."""

    text: str
    marks: Sequence[Footnote] = ()
    detail: str = ""
    repeats: bool = False
    """Whether the table of main scores has it. The page then points there, while a LaTeX table must stand alone."""


@dataclass(frozen=True)
class Heading:
    """A column's title. The `group` is a title above this column and its neighbours."""

    title: str
    group: str = ""
    published: bool = False
    numeric: bool = True


@dataclass(frozen=True)
class TableRow:
    """One series' cells in a table. The `group` is a title above this row and its neighbours."""

    series: Series
    cells: Sequence[Cell | None]
    group: str = ""


@dataclass(frozen=True)
class ReportTable(ReportBlock):
    """A table for the page and for LaTeX. If it is `folded`, the page shows it only on a click."""

    name: str
    caption: str
    headings: Sequence[Heading]
    rows: Sequence[TableRow]
    notes: Sequence[str]
    folded: bool

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        """Each title above the headings with the number of columns that it spans; empty without any."""
        titles = [heading.group for heading in self.headings]
        return [(title, len(list(same))) for title, same in groupby(titles)] if any(titles) else []


@dataclass(frozen=True)
class Disagreement:
    """A test item on which the probe and the model's answer differ."""

    item: str
    outcome: str
    prompt: str
    gold: str
    answer: str
    probe: str


@dataclass(frozen=True)
class Disagreements(ReportBlock):
    """How often one series' probe and answers differ, with a few of those items."""

    series: Series
    tally: str
    text: str
    examples: Sequence[Disagreement]
    open: bool = False


@dataclass(frozen=True)
class Section(ReportBlock):
    """A title with the blocks below it."""

    title: str
    blocks: Sequence[ReportBlock]
    folded: bool = False

    def walk(self) -> Iterator[ReportBlock]:
        """Yield the section's blocks, and those of the sections within it."""
        for block in self.blocks:
            yield block
            if isinstance(block, Section):
                yield from block.walk()


def section(title: str, blocks: Iterable[ReportBlock | None], folded: bool = False) -> Section | None:
    """Make a section of the blocks that exist, or return None if they hold nothing but prose."""
    present = [block for block in blocks if block]
    if not (content := [block for block in present if not isinstance(block, Paragraph | Terms)]):
        return None
    return Section(title, present, folded, on_page=any(block.on_page for block in content))


def file_only(block: _Block | None) -> _Block | None:
    """Keep a figure or table off the page."""
    return block and replace(block, on_page=False)
