"""Tables of minimal pairs: a right and a wrong text in each row."""

from compose.tasks.readers.table import column_key
from compose.tasks.spec import UNDECIDED
from compose.tasks.starter.columns import Columns
from compose.tasks.starter.draft import Draft, variable

_OPPOSITES = {
    "good": "bad",
    "right": "wrong",
    "correct": "incorrect",
    "grammatical": "ungrammatical",
    "acceptable": "unacceptable",
    "plausible": "implausible",
}


def minimal_pairs(columns: Columns) -> Draft | None:
    """Recognise columns such as `sentence_good` and `sentence_bad`. Whole sentences are compared, with no context."""
    if columns.given_label or not (pairs := _pairs(columns)):
        return None
    # A set such as BLiMP also gives the parts in which its sentences differ.
    pair = max(pairs, key=lambda found: columns.length(found[0]))
    if columns.label:
        doubt = (
            f'"{pair[0]}" and "{pair[1]}" look like a minimal pair, but "{columns.label}" looks like a label. '
            "Name the label, or replace this key with `answer: right` if the first is always right."
        )
        choices = {"right": variable(pair[0]), "wrong": variable(pair[1])}
        return Draft("minimal pairs", "", choices, label=UNDECIDED, doubts={"label": doubt})
    others = [name for name in columns.free if not any(name in found for found in pairs)]
    is_whole = "sentence" in column_key(pair[0])
    before = [name for name in columns.running(others) if not columns.is_inside(name, pair)]
    is_word = not is_whole and not columns.running(pair) and columns.sample(pair[0]).map(str.isascii).mean() > 0.5
    context, doubts = "", {}
    if len(before) > 1 or (before and (is_whole or columns.has_gap(before[0]))) or (is_word and not before):
        context = UNDECIDED
        doubts["context"] = (
            f'It is unclear what comes before "{pair[0]}" and "{pair[1]}". Write it from the columns '
            f'({", ".join(others[:12]) or "there are no others"}), or write "" to compare the two alone.'
        )
    elif before:
        context = variable(before[0])
    space = " " if context else ""
    choices = {"right": space + variable(pair[0]), "wrong": space + variable(pair[1])}
    return Draft("minimal pairs", context, choices, doubts=doubts)


def _pairs(columns: Columns) -> list[tuple[str, str]]:
    keys = {column_key(name): name for name in columns.worded(columns.cells)}
    opposites = {key: "_".join(_OPPOSITES.get(word, word) for word in key.split("_")) for key in keys}
    return [(keys[key], keys[other]) for key, other in opposites.items() if other != key and other in keys]
