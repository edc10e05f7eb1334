"""A run with all that follows from comparing its stages."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from weakref import WeakKeyDictionary

import pandas as pd

from compose.errors import Note
from compose.results import StageResult, StoredRun, Subject
from compose.results.notes import read_notes
from compose.results.table import SUBJECT_COLUMNS, read_results, write_spreadsheet
from compose.verdicts import sentences
from compose.verdicts.contrasts import contrasts
from compose.verdicts.errors.verdict import error_verdicts, errors_need_control
from compose.verdicts.evidence import Evidence
from compose.verdicts.flags import flags
from compose.verdicts.lacks import damaged_files
from compose.verdicts.ladder import Ladder, Lead
from compose.verdicts.rules import rule
from compose.verdicts.subjects import gather
from compose.verdicts.use import use_verdict

_STAGE = "gap"


@dataclass(frozen=True)
class Verdict:
    """What the evidence says of one model on one task under one condition."""

    subject: Subject
    code: str
    """One of `knows_and_says`, `needs_calibrating`, `in_probabilities`, `knows_not_says`, `says_more`, `only_words`
    and `cannot_tell`."""
    sentence: str
    flags: tuple[str, ...] = ()
    """Keys of `FLAGS`."""
    use: str = ""
    """Whether the model uses what the probe reads. Empty unless interventions were run."""
    use_sentence: str = ""
    summary: str = "cannot tell"
    """The verdict in a few words."""
    lacks: tuple[str, ...] = ()
    """The rungs that are missing from the evidence."""
    survives_correction: bool | None = None
    """Whether it stands when the intervals are widened for the run's number of verdicts. None for `cannot_tell`."""
    errors: str = ""
    """Whether its states show its own errors: `knows_when_wrong`, `predicts_errors`, `in_confidence`,
    `only_difficulty`, `too_few` or `cannot_tell`. Empty unless its errors were probed."""
    errors_sentence: str = ""
    errors_summary: str = ""
    """That verdict in a few words."""
    errors_leads: tuple[Lead, ...] = field(default=(), repr=False)
    """The error probe against each measure of confidence and each baseline."""
    notes: tuple[Note, ...] = field(default=(), repr=False)
    """What is known about the task's data. Their texts may quote cells, so only their flags go into tables."""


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
        - `verdict`: `knows_and_says`, `says_more`, `needs_calibrating`, `in_probabilities`, `knows_not_says`,
          `only_words` or `cannot_tell`.
        - `use`: `used`, `present_unused` or `cannot_tell`.
        - `errors`: `in_confidence`, `predicts_errors`, `knows_when_wrong`, `only_difficulty`, `too_few` or
          `cannot_tell`.
        - `sentence`, `use_sentence`, `errors_sentence`: each verdict with its numbers.
        - `survives_correction`: whether `verdict` holds after correcting for the run's number of verdicts.
        - `flags`: warnings, and notes on the data.
        """
        rows = [
            [
                *(getattr(v.subject, column) for column in SUBJECT_COLUMNS),
                *(v.code, v.sentence, " ".join(dict.fromkeys([*v.flags, *(note.flag for note in v.notes)]))),
                *(v.use, v.use_sentence, v.survives_correction, v.errors, v.errors_sentence),
            ]
            for v in self.verdicts
        ]
        columns = [*SUBJECT_COLUMNS, "verdict", "sentence", "flags", "use", "use_sentence", "survives_correction"]
        return pd.DataFrame(rows, columns=[*columns, "errors", "errors_sentence"])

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
    ladders = {folder: ladder for folder, evidence in comparable.items() if (ladder := Ladder.of(evidence))}
    against_base, of_errors = contrasts(comparable), error_verdicts(subjects)
    kin = {result.subject.model: result.subject for result in results if result.subject.family}
    verdicts = []
    for folder, evidence in subjects.items():
        known, ladder = kin.get(evidence.subject.model, evidence.subject), ladders.get(folder)
        subject = replace(evidence.subject, family=known.family, variant=known.variant)
        errors = of_errors[folder]
        if scores := [*(ladder.scores() if ladder else []), *against_base.get(folder, []), *errors.scores]:
            results.append(StageResult(folder / _STAGE, subject, {}, scores))
        verdict = _probed(subject, ladder, len(ladders)) if ladder else _unprobed(subject, evidence)
        use, use_sentence = _use(evidence)
        raised = flags(evidence, ladder, verdict.code, bool(verdict.lacks or errors.lacks))
        verdict = replace(verdict, notes=tuple(read_notes(folder)))
        verdict = replace(verdict, flags=raised, use=use, use_sentence=use_sentence, errors=errors.code)
        verdicts.append(
            replace(verdict, errors_sentence=errors.sentence, errors_summary=errors.summary, errors_leads=errors.leads)
        )
    judged = replace(run, results=results)
    _verdicts[judged] = verdicts
    return Judged(judged, verdicts)


def needs_control(folder: Path, stage: Literal["probes", "errors"] | None = None) -> bool:
    """Say whether a verdict on the subject in `folder` waits for another draw of random weights.

    `stage` asks for the verdict on the probe alone, or on the error probe alone.
    """
    if (evidence := gather(*read_results(folder.parent, "*/*")).get(folder)) is None:
        return False
    ladder = Ladder.of(evidence) if stage != "errors" and not evidence.mismatch() else None
    return bool(ladder and rule(ladder).needs_control) or (stage != "probes" and errors_need_control(evidence))


def _probed(subject: Subject, ladder: Ladder, among: int) -> Verdict:
    ruling, survives = rule(ladder), None
    if ruling.code != "cannot_tell":  # Bonferroni's correction
        survives = among == 1 or rule(replace(ladder, level=1 - 0.05 / among)).code == ruling.code
    said, summary = sentences.sentence(ladder, ruling), sentences.summary(ladder, ruling)
    return Verdict(subject, ruling.code, said, summary=summary, lacks=ruling.lacks, survives_correction=survives)


def _unprobed(subject: Subject, evidence: Evidence) -> Verdict:
    said = sentences.refusal(what) if (what := evidence.mismatch()) else sentences.without_probe(evidence)
    return Verdict(subject, "cannot_tell", said, lacks=tuple(damaged_files(evidence)))


def _use(evidence: Evidence) -> tuple[str, str]:
    result = evidence.stage("interventions")
    if result is None:
        return "", ""
    if what := evidence.mismatch(result):
        return "cannot_tell", sentences.refusal(what)
    found = use_verdict(result)
    return found.code, found.sentence
