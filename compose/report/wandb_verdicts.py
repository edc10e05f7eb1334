"""A W&B run for each subject's gaps and verdict, which no stage can log, as they are derived from several.

A rerun logs a subject again, under a new id, only if a value has changed. A model that finishes later can change an
earlier one's verdict, which running the whole study again then logs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from compose.results import StoredRun, Subject
from compose.storage import fingerprint
from compose.tracking.allowed import VERDICT_COLUMNS
from compose.tracking.records import RunRecord, keyed
from compose.tracking.session import harmless, wandb_run
from compose.tracking.settings import Wandb
from compose.verdicts import judge

_STAGE = "verdict"


@dataclass(frozen=True)
class VerdictLog:
    """What W&B is told of one subject. `folder` keeps the record of its run."""

    subject: Subject
    folder: Path
    values: dict[str, Any]

    @property
    def identity(self) -> str:
        return fingerprint([self.subject.weights, self.subject.test_items, self.values])

    def record(self) -> RunRecord | None:
        """Return the record of the finished run that holds just these values, if there is one."""
        record = RunRecord.read(self.folder)
        return record if record and record.finished and record.verdict == self.identity else None


def log_verdicts(run: StoredRun, settings: Wandb, folders: Iterable[Path]) -> None:
    """Log the gaps and verdicts of the subjects in `folders`, unless they are logged and have not changed since.

    Other subjects of the run are left alone: the command that made them may have kept them from W&B.
    """
    wanted = {folder.resolve() for folder in folders}
    for log in verdict_logs(run):
        if log.folder.parent.resolve() in wanted and not log.record():
            with harmless(), wandb_run(settings, run.folder, log.subject, _STAGE, {}) as started:
                if started and (record := RunRecord.read(log.folder)):
                    started.log(log.values)
                    replace(record, finished=True, verdict=log.identity).write(log.folder)


def verdict_logs(run: StoredRun) -> Iterator[VerdictLog]:
    """Yield the values to log for each subject in which anything was compared."""
    judged = judge(run)
    derived = {result.folder.parent: result.scores for result in judged.run.results if result.folder.name == "gap"}
    rows = judged.table[VERDICT_COLUMNS].to_dict("records")
    for verdict, row in zip(judged.verdicts, rows, strict=True):
        subject, folder = verdict.subject, verdict.subject.folder(run.folder)
        if folder in derived or verdict.use or verdict.errors:
            # A gap names the layer that was read, and is no curve.
            gaps = keyed([replace(score, layer=None) for score in derived.get(folder, [])], subject.metric)
            said = {f"verdict/{column}": cell for column, cell in row.items() if pd.notna(cell) and cell != ""}
            yield VerdictLog(subject, folder / _STAGE, gaps.get(None, {}) | said)
