"""A task that predicts a number: predicted against true, and both metrics for every slice."""

from compose.report import tables
from compose.report.blocks import Heading, ReportTable
from compose.report.comparison import TaskResults
from compose.report.entry import Entry
from compose.report.names import axis_title, clip
from compose.report.plots.saving import Figure
from compose.report.plots.scatter import Cloud, draw_clouds

_METRICS = ("r2", "spearman")


def number_blocks(task: TaskResults) -> list[Figure | ReportTable | None]:
    """Build the figure and the tables of a task's predicted numbers. Other tasks have none."""
    clouds = [cloud for entry in task.entries if (cloud := _cloud(entry))]
    if not clouds:
        return []
    caption = (
        f"{task.title}: each dot is a test item, as the probe predicts it at the layer chosen on validation items. "
        "A perfect prediction lies on the line."
    )
    quantity = clip(task.entries[0].subject.classes[0])
    figure = Figure(f"predicted-{task.name}", caption, lambda narrow: draw_clouds(narrow, quantity, clouds))
    return [figure, *(_slice_table(task, column) for column in task.slices)]


def _cloud(entry: Entry) -> Cloud | None:
    if not (entry.headline and entry.probed("r2")):
        return None
    rows = entry.headline.rows()
    return Cloud(entry.series, rows["label"].to_numpy(), rows["prediction"].to_numpy())


def _slice_table(task: TaskResults, column: str) -> ReportTable | None:
    def cells(entry: Entry, part: str) -> tables.Cells:
        scores = {Heading(axis_title(metric), "Probe"): entry.probed(metric, part) for metric in _METRICS}
        return {"Items": tables.count(*scores.values()), **{key: tables.number(score) for key, score in scores.items()}}

    parts = [f"{column}={value}" for value in task.slices[column]]
    rows = [(entry.series, part, cells(entry, part)) for part in parts for entry in task.entries]
    caption = f"{task.title}: the table gives the probe's scores by {column}, each against that part's own variance."
    return tables.table(f"{task.name}-by-{column}", caption, rows, folded=True)
