"""Short names for models, runs, metrics and files."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from compose.storage import fingerprint
from compose.verdicts.stored import OTHER_MODEL

_LONGEST = 34
_ERROR_METHODS = {
    "surface": "the question's surface",
    "lexical": "the question's words",
    "surface_with_answer": "the surface of question and answer",
    "lexical_with_answer": "the words of question and answer",
    "text_label": "solving the task from its text",
    "group_majority": "looking up the group",
    "right_answer": "looking up the right answer",
    "random_weights": "the untrained architecture",
    "confidence": "its confidence",
    "choice_probability": "its choice's probability",
    "mean_probability": "its mean token probability",
    "least_probability": "its least token probability",
    "p_true": 'its probability of "true"',
}


def short_names(paths: Sequence[str]) -> list[str]:
    """Return the last part of each path, with as much more as it takes to tell them all apart."""
    parts = [re.split(r"[/\\]", path.rstrip("/\\")) for path in paths]
    names = []
    for path in parts:
        namesakes = [other for other in parts if other[-1] == path[-1]]
        shared = list(takewhile(lambda same: len(set(same)) == 1, zip(*namesakes, strict=False)))
        telling = path[len(shared) : -1]
        names.append(clip("/".join([*telling[:1], *["…"] * (len(telling) > 1), path[-1]])))
    return numbered(names, " #")


def numbered(names: Sequence[str], separator: str) -> list[str]:
    """Return `names`, with a number after each one that an earlier one has taken."""
    taken: list[str] = []
    for name in names:
        candidate, number = name, 1
        while candidate in taken:
            number += 1
            candidate = f"{name}{separator}{number}"
        taken.append(candidate)
    return taken


def one_line(text: str) -> str:
    """Replace line breaks and other unprintable characters with spaces."""
    return "".join(char if char.isprintable() else " " for char in text)


def clip(text: str, longest: int = _LONGEST) -> str:
    """Cut text to one line of `longest` characters. The middle goes, since names differ most at their ends."""
    text = one_line(text)
    if len(text) <= longest:
        return text
    head = (longest - 1) // 2
    return f"{text[:head]}…{text[head + 1 - longest :]}"


def file_stem(name: str) -> str:
    """Turn a name into one that any file system and LaTeX accept."""
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
    return stem if name.isascii() and len(name) <= 60 else f"{stem}-{fingerprint([name])[:6]}"


def metric_title(metric: str) -> str:
    """Return a metric's name as it stands within a sentence."""
    titles = {"weighted_f1": "weighted F1", "auroc": "AUROC", "r2": "R²", "spearman": "rank correlation"}
    return titles.get(metric, metric.replace("_", " "))


def axis_title(metric: str) -> str:
    """Return a metric's name as it stands on an axis or above a column."""
    return sentence_case(metric_title(metric))


def probe_title(method: str) -> str:
    """Return the name of the probe that has this method."""
    if method.startswith("transfer:"):
        return f"probe from {clip(method.removeprefix('transfer:'))}"
    return "probe" if method == "linear" else f"{clip(method)} probe"


def sentence_case(text: str) -> str:
    """Capitalise the first letter, and leave the others as they are."""
    return text[:1].upper() + text[1:]


def method_name(method: str) -> str:
    """Name a baseline or a measure of confidence as it stands within a sentence."""
    if method.startswith(OTHER_MODEL):
        return f"the states of {Path(method.removeprefix(OTHER_MODEL)).name}"
    return _ERROR_METHODS.get(method, method)
