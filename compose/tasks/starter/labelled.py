"""Tables with a label column: a premise and a hypothesis, any other labelled text, or a number."""

from compose.errors import ComposeError
from compose.tasks.labels import NO_LABEL, label_key
from compose.tasks.spec import UNDECIDED
from compose.tasks.spelling import column_key
from compose.tasks.starter.columns import MOST_CLASSES, Columns
from compose.tasks.starter.draft import Draft, literal, title, variable

UNCLEAR_LABELS = "The prompt does not say what the labels mean. Write the question, or the model can only guess."

_ANSWERS = {("0", "1"): ("No", "Yes"), ("no", "yes"): ("No", "Yes"), ("false", "true"): ("False", "True")}
_FOLLOWS = dict.fromkeys(("entailment", "entailed", "entails", "yes", "true"), "Yes")
_FOLLOWS |= dict.fromkeys(("contradiction", "not_entailment", "non_entailment", "not_entailed", "no", "false"), "No")
_FOLLOWS |= {"neutral": "Maybe"}


def number(columns: Columns, shown: str | None = None) -> Draft | None:
    """Recognise a label that is a quantity. Whole numbers that recur may also be the codes of many classes."""
    if not (label := columns.label) or not columns.is_quantity(label):
        return None
    doubts, cells = {}, columns.cells[label]
    if cells.str.fullmatch(r"\d{1,3}|").all() and cells.nunique() <= len(cells) / 2:
        doubts["kind"] = f'"{label}" may be a quantity or the code of a class. Set `kind` to number or choice.'
    shown = _texts(columns, label) if shown is None else shown
    keys = {"kind": UNDECIDED if doubts else "number", "label": label, "probe_text": shown.rstrip()}
    return Draft("texts with a number each", keys, doubts=doubts)


def entailment(columns: Columns) -> Draft | None:
    """Recognise a premise and a hypothesis, and ask whether the one follows from the other."""
    premise, hypothesis, label = columns.named("premise"), columns.named("hypothesis"), columns.label
    if not (premise and hypothesis and label) or label != columns.named("label", "gold_label", "gold"):
        return None
    classes = [name for name in columns.classes(label) if name != "-"]
    answers, doubts = [_FOLLOWS.get(column_key(name)) for name in classes], {}
    words = "Yes, No or Maybe" if len(classes) > 2 or "Maybe" in answers else "Yes or No"
    if None in answers or len(set(answers)) < len(answers):
        answers = [UNDECIDED] * len(classes)
        doubts["choices"] = (
            f"It is unclear which of the labels {', '.join(classes[:6])} means entailment, as data sets differ in "
            f"that. Give each its answer: {words}."
        )
    context = (
        f"Does the premise entail the hypothesis? Answer with {words}.\n"
        f"Premise: {variable(premise)}\nHypothesis: {variable(hypothesis)}\nAnswer:"
    )
    choices = {name: f" {answer}" for name, answer in zip(classes, answers, strict=True)}
    return _draft(columns, "premises and hypotheses", label, context, choices, doubts, [])


def labelled_text(columns: Columns, shown: str | None = None) -> Draft:
    """Take any other table for texts with a class each. An unnamed label is guessed only if one column can be it."""
    possible = [name for name in columns.free if columns.is_category(name, MOST_CLASSES)]
    quantities = [name for name in columns.free if columns.is_quantity(name)]
    label = columns.label or (possible[0] if len(possible) == 1 and not quantities else None)
    classes, shown = columns.classes(label) if label else [], _texts(columns, label) if shown is None else shown
    if not label or not 2 <= len(classes) <= max(MOST_CLASSES, len(columns.cells) / 5):
        cause = f'"{label}" has {len(classes):,} different values, and a label needs two or more that recur.'
        cause = cause if label else "It is unclear which column is the label."
        cause += f" These have a few classes: {', '.join(possible)}." if possible else ""
        cause += f" These are numbers: {', '.join(quantities)}." if quantities else ""
        prompt = {"context": shown + "Answer:", "choices": {UNDECIDED: f" {UNDECIDED}"}}
        return Draft("labelled texts", {"label": UNDECIDED}, prompt, {"label": f"{cause} Name one with --label."})
    keys = tuple(map(label_key, classes))
    answers = [literal(word) for word in next((words for known, words in _ANSWERS.items() if known == keys), classes)]
    listing = f"Answer with {', '.join(answers[:-1])} or {answers[-1]}.\n" if len(answers) <= MOST_CLASSES else ""
    choices = {name: f" {answer}" for name, answer in zip(classes, answers, strict=True)}
    advice = [] if columns.label else [f'"{label}" is taken for the label, as no other column has a few classes.']
    if keys in _ANSWERS or not any(char.isalpha() for key in keys for char in key):
        advice.append(UNCLEAR_LABELS)
    return _draft(columns, "labelled texts", label, f"{listing}{shown}{title(label)}:", choices, {}, advice)


def _texts(columns: Columns, label: str | None) -> str:
    free = columns.showable(name for name in columns.free if name != label)
    worded = columns.worded(free)
    texts = columns.running(free) or [name for name in worded if not columns.is_category(name)]
    # A few recurring words would make the same rows again and again, so a group's word is shown beside them.
    texts = texts or ([*worded, *columns.worded(filter(None, [columns.group]))] if worded else free)
    if not texts:
        raise ComposeError(f"{columns.table.origin} has no column of text beside its label. Add the text to judge.")
    return columns.lines(texts)


def _draft(
    columns: Columns, shape: str, label: str, context: str, choices: dict[str, str], doubts: dict, advice: list[str]
) -> Draft:
    """Ask about rows marked as unlabelled, since -1 may also be a class."""
    keys, cells = {"label": label}, columns.cells[label]
    marks = {NO_LABEL, "-"} - set(map(label_key, choices))
    if marked := [cell for cell in cells.unique() if label_key(cell) in marks]:
        keys["skip_invalid"] = UNDECIDED
        doubts["skip_invalid"] = (
            f"Rows with the label {marked[0]} seem to be unlabelled: {cells.isin(marked).sum():,}. "
            "Set `skip_invalid: true` to leave them out. If that is a class, set it to false and add it to `choices`."
        )
    return Draft(shape, keys, {"context": context, "choices": choices}, doubts, [label], advice)
