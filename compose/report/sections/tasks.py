"""Each task on its own: its data, each prompt template's scores, and its slices and layers."""

from dataclasses import replace

from compose.report import tables
from compose.report.blocks import Heading, Paragraph, ReportTable, Section, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry
from compose.report.names import metric_title
from compose.report.plots.saving import Figure
from compose.report.published import published
from compose.report.sections.layers import layer_figure, layer_table
from compose.report.sections.numbers import number_blocks
from compose.report.sections.own_stages import own_stage_table
from compose.report.sections.slices import auroc_table, breakdown_figure, slice_table
from compose.report.transfers import in_matrix_alone


def task_details(comparison: Comparison) -> Section | None:
    """Build the section that has the details of each task."""
    return section("Tasks in detail", [_task(comparison, task) for task in comparison.tasks])


def _task(comparison: Comparison, task: TaskResults) -> Section | None:
    descriptions = dict.fromkeys(stage.subject.description for entry in task.entries for stage in entry.stages)
    in_study1 = any(task is other for _, other in comparison.roles(published().study1))
    in_study2 = any(task is other for _, other in comparison.roles(published().study2))
    shown = task.facts.auroc_within if in_study1 else ()
    other_probes = sorted({m for entry in task.entries for m in entry.other_probes if not in_matrix_alone(entry, m)})
    blocks = [
        *(Paragraph(description) for description in descriptions if description),
        # A study that has drawn one of these has it already.
        None if in_study1 else layer_figure(comparison, task),
        None if in_study2 else breakdown_figure(comparison, task),
        *(layer_figure(comparison, task, method) for method in other_probes),
        *number_blocks(task),
        _prompt_table(task),
        *(slice_table(comparison, task, column) for column in task.slices),
        *(auroc_table(task, [column], folded=True) for column in task.slices if column not in shown),
        layer_table(task),
        own_stage_table(task),
    ]
    if task.kind.writes_answers:  # its scores have a section of their own, but its description must still be read
        return Section(task.facts.title, prose) if (prose := list(filter(None, blocks))) else None
    return section(task.facts.title, blocks, folded=not any(isinstance(block, Figure) for block in blocks))


def _prompt_table(task: TaskResults) -> ReportTable | None:
    prompts = dict.fromkeys(p for e in task.entries for method in ("logprob", "mcq_strict") for p in e.prompts(method))
    rows = [(e.series, f"Prompt template {p}", _cells(e, task.metric, p)) for p in prompts for e in task.entries]
    notes = [
        "Top answer is the share of items that get the model's most common answer.",
        "Ties is the share on which the best candidates score the same." * task.has("logprob"),
    ]
    caption = f"{task.title}: the table gives the {metric_title(task.metric)} of the answers to each prompt template."
    table = tables.table(f"wordings-{task.name}", caption, rows, notes, folded=True)
    return table and replace(table, repeats=len(prompts) == 1)  # the evidence has the means, which then say the same


def _cells(entry: Entry, metric: str, prompt: str) -> tables.Cells:
    logprob, mcq = "Log-probability", "Multiple choice"
    return {
        Heading("Score", logprob): tables.answered(entry, "logprob", metric, prompt),
        Heading("Calibrated", logprob): tables.answered(entry, "logprob_calibrated", metric, prompt),
        Heading("AUROC", logprob): tables.number(entry.answer("logprob", "auroc", prompt=prompt)),
        Heading("Top answer", logprob): tables.share(entry.answer("logprob", "top_answer_share", prompt=prompt)),
        Heading("Ties", logprob): tables.share(entry.answer("logprob", "tie_share", prompt=prompt)),
        Heading("Strict", mcq): tables.answered(entry, "mcq_strict", metric, prompt),
        Heading("Contains", mcq): tables.answered(entry, "mcq_contains", metric, prompt),
        Heading("Top answer", mcq): tables.share(entry.answer("mcq_strict", "top_answer_share", prompt=prompt)),
        Heading("Unreadable", mcq): tables.share(entry.answer("mcq_strict", "unreadable_share", prompt=prompt)),
    }
