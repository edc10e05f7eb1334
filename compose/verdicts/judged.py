"""A run with all that follows from comparing its stages."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

import pandas as pd

from compose.errors import Note
from compose.results import Score, StageResult, StoredRun, Subject
from compose.results.agreement import is_outdated
from compose.results.notes import read_notes
from compose.results.table import SUBJECT_COLUMNS, read_results, write_spreadsheet
from compose.verdicts.contrasts import contrasts
from compose.verdicts.errors import ANSWERS, ERRORS, ErrorEvidence, other_models
from compose.verdicts.evidence import Evidence
from compose.verdicts.finding import CODES, Finding
from compose.verdicts.flags import flags
from compose.verdicts.gaps import Lead, error_gap_scores, error_leads, gap_scores, ranking_scores
from compose.verdicts.stored import COMPARISON, ERROR_COMPARISON, UNTRAINED, stored_finding
from compose.verdicts.subjects import gather
from compose.verdicts.untested import RERUN, refusal, untested
from compose.verdicts.use import use_verdict

_STAGE = "gap"


@dataclass(frozen=True)
class Verdict:
    """What the evidence says of one model on one task under one condition."""

    subject: Subject
    code: str
    """One of `only_words`, `beyond_words`, `in_outputs`, `beyond_outputs` and `cannot_tell`."""
    sentence: str
    next_step: str = ""
    """What to do if the question is open."""
    flags: tuple[str, ...] = ()
    """Keys of `FLAGS`."""
    use: str = ""
    """Whether the model uses what the probe reads. Empty unless interventions were run."""
    use_sentence: str = ""
    survives_correction: bool | None = None
    """Whether it stands when the intervals are widened for the run's number of verdicts. None for `cannot_tell`."""
    finding: Finding | None = field(default=None, repr=False, compare=False)
    """The bits behind the verdict, if the states were put to the test."""
    errors: str = ""
    """The verdict on whether its answers are right, in the same codes. Empty unless its errors were probed."""
    errors_sentence: str = ""
    errors_next_step: str = ""
    errors_finding: Finding | None = field(default=None, repr=False, compare=False)
    errors_leads: tuple[Lead, ...] = field(default=(), repr=False)
    """The error probe against each measure of confidence and each baseline."""
    notes: tuple[Note, ...] = field(default=(), repr=False)
    """What is known about the task's data. Their texts may quote cells, so only their flags go into tables."""

    @property
    def summary(self) -> str:
        """The verdict in a few words."""
        return CODES[self.code]

    @property
    def errors_summary(self) -> str:
        """The verdict on errors in a few words, if there is one."""
        return CODES.get(self.errors, "")


@dataclass(frozen=True)
class Judged:
    """A run and its verdicts."""

    run: StoredRun
    """With a result named `gap`, which has no files, for each subject that has something to compare."""
    verdicts: list[Verdict] = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        """The verdicts, as verdicts.csv has them.

        - `model`, `family`, `variant`, `task`, `condition`: what was tested.
        - `verdict`, `errors`: `only_words`, `beyond_words`, `in_outputs`, `beyond_outputs` or `cannot_tell`.
        - `use`: `used`, `present_unused` or `cannot_tell`.
        - `sentence`, `use_sentence`, `errors_sentence`: each verdict with its numbers.
        - `next_step`: what to do if `verdict` leaves the question open.
        - `survives_correction`: whether `verdict` holds after correcting for the run's number of verdicts.
        - `flags`: warnings, and notes on the data.
        """
        rows = [
            [
                *(getattr(v.subject, column) for column in SUBJECT_COLUMNS),
                *(v.code, v.sentence, " ".join(dict.fromkeys([*v.flags, *(note.flag for note in v.notes)]))),
                *(v.use, v.use_sentence, v.survives_correction, v.errors, v.errors_sentence, v.next_step),
            ]
            for v in self.verdicts
        ]
        columns = [*SUBJECT_COLUMNS, "verdict", "sentence", "flags", "use", "use_sentence", "survives_correction"]
        return pd.DataFrame(rows, columns=[*columns, "errors", "errors_sentence", "next_step"])

    def write_tables(self) -> Path:
        """Write results.csv and verdicts.csv, and return the path of the first."""
        write_spreadsheet(self.run.folder / "verdicts.csv", self.table)
        return self.run.write_csv()


_verdicts: WeakKeyDictionary[StoredRun, list[Verdict]] = WeakKeyDictionary()


def judge(run: StoredRun) -> Judged:
    """Derive the gaps, contrasts and verdicts from the per-item predictions. Nothing is written.

    Judging a `Judged.run` again costs nothing, so the tables, the summary and the report can share one.
    """
    if run in _verdicts:
        return Judged(run, _verdicts[run])
    results = [result for result in run.results if result.folder.name != _STAGE]
    subjects = gather(results, run.damaged)
    comparable = {folder: evidence for folder, evidence in subjects.items() if not evidence.mismatch()}
    against_base = contrasts(comparable)
    findings = {folder: stored_finding(evidence.stage(COMPARISON)) for folder, evidence in comparable.items()}
    answered = [result for result in results if result.folder.name == ANSWERS]
    kin = {result.subject.model: result.subject for result in results if result.subject.family}
    verdicts = []
    for folder, evidence in subjects.items():
        known, finding = kin.get(evidence.subject.model, evidence.subject), findings.get(folder)
        subject = replace(evidence.subject, family=known.family, variant=known.variant)
        verdict = _on_labels(subject, evidence, finding, sum(map(bool, findings.values())))
        verdict, of_errors = _with_errors(verdict, evidence, answered)
        gaps = [*gap_scores(evidence), *ranking_scores(evidence)] if folder in comparable else ()
        bits = _bits(finding, "beyond_baselines", "beyond_outputs")
        if scores := [*gaps, *bits, *against_base.get(folder, []), *of_errors]:
            results.append(StageResult(folder / _STAGE, subject, {}, scores))
        is_withheld = any(one and one.adds and one.lacks for one in (finding, verdict.errors_finding))
        raised = flags(evidence, verdict.code, is_withheld or bool(evidence.damaged))
        use, use_sentence = _use(evidence)
        notes = tuple(read_notes(folder))
        verdicts.append(replace(verdict, flags=raised, use=use, use_sentence=use_sentence, notes=notes))
    judged = replace(run, results=results)
    _verdicts[judged] = verdicts
    return Judged(judged, verdicts)


def needs_control(folder: Path, stage: Literal["probes", "errors"]) -> bool:
    """Say whether the verdict on the labels or errors of the subject in `folder` waits for the untrained control."""
    found = read_results(folder, COMPARISON if stage == "probes" else ERROR_COMPARISON)[0]
    waiting = (one for one in found if UNTRAINED not in one.inputs["rivals"] and not is_outdated(one))
    return any(finding.adds for finding in map(stored_finding, waiting) if finding)


def _on_labels(subject: Subject, evidence: Evidence, finding: Finding | None, among: int) -> Verdict:
    if finding is None:
        return Verdict(subject, "cannot_tell", *untested(evidence))
    code, survives = finding.verdict, None
    if code != "cannot_tell":  # Bonferroni's correction
        survives = among == 1 or replace(finding, level=1 - 0.05 / among).verdict == code
    return Verdict(subject, code, finding.sentence, finding.next_step, survives_correction=survives, finding=finding)


def _with_errors(verdict: Verdict, evidence: Evidence, answered: Sequence[StageResult]) -> tuple[Verdict, list[Score]]:
    """Add the verdict on the model's own errors, and give its rows of results.csv."""
    probed = ErrorEvidence.of(evidence)
    if probed is None and not any(path.parent.name in (ANSWERS, ERRORS) for path in evidence.damaged):
        return verdict, []
    leads = error_leads(probed) if probed else []
    finding = stored_finding(evidence.stage(ERROR_COMPARISON), other_models(evidence.subject, answered))
    said = finding.sentence if finding else "The states have yet to be compared with the words and the confidence."
    verdict = replace(
        verdict,
        errors=finding.verdict if finding else "cannot_tell",
        errors_sentence=f"On whether its answers are right, {said[0].lower()}{said[1:]}",
        errors_next_step=finding.next_step if finding else RERUN,
        errors_finding=finding,
        errors_leads=tuple(leads),
    )
    bits = _bits(finding, "errors_beyond_baselines", "errors_beyond_confidence")
    return verdict, [*(error_gap_scores(probed, leads) if probed else ()), *bits]


def _bits(finding: Finding | None, beyond_baselines: str, beyond_outputs: str) -> list[Score]:
    """The finding's two measures, under these methods."""
    if finding is None:
        return []
    found = {beyond_baselines: finding.beyond_baselines, beyond_outputs: finding.beyond_outputs}
    return [Score("gap", method, "bits", n=len(finding.items), **asdict(one)) for method, one in found.items() if one]


def _use(evidence: Evidence) -> tuple[str, str]:
    result = evidence.stage("interventions")
    if result is None:
        return "", ""
    if what := evidence.mismatch(result):
        return "cannot_tell", refusal(what)
    found = use_verdict(result)
    return found.code, found.sentence
