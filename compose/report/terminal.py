"""The short table that ends a run."""

from collections.abc import Sequence
from unicodedata import east_asian_width

from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry, value
from compose.report.names import clip, metric_title, probe_title
from compose.report.transfers import remarks, transferred
from compose.results import Score, StoredRun
from compose.results.transfers import TransferScores

_Blocks = dict[str, list[dict[str, str]]]
"""The rows of a table, each by its columns, under the title of their task."""

_TEXT = {"model", "verdict", "use"}
_LONGEST_LABEL = 36
_FLAGS = {"*": "The model gives one answer to nearly every item.", "?": "Most generated answers are unreadable."}


def summary(runs: Sequence[StoredRun], reading: str | None = None) -> str:
    """Return the table that ends a run: a line per model and task.

    Probes of the models' own errors follow, then the notes on the data, and any reason why scores do not compare.
    """
    comparison = Comparison.of(runs, reading)
    blocks = {
        _title(task, metric): [row for entry in task.entries for row in _rows(entry, metric, comparison.mcq)]
        for task in comparison.tasks
        for metric in task.metrics
    }
    key = {
        "log-prob": "the answers to the prompt template that the probe read, or else the mean over all.",
        "choice": f"generated multiple choice, {comparison.reading} reading.",
        "written": "the answers that the model wrote in its own words, under the first prompt template.",
        "unsettled": "the share of written answers that no rule can mark. They are not counted as right.",
        "cut-off": "the share of written answers that reached the task's `max_new_tokens`.",
        "empty": "the share of written answers that ended at once, at the end token or a `stop` string.",
        "tokens": "a classifier on the model's probabilities of the item's own tokens.",
        "probe": "the probe at the layer that validation chose, or the cosine test at the deepest extracted.",
        "baseline": "the strongest one, such as the constant answer or a classifier of the words alone.",
        "use": "whether the interventions show that the model uses what the probe reads.",
    }
    errors = {
        f"{clip(task.name)}: AUROC of telling its right answers from its wrong ones": [
            _error_row(entry) for entry in task.entries if entry.verdict and entry.verdict.errors
        ]
        for task in comparison.tasks
    }
    errors_key = {
        "error-probe": "a probe of the hidden states for whether the model's own answer was right.",
        "confidence": "the measure of the model's own confidence that validation chose.",
        "baseline": "the strongest one, such as a classifier of the question's words or another model's states.",
    }
    parts = [*_table(blocks, key), *_table(errors, errors_key), _notes(comparison), comparison.mismatches()]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _table(blocks: _Blocks, key: dict[str, str]) -> tuple[list[str], list[str]]:
    """The lines of a table without its empty columns, and the notes that explain its columns and signs."""
    if not (rows := [row for block in blocks.values() for row in block]):
        return [], []
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    columns = [_padded(name, [row[name] for row in rows]) for name in names]
    table = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    lines = [next(table)]
    for title, block in blocks.items():
        lines += [title, *(next(table) for _ in block)] if block else []
    notes = [f"{name}: {text}" for name, text in key.items() if name in names]
    ends = {cell[-1:] for row in rows for name, cell in row.items() if name not in _TEXT}
    return lines, notes + [f"{sign} {meaning}" for sign, meaning in _FLAGS.items() if sign in ends]


def _notes(comparison: Comparison) -> list[str]:
    return [
        line
        for task in comparison.tasks
        if task.notes
        for line in (f"{clip(task.name)}: about its data", *(f"  {note}" for note in task.notes))
    ]


def _title(task: TaskResults, metric: str) -> str:
    def distinct(texts: list[str]) -> str:
        return " / ".join(list(dict.fromkeys(texts))[:3])

    whole = [s for entry in task.entries for s in entry.measured if not s.slice and s.view != "baseline"]
    counts = [f"{score.n:,}" for score in whole if score.metric == metric]
    constants = [f"{s.value:.4f}" for entry in task.entries if (s := entry.score("constant", metric))]
    title = f"{clip(task.name)}: {metric_title(metric)} on {distinct(counts)} items"
    return title + (f", constant answer {distinct(constants)}" if constants else "")


def _rows(entry: Entry, metric: str, mcq: str) -> list[dict[str, str]]:
    """The entry's line, and one for each further probe and each second stage that asked the model."""

    def answer(asked: Entry, method: str, prompt: str) -> str:
        score = asked.answer(method, metric, prompt=prompt)
        flag = "*" if asked.one_answer(method, prompt) else "?" if asked.mostly_unreadable(method, prompt) else " "
        return f"{score.value:.4f}{flag}" if score else ""

    probed, strongest = entry.probed(metric), entry.strongest(metric)
    row = {
        "model": f"  {clip(entry.series.label, _LONGEST_LABEL)}",
        "log-prob": answer(entry.asked, "logprob", entry.prompt),
        "calibrated": answer(entry.asked, "logprob_calibrated", entry.prompt),
        "choice": answer(entry, mcq, "mean"),
        "written": answer(entry, "open", entry.written_prompt),
        "unsettled": _number(value(entry.written("unsettled_share")) or None),
        "cut-off": _number(value(entry.written("cut_off_share")) or None),
        "empty": _number(value(entry.written("empty_share")) or None),
        "tokens": _number(value(entry.score("token_probabilities", metric))),
        "probe": _number(value(probed)),
        "layer": str(probed.layer) if probed and probed.layer is not None else "",
        "baseline": _number(strongest[1] if strongest else None),
        "verdict": entry.short_verdict if metric == entry.metric and not entry.written() else "",
        "use": entry.short_use if metric == entry.metric else "",
    }
    others = {
        probe_title(method): _other_probe(best, transferred(entry, method))
        for method, other in entry.other_probes.items()
        if (best := other.score(metric))
    }
    columns = {"logprob": "log-prob", "logprob_calibrated": "calibrated", mcq: "choice"}
    for method in dict.fromkeys(score.method for score in entry.measured):
        first, _, key = method.partition(":")
        if key and first in columns:
            others.setdefault(f"stage {key}", {})[columns[first]] = answer(entry, method, "mean")
    below = [dict.fromkeys(row, "") | cells | {"model": f"    {clip(title)}"} for title, cells in others.items()]
    return [row, *below] if entry.measured else []


def _other_probe(best: Score, transfer: TransferScores | None) -> dict[str, str]:
    """A probe from another task is scored without the items that it has seen, and has remarks for a verdict."""
    cells = {"probe": _number(best.value), "layer": "" if best.layer is None else str(best.layer)}
    if transfer is None:
        return cells
    return cells | {"probe": _number(value(transfer.standing(best.metric))), "verdict": remarks(transfer)}


def _error_row(entry: Entry) -> dict[str, str]:
    probed, strongest = entry.error_score("probe"), entry.strongest_on_errors()
    return {
        "model": f"  {clip(entry.series.label, _LONGEST_LABEL)}",
        "confidence": _number(value(entry.error_score("confidence"))),
        "error-probe": _number(value(probed)),
        "layer": str(probed.layer) if probed and probed.layer is not None else "",
        "baseline": _number(strongest[1] if strongest else None),
        "verdict": entry.verdict.errors_summary if entry.verdict else "",
    }


def _number(number: float | None) -> str:
    return "" if number is None else f"{number:.4f}"


def _padded(name: str, cells: list[str]) -> list[str]:
    cells = [name, *(cell or ("" if name in _TEXT else "-") for cell in cells)]
    widths = [sum(2 if east_asian_width(char) in "WF" else 1 for char in cell) for cell in cells]
    gaps = [" " * (max(widths) - width) for width in widths]
    return [cell + gap if name in _TEXT else gap + cell for cell, gap in zip(cells, gaps, strict=True)]
