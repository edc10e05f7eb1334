"""The scores of a user's own stages, for which no other table has a place."""

from compose.report import tables
from compose.report.blocks import Cell, Heading, ReportTable
from compose.report.comparison import TaskResults
from compose.results import Score
from compose.verdicts.stored import OUTPUTS

_BUILT_IN = {
    *("probes", "cosine", "transfer", "baselines", "logprob", "mcq", OUTPUTS),
    *("answers", "errors", "other", "interventions", "gap"),
}
"""How the folders of Compose's own stages begin."""


def own_stage_table(task: TaskResults) -> ReportTable | None:
    """Tabulate what the user's stages measured on the whole test split."""
    rows: list[tables.Line] = []
    for entry in task.entries:
        for stage in entry.stages:
            if stage.folder.name.partition("-")[0] not in _BUILT_IN:
                rows += [(entry.series, stage.folder.name, _cells(score)) for score in stage.scores if not score.slice]
    caption = f"{task.title}: the table gives the scores of your own stages."
    return tables.table(f"own-stages-{task.name}", caption, sorted(rows, key=lambda row: row[1]))


def _cells(score: Score) -> tables.Cells:
    name = Cell(", ".join(filter(None, [score.method, score.metric, score.prompt])))
    return {Heading("Measure", numeric=False): name, "Layer": tables.layer(score), "Score": tables.estimate(score)}
