"""The shapes of table that `compose new` knows, in the order in which they are tried.

A recogniser returns a draft, or None for a table of another shape. It raises for a shape that no task file can express.
"""

from dataclasses import replace

from compose.tasks.readers.table import lacks_header
from compose.tasks.spec import UNDECIDED
from compose.tasks.starter.columns import Columns, is_identifier
from compose.tasks.starter.draft import Draft, variable
from compose.tasks.starter.free_answers import free_answers
from compose.tasks.starter.labelled import entailment, labelled_text, number
from compose.tasks.starter.options import options
from compose.tasks.starter.pairs import minimal_pairs

_FEWEST_GROUPS = 20


def recognise(columns: Columns) -> Draft:
    """Draft a task for a table, with the first recogniser that knows its shape."""
    recognisers = (_no_header, free_answers, options, minimal_pairs, number, entailment)
    drafts = (recogniser(columns) for recogniser in recognisers)
    draft = next(filter(None, drafts), None) or labelled_text(columns)
    if "columns" in draft.doubts:
        return draft
    templates = " ".join([draft.context, *draft.choices.values()])
    shown = [name for name in columns.cells if variable(name) in templates]
    rest = [name for name in columns.free if name not in (*shown, *draft.used, draft.label)]
    group, advice = columns.group or draft.group, list(draft.advice)
    if not group and draft.label and (subjects := _subjects(columns, rest, shown)):
        group = subjects[0]
        advice.append(f"Several texts share their {' or '.join(subjects)}, so the rows are grouped by {group}.")
    if not group and (numbers := [name for name in rest if is_identifier(name) and _is_shared(columns, name)]):
        group = min(numbers, key=lambda name: columns.cells[name].nunique())
        advice.append(f"Several rows share their {group}, so they are grouped by it.")
    if not group:
        advice.append("No group is chosen. If several rows were made from one word or text, name it under `group`.")
    varied = [name for name in columns.worded(rest) if columns.cells[name].nunique() >= _FEWEST_GROUPS]
    if unseen := [name for name in varied if name != group and not columns.is_inside(name, shown)]:
        advice.append(f"The model is not shown {', '.join(unseen)}. Check that it does not need that.")
    slices = [name for name in rest if columns.is_category(name)]
    return replace(draft, group=group, slices=slices, advice=advice)


def _no_header(columns: Columns) -> Draft | None:
    if not columns.may_lack_header or columns.label or not lacks_header(columns.cells):
        return None
    doubt = (
        f"The first row ({' | '.join(name[:40] for name in columns.cells.columns[:5])}) seems to be an item, and no "
        "header. Name the columns in order under `source.columns`, or with --columns."
    )
    return Draft("a table with no header", label=UNDECIDED, doubts={"columns": doubt})


def _subjects(columns: Columns, rest: list[str], shown: list[str]) -> list[str]:
    """Find the words that several texts were made from, and that a probe could memorise. The most varied is first."""
    words = [name for name in columns.worded(rest) if _is_shared(columns, name) and not columns.running([name])]
    counts = {name: columns.cells[name].nunique() for name in words}
    return sorted((name for name in words if columns.is_inside(name, shown)), key=lambda name: -counts[name])


def _is_shared(columns: Columns, name: str) -> bool:
    return columns.recurs(name, _FEWEST_GROUPS) and columns.cells[name].nunique() <= 0.6 * len(columns.cells)
