"""Tables of questions, each with one accepted answer or a list of them, and with no options."""

from compose.tasks import pointers
from compose.tasks.starter.columns import MOST_CLASSES, Columns
from compose.tasks.starter.draft import Draft, title, variable
from compose.tasks.starter.options import options

_QUESTIONS = ("question", "query", "q", "problem")
_ANSWERS = ("answer", "answers", "accepted", "accepted_answers", "gold_answers", "correct_answer", "correct", "a")
_ALIASES = ("aliases", "answer_aliases", "alternatives")
_PASSAGES = ("context", "passage", "paragraph")


def free_answers(columns: Columns) -> Draft | None:
    """Recognise questions whose answers are too many to be classes, and point at no option."""
    if not (question := columns.named(*_QUESTIONS)):
        return None
    answer = columns.label or columns.named(*_ANSWERS)
    if answer and (columns.is_category(answer, MOST_CLASSES) or options(columns)):
        return None
    if answer and answer != columns.named(*_ANSWERS) and columns.is_quantity(answer):
        return None  # such as a question's difficulty
    names = [answer] if answer else [name for name in (*_ANSWERS, "answers_text") if _holds_lists(columns, name)][:1]
    if not names or (not answer and _may_point(columns)):
        return None
    names += [name for name in _ALIASES if _holds_lists(columns, name) or columns.named(name)]
    shown = [name for name in (columns.named(*_PASSAGES), question) if name]
    context = "\n".join([*(f"{title(name)}: {variable(name)}" for name in shown), "Answer:"])
    used = [*names, *(column for name in names for column in pointers.list_columns(columns.cells, name))]
    keys: dict[str, str | list[str]] = {"kind": "open", "correct": names if len(names) > 1 else names[0]}
    advice = ["A base model answers more briefly after worked examples. For those, add `shots: 4`."]
    return Draft("questions that the model answers in its own words", context, {}, keys=keys, used=used, advice=advice)


def _holds_lists(columns: Columns, name: str) -> bool:
    return bool(pointers.list_columns(columns.cells, name))


def _may_point(columns: Columns) -> bool:
    """Say whether a column could pick one of the listed answers, which would make them options."""
    return any(
        columns.sample(name).str.fullmatch(r"\d|[A-Ea-e]").all() and columns.is_category(name) for name in columns.cells
    )
