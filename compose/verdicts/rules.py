"""Which verdict the intervals support. docs/methods.md states the same rules in words."""

from dataclasses import dataclass, replace
from typing import Literal

from compose.statistics import Estimate
from compose.verdicts.flags import against_label
from compose.verdicts.lacks import CONTROL, DRAWS, lacks_baselines, missing_rungs
from compose.verdicts.ladder import Gap, Ladder, Lead, strongest

MARGIN = 0.05
"""A lead counts as none only when its whole interval lies below this, in the task's metric or in bits an item."""
FEWEST_BITS = 0.01
"""The states add something only when the whole interval of their bits an item lies above this."""
KNOWS = ("knows_and_says", "needs_calibrating", "in_probabilities", "knows_not_says")
"""The verdicts which say that the hidden states hold something."""


@dataclass(frozen=True)
class Bits:
    """What the probe adds to the baselines, or to them and the model's outputs."""

    beyond: Literal["baselines", "outputs"]
    by: Estimate


@dataclass(frozen=True)
class Ruling:
    """A verdict, with the answers that decided it or the reason why none could be given."""

    code: str
    answers: Gap | None = None
    doubt: Lead | Gap | Bits | Literal["incomplete", "unasked", "uncalibrated", "against_label"] | None = None
    lacks: tuple[str, ...] = ()
    needs_control: bool = False
    """Whether further draws of random weights are all that stands between it and one of `KNOWS`."""


def rule(ladder: Ladder) -> Ruling:
    """Give the verdict on a ladder, and name the rungs that it lacks."""
    ruling, lacks = _rule(ladder), missing_rungs(ladder)
    # A number is never asked, so that its states beat the baselines is the most that can be found.
    at_stake = ruling.code in KNOWS or (ladder.evidence.kind.predicts_number and ruling.doubt == "unasked")
    if len(ladder.evidence.draws) < DRAWS and (at_stake or ruling.doubt == "incomplete"):
        ruling, lacks = Ruling("cannot_tell", doubt="incomplete", needs_control=at_stake), [*lacks, CONTROL]
    return replace(ruling, lacks=tuple(lacks))


def _rule(ladder: Ladder) -> Ruling:
    doubt, ahead = _doubt_that_states_add(ladder), [gap for gap in ladder.contenders if _is_ahead(gap)]
    for gap in ahead:
        if doubt or not (gap.showing.is_calibrated or gap.by.above(-MARGIN)):
            return Ruling("says_more", gap)
    if doubt:
        return doubt
    ruling = _against_outputs(ladder)
    if ruling.code in ("needs_calibrating", "knows_not_says") and against_label(ladder.evidence):
        return Ruling("cannot_tell", doubt="against_label")
    return ruling


def _doubt_that_states_add(ladder: Ladder) -> Ruling | None:
    """None if the hidden states surely hold something that no baseline does."""
    evidence, bits, top = ladder.evidence, ladder.beyond_baselines, strongest(ladder.leads)
    adds = bits is not None and bits.above(FEWEST_BITS)
    unbeaten = [lead for lead in ladder.leads if not lead.by.above(0) and not (adds and lead in ladder.text)]
    if not unbeaten:
        return Ruling("cannot_tell", doubt="incomplete") if lacks_baselines(evidence) or evidence.damaged else None
    # A probe can lose to the words and still know what they do not, so its score alone settles nothing.
    if bits is not None and not bits.below(MARGIN):
        rests_on_bits = not adds and (top.by.below(MARGIN) or all(lead in ladder.text for lead in unbeaten))
        return Ruling("cannot_tell", doubt=Bits("baselines", bits) if rests_on_bits else strongest(unbeaten))
    if not top.by.below(MARGIN):
        return Ruling("cannot_tell", doubt=strongest(unbeaten))
    if bits is None and evidence.kind.trains_probe and not strongest(ladder.blind).by.below(MARGIN):
        return Ruling("cannot_tell", doubt="incomplete")
    return Ruling("only_words")


def _against_outputs(ladder: Ladder) -> Ruling:
    """The states hold something: does the model let it out?"""
    if not ladder.showings:
        return Ruling("cannot_tell", doubt="unasked")
    plain = [gap for gap in ladder.contenders if not gap.showing.is_calibrated]
    if said := next(filter(_keeps_up, plain), None):
        return Ruling("knows_and_says", said)
    # Any showing may stand in the way of a claim, though only a contender may support one.
    calibrated = next(filter(_keeps_up, ladder.contenders), None)
    others = [gap for gap in ladder.showings if not (calibrated and gap.showing.is_calibrated)]
    if close := [gap for gap in others if not _falls_behind(gap)]:
        closest = max(close, key=lambda gap: gap.value)
        return Ruling("cannot_tell", closest, closest)
    if calibrated:
        return Ruling("needs_calibrating", calibrated)
    # The probe had labels to learn from. Without calibration, its lead might be nothing but the answers' bias.
    if _answers_recur(ladder) and not any(gap.showing.is_calibrated for gap in ladder.showings):
        return Ruling("cannot_tell", doubt="uncalibrated")
    return _against_probabilities(ladder)


def _answers_recur(ladder: Ladder) -> bool:
    """Whether enough items share their options for a bias towards some of them to make a gap."""
    kind = ladder.evidence.kind
    # The cosine test sees no labels, and so cannot learn a bias.
    return kind.has_fixed_classes or (kind.trains_probe and ladder.evidence.recurring_share > MARGIN)


def _against_probabilities(ladder: Ladder) -> Ruling:
    """The probe beats the answers: does it beat all else that the model lets out?"""
    tokens, bits = ladder.tokens, ladder.beyond_outputs
    if tokens and not _falls_behind(tokens):
        return Ruling("in_probabilities") if tokens.beats_guessing else Ruling("cannot_tell", doubt=tokens)
    if missing_rungs(ladder):
        return Ruling("cannot_tell", doubt="incomplete")
    if bits is not None and not bits.above(FEWEST_BITS):
        return Ruling("cannot_tell", doubt=Bits("outputs", bits))
    return Ruling("knows_not_says")


def _falls_behind(gap: Gap) -> bool:
    return gap.by.above(0) and not gap.by.below(MARGIN)


def _is_ahead(gap: Gap) -> bool:
    return gap.by.below(0) and gap.beats_guessing


def _keeps_up(gap: Gap) -> bool:
    return gap.by.below(MARGIN) and gap.beats_guessing
