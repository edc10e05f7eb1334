"""Which of the six verdicts the intervals support. docs/methods.md states the same rules in words."""

from dataclasses import dataclass

from compose.verdicts.gap import Findings, Gap

MARGIN = 0.05
"""An advantage counts as none only when its whole interval lies below this."""


@dataclass(frozen=True)
class Ruling:
    code: str
    gap: str | None = None
    """The gap that decided, or that left the question open. None where the baselines did."""


def rule(found: Findings) -> Ruling:
    gaps = found.gaps
    if found.inside.unbeaten is None:
        return _knowing(found) if gaps else Ruling("cannot_tell")
    for name in ("raw", "calibrated"):
        if name in gaps and _ahead(gaps[name]):
            return Ruling("says_more", name)
    return Ruling("only_words" if found.inside.strongest.by.below(MARGIN) else "cannot_tell")


def _knowing(found: Findings) -> Ruling:
    """The probe beats every baseline: do the answers keep up with it?"""
    gaps, raw = found.gaps, found.gaps["raw"]
    if _ahead(raw) and not raw.by.above(-MARGIN):
        return Ruling("says_more", "raw")
    if _keeps_up(raw):
        return Ruling("knows_and_says", "raw")
    if not raw.by.above(0):
        return Ruling("cannot_tell", "raw")
    if closing := next((name for name, gap in gaps.items() if _keeps_up(gap)), None):
        return Ruling("needs_calibrating", closing)
    if undecided := next((name for name, gap in gaps.items() if not _falls_behind(gap)), None):
        return Ruling("cannot_tell", undecided)
    deciding = "calibrated" if "calibrated" in gaps else "raw"
    # The probe had labels to learn from. Without calibration, its lead might be nothing but the answers' bias.
    if found.close_wording is not None or (deciding == "raw" and found.kind.has_fixed_classes):
        return Ruling("cannot_tell", deciding)
    return Ruling("knows_not_says", deciding)


def _falls_behind(gap: Gap) -> bool:
    return gap.by.above(0) and not gap.by.below(MARGIN)


def _ahead(gap: Gap) -> bool:
    return gap.by.below(0) and gap.answers.unbeaten is None


def _keeps_up(gap: Gap) -> bool:
    return gap.by.below(MARGIN) and gap.answers.unbeaten is None
