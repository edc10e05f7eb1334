"""A task's scores on parts of its test items.

For classes these are accuracies whatever the headline metric: a slice often holds one class, where F1 says little.
"""

from collections.abc import Sequence

from compose.report import tables
from compose.report.blocks import Heading, ReportTable
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry, value
from compose.report.names import axis_title, sentence_case
from compose.report.plots.saving import Figure
from compose.report.plots.strips import CHOICE, CONSTANT, SAYS, Strip, strip_figure
from compose.report.published import SliceFacts, published

_CONSTANT = "The constant answer is the best one for each part, so it scores 1 where a part has one label."


def breakdown_figure(comparison: Comparison, task: TaskResults) -> Figure | None:
    """Draw a panel for each slice of the column that the task's facts name for it."""

    def strip(entry: Entry, part: str) -> Strip:
        says, choice = (entry.answer(method, "accuracy", part) for method in ("logprob", comparison.mcq))
        dots = {SAYS: says, CHOICE: choice, task.reader: entry.probed("accuracy", part)}
        levels = {CONSTANT: value(entry.score("constant", "accuracy", part))}
        return Strip(entry.series, dots, levels, flagged=entry.one_answer("logprob" if says else comparison.mcq))

    panels = [
        (title, f"{task.title}: accuracy", [s for e in task.entries if any((s := strip(e, part)).dots.values())])
        for part, title in _parts(task, [task.facts.breakdown])
    ]
    by = _facts(task.facts.breakdown).title
    caption = f"{task.title}: the figure shows accuracy by {by}, with answers as the mean over the prompt templates."
    return strip_figure(f"{task.name}-by-{by}", f"{caption} {_CONSTANT}", panels, comparison.labels)


def slice_table(comparison: Comparison, task: TaskResults, column: str) -> ReportTable | None:
    """Tabulate the accuracy of the answers and of the probe in each slice of `column`."""

    def cells(entry: Entry, part: str) -> tables.Cells:
        scores = {
            "Log-probability": entry.answer("logprob", "accuracy", part),
            f"Multiple choice ({comparison.reading})": entry.answer(comparison.mcq, "accuracy", part),
            sentence_case(task.reader): entry.probed("accuracy", part),
        }
        numbers: tables.Cells = {title: tables.number(score) for title, score in scores.items()}
        constant = tables.number(entry.score("constant", "accuracy", part))
        return (
            {"Items": tables.count(*scores.values()), **numbers, "Constant": constant} if any(scores.values()) else {}
        )

    rows = [(e.series, title, cells(e, part)) for part, title in _parts(task, [column]) for e in task.entries]
    by, notes = _facts(column).title, [_CONSTANT] * task.has("constant")
    return tables.table(f"{task.name}-by-{by}", f"{task.title}: the table gives accuracy by {by}.", rows, notes, True)


def number_table(task: TaskResults, column: str) -> ReportTable | None:
    """Tabulate both metrics of a predicted number in each slice of `column`."""

    def cells(entry: Entry, part: str) -> tables.Cells:
        scores = {Heading(axis_title(metric), "Probe"): entry.probed(metric, part) for metric in ("r2", "spearman")}
        return {"Items": tables.count(*scores.values()), **{key: tables.number(score) for key, score in scores.items()}}

    rows = [(e.series, title, cells(e, part)) for part, title in _parts(task, [column]) for e in task.entries]
    caption = f"{task.title}: the table gives the probe's scores by {column}, each against that part's own variance."
    return tables.table(f"{task.name}-by-{column}", caption, rows, folded=True)


def auroc_table(task: TaskResults, columns: Sequence[str], folded: bool) -> ReportTable | None:
    """Tabulate AUROC within each slice, which no preference for an answer and no difference between them can raise."""

    def cells(entry: Entry, part: str) -> tables.Cells:
        scores = {
            "Log-probability": entry.answer("logprob", "auroc", part),
            "Probe": entry.probed("auroc", part),
            "Surface": entry.score("surface", "auroc", part),
            "Lexical": entry.score("lexical", "auroc", part),
            "Random weights": entry.untrained.probed("auroc", part),
        }
        return {"Items": tables.count(*scores.values()), **{title: tables.estimate(s) for title, s in scores.items()}}

    rows = [(e.series, title, cells(e, part)) for part, title in _parts(task, columns) for e in task.entries]
    by = " and ".join(_facts(column).title for column in columns)
    notes = ["Chance is 0.5. A part whose items all have one label has no AUROC."]
    caption = f"{task.title}: the table gives AUROC by {by}."
    return tables.table(f"{task.name}-auroc-by-{by}", caption, rows, notes, folded)


def _facts(column: str) -> SliceFacts:
    return published().slices.get(column, SliceFacts(title=column))


def _parts(task: TaskResults, columns: Sequence[str]) -> list[tuple[str, str]]:
    """The name and title of each slice of these columns."""
    return [
        (f"{column}={part}", sentence_case(_facts(column).values.get(part, "")) or f"{column}={part}")
        for column in columns
        for part in task.slices.get(column, [])
    ]
