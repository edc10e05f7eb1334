"""Study 1: its table of behavioural scores, and the bars by variant."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from compose.models.families import VARIANTS
from compose.report import tables
from compose.report.blocks import Cell, Footnote, Heading, Paragraph, ReportTable, Section, Terms, section
from compose.report.comparison import Comparison, TaskResults
from compose.report.entry import Entry
from compose.report.names import axis_title
from compose.report.plots.saving import Figure
from compose.report.plots.strips import CONSTANT, Strip, strip_figure
from compose.report.published import Role, published
from compose.report.sections.slices import auroc_table
from compose.report.series import Series
from compose.results import Score

_ALONE = {
    "logprob": Footnote("‡", "This is log-probability alone, since multiple choice did not run."),
    "mcq": Footnote("§", "This is multiple choice alone, since log-probability did not run."),
}
_ONE_ANSWER = Footnote("†", "In at least one of the two set-ups, the model gives one answer to nearly every item.")


def study1(comparison: Comparison) -> Section | None:
    """Build the section that repeats the first paper, if any of its tasks was run."""
    paper = published().study1
    roles = comparison.roles(paper)
    tasks = [task for _, task in roles]
    blocks = [
        Paragraph(f"The method is from {paper.credit}."),
        Terms({f"{role.name}, {task.title}": role.meaning for role, task in roles}),
        *(Paragraph(task.facts.note) for task in tasks if task.facts.note and not _answers(comparison, task)),
        _table(comparison, roles),
        _bars(comparison, tasks),
        *(auroc_table(task, task.facts.auroc_within, folded=False) for task in tasks),
    ]
    return section(paper.title, blocks, folded=True)


def _answers(comparison: Comparison, task: TaskResults) -> dict[Entry, list[Score]]:
    """The scores of the set-ups that ran, for each entry that was asked. The study's score is their mean."""
    found = {e: [s for m in ("logprob", comparison.mcq) if (s := e.answer(m, task.metric))] for e in task.entries}
    return {entry: ran for entry, ran in found.items() if ran}


def _definition(comparison: Comparison, tasks: Sequence[TaskResults]) -> str:
    choice = f"multiple choice under the {comparison.reading} reading"
    if not any(task.has(comparison.mcq) for task in tasks):
        return "log-probability alone, since multiple choice did not run."
    if not any(task.has("logprob") for task in tasks):
        return f"{choice} alone, since log-probability did not run. {tables.option_orders(tasks)}"
    return f"the mean of log-probability and {choice}. {tables.option_orders(tasks)}"


def _table(comparison: Comparison, roles: Sequence[tuple[Role, TaskResults]]) -> ReportTable | None:
    paper, notes, credits = published().study1, [], []
    cells: dict[Series, tables.Cells] = {series: {} for series in comparison.series}
    blank: tables.Cells = {}  # keeps the columns in the order of the roles, even if the first series lacks one
    for role, task in roles:
        group, answers = task.heading(task.metric), _answers(comparison, task)
        for entry, ran in answers.items():
            marks = [_ONE_ANSWER] * any(entry.one_answer(score.method) for score in ran)
            marks += [_ALONE[ran[0].method.partition("_")[0]]] * (len(ran) == 1)
            marks += dict.fromkeys(mark for score in ran for mark in tables.caveats(entry, score.method))
            constant = entry.score("constant", task.metric)
            cells[entry.series] |= {
                Heading("Items", group): tables.count(*ran),
                Heading("Measured", group): Cell(f"{100 * fmean(score.value for score in ran):.2f}", marks),
                Heading("Constant", group): Cell(f"{100 * constant.value:.2f}") if constant else None,
            } | tables.printed(paper, role, entry, group)
            blank |= dict.fromkeys(cells[entry.series])
        notes += [task.facts.note, tables.counted_twice(task)] * bool(answers)
        credits += tables.printed_notes(paper, role, list(answers))
    if credits and comparison.reading != paper.reading:
        credits.append(f"The paper uses the {paper.reading} reading, and this table does not.")
    caption = f"The behavioural score, in per cent, is {_definition(comparison, [task for _, task in roles])}"
    return tables.table("study1-table1", caption, [(s, "", blank | row) for s, row in cells.items()], notes + credits)


def _bars(comparison: Comparison, tasks: Sequence[TaskResults]) -> Figure | None:
    """A bar per variant. Families are averaged, as in the paper; runs and conditions never are."""
    places = {s: (VARIANTS.index(s.variant), s.look.setting) for s in comparison.series if s.variant in VARIANTS}
    sharing = Counter(places.values())
    shared = {series for series, place in places.items() if sharing[place] > 1}
    labels = {
        s: s.variant + (s.suffix if s in shared else f": {s.label}") for s in sorted(places, key=places.__getitem__)
    }
    panels, partial = [], False
    for task in tasks:
        groups: dict[str, dict[Entry, float]] = defaultdict(dict)
        for entry, ran in _answers(comparison, task).items():
            if entry.series in labels:
                groups[labels[entry.series]][entry] = fmean(score.value for score in ran)
                partial |= len(ran) == 1
        strips = [_bar(label, scores, task.metric, shared) for label, scores in groups.items()]
        panels.append((task.title, axis_title(task.metric), strips))
    caption = f"The bars show the behavioural score by variant, which is {_definition(comparison, tasks)}"
    if partial and "alone" not in caption:
        caption += " Where only one of the two ran, it stands alone, as marked in the table."
    if shared:
        caption += " A grey bar is the mean of the models marked on it."
    return strip_figure("study1-variants", caption, panels, list(labels.values()))


def _bar(label: str, scores: dict[Entry, float], metric: str, shared: set[Series]) -> Strip:
    constants = [score.value for entry in scores if (score := entry.score("constant", metric))]
    levels = {CONSTANT: fmean(constants) if constants else None}
    members = [(entry.series, score) for entry, score in scores.items() if entry.series in shared]
    return Strip(next(iter(scores)).series, levels=levels, bar=fmean(scores.values()), members=members, label=label)
