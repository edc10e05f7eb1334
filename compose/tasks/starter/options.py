"""Tables in which each row brings its own options: lettered, listed, or two alternatives as in COPA."""

import re

from compose.errors import ComposeError
from compose.tasks.readers.table import column_key, folded
from compose.tasks.starter.columns import Columns
from compose.tasks.starter.draft import Draft

_STEMS = "choice|option|opt|op|answer|ans|ending|sol|solution|alternative|candidate|distractor|target|completion|hyp"
_OPTION = re.compile(rf"(\w+_)?({_STEMS})s?(_text)?_?(\d+|[a-j])|[a-j]")
_LISTED = re.compile(r"(choices|options|endings|candidates)")
_POSITION = re.compile(r"(answer|gold|correct|label|option|choice)_?(idx|index|key|letter|position)")
_CORRECT = ("correct", "correct_answer", "correct_option", "cop")


def options(columns: Columns) -> Draft | None:
    """Decline a table whose label points at one of the row's options, since a label task would not show them."""
    position = next((name for name in columns.cells if _POSITION.fullmatch(column_key(name))), None)
    correct = columns.label or position or columns.named(*_CORRECT)
    others = [name for name in columns.free if name != correct]
    listed = [name for name in others if _OPTION.fullmatch(column_key(name))]
    listed = listed if len(listed) > 1 else [name for name in others if _LISTED.fullmatch(column_key(name))]
    if correct and columns.given_label and not _may_point(columns, correct, listed):
        return None
    if correct:
        listed = listed or _pointed_at(columns, correct, others)
    if not listed and not (position and position == correct):
        return None
    where = f"in {', '.join(listed[:6])}" if listed else f'in another file, which "{position}" points into'
    raise ComposeError(
        f"{columns.table.origin} seems to have options for each row, {where}. `new` cannot write such a task, so it "
        "wrote nothing. If they are no options, name the column of classes with --label, or write the task by hand."
    )


def _may_point(columns: Columns, label: str, listed: list[str]) -> bool:
    """Say whether a label that the user has named could be a position, a letter or the text of an option."""
    cells = columns.sample(label)
    is_place = cells.str.fullmatch(r"\(?(-?\d\d?(\.0)?|[A-Ja-j])\)?|").all()
    return bool(is_place or columns.is_inside(label, listed) or _pointed_at(columns, label, columns.free))


def _pointed_at(columns: Columns, label: str, others: list[str]) -> list[str]:
    """Find options under other names: the label is the name of their column, or repeats one of their cells."""
    values = {column_key(value) for value in columns.classes(label)}
    if len(named := [name for name in others if column_key(name) in values]) == len(values) > 1:
        return named
    cells = columns.sample(label).map(folded)
    shares = {name: (columns.sample(name).map(folded) == cells).mean() for name in others}
    equal = [name for name, share in shares.items() if share > 0 and not columns.is_category(name)]
    return equal if len(equal) > 1 and sum(shares[name] for name in equal) > 0.9 else []
