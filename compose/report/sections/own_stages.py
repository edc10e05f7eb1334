"""The scores of a user's own stages, for which no other table has a place."""

from compose.report import tables
from compose.report.blocks import Heading, ReportTable
from compose.report.comparison import TaskResults
from compose.results import Score

_BUILT_IN = {
    *("probes", "cosine", "transfer", "baselines", "logprob", "mcq"),
    *("answers", "errors", "other", "interventions", "gap"),
}
"""How the folders of Compose's own stages begin."""


def own_stage_table(task: TaskResults) -> ReportTable | None:
    """Tabulate what the user's stages measured on the whole test split."""
    rows: list[tables.Line] = []
    for entry in task.entries:
        for stage in entry.stages:
            if stage.folder.name.partition("-")[0] not in _BUILT_IN:
                cells: tables.Cells = {_heading(s): tables.estimate(s) for s in stage.scores if not s.slice}
                rows.append((entry.series, stage.folder.name, cells))
    caption = f"{task.title}: the table gives the scores of your own stages."
    return tables.table(f"own-stages-{task.name}", caption, sorted(rows, key=lambda row: row[1]))


def _heading(score: Score) -> Heading:
    layer = "" if score.layer is None else f"layer {score.layer}"
    return Heading(", ".join(filter(None, [score.metric, score.prompt, layer])), score.method)
