"""The tables of main scores, which the page and the terminal share."""

from collections.abc import Iterator

from compose.report import tables
from compose.report.blocks import Cell, Heading, ReportTable
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import EXAMPLES, Entry
from compose.report.names import clip, probe_title
from compose.report.sections.models import model_notes
from compose.report.transfers import remarks, transferred

_WHAT = Heading("What", numeric=False)


def main_scores(comparison: Comparison) -> ReportTable | None:
    """Tabulate the answers, the hidden states and the strongest baseline. Free answers have a table of their own."""
    rows = [
        (entry.series, task.heading(metric), cells)
        for task in comparison.tasks
        for metric in task.metrics
        for entry in task.entries
        if (cells := _main_cells(comparison, task, entry, metric))["Items"]
    ]
    notes = [
        "Log-probability scores are of the prompt template that the probe read, or else the mean over the templates."
        * any(entry.prompt != "mean" for entry in comparison.entries),
        f"Multiple choice is under the {comparison.reading} reading."
        * any(task.has(comparison.mcq) for task in comparison.tasks),
        "The cosine test is at the deepest layer extracted, once a triple; the model is asked each in both orders."
        * any(entry.is_cosine and entry.probed(entry.metric) for entry in comparison.entries),
        "Under cross-validation, a classifier's AUROC is a mean over its folds, whose scores are on different scales."
        * any(map(_ranks_within_folds, comparison.entries)),
        *model_notes(comparison),
    ]
    return tables.table("overview", "Scores on the test items", rows, notes)


def _ranks_within_folds(entry: Entry) -> bool:
    return entry.metric == "auroc" and any(any(stage.folder.glob("weights-fold-*")) for stage in entry.stages)


def _main_cells(comparison: Comparison, task: TaskResults, entry: Entry, metric: str) -> tables.Cells:
    probed, strongest, examples = entry.probed(metric), entry.strongest(metric), entry.asked.score(EXAMPLES, metric)
    tokens = entry.score("token_probabilities", metric)
    if metric == task.answer_metric != task.metric:  # the classifiers were chosen to rank, and not for their decisions
        probed = strongest = tokens = None
    sampled = Cell(f"{examples.value:.3f}", detail=f"{examples.n:,} items") if examples else None
    answers, states = "The model's outputs", "Hidden states"
    return {
        "Items": tables.count(entry.says(metric), entry.answer(comparison.mcq, metric), probed),
        Heading("Log-prob.", answers): tables.answered(entry.asked, "logprob", metric, entry.prompt),
        Heading("Calibrated", answers): tables.answered(entry.asked, "logprob_calibrated", metric, entry.prompt),
        Heading("Examples", answers): sampled,
        Heading("Choice", answers): tables.answered(entry, comparison.mcq, metric),
        Heading("Tokens", answers): tables.estimate(tokens),
        Heading("Probe", states): None if entry.is_cosine else tables.estimate(probed),
        Heading("Cosine", states): tables.estimate(probed) if entry.is_cosine else None,
        Heading("Layer", states): tables.layer(probed),
        "Top baseline": strongest and Cell(f"{strongest[1]:.3f}", detail=strongest[0]),
    }


def further_scores(comparison: Comparison, with_transfers: bool = False) -> ReportTable | None:
    """Tabulate the probes beside the leading one, and each second stage that asked the model."""
    rows = [
        (entry.series, task.heading(task.metric), cells)
        for task in comparison.tasks
        for entry in task.entries
        for cells in (*_other_probes(entry, task.metric, with_transfers), *_second_stages(entry, task.metric))
    ]
    return tables.table("other-probes", "Further probes and stages, which enter no verdict", rows)


def _other_probes(entry: Entry, metric: str, with_transfers: bool) -> Iterator[tables.Cells]:
    for method, other in entry.other_probes.items():
        transfer = transferred(entry, method)
        if with_transfers or not transfer:
            yield {
                _WHAT: Cell(probe_title(method)),
                "Score": tables.estimate(transfer.standing(metric) if transfer else other.score(metric)),
                "Layer": tables.layer(other.first),
                Heading("Remarks", numeric=False): Cell(remarks(transfer)) if transfer else None,
            }


def _second_stages(entry: Entry, metric: str) -> Iterator[tables.Cells]:
    """Their methods end in ":KEY"."""
    for method in dict.fromkeys(score.method for score in entry.measured):
        if ":" in method and (cell := tables.answered(entry, method, metric)):
            yield {_WHAT: Cell(clip(method)), "Score": cell}
