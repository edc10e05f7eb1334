"""A run's results, gathered into the evidence on each model, task and condition."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, takewhile
from pathlib import Path

from compose.conditions import Pooling
from compose.results import StageResult, Subject
from compose.results.stage_files import MARKER
from compose.verdicts.asked import asks_model
from compose.verdicts.evidence import Evidence


def gather(results: Sequence[StageResult], damaged: Sequence[Path]) -> dict[Path, Evidence]:
    """Return the evidence on each subject, by its folder. A random-weights control is evidence, and no subject."""
    stages = defaultdict(list)
    for result in results:
        stages[result.folder.parent].append(result)
    by_key = {_key(found[0].subject): found for found in stages.values()}
    subjects = {}
    for folder, found in stages.items():
        subject = found[0].subject
        if subject.setting.random_weights:
            continue
        # Pooling changes what is probed and not what is asked, so the answers need not be asked again.
        names = {result.folder.name for result in found}
        unpooled = by_key.get(_key(subject.under(pooling=Pooling())), [])
        found = found + [result for result in unpooled if asks_model(result) and result.folder.name not in names]
        draws = takewhile(bool, (by_key.get(_key(subject.under(random_weights=draw)), []) for draw in count(1)))
        folders = {result.folder.parent for result in found}
        broken = sorted(
            {path for path in damaged if path.parent.parent in folders}.union(*map(_missing_markers, folders))
        )
        subjects[folder] = Evidence(found, [Evidence(draw) for draw in draws], sorted(broken))
    return subjects


def _missing_markers(folder: Path) -> list[Path]:
    """The markers that are missing beside the model's answers, as after a stop while they were being replaced."""
    tables = [*folder.glob("logprob*/predictions.parquet"), *folder.glob("mcq*/predictions.parquet")]
    return [marker for table in tables if not (marker := table.with_name(MARKER)).exists()]


def _key(subject: Subject) -> tuple[str, str, str]:
    return subject.given_name, subject.task, subject.condition
