"""The verdict on an error probe as one plain sentence with its numbers."""

from collections.abc import Iterator
from math import isnan
from pathlib import Path

import numpy as np

from compose.verdicts.errors.evidence import CONFIDENCE, OTHER_MODEL, RIGHT_ANSWER, ErrorEvidence
from compose.verdicts.errors.ladder import ErrorLadder, auroc
from compose.verdicts.errors.rules import CLAIMS, ErrorRuling
from compose.verdicts.evidence import UNTRAINED
from compose.verdicts.ladder import Lead, strongest
from compose.verdicts.rules import Bits
from compose.verdicts.sentences import bits_phrase, difference_phrase, incomplete, remedy

_NOTABLE = 0.005
"""A single measure is quoted if its AUROC exceeds that of `confidence` by more than this."""
_METHODS = {
    "surface": "the question's surface",
    "lexical": "the question's words",
    "surface_with_answer": "the surface of question and answer",
    "lexical_with_answer": "the words of question and answer",
    "text_label": "solving the task from its text",
    "group_majority": "looking up the group",
    RIGHT_ANSWER: "looking up the right answer",
    UNTRAINED: "the untrained architecture",
    CONFIDENCE: "its confidence",
    "choice_probability": "its choice's probability",
    "mean_probability": "its mean token probability",
    "least_probability": "its least token probability",
    "p_true": 'its probability of "true"',
}
_READ_THE_ANSWER = ("surface_with_answer", "lexical_with_answer", "text_label", UNTRAINED)
"""These baselines may tell a wrong answer by its text, such as "I don't know", however hard the question is."""
_HEADLINES = {
    "knows when it is wrong": "It knows when it is wrong, better than its confidence shows",
    "states predict its errors": "Its states predict its errors, better than its confidence does",
    "in its confidence": "Its states predict its errors, but its confidence may do so as well",
    "errors follow the label": "Its errors follow the right answer, so the error probe may be just a label probe",
    "nothing beyond difficulty": "The error probe finds nothing beyond which questions are hard",
    "nothing beyond baselines": "The error probe finds nothing beyond the baselines",
}
_SUMMARIES = {
    "knows_when_wrong": "knows when it is wrong",
    "predicts_errors": "states predict its errors",
    "in_confidence": "in its confidence",
    "cannot_tell": "cannot tell",
}


def method_name(method: str) -> str:
    """Name a baseline or a measure of confidence as it stands within a sentence."""
    if method.startswith(OTHER_MODEL):
        return f"the states of {Path(method.removeprefix(OTHER_MODEL)).name}"
    return _METHODS.get(method, method)


def summary(ladder: ErrorLadder, ruling: ErrorRuling) -> str:
    """Put the verdict in a few words."""
    if ruling.code in _SUMMARIES:
        return _SUMMARIES[ruling.code]
    top = strongest(ladder.leads).baseline
    if not ladder.chance.by.above(0) or top in _READ_THE_ANSWER:
        return "nothing beyond baselines"
    return "errors follow the label" if top == RIGHT_ANSWER else "nothing beyond difficulty"


def sentence(ladder: ErrorLadder, ruling: ErrorRuling, fails_among: int = 0) -> str:
    """State the verdict with its scores. It `fails_among` so many verdicts, if it does not survive their correction."""
    headline = _HEADLINES.get(summary(ladder, ruling)) or f"The data cannot tell whether {_question(ruling)}"
    parts = [f"the error probe scores {ladder.score.value:.3f} AUROC {_against(strongest(ladder.leads))}"]
    if own := ladder.confidence.get(CONFIDENCE):
        parts.append(f"its confidence scores {own.value:.3f} (gap {difference_phrase(own.by)})")
    parts += _remarks(ladder, ruling)
    if fails_among:
        parts.append(f"the verdict does not survive a correction for the run's {fails_among} error probes")
    return f"{headline}: {'; '.join(parts)}."


def too_few(evidence: ErrorEvidence) -> str:
    """State that the right or the wrong answers are too few, with the confidence's score where it has one."""
    parts = [f"Too few of its answers are right, or too few wrong, to judge an error probe: {evidence.too_few}"]
    if (own := evidence.confidence.get(CONFIDENCE)) and not isnan(value := auroc(own)):
        parts.append(f"its confidence scores {value:.3f} AUROC")
    return "; ".join(parts) + "."


def unreadable(lacks: list[str]) -> str:
    """State that the error probe's own result cannot be read."""
    return f"The data cannot tell whether its states predict its errors: {incomplete(lacks)[0]}."


def _remarks(ladder: ErrorLadder, ruling: ErrorRuling) -> Iterator[str]:
    doubt, top = ruling.doubt, strongest(ladder.leads)
    if CONFIDENCE in ladder.confidence:  # validation items may have chosen badly, which would flatter the probe
        best = strongest(list(ladder.confidence.values()))
        if best != doubt and best.value > ladder.confidence[CONFIDENCE].value + _NOTABLE:
            yield f"the probe stands {_against(best)}"
    if isinstance(doubt, Lead) and doubt.baseline != CONFIDENCE and doubt != top:
        yield f"the probe stands {_against(doubt)}"
    if bits := ladder.beyond_baselines:
        unbeaten = ", without beating them all alone" * (ruling.code in CLAIMS and not top.by.above(0))
        yield f"the states add {bits_phrase(bits)} to the baselines{unbeaten}"
    if ladder.beyond_confidence and (ruling.code in CLAIMS or doubt == Bits("outputs", ladder.beyond_confidence)):
        yield f"they add {bits_phrase(ladder.beyond_confidence)} to those and its confidence together"
    if not ladder.others:
        yield "whether another model's states do as well, by knowing which questions are hard, was not tested"
    elif ruling.code == "predicts_errors":
        yield f"it may only be the better judge of which questions are hard, as {_reverse(ladder)}"
    if doubt:
        yield remedy(doubt, len(np.unique(ladder.probe.groups)))
    yield from incomplete(ruling.lacks)


def _reverse(ladder: ErrorLadder) -> str:
    theirs = method_name(strongest(ladder.others).baseline)
    if ladder.reverse is None or ladder.reverse_bits is None:
        return f"its states could not be compared with {theirs} on that model's errors"
    if ladder.leads_more_on_own_errors:
        bits = bits_phrase(ladder.reverse_bits)
        return f"its states may add as much to {theirs} and that model's confidence, on that model's errors, at {bits}"
    return f"its lead over {theirs} may be as large on that model's errors ({difference_phrase(ladder.reverse)})"


def _question(ruling: ErrorRuling) -> str:
    match ruling.doubt:
        case Lead(baseline):
            return f"the error probe beats {method_name(baseline)}"
        case Bits("baselines"):
            return "its states predict its errors beyond the baselines"
        case Bits():
            return "its states add to its confidence"
    return "its states predict its errors"


def _against(lead: Lead) -> str:
    return f"against {lead.value:.3f} for {method_name(lead.baseline)} (lead {difference_phrase(lead.by)})"
