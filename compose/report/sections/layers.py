"""A task's scores layer by layer."""

from collections.abc import Callable

from compose.report import tables
from compose.report.blocks import Heading, ReportTable
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry, control_method
from compose.report.names import axis_title, metric_title, probe_title, sentence_case
from compose.report.plots import canvas
from compose.report.plots.curves import LOWEST, TOKENS, Curve, draw_curves
from compose.report.plots.saving import Figure
from compose.results import Score

_LENS = (
    "The lens reads each layer through the model's own final norm and head, under the first prompt template. It uses "
    "no labels, and ends at the model's log-probabilities."
)


def layer_figure(comparison: Comparison, task: TaskResults, method: str = "") -> Figure | None:
    """Draw the curves of `method`, which is by default each series' leading probe, or the cosine test."""
    curves = [_curve(entry, task.metric, comparison.mcq, method) for entry in task.entries]
    if not any(curve.points for curve in curves):
        return None
    depths = {curve.depth for curve in curves} - {None}
    view = probe_title(method) if method else _view(task)
    was_asked = any(curve.was_asked for curve in curves)
    sentences = [
        f"{task.title}: each line is the {metric_title(task.metric)} of the {view} on the test items, by layer.",
        "Layer 0 is the embedding output.",
        "The ring marks the layer chosen on validation items." * any(curve.chosen for curve in curves),
        _LENS * any("lens" in curve.controls for curve in curves),
        "Relative depth is the layer divided by the model's last one read." * (len(depths) > 1),
        "On the right are the model's own answers." * was_asked,
        "On the right is a probe of the model's token probabilities."
        * (not was_asked and any(curve.answers[TOKENS] for curve in curves)),
        f"Scores below {LOWEST} are cut off, and the table of layers has them."
        * any(value < LOWEST for curve in curves for value in curve.values),
        f"Multiple choice is under the {comparison.reading} reading." * task.has(comparison.mcq),
        "Upright lines are 95% intervals." * any(score.low is not None for e in task.entries for score in e.measured),
        "The control task is scored by accuracy."
        * (task.metric != "accuracy" and any("control" in curve.controls for curve in curves)),
    ]
    name, title = (f"{task.name}-{method}", f"{task.title}, {view}") if method else (task.name, task.title)
    caption = " ".join(filter(None, sentences))
    return canvas.render(f"layers-{name}", caption, draw_curves, title, axis_title(task.metric), view, curves)


def layer_table(task: TaskResults) -> ReportTable | None:
    """Tabulate the probe or the cosine test at each layer, with its controls."""
    kinds: dict[str, Callable[[Entry], dict[int, Score]]] = {
        sentence_case(_view(task)): lambda entry: entry.curve(task.metric),
        "After centring": lambda entry: entry.curve(task.metric, "cosine_centred"),
        "Lens": lambda entry: entry.asked.curve(task.metric, "lens"),
        "Lens, AUROC": lambda entry: entry.asked.curve("auroc", "lens"),
        "Lens, pairwise accuracy": lambda entry: entry.asked.curve("pairwise_accuracy", "lens"),
        "Lens, share of its commonest answer": lambda entry: entry.asked.curve("top_answer_share", "lens"),
        "Random weights": lambda entry: entry.untrained.curve(task.metric),
        "Control task, accuracy": lambda entry: entry.curve("accuracy", control_method(entry.probe)),
        "Selectivity": lambda entry: entry.curve("selectivity"),
        "Code length, as a share of the uniform code": lambda entry: entry.curve("code_length"),
    }
    curves = [(entry.series, kind, curve(entry)) for kind, curve in kinds.items() for entry in task.entries]
    layers = sorted({layer for *_, curve in curves for layer in curve})
    rows: list[tables.Line] = [
        (series, kind, {Heading(str(layer), "Layer"): tables.number(curve.get(layer)) for layer in layers})
        for series, kind, curve in curves
    ]
    caption = f"{task.title}: the table gives the {metric_title(task.metric)} at each layer."
    return tables.table(f"layers-{task.name}", caption, rows, folded=True)


def _view(task: TaskResults) -> str:
    leading = {entry.probe for entry in task.entries if entry.curve(task.metric)}
    return " or ".join(map(probe_title, sorted(leading))) if task.kind.trains_probe else task.reader


def _curve(entry: Entry, metric: str, mcq: str, method: str) -> Curve:
    probe, headline = (method, entry.other_probes.get(method)) if method else (entry.probe, entry.headline)
    controls = {
        "lens": entry.asked.curve(metric, "lens"),
        "untrained": entry.untrained.curve(metric, method),
        "control": entry.curve("accuracy", control_method(probe)),
        "cosine_centred": entry.curve(metric, "cosine_centred"),
    }
    return Curve(
        entry.series,
        points=entry.curve(metric, method),
        chosen=headline.score(metric) if headline and entry.kind.trains_probe else None,
        answers={
            "log-\nprob.": entry.says(metric),
            "cali-\nbrated": entry.says(metric, "logprob_calibrated"),
            "mult.\nchoice": entry.answer(mcq, metric),
            TOKENS: entry.score("token_probabilities", metric),
        },
        levels={name: level for name, level in entry.baselines(metric).items() if name != "random_weights"},
        controls={name: scores for name, scores in controls.items() if scores},
    )
