"""Writing a report's files, and clearing away those of the report before it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from compose.errors import ComposeError
from compose.storage import atomic_write, read_versioned, sha256, write_json

_RECORD = ".report.json"
_FORMAT = 1


def replace_files(out: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` under `out`, and delete what the last report wrote there and this one does not."""
    earlier = _recorded(out)
    # Looking at what is there, rather than following the record's paths, keeps deletion inside `out`.
    for path in [*out.glob("figures/*"), *out.glob("tables/*")]:
        name = path.relative_to(out).as_posix()
        stale = name in earlier and name not in files and path.is_file()
        if stale and sha256(path) == earlier[name]:  # an edited file is the user's
            path.unlink()
    written = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    write_json(out / _RECORD, {"format": _FORMAT, "files": written})
    for name, content in files.items():
        with atomic_write(out / name) as partial:
            partial.write_bytes(content)


def _recorded(out: Path) -> dict[str, str]:
    try:
        return dict(read_versioned(out / _RECORD, _FORMAT)["files"])
    except (OSError, ComposeError, KeyError, TypeError, ValueError):
        return {}  # without a record, nothing is known to be the report's own
