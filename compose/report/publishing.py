"""A run folder's own files: its tables and its report, which several jobs may come to write at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compose import bundled, report
from compose.results import StoredRun
from compose.results.notes import read_notes
from compose.results.stage_files import MARKER, tables_lock
from compose.results.table import describe_study
from compose.storage import fingerprint, sha256, write_text
from compose.verdicts import judge

_PAGE = "report.html"
_DRAWN_FROM = ".drawn-from"


@contextmanager
def tabulated(folder: Path, study: tuple[str, str] | None = None) -> Iterator[StoredRun]:
    """The judged run, with its tables rebuilt. No other job writes them, or the report, until the block ends.

    The results are read only once it is this job's turn, so whichever job is last leaves everyone's.
    `study` is a name and a reading to record.
    """
    if not has_results(folder):
        StoredRun.open(folder)  # its error, before a lock file is left in some other folder
    with tables_lock(folder):
        for place in (folder, folder / "figures", folder / "tables"):
            for leftover in place.glob(".*.partial"):
                leftover.unlink()
        if study:
            describe_study(folder, *study)
        judged = judge(StoredRun.open(folder))
        judged.write_tables()
        yield judged.run


def has_results(folder: Path) -> bool:
    return any(folder.glob(f"*/*/*/*/{MARKER}"))


def current_report(run: StoredRun) -> Path:
    """The run's report, which is drawn again only if it, the results or Compose's code has changed."""
    page, record = run.folder / _PAGE, run.folder / _DRAWN_FROM
    if not (page.is_file() and record.is_file() and record.read_text() == _state(run, page)):
        write_text(record, _state(run, report.write_report([run])))
    return page


def _state(run: StoredRun, page: Path) -> str:
    results = ((vars(result.subject), result.inputs, list(map(vars, result.scores))) for result in run.results)
    notes = [list(map(vars, read_notes(folder))) for folder in sorted({r.folder.parent for r in run.results})]
    code = sorted(file for file in (bundled.HOME / "compose").rglob("*") if file.suffix in (".py", ".html", ".css"))
    digests = [sha256(file) for file in (page, *code)]
    return fingerprint([run.name, run.reading, run.mismatches(), notes, digests, *results])
