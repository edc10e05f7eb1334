"""Tables whose rows bring their own candidates or answers: options, minimal pairs, and open questions."""

import re

from compose.tasks import pointers
from compose.tasks.spec import UNDECIDED
from compose.tasks.spelling import column_key, folded
from compose.tasks.starter.columns import ALIASES, ANSWERS, LISTS, MOST_CLASSES, PASSAGES, QUESTIONS, Columns
from compose.tasks.starter.draft import Draft, variable

_STEMS = "choice|option|opt|op|answer|ans|ending|sol|solution|alternative|candidate|distractor|target|completion|hyp"
_OPTION = re.compile(rf"((?:\w+_)?(?:{_STEMS})s?(?:_text|_scores)?)_?(?:\d+(?:_text)?|[a-j])|[a-j]")
_POSITION = re.compile(r"(answer|gold|correct|label|option|choice)_?(idx|index|key|letter|position)")
_FLAG = re.compile("correct|right|true|valid|label|score")
_OPPOSITES = {"good": "bad", "right": "wrong", "correct": "incorrect", "plausible": "implausible"}
_OPPOSITES |= {"grammatical": "ungrammatical", "acceptable": "unacceptable"}


def free_answers(columns: Columns) -> Draft | None:
    """Recognise questions whose answers are too many to be classes, in a table with nothing to choose from."""
    listed = [name for name in (*ANSWERS, "answers_text") if pointers.list_columns(columns.cells, name)]
    answer = columns.label or columns.named(*ANSWERS)
    if not (columns.named(*QUESTIONS) and (answer or listed)):
        return None
    if answer and (columns.is_category(answer, MOST_CLASSES) or options(columns)):
        return None
    if answer and answer != columns.named(*ANSWERS) and columns.is_quantity(answer):
        return None  # such as a question's difficulty
    if not answer and any(columns.is_place(name) and columns.is_category(name) for name in columns.cells):
        return None  # that column may pick one of the listed answers
    names = [answer or listed[0], *(n for n in ALIASES if pointers.list_columns(columns.cells, n) or columns.named(n))]
    used = [*names, *(column for name in names for column in pointers.list_columns(columns.cells, name))]
    keys = {"kind": "open", "correct": names if len(names) > 1 else names[0]}
    advice = ["A base model answers more briefly after worked examples. For those, add `shots: 4`."]
    doubts = {}
    if flags := [
        n for n in columns.free if n not in used and _FLAG.search(column_key(n)) and columns.is_category(n, 2)
    ]:
        keys["correct"] = UNDECIDED
        doubts["correct"] = (
            f'"{flags[0]}" may mark some answers as wrong. Name accepted texts, and keep rows by `where`.'
        )
    return Draft("questions to answer in its own words", keys, {"context": _asked(columns)}, doubts, used, advice)


def options(columns: Columns) -> Draft | None:
    """Recognise a table whose label points at one of the row's options."""
    position = next((name for name in columns.cells if _POSITION.fullmatch(column_key(name))), None)
    correct = columns.label or position or columns.named("correct", "correct_answer", "correct_option")
    others = [name for name in columns.free if name != correct]
    listed = [name for name in others if _OPTION.fullmatch(column_key(name))]
    listed = listed if len(listed) > 1 else [name for name in others if column_key(name) in LISTS][:1]
    stems = {match[1] for name in listed if (match := _OPTION.fullmatch(column_key(name)))}
    pointed_at = _pointed_at(columns, correct, others) if correct else []
    if correct and columns.given_label and stems != {"distractor"} and not pointed_at and not columns.is_place(correct):
        return None
    if not (listed := listed or pointed_at) and not (position and position == correct):
        return None
    stem = next(iter(stems)) if len(stems) == 1 else None
    is_list = stem and pointers.list_columns(columns.cells, stem) == listed and not columns.named(stem)
    keys, doubts = {"options": stem if is_list else listed, "correct": correct}, {}
    readings = _readings(columns, correct, listed) if correct and listed else []
    # Two texts called a and b with a label of 0 or 1 are as often a pair that is judged as a whole.
    if not listed or len(stems) > 1 or (stems == {None} and len(listed) == 2 and "position" in "".join(readings[:1])):
        doubts["options"] = f"It is unclear whether the options are {', '.join(listed[:12]) or 'here'}. List them."
    elif stem and pointers.best_scored(columns.cells, stem):
        keys["correct"] = stem
    elif not readings:
        doubts["correct"] = (
            f"It is unclear which column says the right one of {', '.join(listed[:6])}. Name one that holds its text, "
            "its letter or its position, and list every option. If they are no options, name the classes with --label."
        )
    elif len(readings) > 1:
        doubts["correct_as"] = f'"{correct}" can be read in several ways. Set `correct_as` to {" or ".join(readings)}.'
    else:
        keys["correct_as"] = readings[0]
    used = [*listed, *filter(None, [correct]), *(name for name in others if stem and name.startswith(f"{stem}_"))]
    texts = columns.running(name for name in others if name not in used)
    if question := columns.named(*QUESTIONS):
        is_name = columns.is_category(question) and not columns.filled(question).str.contains(" ").any()  # as in COPA
        context = UNDECIDED if is_name else _asked(columns)
    elif len(texts) == 1 and not columns.has_gap(texts[0]):
        context = variable(texts[0]) + "\nAnswer:" * bool(columns.sample(texts[0]).str.endswith("?").mean() > 0.5)
    else:
        context = UNDECIDED
    keys |= dict.fromkeys(doubts, UNDECIDED)
    return Draft("options for each row", keys, {"context": context, "option": " {{ option }}"}, doubts, used)


def minimal_pairs(columns: Columns) -> Draft | None:
    """Recognise columns such as `sentence_good` and `sentence_bad`. Whole sentences are compared, with no context."""
    names = {column_key(name): name for name in columns.worded(columns.cells)}
    opposites = {key: "_".join(_OPPOSITES.get(word, word) for word in key.split("_")) for key in names}
    pairs = [(names[key], names[other]) for key, other in opposites.items() if other != key and other in names]
    if columns.given_label or not pairs:
        return None
    # A set such as BLiMP also gives the parts in which its sentences differ.
    pair, used = max(pairs, key=lambda found: columns.length(found[0])), [name for one in pairs for name in one]
    others = columns.running(name for name in columns.free if name not in used)
    before = [name for name in others if not columns.is_inside(name, pair)]
    is_whole = "sentence" in column_key(pair[0])
    is_word = not is_whole and not columns.running(pair) and columns.sample(pair[0]).map(str.isascii).mean() > 0.5
    is_clear = not (is_whole or before[1:] or columns.has_gap(before[0])) if before else not is_word
    context = "".join(map(variable, before)) if is_clear else UNDECIDED
    choices = {key: " " * bool(context) + variable(name) for key, name in zip(("right", "wrong"), pair, strict=True)}
    doubts, named = {}, f'"{pair[0]}" and "{pair[1]}" look like a minimal pair'
    if columns.label:
        doubts["answer"] = f'{named}, but "{columns.label}" looks like a label. Write `right`, or name the `label`.'
    elif any(map(columns.may_hold_lists, pair)):
        doubts["answer"] = f"{named}, but their cells look like lists. Write `right` only if each is one text."
    keys = {"answer": UNDECIDED if doubts else "right"}
    return Draft("minimal pairs", keys, {"context": context, "choices": choices}, doubts, used)


def _asked(columns: Columns) -> str:
    passages = [name for name in columns.worded(columns.free) if column_key(name) in PASSAGES]
    return columns.lines([*passages, str(columns.named(*QUESTIONS))]) + "Answer:"


def _readings(columns: Columns, correct: str, listed: list[str]) -> list[str]:
    found = pointers.options_in([columns.cells[name].tolist() for name in listed])
    cells = pointers.as_letters(columns.cells, columns.cells[correct].tolist(), listed)
    found, cells = pointers.without_letters(found, cells)
    return pointers.possible_readings(cells, found, listed)


def _pointed_at(columns: Columns, label: str, others: list[str]) -> list[str]:
    """Find options under any names: the label is the name of their column, or repeats one of their cells."""
    values = {column_key(value) for value in columns.classes(label)}
    if len(named := [name for name in others if column_key(name) in values]) == len(values) > 1:
        return named
    cells = columns.sample(label).map(folded)
    shares = {name: (columns.sample(name).map(folded) == cells).mean() for name in others}
    equal = [name for name, share in shares.items() if share > 0 and not columns.is_category(name)]
    return equal if len(equal) > 1 and sum(shares[name] for name in equal) > 0.9 else []
