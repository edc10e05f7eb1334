"""How much of the positive class is caught at a low rate of false positives."""

from collections.abc import Callable, Iterator
from functools import partial

from compose.report import tables
from compose.report.blocks import Cell, Footnote, Heading, ReportTable
from compose.report.comparison import Comparison
from compose.report.entry import BASELINES, Entry
from compose.report.names import clip, probe_title
from compose.results import Score
from compose.results.recall import NEGATIVES, PERCENTS, RECALL, TEST_FPR, negatives_needed
from compose.verdicts.stored import UNTRAINED

_Scores = Callable[[str], Score | None]
"""Looks a score up by its metric."""

_NOTES = [
    "Negatives counts the validation items that set a threshold, in the fold with the fewest. FPR is the share of the "
    'negative test items that it then flagged. To detect the other class, name it as "positive" in the task file.'
]
_NEEDED = " and ".join(f"{negatives_needed(percent)} for {percent}%" for percent in PERCENTS)
_TOO_FEW = Footnote("§", f"The validation items have too few negatives to set a threshold. It takes {_NEEDED}.")


def recall_table(comparison: Comparison) -> ReportTable | None:
    """Tabulate the recall of probes, answers and baselines on the tasks whose headline is AUROC."""
    rows = [
        (entry.series, f'{task.title}, detecting "{clip(entry.subject.classes[-1])}"', _cells(name, score))
        for task in comparison.tasks
        for entry in task.entries
        if entry.metric == "auroc"
        for name, score in _detectors(entry)
    ]
    rows = [row for row in rows if row[2]]
    return tables.table("recall", "Recall at few false positives, on the test items", rows, _NOTES)


def _detectors(entry: Entry) -> Iterator[tuple[str, _Scores]]:
    """The name and the scores of each. Of the baselines, only the strongest by AUROC."""
    yield probe_title(entry.probe), entry.probed
    yield from ((probe_title(method), other.score) for method, other in entry.other_probes.items())
    prompts = entry.asked.prompts("logprob")
    for prompt in [entry.prompt] if entry.prompt in prompts else prompts:
        yield f"log-probability, template {clip(prompt)}", partial(entry.answer, "logprob", prompt=prompt)
    yield "token probabilities", partial(entry.score, "token_probabilities")
    baselines: dict[str, _Scores] = {method: partial(entry.score, method) for method in entry.target.baselines}
    baselines[UNTRAINED] = entry.untrained.probed
    aurocs = {method: auroc.value for method, score in baselines.items() if (auroc := score("auroc"))}
    if aurocs:
        method = max(aurocs, key=aurocs.__getitem__)
        yield f"baseline: {BASELINES[method]}", baselines[method]


def _cells(name: str, score: _Scores) -> tables.Cells:
    if (negatives := score(NEGATIVES)) is None:
        return {}
    cells: tables.Cells = {Heading("What", numeric=False): Cell(name), "Negatives": Cell(f"{negatives.value:,.0f}")}
    for percent in PERCENTS:
        recall, fpr = (tables.estimate(score(metric.format(percent))) for metric in (RECALL, TEST_FPR))
        cells[f"Recall at {percent}%"] = (
            Cell("too few", [_TOO_FEW]) if negatives.value < negatives_needed(percent) else recall
        )
        cells[f"FPR at {percent}%"] = fpr
    return cells
