"""Study 2: a table and bars for each of its four conditions, radar plots, and the generated answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from compose.report import tables
from compose.report.blocks import Cell, Heading, Paragraph, ReportTable, Section, file_only, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import COSINE_CHANCE, Entry, value
from compose.report.names import axis_title, clip
from compose.report.plots.radar import draw_radar
from compose.report.plots.saving import Figure
from compose.report.plots.strips import CHANCE, CONSTANT, Strip, StripPanel, strip_figure
from compose.report.published import Role, published
from compose.report.series import Series
from compose.results import Score
from compose.targets import NearerWord

_FEWEST_SPOKES = 3
_MEAN = "as the mean ± the spread over the prompt templates"


def study2(comparison: Comparison) -> Section | None:
    """Build the section that repeats the second paper, if any of its tasks was run."""
    paper = published().study2
    roles = comparison.roles(paper)
    families = dict.fromkeys(series.family or series.name for series in comparison.series)
    blocks = [
        Paragraph(f"The method is from {paper.credit}: a task for each condition of compositionality."),
        *(file_only(_radar(family, roles)) for family in families),
        *(_condition(comparison, role, task) for role, task in roles),
        section("Appendix: generated answers", [_generated(comparison, task) for _, task in roles], folded=True),
    ]
    return section(paper.title, blocks, folded=True)


def _condition(comparison: Comparison, role: Role, task: TaskResults) -> Section | None:
    paper, name = published().study2, f"study2-{task.name}"
    entries = [entry for entry in task.entries if entry.score(role.method, "accuracy")]
    if isinstance(task.target, NearerWord):
        caption = f"{task.title}: this is the cosine test's accuracy at the embedding layer and the deepest extracted."
        cells = {entry: _cosine_cells(entry) for entry in entries}
        panels = [_cosine_panel(task, entries, end) for end in (0, 1)]
    else:
        caption = f"{task.title}: these are log-probability scores, {_MEAN}."
        cells = {entry: _answer_cells(task, entry, role.method) for entry in entries}
        panels = [_answer_panel(task, entries, metric) for metric in _metrics(task)]
    rows = [(entry.series, "", cells[entry] | tables.printed(paper, role, entry)) for entry in entries]
    blocks = [
        Paragraph(role.meaning),
        tables.table(name, caption, rows, [task.facts.note, *tables.printed_notes(paper, role, entries)]),
        strip_figure(name, caption, panels, comparison.labels),
    ]
    return section(f"{role.name}: {task.title}", blocks)


def _metrics(task: TaskResults) -> list[str]:
    return list(dict.fromkeys(["accuracy", *task.facts.also]))


def _answer_cells(task: TaskResults, entry: Entry, method: str) -> tables.Cells:
    cells: tables.Cells = {"Items": tables.count(entry.answer(method, "accuracy"))}
    for metric in _metrics(task):
        cell, spread = tables.answered(entry, method, metric), entry.spread(method, metric)
        measured = replace(cell, text=f"{cell.text} ± {spread.value:.3f}") if cell and spread else cell
        cells[Heading("Measured", axis_title(metric))] = measured
        cells[Heading("Constant", axis_title(metric))] = tables.number(entry.score("constant", metric))
    return cells


def _answer_panel(task: TaskResults, entries: Sequence[Entry], metric: str) -> StripPanel:
    strips = [
        Strip(
            entry.series,
            levels={CONSTANT: value(entry.score("constant", metric))},
            bar=score.value,
            spread=value(entry.spread("logprob", metric)),
            flagged=entry.one_answer("logprob"),
        )
        for entry in entries
        if (score := entry.answer("logprob", metric))
    ]
    return task.title, axis_title(metric), strips


def _ends(entry: Entry) -> tuple[Score | None, Score | None]:
    """The cosine test at the embedding layer and at the deepest one extracted."""
    deepest = entry.probed("accuracy")
    return entry.curve("accuracy").get(0), deepest if deepest and deepest.layer else None


def _cosine_cells(entry: Entry) -> tables.Cells:
    embedding, deepest = _ends(entry)
    return {
        "Items": tables.count(embedding, deepest),
        "Embedding layer": tables.estimate(embedding),
        Heading("Accuracy", "Deepest layer extracted"): tables.estimate(deepest),
        Heading("Layer", "Deepest layer extracted"): tables.layer(deepest),
        "Chance": Cell(f"{COSINE_CHANCE:.3f}"),
    }


def _deepest(entries: Sequence[Entry]) -> str:
    """Where the cosine test was taken, by number if that is the same for all."""
    layers = {score.layer for entry in entries if (score := _ends(entry)[1])}
    return f"layer {layers.pop()}" if len(layers) == 1 else "deepest layer extracted"


def _cosine_panel(task: TaskResults, entries: Sequence[Entry], end: int) -> StripPanel:
    strips = [Strip(e.series, levels={CHANCE: COSINE_CHANCE}, bar=s.value) for e in entries if (s := _ends(e)[end])]
    return f"{task.title}, {_deepest(entries) if end else 'embedding layer'}", "Cosine test accuracy", strips


def _radar(family: str, roles: Sequence[tuple[Role, TaskResults]]) -> Figure | None:
    scores: dict[Series, dict[str, float]] = defaultdict(dict)
    spokes, uses = {}, []
    for role, task in roles:
        is_asked = not isinstance(task.target, NearerWord)
        entries = [entry for entry in task.entries if (entry.series.family or entry.series.name) == family]
        found = {e: s for e in entries if (s := e.answer(role.method, "accuracy") if is_asked else _ends(e)[1])}
        for entry, score in found.items():
            scores[entry.series][role.name] = score.value
        if found:
            constants = {one.value for entry in found if (one := entry.score("constant", "accuracy"))}
            spokes[role.name] = sorted(constants) if is_asked else [COSINE_CHANCE]
            uses.append(f"{role.name} is {task.title}" + ("" if is_asked else f", {_deepest(task.entries)}"))
    if len(spokes) < _FEWEST_SPOKES:
        return None
    caption = f"{family}: accuracy on each condition runs from 0 at the centre to 1. {'; '.join(uses)}."
    return Figure(f"study2-radar-{family}", caption, lambda _: draw_radar(clip(family), spokes, scores))


def _generated(comparison: Comparison, task: TaskResults) -> ReportTable | None:
    rows = [
        (entry.series, "", _answer_cells(task, entry, comparison.mcq) | {"Unreadable": unreadable})
        for entry in task.entries
        if entry.answer(comparison.mcq, "accuracy")
        for unreadable in [tables.share(entry.answer("mcq_strict", "unreadable_share"))]
    ]
    caption = f"{task.title}: this is generated multiple choice under the {comparison.reading} reading, {_MEAN}."
    notes = [task.facts.note, tables.counted_twice(task)]
    return tables.table(f"study2-{task.name}-generated", f"{caption} {tables.option_orders([task])}", rows, notes)
