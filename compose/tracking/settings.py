"""The options of logging to Weights & Biases."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Wandb:
    """Logging to Weights & Biases.

    Args:
        mode: `auto` follows W&B's own settings, and is offline unless you are logged in.
        project: The W&B project.
        entity: The W&B team or user; by default your own.
        group: The runs' group; by default the study's name.
        items: Also log test items and the task file, which hold your text.
    """

    mode: Literal["auto", "offline", "online", "disabled"] = "auto"
    project: str = "compose"
    entity: str | None = None
    group: str | None = None
    items: bool = False
