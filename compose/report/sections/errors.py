"""The model's own errors: their probe against its confidence and each baseline, and what abstaining would gain."""

from collections.abc import Sequence

import numpy as np

from compose.report import tables
from compose.report.blocks import Cell, Heading, Paragraph, ReportBlock, ReportTable, Section, section
from compose.report.comparison import Comparison
from compose.report.entry import Entry
from compose.report.names import method_name, sentence_case
from compose.report.plots.coverage import draw_coverage
from compose.report.plots.saving import Figure
from compose.results import StageResult
from compose.statistics.abstention import accuracy_by_coverage
from compose.verdicts.errors import CONFIDENCE, ERRORS, ErrorEvidence
from compose.verdicts.evidence import Evidence
from compose.verdicts.gaps import Lead

_INTRODUCTION = (
    "An error probe reads the states at the question's last token, or their mean over the answer's tokens, and "
    "predicts whether the model's answer was right. AUROC is the chance that it ranks a right answer above a wrong "
    "one. The baselines can learn which questions are hard, but see none of this model's states."
)
_PREDICTOR = Heading("Predicted from", numeric=False)


def errors(comparison: Comparison) -> Section | None:
    """Build the section on the probes of the models' own errors."""
    found = [(task, e) for task in comparison.tasks for e in task.entries if e.verdict and e.stage(ERRORS)]
    blocks: list[ReportBlock | None] = [Paragraph(_INTRODUCTION)]
    for task, entry in found:
        if entry.verdict and (evidence := ErrorEvidence.of(Evidence(entry.stages))):
            name, title = f"errors-{task.name}-{entry.series.label}", f"{task.title}: {entry.series.label}"
            table = _table(name, title, entry, evidence, entry.verdict.errors_leads)
            blocks.append(section(title, [table, _figure(name, title, entry, evidence)], folded=len(found) > 4))
    return section("Its own errors", blocks)


def _figure(name: str, title: str, entry: Entry, evidence: ErrorEvidence) -> Figure | None:
    if not evidence.probe:
        return None
    right = evidence.probe.labels
    rankings = {"probe": evidence.probe, CONFIDENCE: evidence.confidence.get(CONFIDENCE)}
    margins = {by: np.diff(found.logits[""])[:, 0] for by, found in rankings.items() if found}
    curves = {by: accuracy_by_coverage(right, margin) for by, margin in (margins | {"perfect": right}).items()}
    caption = (
        f"{title}. This is the accuracy on the {len(right):,} test items when the model answers only those "
        "that the probe, or its confidence, ranks highest."
    )
    return Figure(name, caption, lambda _: draw_coverage(curves, entry.series.look.colour))


def _table(name: str, title: str, entry: Entry, evidence: ErrorEvidence, leads: Sequence[Lead]) -> ReportTable | None:
    over = {lead.baseline: lead.by for lead in sorted(leads, key=lambda lead: lead.value)}
    groups = {
        "The error probe": ["probe"],
        "The model's confidence": sorted(evidence.confidence, key=lambda method: method != CONFIDENCE),
        "Baselines": [method for method in reversed(over) if method not in evidence.confidence],
    }
    rows: list[tables.Line] = []
    for group, methods in groups.items():
        for score in (score for method in methods for score in entry.error_scores(method)):
            cells: tables.Cells = {
                _PREDICTOR: Cell(_predictor(score.method, evidence.result)),
                "AUROC": tables.estimate(score),
                "The probe's lead": tables.difference(over.get(score.method)),
            }
            rows.append((entry.series, group, cells))
    caption = f"{title}. Each row predicts which of the same test answers are right, and the leads are paired."
    note = "Validation items choose its confidence among the measures below it and their combination."
    return tables.table(name, caption, rows, [note] * bool(leads))


def _predictor(method: str, result: StageResult) -> str:
    if method != "probe":
        return sentence_case(method_name(method))
    chosen = result.predictions().query("chosen")[["position", "layer"]].drop_duplicates()
    position, layer = chosen.iloc[0]
    return f"Its states at the {position}, layer {layer}" if len(chosen) == 1 else "Its states, as each fold chose"
