"""The notes on a task's data, as the folder of one model, task and condition keeps them.

They lie beside the stages' results and not in them, because a note may change while no score does.
"""

from collections.abc import Sequence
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


def write_notes(folder: Path, notes: Sequence[Note]) -> None:
    """Bring the notes up to date, if a stage has stored anything in the subject's folder."""
    if folder.is_dir() and read_notes(folder) != list(notes):
        write_json(folder / _FILE, {"format": _FORMAT, "notes": list(map(asdict, notes))})
