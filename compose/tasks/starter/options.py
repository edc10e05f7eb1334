"""Tables in which each row brings its own options: lettered, listed, or two alternatives as in COPA."""

import re

from compose.errors import ComposeError
from compose.tasks import pointers
from compose.tasks.readers.table import column_key, folded
from compose.tasks.spec import UNDECIDED
from compose.tasks.starter.columns import Columns
from compose.tasks.starter.draft import Draft, title, variable

_STEMS = "choice|option|opt|op|answer|ans|ending|sol|solution|alternative|candidate|distractor|target|completion|hyp"
_OPTION = re.compile(rf"((?:\w+_)?(?:{_STEMS})s?(?:_text)?)_?(?:\d+(?:_text)?|[a-j])|[a-j]")
_LISTED = re.compile(r"(choices|options|endings|candidates)")
_POSITION = re.compile(r"(answer|gold|correct|label|option|choice)_?(idx|index|key|letter|position)")
_CORRECT = ("correct", "correct_answer", "correct_option", "cop")
_QUESTIONS = ("question", "question_stem", "stem", "query", "goal")
_PASSAGES = ("context", "passage", "article", "paragraph", "premise", "story")
_FEWEST_PASSAGES = 10


def options(columns: Columns) -> Draft | None:
    """Recognise a table whose label points at one of the row's options."""
    position = next((name for name in columns.cells if _POSITION.fullmatch(column_key(name))), None)
    correct = columns.label or position or columns.named(*_CORRECT)
    others = [name for name in columns.free if name != correct]
    listed = [name for name in others if _OPTION.fullmatch(column_key(name))]
    listed = listed if len(listed) > 1 else [name for name in others if _LISTED.fullmatch(column_key(name))][:1]
    has_distractors = any("distractor" in column_key(name) for name in listed)
    if correct and columns.given_label and not has_distractors and not _may_point(columns, correct, listed):
        return None
    if correct:
        listed = listed or _pointed_at(columns, correct, others)
    if not listed and position and position == correct:
        raise ComposeError(
            f'"{position}" in {columns.table.origin} seems to point at options that are in another file. `new` cannot '
            "write such a task, so it wrote nothing. Name a column of classes with --label, or write the task by hand."
        )
    return _draft(columns, correct, listed) if listed else None


def _draft(columns: Columns, correct: str | None, listed: list[str]) -> Draft:
    stems = {match[1] for name in listed if (match := _OPTION.fullmatch(column_key(name)))}
    if correct and stems == {"distractor"}:  # the right option has a column of its own
        listed = [correct, *listed]
    context, doubts = _context(columns, [name for name in columns.free if name not in (correct, *listed)])
    keys: dict[str, str | list[str]] = {"options": listed, "correct": correct or UNDECIDED}
    if len(stems) == 1 and (stem := next(iter(stems))) and pointers.list_columns(columns.cells, stem) == listed:
        keys["options"] = listed if columns.named(stem) else stem
    readings = _readings(columns, correct, listed) if correct else []
    # Two texts called a and b with a label of 0 or 1 are as often a pair that is judged as a whole.
    if len(stems) > 1 or (stems == {None} and len(listed) == 2 and readings and "position" in readings[0]):
        keys["options"] = UNDECIDED
        doubts["options"] = f"It is unclear whether the options are {', '.join(listed[:12])}. List those that are."
    elif not readings:
        keys["correct"] = UNDECIDED
        doubts["correct"] = (
            f"It is unclear which column says the right one of {', '.join(listed[:6])}. Name one that holds its text, "
            "its letter or its position. If they are no options, name the column of classes with --label."
        )
    elif len(readings) > 1:
        keys["correct_as"] = UNDECIDED
        doubts["correct_as"] = f'"{correct}" can be read in several ways. Set `correct_as` to {" or ".join(readings)}.'
    else:
        keys["correct_as"] = readings[0]
    used = [*listed, *filter(None, [correct])]
    passages = (name for name in columns.cells if column_key(name) in _PASSAGES and variable(name) in context)
    group = next((name for name in passages if columns.recurs(name, _FEWEST_PASSAGES)), None)
    return Draft(
        "options for each row", context, group=group, option=" {{ option }}", keys=keys, used=used, doubts=doubts
    )


def _readings(columns: Columns, correct: str, listed: list[str]) -> list[str]:
    found = pointers.options_in([columns.cells[name].tolist() for name in listed])
    cells = pointers.as_letters(columns.cells, columns.cells[correct].tolist(), listed)
    found, cells = pointers.without_letters(found, cells)
    return pointers.possible_readings(cells, found, listed)


def _context(columns: Columns, others: list[str]) -> tuple[str, dict[str, str]]:
    """Write what the options answer or continue, or say why that is unclear."""
    texts = columns.running(others)
    asks = next((name for name in others if set(columns.sample(name).map(folded)) == {"cause", "effect"}), None)
    if asks and len(texts) == 1:
        return f"{variable(texts[0])}\nWhat was the {variable(asks)}?\nAnswer:", {}
    if (question := columns.named(*_QUESTIONS)) in columns.worded(others):
        # Any other text, such as the support for the answer, may give it away.
        passages = [name for name in columns.worded(others) if column_key(name) in _PASSAGES]
        return "\n".join([*(f"{title(name)}: {variable(name)}" for name in [*passages, question]), "Answer:"]), {}
    if len(texts) == 1 and not columns.has_gap(texts[0]):
        is_asked = columns.sample(texts[0]).str.strip().str.endswith("?").mean() > 0.5
        return variable(texts[0]) + "\nAnswer:" * bool(is_asked), {}
    doubt = (
        f"It is unclear what comes before the options. Write it from the columns "
        f'({", ".join(others[:12]) or "there are no others"}), or write "" to compare the options alone.'
    )
    return UNDECIDED, {"context": doubt}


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
