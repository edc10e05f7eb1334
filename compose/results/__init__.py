"""The run folder: what each stage leaves in it, and the table that is gathered from that."""

from typing import TYPE_CHECKING, Any

from compose.results.headline import Headline
from compose.results.layout import Subject, same_items
from compose.results.stage_files import Score, StageResult
from compose.results.table import COLUMNS, StoredRun

if TYPE_CHECKING:
    from compose.notebook.run import Run

__all__ = ["COLUMNS", "Headline", "Run", "Score", "StageResult", "StoredRun", "Subject", "same_items"]


def __getattr__(name: str) -> Any:
    if name != "Run":
        raise AttributeError(f"module 'compose.results' has no attribute {name!r}")
    from compose.notebook.run import Run  # released under this name, though it needs the verdicts and the report

    return Run
