"""The verdicts on a run's error probes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from compose.results import Score
from compose.verdicts.errors import sentences
from compose.verdicts.errors.evidence import ErrorEvidence, damaged_files
from compose.verdicts.errors.ladder import ErrorLadder
from compose.verdicts.errors.rules import rule
from compose.verdicts.evidence import Evidence
from compose.verdicts.ladder import Lead


@dataclass(frozen=True)
class ErrorVerdict:
    """What the evidence says of one subject's error probe. Everything is empty where there is none."""

    code: str = ""
    sentence: str = ""
    summary: str = ""
    lacks: tuple[str, ...] = ()
    scores: tuple[Score, ...] = ()
    """The rows that it adds to results.csv."""
    leads: tuple[Lead, ...] = ()
    """The probe against each measure of confidence and each baseline."""


def error_verdicts(subjects: Mapping[Path, Evidence]) -> dict[Path, ErrorVerdict]:
    """Give each subject the verdict on its error probe."""
    run = list(subjects.values())
    found = {folder: ErrorEvidence.of(evidence, run) for folder, evidence in subjects.items()}
    ladders = {folder: ladder for folder, evidence in found.items() if (ladder := ErrorLadder.of(evidence))}
    return {
        folder: _probed(ladders[folder], len(ladders)) if folder in ladders else _unprobed(subjects[folder], evidence)
        for folder, evidence in found.items()
    }


def errors_need_control(evidence: Evidence) -> bool:
    """Say whether the verdict on a subject's error probe rests on another draw of random weights."""
    ladder = ErrorLadder.of(ErrorEvidence.of(evidence))
    return ladder is not None and rule(ladder).needs_control


def _probed(ladder: ErrorLadder, among: int) -> ErrorVerdict:
    ruling = rule(ladder)
    is_corrected = among > 1 and ruling.code != "cannot_tell"  # by Bonferroni's rule
    fails = is_corrected and rule(replace(ladder, level=1 - 0.05 / among)).code != ruling.code
    said, summary = sentences.sentence(ladder, ruling, among * fails), sentences.summary(ladder, ruling)
    leads = (*ladder.confidence.values(), *ladder.leads)
    return ErrorVerdict(ruling.code, said, summary, ruling.lacks, tuple(ladder.scores()), leads)


def _unprobed(subject: Evidence, evidence: ErrorEvidence | None) -> ErrorVerdict:
    if evidence:
        return ErrorVerdict("too_few", sentences.too_few(evidence), "too few right or wrong")
    if lacks := damaged_files(subject):
        return ErrorVerdict("cannot_tell", sentences.unreadable(lacks), "cannot tell", tuple(lacks))
    return ErrorVerdict()
