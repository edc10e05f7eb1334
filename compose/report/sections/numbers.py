"""A task that predicts a number: predicted against true, and both metrics for every rung and slice."""

from compose.report import tables
from compose.report.blocks import Heading, ReportTable
from compose.report.comparison import TaskResults
from compose.report.entry import BASELINES, Entry
from compose.report.names import axis_title, clip, metric_title, sentence_case
from compose.report.plots import canvas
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
    figure = canvas.render(f"predicted-{task.name}", caption, draw_clouds, quantity, clouds)
    return [figure, _rung_table(task), *(_slice_table(task, column) for column in task.slices)]


def _cloud(entry: Entry) -> Cloud | None:
    if not (entry.headline and (best := entry.probed("r2"))):
        return None
    rows = entry.headline.rows()
    scores = [f"{metric_title(name)} {score.value:.2f}" for name in _METRICS if (score := entry.probed(name))]
    note = ", ".join([f"Layer {best.layer}", *scores])
    return Cloud(entry.series, rows["label"].to_numpy(), rows["prediction"].to_numpy(), note)


def _rung_table(task: TaskResults) -> ReportTable | None:
    def cells(entry: Entry, metric: str) -> tables.Cells:
        names = BASELINES | {"token_probabilities": "token probabilities"}
        others = {sentence_case(name): entry.score(method, metric) for method, name in names.items()}
        return {title: tables.estimate(score) for title, score in ({"Probe": entry.probed(metric)} | others).items()}

    rows = [(entry.series, axis_title(metric), cells(entry, metric)) for metric in _METRICS for entry in task.entries]
    caption = f"{task.title}: the table compares the probe with the regressions that read no trained hidden state."
    notes = ["The constant is the mean of the test labels, so its R² is 0. A worse prediction has an R² below 0."]
    return tables.table(f"numbers-{task.name}", caption, rows, notes)


def _slice_table(task: TaskResults, column: str) -> ReportTable | None:
    def cells(entry: Entry, part: str) -> tables.Cells:
        scores = {Heading(axis_title(metric), "Probe"): entry.probed(metric, part) for metric in _METRICS}
        return {"Items": tables.count(*scores.values()), **{key: tables.number(score) for key, score in scores.items()}}

    parts = [f"{column}={value}" for value in task.slices[column]]
    rows = [(entry.series, part, cells(entry, part)) for part in parts for entry in task.entries]
    caption = f"{task.title}: the table gives the probe's scores by {column}, each against that part's own variance."
    return tables.table(f"{task.name}-by-{column}", caption, rows, folded=True)
