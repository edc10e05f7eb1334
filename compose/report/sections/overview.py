"""What each model says, what its hidden states hold, the baseline, and the verdict."""

from compose.report import tables
from compose.report.blocks import (
    Cell,
    Figure,
    Finding,
    Findings,
    Heading,
    Paragraph,
    Row,
    Section,
    Table,
    Terms,
    section,
)
from compose.report.comparison import Comparison, Task
from compose.report.entry import Entry
from compose.report.names import metric_title, sentence_case
from compose.report.plots import overview as plot
from compose.results import same_items
from compose.verdicts import FLAGS

_OPEN_VERDICTS = 12
"""With more sentences than this, each task's are folded. The figure still names every verdict."""
_READINGS = {
    "strict": "an output that does not clearly pick one option is unreadable, and counts as wrong",
    "contains": "an output is right when it contains the gold option's label, even beside another",
}


def overview(comparison: Comparison) -> Section | None:
    blocks = [
        *(Paragraph(line, caution=True) for line in [*comparison.mismatches(), *_other_items(comparison)]),
        _figure(comparison),
        *_findings(comparison),
        _table(comparison),
        _other_wordings(comparison),
        Section("What the words mean", [_terms(comparison)], folded=True),
    ]
    return section("Says and knows", blocks)


def _other_items(comparison: Comparison) -> list[str]:
    def differ(task: Task) -> bool:
        # One row for each run and fold: within those, the run's own mismatches say it.
        rows = {
            (entry.series.run, entry.stages[0].subject.setting.fold): entry.stages[0].subject for entry in task.entries
        }
        return not same_items(rows.values())

    return [
        f"The rows of {task.title} were not all scored on the same test items (another fold, limit or "
        "version of the data), so compare them with care."
        for task in comparison.tasks
        if differ(task)
    ]


def _other_wordings(comparison: Comparison) -> Paragraph | None:
    def differ(task: Task, method: str) -> bool:
        return len({frozenset(entry.wordings(method)) for entry in task.entries} - {frozenset()}) > 1

    titles = [task.title for task in comparison.tasks if differ(task, "logprob") or differ(task, "mcq_strict")]
    if not titles:
        return None
    return Paragraph(
        f"On {', '.join(titles)}, the rows were not all asked in the same wordings, so their means cover "
        "different prompts. Each wording's own score is under Tasks in detail.",
        caution=True,
    )


def _findings(comparison: Comparison) -> list[Findings]:
    found = {task: list(filter(None, map(_finding, task.entries))) for task in comparison.tasks}
    # An unprobed task has no verdict to speak of, so its sentences stand open only where there are no others.
    main = [task for task in found if task.is_probed] or list(found)
    crowded = sum(len(found[task]) for task in main) > _OPEN_VERDICTS
    return [Findings(task.title, own, crowded or task not in main) for task, own in found.items() if own]


def _finding(entry: Entry) -> Finding | None:
    if (verdict := entry.verdict) is None:
        return None
    lead, colon, reasons = verdict.sentence.partition(":")
    flags = " ".join(f"It {FLAGS[flag]}." for flag in verdict.flags)
    return Finding(entry.series, entry.short_verdict, lead + colon, f"{reasons} {verdict.use_sentence}".strip(), flags)


def _terms(comparison: Comparison) -> Terms:
    reading = comparison.reading
    terms = {
        "logprob": (
            "Says, or log-probability",
            "The candidate answer that the model finds likeliest. Beside a probe it is the answer to the wording "
            "that the probe read, and elsewhere the mean over the task's wordings.",
        ),
        "logprob_calibrated": (
            "Calibrated",
            "The same after one bias per class is fitted on validation items. A probe learns from labels, so this "
            "is the score to hold against it.",
        ),
        comparison.mcq: (
            "Multiple choice",
            f"The model generates its answer. Under the {reading} reading, {_READINGS[reading]}.",
        ),
        "probe": (
            "Probe",
            "What a classifier reads from the hidden state, at the layer chosen on validation items. The words alone "
            "can predict labels, so it shows knowledge only where it beats the strongest baseline.",
        ),
        "cosine": ("Cosine test", "Whether a word's hidden state is closer to the right one of two others."),
        "constant": ("Constant answer", "The score for giving the same answer to every item."),
        "surface": ("Surface baseline", "A classifier that sees only the text: word counts, lengths and repeats."),
        "group_majority": ("Group's label", "The commonest training label of the item's group."),
        "lexical": ("Lexical baseline", "The surface features and the model's input embeddings of the words."),
        "token_overlap": ("Token overlap", "Picks the word that shares more tokens with the anchor."),
        "control": (
            "Control task",
            "The probe learns a random label for each group. Selectivity is its accuracy on the real labels less that.",
        ),
    }
    present = {
        name for task in comparison.tasks for e in task.entries for s in e.measured for name in (s.method, s.view)
    }
    return Terms([term for name, term in terms.items() if name in present])


def _figure(comparison: Comparison) -> Figure | None:
    panels = [
        plot.Panel(
            task.title if task.is_probed else f"{task.title} (not probed)",
            sentence_case(metric_title(task.metric)),
            [row for entry in task.entries if (row := _row(task, entry, comparison.mcq))],
        )
        for task in comparison.tasks
    ]
    rows = [row for panel in panels for row in panel.rows]
    sentences = [
        "Scores on the test items. The grey reaches up to the strongest baseline, "
        "which uses nothing that the model's layers have learnt.",
        "Where log-probability did not run, what the model says is its multiple choice, drawn as a cross."
        * any(row.says is not None and row.says.method != "logprob" for row in rows),
    ]
    return plot.overview_figure("overview", " ".join(filter(None, sentences)), panels, comparison.series)


def _row(task: Task, entry: Entry, mcq: str) -> plot.Row | None:
    metric = task.metric
    says, inside = entry.says(metric) or entry.answer(mcq, metric), entry.inside(metric)
    if not (says or inside):
        return None
    return plot.Row(
        entry.series,
        says,
        entry.says(metric, "logprob_calibrated"),
        inside,
        entry.strongest(metric),
        entry.short_verdict if task.is_probed else "",
        flagged=says is not None
        and (entry.asked if entry.says(metric) else entry).one_answer(says.method, says.prompt),
    )


def _table(comparison: Comparison) -> Table | None:
    headings = [
        Heading("Items"),
        Heading("Log-probability", "Says"),
        Heading("Calibrated", "Says"),
        Heading(f"Multiple choice ({comparison.reading})", "Says"),
        Heading("Unreadable", "Says"),
        Heading("Probe", "Hidden states"),
        Heading("Cosine test", "Hidden states"),
        Heading("Layer", "Hidden states"),
        Heading("Constant", "Baselines"),
        Heading("Strongest", "Baselines"),
    ]
    rows = [
        Row(entry.series, _cells(entry, metric, comparison.mcq), f"{task.title}, {metric_title(metric)}")
        for task in comparison.tasks
        for metric in task.metrics
        for entry in task.entries
    ]
    entries = [entry for task in comparison.tasks for entry in task.entries]
    notes = [
        "Log-probability scores are of the wording that the probe read, or without a probe the mean over the wordings."
        * any(entry.wording != "mean" for entry in entries),
        "The cosine test is at the deepest layer extracted, once a triple; the model is asked each in both orders."
        * any(task.has("cosine") for task in comparison.tasks),
        tables.option_orders(comparison.tasks),
    ]
    return tables.table("overview", "Test scores of every model on every task.", headings, rows, notes)


def _cells(entry: Entry, metric: str, mcq: str) -> list[Cell | None]:
    inside, strongest = entry.inside(metric), entry.strongest(metric)
    count = tables.count(entry.says(metric), entry.answer(mcq, metric), inside)
    if count is None:
        return [None] * 10
    cosine = inside is not None and inside.method == "cosine"
    return [
        count,
        tables.answered(entry.asked, "logprob", metric, entry.wording),
        tables.answered(entry.asked, "logprob_calibrated", metric, entry.wording),
        tables.answered(entry, mcq, metric),
        tables.share(entry.answer("mcq_strict", "unreadable_share")),
        None if cosine else tables.estimate(inside),
        tables.estimate(inside) if cosine else None,
        tables.layer(inside),
        tables.number(entry.baseline("constant", metric)),
        Cell(f"{strongest[1]:.3f}", detail=strongest[0]) if strongest else None,
    ]
