"""The model's own errors: their probe against its confidence and each baseline, and what abstaining would gain."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from compose.report import tables
from compose.report.blocks import Cell, Heading, Paragraph, ReportBlock, ReportTable, Section, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry
from compose.report.names import method_name, sentence_case
from compose.report.plots.coverage import draw_coverage
from compose.report.plots.saving import Figure
from compose.results import Score, StageResult
from compose.statistics.abstention import accuracy_by_coverage
from compose.verdicts import Verdict
from compose.verdicts.errors import CONFIDENCE, ERRORS, ErrorEvidence
from compose.verdicts.evidence import Evidence

_INTRODUCTION = (
    "An error probe reads the states at the question's last token, or their mean over the answer's tokens, and "
    "predicts whether the model's answer was right. AUROC is the chance that it ranks a right answer above a wrong "
    "one. The baselines can learn which questions are hard, but see none of this model's states."
)
_PREDICTOR = Heading("Predicted from", numeric=False)


def errors(comparison: Comparison) -> Section | None:
    """Build the section on the probes of the models' own errors."""
    found = [
        _ErrorProbe(task, entry, entry.verdict, result)
        for task in comparison.tasks
        for entry in task.entries
        if entry.verdict and (result := entry.stage(ERRORS))
    ]
    blocks: list[ReportBlock | None] = [Paragraph(_INTRODUCTION)]
    for probe in found:
        parts = [probe.table(), probe.figure()]
        blocks.append(section(probe.title, parts, folded=len(found) > 4))
    return section("Its own errors", blocks)


@dataclass(frozen=True)
class _ErrorProbe:
    task: TaskResults
    entry: Entry
    verdict: Verdict
    result: StageResult

    @property
    def title(self) -> str:
        return f"{self.task.title}: {self.entry.series.label}"

    @cached_property
    def evidence(self) -> ErrorEvidence:
        return ErrorEvidence(Evidence([self.result]), self.result)

    def figure(self) -> Figure | None:
        evidence = self.evidence
        if not (evidence.probe and evidence.probe_score):
            return None
        right = evidence.probe.labels
        rankings = {"probe": evidence.probe, CONFIDENCE: evidence.confidence.get(CONFIDENCE)}
        margins = {name: np.diff(found.logits[""])[:, 0] for name, found in rankings.items() if found}
        curves = {name: accuracy_by_coverage(right, margin) for name, margin in (margins | {"perfect": right}).items()}
        caption = (
            f"{self.title}. This is the accuracy on the {len(right):,} test items when the model answers only those "
            "that the probe, or its confidence, ranks highest."
        )
        return Figure(self._name, caption, lambda _: draw_coverage(curves, self.entry.series.look.colour))

    def table(self) -> ReportTable | None:
        leads = {lead.baseline: lead for lead in sorted(self.verdict.errors_leads, key=lambda lead: lead.value)}
        groups = {
            "The error probe": ["probe"],
            "The model's confidence": sorted(self.evidence.confidence, key=lambda method: method != CONFIDENCE),
            "Baselines": [method for method in reversed(leads) if method not in self.evidence.confidence],
        }
        rows: list[tables.Line] = []
        for group, methods in groups.items():
            for score in (score for method in methods for score in self.entry.error_scores(method)):
                lead = replace(score, **asdict(leads[score.method].by)) if score.method in leads else None
                cells: tables.Cells = {_PREDICTOR: Cell(self._predictor(score)), "AUROC": tables.estimate(score)}
                rows.append((self.entry.series, group, cells | {"The probe's lead": tables.difference(lead)}))
        caption = f"{self.title}. Each row predicts which of the same test answers are right, and the leads are paired."
        note = "Validation items choose its confidence among the measures below it and their combination."
        return tables.table(self._name, caption, rows, [note] * bool(leads))

    def _predictor(self, score: Score) -> str:
        if score.method != "probe":
            return sentence_case(method_name(score.method))
        chosen = self.result.predictions().query("chosen")[["position", "layer"]].drop_duplicates()
        position, layer = chosen.iloc[0]
        return f"Its states at the {position}, layer {layer}" if len(chosen) == 1 else "Its states, as each fold chose"

    @property
    def _name(self) -> str:
        return f"errors-{self.task.name}-{self.entry.series.label}"
