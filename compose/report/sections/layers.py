"""Scores layer by layer: one series' beside its finding, and all of a task's in one figure."""

from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry, control_method
from compose.report.names import metric_title, probe_title
from compose.report.plots.curves import LOWEST, Curve, draw_curve, draw_curves
from compose.report.plots.saving import Figure


def label_curve(comparison: Comparison, task: TaskResults, entry: Entry) -> Figure | None:
    """Draw one series' leading probe or cosine test, with its answers and its strongest baseline."""
    if not (curve := _curve(entry, task.metric, comparison.mcq)).points:
        return None
    view = task.reader if entry.is_cosine else probe_title(entry.probe)
    caption = f"The {metric_title(task.metric)} of the {view} by layer, with the outputs and the strongest baseline."
    name = f"curve-{task.name}-{entry.series.label}"
    return Figure(name, caption, lambda narrow: draw_curve(narrow, task.metric, view, curve))


def error_curve(entry: Entry) -> Figure | None:
    """Draw one series' error probe, with its confidence and its strongest baseline."""
    if not (chosen := next(iter(entry.error_scores("probe")), None)):
        return None
    question, answer = ({s.layer or 0: s for s in entry.error_scores(f"probe_{at}")} for at in ("question", "answer"))
    confidence = {"confi-\ndence": next(iter(entry.error_scores("confidence")), None)}
    curve = Curve(entry.series, answer, chosen, confidence, entry.strongest_on_errors(), {"question": question})
    caption = "The AUROC of the error probe by layer, with the model's confidence and the strongest baseline."
    name = f"error-curve-{entry.subject.task}-{entry.series.label}"
    return Figure(name, caption, lambda narrow: draw_curve(narrow, "auroc", "probe at the answer", curve))


def layer_figure(comparison: Comparison, task: TaskResults, method: str = "") -> Figure | None:
    """Draw the curves of `method`, which is by default each series' leading probe, or the cosine test."""
    curves = [_curve(entry, task.metric, comparison.mcq, method) for entry in task.entries]
    if not any(curve.points for curve in curves):
        return None
    view = probe_title(method) if method else task.reader
    caption = (
        f"{task.title}: each line is the {metric_title(task.metric)} of the {view} on the test items, by layer. Layer "
        f"0 is the embedding output. Upright lines are 95% intervals, and scores below {LOWEST} are cut off."
    )
    name, title = (f"{task.name}-{method}", f"{task.title}, {view}") if method else (task.name, task.title)
    return Figure(f"layers-{name}", caption, lambda narrow: draw_curves(narrow, title, task.metric, view, curves))


def _curve(entry: Entry, metric: str, mcq: str, method: str = "") -> Curve:
    probe, headline = (method, entry.other_probes.get(method)) if method else (entry.probe, entry.headline)
    return Curve(
        entry.series,
        points=entry.curve(metric, method),
        chosen=headline.score(metric) if headline and not entry.is_cosine else None,
        outputs={
            "log-\nprob.": entry.says(metric),
            "cali-\nbrated": entry.says(metric, "logprob_calibrated"),
            "mult.\nchoice": entry.answer(mcq, metric),
            "token\nprobs.": entry.score("token_probabilities", metric),
        },
        baseline=entry.strongest(metric),
        controls={
            "lens": entry.asked.curve(metric, "lens"),
            "untrained": entry.untrained.curve(metric, method),
            # The control task is scored by accuracy, which must not stand on another metric's axis.
            "control": entry.curve(metric, control_method(probe)),
            "cosine_centred": entry.curve(metric, "cosine_centred"),
        },
    )
