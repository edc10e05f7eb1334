"""Turning scores into cells, and cells into tables without empty rows or columns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from compose.report.blocks import Cell, Footnote, Heading, ReportTable, TableRow
from compose.report.comparison import TaskResults
from compose.report.entry import Entry
from compose.report.published import Paper, Role
from compose.report.series import Series
from compose.results import Score
from compose.statistics import Estimate
from compose.targets import NearerWord
from compose.verdicts import ONE_ANSWER

Cells = dict[Heading | str, Cell | None]
"""A row's cells by their column. A string stands for a plain heading of that title."""
Line = tuple[Series, str, Cells]
"""A row before its table is made: its series, the title of its group of rows, and its cells."""

_ONE_ANSWER = Footnote("†", f"The model gives one answer to nearly every item ({ONE_ANSWER:.0%} or more).")
_UNREADABLE = Footnote(
    "?", "More than half of the generated answers are unreadable: the strict reading finds no choice."
)
_FEWER_PROMPTS = Footnote("¶", "This is a mean over fewer prompt templates than another row of this task has.")
_NOT_ZERO = Footnote("*", "The interval leaves out 0.")
INTERVALS = "The brackets hold 95% intervals, from a bootstrap over the task's groups."
_FOLDED_FROM = 17
"""A table that repeats its series in groups is folded from this many rows on."""


def table(
    name: str, caption: str, rows: Sequence[Line], notes: Iterable[str] = (), folded: bool = False
) -> ReportTable | None:
    """Make a table of the rows and columns that hold anything. Return None if none does."""
    columns = [c for c in dict.fromkeys(c for *_, cells in rows for c in cells) if any(r[2].get(c) for r in rows)]
    kept = [
        TableRow(series, list(map(cells.get, columns)), group) for series, group, cells in rows if any(cells.values())
    ]
    shown = [cell for row in kept for cell in row.cells if cell]
    marks = [f"{mark.sign} {mark.meaning}" for cell in shown for mark in cell.marks]
    footnotes = filter(None, [*marks, INTERVALS * any(cell.detail.startswith("[") for cell in shown), *notes])
    headings = [Heading(column) if isinstance(column, str) else column for column in columns]
    folded = folded or (len(kept) >= _FOLDED_FROM and len({row.group for row in kept}) > 1)
    return ReportTable(name, caption, headings, kept, list(dict.fromkeys(footnotes)), folded) if kept else None


def number(score: Score | None) -> Cell | None:
    """Show a score without its interval."""
    return Cell(f"{score.value:.3f}") if score else None


def estimate(score: Score | None) -> Cell | None:
    """Show a score with its interval."""
    return Cell(f"{score.value:.3f}", detail=_interval(score, ".3f")) if score else None


def difference(score: Score | Estimate | None) -> Cell | None:
    """Show a difference with its interval, and mark it if that leaves out 0, unless it rounds to 0."""
    if score is None:
        return None
    found = Estimate(score.value, score.low, score.high)
    parts = f"{score.value:+z.3f}", _interval(score, "+z.3f")
    text, interval = (part.replace("-", "\N{MINUS SIGN}") for part in parts)
    return Cell(text, [_NOT_ZERO] * (round(score.value, 3) != 0 and (found.above(0) or found.below(0))), interval)


def layer(score: Score | None) -> Cell | None:
    """Show the layer at which a score was taken."""
    return Cell(str(score.layer)) if score and score.layer is not None else None


def share(score: Score | None) -> Cell | None:
    """Show a share of the items on the scale of the scores. It is 0 only if the share is."""
    return Cell("<0.001") if score and 0 < score.value < 0.0005 else number(score)


def count(*scores: Score | None) -> Cell | None:
    """Show the number of test items, or several numbers if the scores were not taken on equally many."""
    counts = dict.fromkeys(f"{score.n:,}" for score in scores if score)
    return Cell(" / ".join(counts)) if counts else None


def answered(entry: Entry, method: str, metric: str, prompt: str = "mean") -> Cell | None:
    """Show the score of a model's answers, marked if it comes from giving one answer, and with its caveats."""
    cell = estimate(entry.answer(method, metric, prompt=prompt))
    marks = [_ONE_ANSWER] * entry.one_answer(method, prompt) + caveats(entry, method, prompt)
    return replace(cell, marks=marks) if cell else None


def caveats(entry: Entry, method: str, prompt: str = "mean") -> list[Footnote]:
    """Return the marks for answers that are mostly unreadable, or that were asked in fewer prompt templates."""
    fewer = prompt == "mean" and any(len(peer.prompts(method)) > len(entry.prompts(method)) for peer in entry.peers)
    return [_UNREADABLE] * entry.mostly_unreadable(method, prompt) + [_FEWER_PROMPTS] * fewer


def counted_twice(task: TaskResults) -> str:
    """Return the note for a table that counts the answers to a task whose rows are asked in both orders."""
    return f"On {task.title}, Items counts each triple twice, once in each order." * isinstance(task.target, NearerWord)


def option_orders(tasks: Iterable[TaskResults]) -> str:
    """Say in which orders multiple choice showed its options, or nothing if it did not run."""
    asked = [(task, entry) for task in tasks for entry in task.entries if entry.both_orders is not None]
    once = defaultdict(list)
    for task, entry in asked:
        if not entry.both_orders:
            once[entry.series.label].append(task.title)
    if not once:
        return "Multiple choice is averaged over both orders of the options." * bool(asked)
    if not any(entry.both_orders for _, entry in asked):
        return "Multiple choice was asked in one order of the options."
    which = "; ".join(f"{label} on {', '.join(titles)}" for label, titles in once.items())
    return f"Multiple choice is averaged over both orders of the options, but was asked in one for {which}."


def printed(paper: Paper, role: Role, entry: Entry, group: str = "") -> Cells:
    """Return the column of published figures, with the one that the paper prints for this entry."""
    heading = Heading("Published" if role.comparable else "Published, not comparable", group, published=True)
    return {heading: Cell(figure) if (figure := paper.figure(role, entry.subject)) else None}


def printed_notes(paper: Paper, role: Role, entries: Sequence[Entry]) -> list[str]:
    """Return the credit and the caveat that go with published figures, if the paper tested any of `entries`."""
    notes = [f"Published figures were not measured here. They are from {paper.credit}.", role.caveat]
    return notes * any(paper.tested(role, entry.subject) for entry in entries)


def _interval(score: Score | Estimate, form: str) -> str:
    return "" if score.low is None or score.high is None else f"[{score.low:{form}}, {score.high:{form}}]"
