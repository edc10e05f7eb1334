"""Giving a cache's disk space back once the probes are fitted."""

from pathlib import Path

from compose.activations.manifest import MANIFEST
from compose.errors import ComposeError
from compose.storage import is_stored, write_lock, write_text

MARK = "pruned.txt"


class Pruned(ComposeError):
    """States that a cache lacks are needed. After `unprune`, extraction fills it."""

    def __init__(self, folder: Path, fault: str = "") -> None:
        fault = fault or (
            "was pruned, and its hidden states are needed again. Run the same `python -m extract` again, "
            f"or delete {folder / MARK} and run the study again."
        )
        super().__init__(f"{folder} {fault}")
        self.folder = folder


def prune(folder: str | Path) -> None:
    """Delete the shards of an `activations` folder, and nothing else."""
    folder = Path(folder)
    if not is_stored(folder / MANIFEST):
        return
    with write_lock(folder):
        mark_pruned(folder)  # first, or a stop halfway would look like an unfinished extraction
        for shard in folder.glob("shard-*.h5"):
            shard.unlink()


def unprune(folder: Path) -> None:
    """Have the next extraction fill the cache again."""
    (folder / MARK).unlink(missing_ok=True)


def mark_pruned(folder: Path) -> None:
    """Record that a cache's shards were deleted on purpose."""
    write_text(folder / MARK, "The shards were deleted to save space. Delete this file to have them extracted again.\n")


def is_pruned(folder: Path) -> bool:
    """Say whether a cache's shards were deleted on purpose."""
    return is_stored(folder / MARK)
