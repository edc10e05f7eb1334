"""Which verdict on an error probe the intervals support. docs/methods.md states the same rules in words."""

from dataclasses import dataclass, replace

from compose.verdicts.errors.ladder import CHANCE, ErrorLadder
from compose.verdicts.lacks import CONTROL, DRAWS
from compose.verdicts.ladder import Lead, strongest
from compose.verdicts.rules import FEWEST_BITS, MARGIN, Bits

_P_TRUE = "p_true"
_BEYOND_CONFIDENCE = ("predicts_errors", "knows_when_wrong")
CLAIMS = ("in_confidence", *_BEYOND_CONFIDENCE)
"""The verdicts which say that the hidden states hold something about the model's errors."""


@dataclass(frozen=True)
class ErrorRuling:
    """A verdict, with the comparison that is open if it is `cannot_tell`."""

    code: str
    doubt: Lead | Bits | None = None
    lacks: tuple[str, ...] = ()
    needs_control: bool = False
    """Whether it would be one of `CLAIMS` on the present evidence, but lacks draws of random weights."""


def rule(ladder: ErrorLadder) -> ErrorRuling:
    """Give the verdict on a ladder, and name the rungs that it lacks."""
    ruling, lacks = _doubt_that_states_add(ladder) or _against_confidence(ladder), tuple(ladder.evidence.lacks)
    if ruling.code in _BEYOND_CONFIDENCE and _P_TRUE not in ladder.confidence:
        return ErrorRuling("cannot_tell", lacks=(*lacks, 'its probability of "true"'))
    if ruling.code in CLAIMS and len(ladder.untrained) < DRAWS:
        return ErrorRuling("cannot_tell", lacks=(*lacks, CONTROL), needs_control=True)
    # Further rungs could only confirm `only_difficulty`.
    return ErrorRuling("cannot_tell", lacks=lacks) if ruling.code in CLAIMS and lacks else replace(ruling, lacks=lacks)


def _doubt_that_states_add(ladder: ErrorLadder) -> ErrorRuling | None:
    """None if the hidden states surely hold something about the errors that no baseline does."""
    if (bits := ladder.beyond_baselines) is None:
        return ErrorRuling("cannot_tell")
    # Two noisy readings of a question's difficulty add to each other, so bits alone cannot set a model apart from
    # another one.
    unbeaten = [lead for lead in [ladder.chance, *ladder.others, *ladder.untrained] if not lead.by.above(0)]
    if bits.above(FEWEST_BITS) and not unbeaten:
        return None
    top = strongest(ladder.leads)
    if bits.below(MARGIN) and top.by.below(MARGIN):
        return ErrorRuling("only_difficulty")
    if bits.below(MARGIN) and not top.by.above(0):
        return ErrorRuling("cannot_tell", top)
    return ErrorRuling("cannot_tell", strongest(unbeaten) if bits.above(FEWEST_BITS) else Bits("baselines", bits))


def _against_confidence(ladder: ErrorLadder) -> ErrorRuling:
    """The states hold something: does the model's confidence let it out? Any of its measures can block the claim."""
    if (bits := ladder.beyond_confidence) is None:
        return ErrorRuling("cannot_tell")
    if close := [lead for lead in ladder.confidence.values() if not lead.by.above(0) or lead.by.below(MARGIN)]:
        closest = strongest(close)
        is_informed = ladder.evidence.confidence[closest.baseline].score("auroc", ladder.level).above(CHANCE)
        return ErrorRuling("in_confidence") if is_informed else ErrorRuling("cannot_tell", closest)
    if not bits.above(FEWEST_BITS):
        return ErrorRuling("cannot_tell", Bits("outputs", bits))
    knows_itself = ladder.leads_more_on_own_errors and ladder.adds_more_on_own_errors
    return ErrorRuling("knows_when_wrong" if knows_itself else "predicts_errors")
