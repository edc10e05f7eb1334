"""Each task on its own: its data, its slices, and its further probes."""

from compose.report.blocks import Paragraph, Section, file_only, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.names import clip
from compose.report.plots.saving import Figure
from compose.report.plots.scatter import draw_clouds, draw_components
from compose.report.published import published
from compose.report.sections.layers import layer_figure
from compose.report.sections.own_stages import own_stage_table
from compose.report.sections.slices import auroc_table, breakdown_figure, number_table, slice_table
from compose.report.transfers import transferred
from compose.results.layout import COMPONENTS


def task_details(comparison: Comparison) -> Section | None:
    """Build the section that has the details of each task."""
    return section("Tasks in detail", [_task(comparison, task) for task in comparison.tasks])


def _task(comparison: Comparison, task: TaskResults) -> Section | None:
    descriptions = dict.fromkeys(stage.subject.description for entry in task.entries for stage in entry.stages)
    in_study1 = any(task is other for _, other in comparison.roles(published().study1))
    shown = task.facts.auroc_within if in_study1 else ()
    other_probes = sorted({m for entry in task.entries for m in entry.other_probes if not transferred(entry, m)})
    blocks = [
        *(Paragraph(description) for description in descriptions if description),
        file_only(layer_figure(comparison, task)),
        _components(task),
        breakdown_figure(comparison, task),
        *(layer_figure(comparison, task, method) for method in other_probes),
        _predicted(task),
        *(number_table(task, column) for column in task.slices),
        *(slice_table(comparison, task, column) for column in task.slices),
        *(auroc_table(task, [column], folded=True) for column in task.slices if column not in shown),
        own_stage_table(task),
    ]
    present = list(filter(None, blocks))
    shows = [block for block in present if block.on_page]
    folded = not any(isinstance(block, Figure) for block in shows)
    return Section(task.facts.title, present, folded, on_page=bool(shows)) if present else None


def _predicted(task: TaskResults) -> Figure | None:
    clouds = {entry.series: entry.headline.rows() for entry in task.entries if entry.headline and entry.probed("r2")}
    if not clouds:
        return None
    caption = (
        f"{task.title}: each dot is a test item, as the probe predicts it at the layer chosen on validation items. "
        "A perfect prediction lies on the line."
    )
    quantity = clip(task.entries[0].subject.classes[0])
    return Figure(f"predicted-{task.name}", caption, lambda narrow: draw_clouds(narrow, quantity, clouds))


def _components(task: TaskResults) -> Figure | None:
    """Runs can disagree about a task's classes, and one legend serves only those that agree with the first."""
    found = {entry.series: result for entry in task.entries if (result := entry.stage(COMPONENTS))}
    if not found:
        return None
    target = next(iter(found.values())).subject.target
    samples = {series: result.predictions() for series, result in found.items() if result.subject.target == target}
    caption = (
        f"{task.title}: each dot is a state, from a sample of all splits, on the first two principal components of "
        "its layer. Those are fitted without labels, and hold the share of the variance that stands below. A probe "
        "may well read what they do not show."
    )
    return Figure(f"components-{task.name}", caption, lambda narrow: draw_components(narrow, target.outputs, samples))
