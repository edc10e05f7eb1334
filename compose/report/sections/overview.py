"""What each model says, what its hidden states hold, the baseline, and the verdict."""

from collections import Counter
from collections.abc import Iterator

from compose.report import tables
from compose.report.blocks import Cell, Heading, Mark, Paragraph, ReportTable, Section, Verdicts, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry
from compose.report.names import axis_title
from compose.report.plots.saving import Figure
from compose.report.plots.strips import BEST, CALIBRATED, CHOICE, SAYS, TOKENS, WRITTEN, Strip, strip_figure
from compose.report.sections.models import model_notes
from compose.report.sections.own_errors import own_errors
from compose.report.sections.terms import glossary
from compose.results import same_items
from compose.verdicts import FLAGS, Verdict

_OPEN_VERDICTS = 12
"""With more sentences than this, each task's are folded. The figure still names every verdict."""
_UNCORRECTED = Mark("°", "This verdict does not survive a correction for the number of verdicts in its run.")


def overview(comparison: Comparison) -> Section | None:
    """Build the first section: the warnings, the main figure, the verdicts, and the table of all the main scores."""
    blocks = [
        *(Paragraph(line, caution=True) for line in [*comparison.mismatches(), *_other_items(comparison)]),
        _figure(comparison),
        *_verdicts(comparison),
        _table(comparison),
        _rungs(comparison),
        _other_prompts(comparison),
        own_errors(comparison, _OPEN_VERDICTS),
        Section("What the words mean", [glossary(comparison)], folded=True),
    ]
    return section("Says and knows", blocks)


def _other_items(comparison: Comparison) -> list[str]:
    return [
        f"The rows of {task.title} were not all scored on the same test items (another fold, limit or "
        "version of the data), so compare them with care."
        for task in comparison.tasks
        # One row for each run and fold: within those, the run's own mismatches say it.
        if not same_items({(e.series.run, e.series.condition.fold): e.subject for e in task.entries}.values())
    ]


def _other_prompts(comparison: Comparison) -> Paragraph | None:
    def differ(task: TaskResults, method: str) -> bool:
        return len({frozenset(entry.prompts(method)) for entry in task.entries} - {frozenset()}) > 1

    titles = [task.title for task in comparison.tasks if differ(task, "logprob") or differ(task, "mcq_strict")]
    text = (
        f"On {', '.join(titles)}, the rows were not all asked in the same prompt templates, so their means cover "
        "different prompts. Each template's score is under Tasks in detail."
    )
    return Paragraph(text, caution=True) if titles else None


def _verdicts(comparison: Comparison) -> Iterator[Verdicts | Paragraph]:
    # An unprobed task has no verdict to speak of, so its sentences stand open only where there are no others.
    main = [task for task in comparison.tasks if task.is_probed or task.kind.writes_answers] or comparison.tasks
    crowded = sum(entry.verdict is not None for task in main for entry in task.entries) > _OPEN_VERDICTS
    among = Counter(entry.series.run for entry in comparison.entries if entry.gap("over_baseline", entry.metric))
    for task in comparison.tasks:
        counts = Counter(entry.short_verdict for entry in task.entries if entry.verdict)
        tally = "; ".join(f"{verdict} ({count})" for verdict, count in counts.most_common())
        if task.kind.writes_answers:
            tally = "; ".join(counts)
        sentences = {
            entry.series: (f"{v.sentence} {v.use_sentence}".strip(), _warnings(v, among[entry.series.run]))
            for entry in task.entries
            if (v := entry.verdict)
        }
        if sentences:
            yield Verdicts(task.title, tally, sentences, crowded or task not in main)
        if task.notes:
            yield Paragraph(f"About the data of {task.title}: {' '.join(task.notes)}", caution=True)


def _figure(comparison: Comparison) -> Figure | None:
    panels = [
        (
            task.title + ("" if task.is_probed else " (free answers)" if task.has("open") else " (not probed)"),
            axis_title(task.metric),
            [strip for entry in task.entries if any((strip := _strip(task, entry, comparison.mcq)).dots.values())],
        )
        for task in comparison.tasks
    ]
    caption = (
        "The figure shows scores on the test items. The grey reaches up to the strongest baseline, "
        "which uses nothing that the model's layers have learnt."
    )
    if any(strip.dots[BEST] for *_, strips in panels for strip in strips):
        caption += " A star marks another way of asking that did better on the validation items."
    if any(dot and dot.value < 0 for *_, strips in panels for strip in strips for dot in strip.dots.values()):
        caption += " A score below 0 is drawn at 0."
    if any(strip.verdict.endswith(_UNCORRECTED.sign) for *_, strips in panels for strip in strips):
        caption += f" {_UNCORRECTED.sign} {_UNCORRECTED.meaning}"
    return strip_figure("overview", caption, panels, comparison.labels)


def _strip(task: TaskResults, entry: Entry, mcq: str) -> Strip:
    says, best = entry.says(task.metric), entry.score("best_showing", task.metric)
    drawn = [f"{method}/{entry.prompt}" for method in ("logprob", "logprob_calibrated")]
    drawn += [f"{mcq}/{name}" for name in entry.prompts(mcq) if len(entry.prompts(mcq)) == 1]
    dots = {
        SAYS: says,
        CHOICE: entry.asked.answer(mcq, task.metric) or entry.answer(mcq, task.metric),
        CALIBRATED: entry.says(task.metric, "logprob_calibrated"),
        WRITTEN: entry.written(),
        BEST: None if best and best.prompt in drawn else best,
        TOKENS: entry.score("token_probabilities", task.metric),
        task.reader: entry.probed(task.metric),
    }
    flagged = entry.asked.one_answer("logprob", entry.prompt) if says else entry.one_answer(mcq)
    flagged = flagged or entry.one_answer("open", entry.written_prompt)
    verdict = entry.short_verdict + f" {_UNCORRECTED.sign}" * _falls(entry) if task.is_probed else ""
    return Strip(entry.series, dots, baseline=entry.strongest(task.metric), flagged=flagged, verdict=verdict)


def _falls(entry: Entry) -> bool:
    return entry.verdict is not None and entry.verdict.survives_correction is False


def _warnings(verdict: Verdict, among: int) -> str:
    warnings = [f"It {FLAGS[flag]}." for flag in verdict.flags]
    if verdict.survives_correction is not None and among > 1:
        outcome = "survives" if verdict.survives_correction else "does not survive"
        warnings.append(f"The verdict {outcome} a correction for the {among} verdicts of its run.")
    return " ".join(warnings)


def _table(comparison: Comparison) -> ReportTable | None:
    rows = [
        (entry.series, task.heading(metric), cells)
        for task in comparison.tasks
        for metric in task.metrics
        for entry in task.entries
        if (cells := _cells(comparison, entry, metric, task.kind.trains_probe))["Items"]
    ]
    notes = [
        "Log-probability scores are of the prompt template that the probe read, or else the mean over the templates."
        * any(entry.prompt != "mean" for entry in comparison.entries),
        "Free answers are to the first prompt template." * any(len(e.prompts("open")) > 1 for e in comparison.entries),
        "The cosine test is at the deepest layer extracted, once a triple; the model is asked each in both orders."
        * any(task.is_probed and not task.kind.trains_probe for task in comparison.tasks),
        tables.option_orders(comparison.tasks),
        *model_notes(comparison),
    ]
    return tables.table("overview", "The table gives the test scores of every model on every task.", rows, notes)


def _cells(comparison: Comparison, entry: Entry, metric: str, trains_probe: bool) -> tables.Cells:
    probed, strongest = entry.probed(metric), entry.strongest(metric)
    return {
        "Items": tables.count(entry.says(metric), entry.answer(comparison.mcq, metric), entry.written(), probed),
        Heading("Log-probability", "Says"): tables.answered(entry.asked, "logprob", metric, entry.prompt),
        Heading("Calibrated", "Says"): tables.answered(entry.asked, "logprob_calibrated", metric, entry.prompt),
        Heading(f"Multiple choice ({comparison.reading})", "Says"): tables.answered(entry, comparison.mcq, metric),
        Heading("Unreadable", "Says"): tables.share(entry.answer("mcq_strict", "unreadable_share")),
        Heading("Free answer", "Says"): tables.answered(entry, "open", metric, entry.written_prompt),
        Heading("Probe", "Hidden states"): tables.estimate(probed) if trains_probe else None,
        Heading("Cosine test", "Hidden states"): None if trains_probe else tables.estimate(probed),
        Heading("Layer", "Hidden states"): tables.layer(probed),
        Heading("Constant", "Baselines"): tables.number(entry.score("constant", metric)),
        Heading("Strongest", "Baselines"): Cell(f"{strongest[1]:.3f}", detail=strongest[0]) if strongest else None,
    }


def _rungs(comparison: Comparison) -> ReportTable | None:
    def cells(entry: Entry, metric: str) -> tables.Cells:
        trained, says = entry.score(entry.probe, "train_items"), "What the model lets out"
        text = [level for method, level in entry.baselines(metric).items() if method in entry.kind.baselines]
        return {
            Heading("Text", "Baselines"): Cell(f"{max(text):.3f}") if text else None,
            Heading("Untrained", "Baselines"): tables.number(entry.score("random_weights", metric)),
            Heading("Best showing", says): tables.estimate(entry.score("best_showing", metric)),
            Heading("Token probabilities", says): tables.estimate(entry.score("token_probabilities", metric)),
            Heading("Score", "Hidden states"): tables.estimate(entry.probed(metric)),
            Heading("Training items", "Hidden states"): Cell(f"{trained.value:,.0f}") if trained else None,
        }

    tasks = [task for task in comparison.tasks if task.is_probed]
    rows = [(e.series, task.heading(task.metric), cells(e, task.metric)) for task in tasks for e in task.entries]
    note = "Every rung that learns has the probe's training items. The untrained control runs where a verdict needs it."
    return tables.table("rungs", "These are the rungs that each verdict rests on.", rows, [note])
