"""The overview's part on whether each model knows when it is wrong."""

from collections import Counter
from collections.abc import Iterator

from compose.report.blocks import Section, Verdicts, section
from compose.report.comparison import Comparison
from compose.report.entry import Entry
from compose.report.plots.saving import Figure
from compose.report.plots.strips import CONFIDENCE, ERROR_PROBE, Strip, strip_figure


def own_errors(comparison: Comparison, most_open: int) -> Section | None:
    """Build the figure and the verdicts. These are folded if there are more than `most_open` in all."""
    return section("Its own errors", [_figure(comparison), *_verdicts(comparison, most_open)])


def _figure(comparison: Comparison) -> Figure | None:
    """Draw each error probe beside the model's confidence and the strongest baseline."""
    panels = [
        (f"{task.title}: its own errors", "AUROC", [_strip(e) for e in task.entries if e.error_score("confidence")])
        for task in comparison.tasks
    ]
    caption = (
        "Does the model know when it is wrong? The figure shows how well a probe of its hidden states, and its own "
        "confidence, tell its right answers from its wrong ones. A guess scores 0.5, and the grey reaches up to the "
        "strongest baseline."
    )
    return strip_figure("overview-errors", caption, panels, comparison.labels)


def _verdicts(comparison: Comparison, most_open: int) -> Iterator[Verdicts]:
    found = {
        task.title: {entry.series: v for entry in task.entries if (v := entry.verdict) and v.errors}
        for task in comparison.tasks
    }
    crowded = sum(map(len, found.values())) > most_open
    for title, verdicts in found.items():
        counts = Counter(verdict.errors_summary for verdict in verdicts.values())
        tally = "; ".join(f"{summary} ({count})" for summary, count in counts.most_common())
        sentences = {series: (verdict.errors_sentence, "") for series, verdict in verdicts.items()}
        if sentences:
            yield Verdicts(f"{title}: its own errors", tally, sentences, crowded)


def _strip(entry: Entry) -> Strip:
    dots = {CONFIDENCE: entry.error_score("confidence"), ERROR_PROBE: entry.error_score("probe")}
    verdict = entry.verdict.errors_summary if entry.verdict else ""
    return Strip(entry.series, dots, baseline=entry.strongest_on_errors(), verdict=verdict)
