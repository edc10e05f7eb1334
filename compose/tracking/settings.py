"""The options of logging to Weights & Biases."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Wandb:
    """Logging to Weights & Biases.

    Args:
        mode: `auto` follows WANDB_MODE, then `wandb offline` or `wandb disabled`; without those, runs are online
            if you are logged in and offline if not.
        project: The W&B project.
        entity: The W&B team or user; by default your own.
        group: The name that the runs are grouped under; by default the study's, or the run folder's.
        items: Also log what may hold your rows' text: a table of test items, and the whole task file.
    """

    mode: Literal["auto", "offline", "online", "disabled"] = "auto"
    project: str = "compose"
    entity: str | None = None
    group: str | None = None
    items: bool = False
