"""A W&B report that compares the runs which the stages logged. Building it needs no server; saving it does."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wandb_workspaces.reports.v2 as wr

from compose.errors import ComposeError, first_line, notice
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry
from compose.report.names import axis_title, clip, sentence_case
from compose.report.series import run_names
from compose.report.statements import statements
from compose.report.wandb_verdicts import VerdictLog, verdict_logs
from compose.results import Headline, StageResult, StoredRun
from compose.tracking.account import logged_in, wandb_setting
from compose.tracking.records import ANSWER, CALIBRATED, PROBED, RunRecord, versus
from compose.verdicts import judge

_TARGET = re.compile(r"([^/\\#?%:\s]+)/([^/\\#?%:\s][^/\\#?%:]*)")
_HEIGHT, _WIDTH = 9, 24
_GAPS = {
    "Hidden states minus each other score": (
        "",
        ("over_baseline", "raw", "calibrated", "over_best_showing", "over_token_probabilities"),
    ),
    "Bits an item that the hidden states add": ("bits", ("beyond_baselines", "beyond_outputs")),
    "Error probe minus the baseline and the confidence": ("auroc", ("errors_over_baseline", "errors_over_confidence")),
}
"""By the title of their panel, the metric of some gaps, which is by default the task's, and their methods."""


@dataclass(frozen=True, eq=False)
class _Logged:
    """A stage whose result has a W&B run."""

    entry: Entry
    result: StageResult
    record: RunRecord


def publish(runs: Sequence[StoredRun], target: str, reading: str | None = None) -> str:
    """Save the comparison of `runs` in the W&B project `target`, which is `ENTITY/PROJECT`, and return its address."""
    report = build(runs, target, reading)
    mode, source = wandb_setting("mode")
    if mode in ("offline", "dryrun", "disabled"):
        raise ComposeError(
            f"the report was not published, since {source} sets W&B's mode to {mode}. "
            "To publish it all the same, run this command with WANDB_MODE=online."
        )
    if not logged_in():
        raise ComposeError("publishing to W&B needs an account. Run `wandb login` or set WANDB_API_KEY, and try again.")
    try:
        url = report.save().url
    except Exception as error:  # the library raises plain Exception, among others
        raise ComposeError(
            f"W&B did not take the report ({first_line(error)}). Check the network, and that {target} "
            "holds the runs: `wandb sync` uploads offline ones."
        ) from None
    for folder in (run.folder / "wandb" for run in runs):
        if any(not path.with_suffix(".wandb.synced").exists() for path in folder.glob("offline-run-*/*.wandb")):
            notice(f"the report lacks offline runs until `wandb sync -e {report.entity} -p {report.project} {folder}`.")
    return url


def build(runs: Sequence[StoredRun], target: str, reading: str | None = None) -> wr.Report:
    """Build the W&B report that compares `runs`, without saving it."""
    if not (match := _TARGET.fullmatch(target.strip())):
        raise ComposeError(f'"{target}" names no W&B project. Write ENTITY/PROJECT, as in --wandb my-team/compose.')
    entity, project = match.groups()
    comparison = Comparison.of([judge(run).run for run in runs], reading)
    blocks: list[Any] = []
    logs = {log.folder.parent: log for run in comparison.runs for log in verdict_logs(run)}
    if stale := [str(log.subject) for log in logs.values() if RunRecord.read(log.folder) and not log.record()]:
        notice(
            f"the W&B report leaves out the gaps of verdicts that have changed since they were logged: {len(stale):,} "
            f"({stale[0]}). Run their study again, which logs them."
        )
    for task in comparison.tasks:
        if grids := _grids(task, comparison, logs, entity, project):
            blocks += [wr.H1(task.title), *(wr.P(f"{said.about}: {said.text}") for said in statements(task)), *grids]
    if not blocks:
        raise ComposeError(
            f"{runs[0].folder} has no W&B runs to compare, as its stages ran with W&B disabled. "
            "Run the study into another folder with --wandb.mode offline."
        )
    return wr.Report(
        entity=entity,
        project=project,
        title=clip(f"Compose: {' against '.join(run_names(runs))}", 120),
        description="What each model says, and what a probe reads from its hidden states. Scores are of test items.",
        blocks=blocks,
        width="fluid",
    )


def _grids(
    task: TaskResults, comparison: Comparison, logs: Mapping[Path, VerdictLog], entity: str, project: str
) -> list[wr.PanelGrid]:
    """A grid for each question, over just the runs that answer it."""
    logged = [
        _Logged(entry, result, record)
        for entry in task.entries
        for result in entry.stages
        if (record := RunRecord.read(result.folder)) and record.finished
    ]
    constants = {f"{s.value:.3f}" for entry in task.entries if (s := entry.score("constant", task.metric))}
    axis = axis_title(task.metric)
    if constants:
        axis += f" (constant answer: {' / '.join(sorted(constants))})"

    def grid(name: str, members: Sequence[_Logged], panels: Sequence[Any]) -> list[wr.PanelGrid]:
        if not members or not panels:
            return []
        width = _WIDTH // len(panels)
        for index, panel in enumerate(panels):
            panel.layout = wr.Layout(x=index * width, y=0, w=width, h=_HEIGHT)
        colours = {member.record.id: member.entry.series.look.colour for member in members}
        # The ids leave out the runs of results that have since been replaced.
        runset = wr.Runset(entity, project, name, filters=f"Metric('ID') in {list(colours)}", custom_run_colors=colours)
        return [wr.PanelGrid(runsets=[runset], panels=list(panels))]

    judged = [
        _Logged(entry, result, record)
        for entry in task.entries
        if (result := entry.stage("gap")) and (record := logs[result.folder.parent].record())
    ]
    grids = []
    for title, (metric, methods) in _GAPS.items():
        found = {m: [key for key in methods if m.entry.gap(key, metric or task.metric)] for m in judged}
        keys = [f"gap/{key}/{metric or task.metric}" for key in methods if any(key in own for own in found.values())]
        members = [member for member, own in found.items() if own]
        bars = wr.BarPlot(title, metrics=keys, title_x=axis_title(metric or task.metric), max_runs_to_show=len(members))
        grids += grid(title, members, [bars])
    paired = _paired(logged)
    grids += grid("Behaviour against probe", paired, _scatters(paired, axis, sentence_case(task.reader)))
    curves = {_curve_key(member) for member in logged} - {""}
    for key in sorted(curves):
        members = [member for member in logged if _curve_key(member) == key]
        title = f"By layer: {key.split('/')[1]}"
        lines = wr.LinePlot(title, x="layer", y=[key], title_x="Layer", title_y=axis, max_runs_to_show=len(members))
        grids += grid(title, members, [lines])
    # As in the page, a bar is a mean over families, and never over conditions or run folders.
    for suffix in dict.fromkeys(member.entry.series.suffix for member in logged):
        members = [
            member
            for member in logged
            if member.entry.series.suffix == suffix and member.result.subject.variant
            if member.result.folder.name in ("logprob", "mcq")
        ]
        grids += grid(f"By variant{suffix}", members, _bars(members, axis, comparison, suffix))
    return grids


def _paired(logged: Sequence[_Logged]) -> list[_Logged]:
    """For each series, one run that holds both of its present scores."""
    current = [m for m in logged if ANSWER in m.record.versus and m.record.versus == versus(m.entry.stages)]
    return list({member.entry: member for member in current}.values())


def _scatters(members: Sequence[_Logged], axis: str, reader: str) -> list[wr.ScatterPlot]:
    return [
        wr.ScatterPlot(
            f"{reader} (up) against {name} (right): {axis}",
            x=wr.SummaryMetric(key),
            y=wr.SummaryMetric(PROBED),
            range_x=(0, 1),
            range_y=(0, 1),
        )
        for key, name in ((ANSWER, "the answer"), (CALIBRATED, "the calibrated answer"))
        if any(key in member.record.versus for member in members)
    ]


def _curve_key(member: _Logged) -> str:
    if member.result is member.entry.stage("cosine"):
        return "similarity/cosine/score"
    is_fitted_here = member.result.folder.name.partition("-")[0] == "probes"
    return f"probe/{method}/score" if is_fitted_here and (method := Headline(member.result).method) else ""


def _bars(members: Sequence[_Logged], axis: str, comparison: Comparison, suffix: str) -> list[wr.BarPlot]:
    choice = f"Multiple choice ({comparison.reading} reading)"
    ways = {"logprob": "Log-probability", "logprob_calibrated": "Calibrated", comparison.mcq: choice}
    return [
        wr.BarPlot(
            f"{name} by variant{suffix}",
            metrics=[f"behaviour/{method}/score"],
            groupby=wr.Config("variant"),
            groupby_aggfunc="mean",
            range_x=(0, 1),
            title_x=axis,
        )
        for method, name in ways.items()
        if any(member.entry.answer(method, member.entry.metric) for member in members)
    ]
