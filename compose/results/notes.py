"""The notes on a task's data and its level, as the folder of one model, task and condition keeps them.

They lie beside the stages' results and not in them, because they may change while no score does.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from compose.errors import DamagedError, Note
from compose.storage import is_stored, read_versioned, write_json

_FILE = "notes.json"
_FORMAT = 1


def read_notes(folder: Path) -> list[Note]:
    """Read the notes in a subject's folder. A damaged file must not pass for data with nothing to say about it."""
    if not is_stored(folder / _FILE):
        return []
    try:
        return [Note(**note) for note in read_versioned(folder / _FILE, _FORMAT)["notes"]]
    except (DamagedError, KeyError, TypeError):
        return [Note("notes_damaged", f"{folder / _FILE} is damaged. Run its command again, which writes only that.")]


def read_level(folder: Path) -> str:
    """Read the `level` that the task's file gave. `read_notes` tells of any damage."""
    with suppress(DamagedError):
        return read_versioned(folder / _FILE, _FORMAT).get("level", "") if is_stored(folder / _FILE) else ""
    return ""


def write_notes(folder: Path, notes: Sequence[Note], level: str = "") -> None:
    """Bring the notes up to date, if a stage has stored anything in the subject's folder."""
    if folder.is_dir() and (read_notes(folder), read_level(folder)) != (list(notes), level):
        write_json(folder / _FILE, {"format": _FORMAT, "notes": list(map(asdict, notes)), "level": level})
