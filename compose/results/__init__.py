"""The run folder: what each stage leaves in it, and the table that is gathered from that."""

from compose.results.layout import Subject, same_items
from compose.results.stage_files import Score, StageResult, leading_probe
from compose.results.table import COLUMNS, StoredRun

Run = StoredRun

__all__ = ["COLUMNS", "Run", "Score", "StageResult", "StoredRun", "Subject", "leading_probe", "same_items"]
