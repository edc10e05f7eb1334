"""The run folder: what each stage leaves in it, and the table that is gathered from that."""

from compose.results.headline import Headline
from compose.results.layout import Subject, same_items
from compose.results.stage_files import Score, StageResult
from compose.results.table import StoredRun

__all__ = ["Headline", "Score", "StageResult", "StoredRun", "Subject", "same_items"]
