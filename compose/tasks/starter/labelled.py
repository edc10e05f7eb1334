"""Tables with a label column: a premise and a hypothesis, any other labelled text, or a number."""

from compose.errors import ComposeError
from compose.tasks.labels import NO_LABEL, label_key
from compose.tasks.readers.table import column_key
from compose.tasks.spec import UNDECIDED
from compose.tasks.starter.columns import MOST_CLASSES, Columns
from compose.tasks.starter.draft import Draft, literal, title, variable

_ANSWERS: dict[tuple[str, ...], tuple[str, str]] = {
    ("0", "1"): ("No", "Yes"),
    ("no", "yes"): ("No", "Yes"),
    ("false", "true"): ("False", "True"),
}
_FOLLOWS = dict.fromkeys(("entailment", "entailed", "entails", "yes", "true"), "Yes")
_FOLLOWS |= dict.fromkeys(("contradiction", "not_entailment", "non_entailment", "not_entailed", "no", "false"), "No")
_FOLLOWS |= {"neutral": "Maybe"}


def number(columns: Columns) -> Draft | None:
    """Recognise a label that is a quantity. Whole numbers that recur may also be the codes of many classes."""
    if not (label := columns.label) or not columns.is_quantity(label):
        return None
    texts = _texts(columns, label)
    text = "\n".join(f"{title(name)}: {variable(name)}" for name in texts)
    keys: dict[str, str | list[str]] = {"kind": "number", "label": label}
    doubts, cells = {}, columns.cells[label]
    if cells.str.fullmatch(r"\d{1,3}|").all() and cells.nunique() <= len(cells) / 2:
        keys["kind"] = UNDECIDED
        doubts["kind"] = f'"{label}" may be a quantity or the code of a class. Set `kind` to number or choice.'
    return Draft("texts with a number each", text, label=label, keys=keys, is_asked=False, doubts=doubts)


def entailment(columns: Columns) -> Draft | None:
    """Recognise a premise and a hypothesis, and ask whether the one follows from the other."""
    premise, hypothesis, label = columns.named("premise"), columns.named("hypothesis"), columns.label
    if not label or not 2 <= len(classes := [name for name in columns.classes(label) if name != "-"]) <= 3:
        return None
    if not (premise and hypothesis) and "entailment" in map(column_key, classes):
        premise, hypothesis = columns.named("sentence1", "sentence_1"), columns.named("sentence2", "sentence_2")
    if not (premise and hypothesis) or (columns.given_label and label != columns.named("label", "gold_label", "gold")):
        return None
    answers, doubts = [_FOLLOWS.get(column_key(name)) for name in classes], _unlabelled(columns, label, classes)
    words = "Yes, No or Maybe" if len(classes) == 3 or "Maybe" in answers else "Yes or No"
    if None in answers or len(set(answers)) < len(answers):
        answers = [UNDECIDED] * len(classes)
        doubts["choices"] = (
            f"It is unclear which of the labels {', '.join(classes)} means entailment, as data sets differ in that. "
            f"Give each its answer: {words}."
        )
    context = (
        f"Does the premise entail the hypothesis? Answer with {words}.\n"
        f"Premise: {variable(premise)}\nHypothesis: {variable(hypothesis)}\nAnswer:"
    )
    choices = {name: f" {answer}" for name, answer in zip(classes, answers, strict=True)}
    group = premise if columns.cells[premise].duplicated().any() else None
    return Draft("premises and hypotheses", context, choices, label, group, doubts=doubts)


def labelled_text(columns: Columns) -> Draft:
    """Take any other table for texts with a class each. An unnamed label is guessed only if one column can be it."""
    possible = [name for name in columns.free if columns.is_category(name, MOST_CLASSES)]
    quantities = [name for name in columns.free if columns.is_quantity(name)]
    is_clear = len(possible) == 1 and not quantities and not columns.may_name_splits(possible[0])
    label = columns.label or (possible[0] if is_clear else None)
    classes = columns.classes(label) if label else []
    shown = [f"{title(name)}: {variable(name)}" for name in _texts(columns, label)]
    if not label or not 2 <= len(classes) <= max(MOST_CLASSES, len(columns.cells) / 5):
        doubt = _which_label(columns, label, possible, quantities)
        return Draft(
            "labelled texts", "\n".join([UNDECIDED, *shown, "Answer:"]), label=UNDECIDED, doubts={"label": doubt}
        )
    keys = tuple(map(label_key, classes))
    answers = [literal(word) for word in _ANSWERS.get(keys, classes)]
    listing = [f"Answer with {', '.join(answers[:-1])} or {answers[-1]}."] if len(answers) <= MOST_CLASSES else []
    context = "\n".join([*listing, *shown, f"{title(label)}:"])
    choices = {name: f" {answer}" for name, answer in zip(classes, answers, strict=True)}
    advice = [] if columns.label else [f'"{label}" is taken for the label, as no other column has a few classes.']
    if keys in _ANSWERS or not any(char.isalpha() for key in keys for char in key):
        advice.append("The prompt does not say what the labels mean. Write the question, or the model can only guess.")
    return Draft("labelled texts", context, choices, label, doubts=_unlabelled(columns, label, classes), advice=advice)


def _texts(columns: Columns, label: str | None) -> list[str]:
    free = [name for name in columns.free if name != label]
    worded = columns.worded(free)
    texts = columns.running(free) or [name for name in worded if not columns.is_category(name)] or worded or free
    if not texts:
        raise ComposeError(f"{columns.table.origin} has no column of text beside its label. Add the text to judge.")
    return texts


def _which_label(columns: Columns, label: str | None, possible: list[str], quantities: list[str]) -> str:
    if label:
        count = len(columns.classes(label))
        cause = f'"{label}" has {count:,} different values, and a label needs two or more that recur.'
    else:
        cause = "It is unclear which column is the label."
    cause += f" These have a few classes: {', '.join(possible)}." if possible else ""
    cause += f" These are numbers: {', '.join(quantities)}." if quantities else ""
    return f"{cause} Name one with --label, or call the columns of a minimal pair good and bad."


def _unlabelled(columns: Columns, label: str, classes: list[str]) -> dict[str, str]:
    """Ask about rows marked as unlabelled, since -1 may also be a class."""
    cells = columns.cells[label]
    marks = {NO_LABEL, "-"} - set(map(label_key, classes))
    if not (marked := [cell for cell in cells.unique() if label_key(cell) in marks]):
        return {}
    return {
        "skip_invalid": f"Rows with the label {marked[0]} seem to be unlabelled: {cells.isin(marked).sum():,}. "
        "Set `skip_invalid: true` to leave them out. If that is a class, set it to false and add it to `choices`."
    }
