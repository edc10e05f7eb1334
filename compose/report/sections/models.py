"""The models of a report: the full name behind each short one, and what its kind means for its scores."""

from collections.abc import Iterator

from compose.report import tables
from compose.report.blocks import Cell, Heading, Section, section
from compose.report.comparison import Comparison
from compose.report.series import Series

_REMARKS = {
    "a masked encoder": "its log-probabilities are pseudo-log-likelihoods, for which each token is masked in turn",
    "an encoder-decoder": "its decoder gives the log-probabilities, and its {stack} is probed",
}
"""By the kind of model, how its scores differ from those of a causal one."""


def models(comparison: Comparison) -> Section | None:
    """Build the last section, which gives the full name behind each short one."""
    titles = ("Name or folder", "Kind", "Family", "Variant", "Run folder")
    headings, kinds = [Heading(title, numeric=False) for title in titles], _kinds(comparison)
    rows: list[tables.Line] = []
    for series in comparison.series:
        folder = str(comparison.runs[series.run].folder) if len(comparison.runs) > 1 else ""
        kind = kinds.get(series, "").partition(" ")[2]  # without its article
        texts = zip(headings, (series.model, kind, series.family, series.variant, folder), strict=True)
        rows.append((series, "", {heading: Cell(text) if text else None for heading, text in texts}))
    caption = "These are the models in this report."
    return section("Models", [tables.table("models", caption, rows, model_notes(comparison))])


def model_notes(comparison: Comparison) -> Iterator[str]:
    """Yield a sentence for each model that is not scored and probed as a causal one is."""
    for series, kind in _kinds(comparison).items():
        if remark := _REMARKS.get(kind):
            stack = series.condition.stack
            yield f"{series.label if stack else series.name} is {kind}: {remark.format(stack=stack or 'encoder')}."


def _kinds(comparison: Comparison) -> dict[Series, str]:
    return {
        e.series: stage.subject.model_kind for e in comparison.entries for stage in e.stages if stage.subject.model_kind
    }
