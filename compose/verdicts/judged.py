"""A run with all that follows from comparing its stages."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

import pandas as pd

from compose.conditions import Pooling
from compose.results import Run, StageResult, Subject
from compose.results.table import SUBJECT_COLUMNS, write_spreadsheet
from compose.verdicts import sentences
from compose.verdicts.contrasts import contrasts
from compose.verdicts.evidence import Evidence
from compose.verdicts.flags import flags
from compose.verdicts.gap import Findings, Standing, findings
from compose.verdicts.rules import rule
from compose.verdicts.use import use_verdict

_STAGE = "gap"


@dataclass(frozen=True)
class Verdict:
    subject: Subject
    code: str
    """`knows_and_says`, `knows_not_says`, `needs_calibrating`, `says_more`, `only_words` or `cannot_tell`."""
    sentence: str
    flags: tuple[str, ...] = ()
    """Keys of `FLAGS`."""
    use: str = ""
    """Whether the model uses what the probe reads. Empty unless interventions were run."""
    use_sentence: str = ""


@dataclass(frozen=True)
class Judged:
    run: Run
    """With a result named `gap`, which has no files, for each subject that has something to compare."""
    verdicts: list[Verdict]

    def write_tables(self) -> Path:
        """Write results.csv and verdicts.csv. Returns the path of the first."""
        rows = [
            [
                *(getattr(verdict.subject, column) for column in SUBJECT_COLUMNS),
                *(verdict.code, verdict.sentence, " ".join(verdict.flags), verdict.use, verdict.use_sentence),
            ]
            for verdict in self.verdicts
        ]
        columns = [*SUBJECT_COLUMNS, "verdict", "sentence", "flags", "use", "use_sentence"]
        write_spreadsheet(self.run.folder / "verdicts.csv", pd.DataFrame(rows, columns=columns))
        return self.run.write_csv()


_verdicts: WeakKeyDictionary[Run, list[Verdict]] = WeakKeyDictionary()


def judge(run: Run) -> Judged:
    """Derive the gaps, contrasts and verdicts from the per-item predictions. Nothing is written.

    Judging a `Judged.run` again costs nothing, so the tables, the summary and the report can share one.
    """
    if run in _verdicts:
        return Judged(run, _verdicts[run])
    results = [result for result in run.results if result.folder.name != _STAGE]
    subjects = _subjects(results)
    mismatches = {folder: evidence.mismatch() for folder, evidence in subjects.items()}
    against_base = contrasts({folder: own for folder, own in subjects.items() if not mismatches[folder]})
    kin = {result.subject.model: result.subject for result in results if result.subject.family}
    verdicts = []
    for folder, evidence in subjects.items():
        known = kin.get(evidence.subject.model, evidence.subject)
        subject = replace(evidence.subject, family=known.family, variant=known.variant)
        found = None if mismatches[folder] else findings(evidence)
        if scores := (found.scores() if found else []) + against_base.get(folder, []):
            results.append(StageResult(folder / _STAGE, subject, {}, scores))
        code, sentence = _ruled(evidence, found, mismatches[folder])
        verdicts.append(Verdict(subject, code, sentence, flags(evidence, found), *_use(evidence)))
    judged = replace(run, results=results)
    _verdicts[judged] = verdicts
    return Judged(judged, verdicts)


def _subjects(results: list[StageResult]) -> dict[Path, Evidence]:
    """The evidence on each subject, by its folder. A random-weights control is evidence, and no subject."""
    stages = defaultdict(list)
    for result in results:
        stages[result.folder.parent].append(result)

    by_key = {_key(found[0].subject): found for found in stages.values()}
    subjects = {}
    for folder, found in stages.items():
        subject = found[0].subject
        if subject.setting.random_weights:
            continue
        if not any(result.folder.name == "logprob" for result in found):
            # Pooling changes what is probed and not what is asked, so the answers need not be asked again.
            unpooled = by_key.get(_key(subject.under(pooling=Pooling())), [])
            found = found + [result for result in unpooled if result.folder.name == "logprob"]
        untrained = by_key.get(_key(subject.under(random_weights=True)))
        subjects[folder] = Evidence(found, Evidence(untrained) if untrained else None)
    return subjects


def _key(subject: Subject) -> tuple[str, str, str]:
    return subject.model, subject.task, subject.condition


def _ruled(evidence: Evidence, found: Findings | None, mismatch: str | None) -> tuple[str, str]:
    if mismatch:
        return "cannot_tell", sentences.refusal(mismatch)
    if found:
        ruling = rule(found)
        return ruling.code, sentences.sentence(found, ruling)
    if answers := evidence.asked.get("logprob") or evidence.asked.get("mcq_strict"):
        return "cannot_tell", sentences.without_inside_view(Standing(answers, evidence, {}), evidence.metric)
    return "cannot_tell", "The data cannot tell: the model was neither asked this task nor probed on it."


def _use(evidence: Evidence) -> tuple[str, str]:
    result = evidence.stage("interventions")
    if result is None:
        return "", ""
    if what := evidence.mismatch(result):
        return "cannot_tell", sentences.refusal(what)
    found = use_verdict(result)
    return found.code, found.sentence
