"""The first screen: each finding in a sentence, beside its curve by layer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from compose.report.blocks import Paragraph, ReportBlock, Section
from compose.report.comparison import Comparison, TaskResults
from compose.report.plots.saving import Figure
from compose.report.sections.layers import error_curve, label_curve
from compose.report.statements import ERRORS, LABELS, Statement, statements


@dataclass(frozen=True)
class Findings(ReportBlock):
    """The findings on one task, each with its curve if it has one, and the notes on its data."""

    title: str
    cards: Sequence[tuple[Statement, Figure | None]]
    notes: Sequence[str]

    @property
    def by_summary(self) -> dict[str, list[str]]:
        """The series of which each thing is said."""
        labels: dict[str, dict[str, None]] = defaultdict(dict)
        for said, _ in self.cards:
            labels[": ".join(filter(None, [said.topic, said.summary]))][said.entry.series.label] = None
        return {summary: list(some) for summary, some in labels.items()}


def findings(comparison: Comparison) -> Section:
    """Build the first section. Tasks whose states were read come before those that were only asked."""
    warnings = [Paragraph(line, caution=True) for line in comparison.mismatches()]
    tasks = [_findings(comparison, task) for task in comparison.tasks]
    tasks.sort(key=lambda task: not any(figure for _, figure in task.cards))
    return Section("Findings", [*warnings, *tasks])


def _findings(comparison: Comparison, task: TaskResults) -> Findings:
    def curve(said: Statement) -> Figure | None:
        if said.topic == LABELS:
            return label_curve(comparison, task, said.entry)
        return error_curve(said.entry) if said.topic == ERRORS else None

    return Findings(task.title, [(said, curve(said)) for said in statements(task)], task.notes)
