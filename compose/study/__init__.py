"""A study: every model on every task through every stage."""

from typing import TYPE_CHECKING, Any

from compose.models.families import ModelChoice
from compose.study.config import Study, TaskChoice
from compose.tracking.settings import Wandb

if TYPE_CHECKING:
    from compose.study.schedule import run_study

__all__ = ["ModelChoice", "Study", "TaskChoice", "Wandb", "run_study"]


def __getattr__(name: str) -> Any:
    if name != "run_study":
        raise AttributeError(f"module 'compose.study' has no attribute {name!r}")
    from compose.study.schedule import run_study  # on first use, so that --help does not wait for pandas

    return run_study
