"""Hashing a model's files. A digest of weights is remembered, as reading them all again can take minutes."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from huggingface_hub import cached_assets_path

from compose.errors import ComposeError
from compose.storage import fingerprint, write_text

_SECOND = 10**9
_known: dict[tuple[object, ...], str] = {}
"""The digests of this process, by path and state, for when the cache cannot be written."""


def sha256(path: Path) -> str:
    """Hash a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_sha256(path: Path) -> str:
    """Hash a file, unless the Hugging Face cache holds its digest and nothing has written to it since."""
    state, started = _state(path), time.time_ns()
    if (key := (path, *state)) in _known:
        return _known[key]
    with suppress(OSError, ValueError, TypeError):
        known, digest = json.loads(_record(path).read_bytes())
        if known == state:
            return digest
    digest = sha256(path)
    # A second write within one tick of the file system's clock would leave the times as they are.
    changed = state[-1]
    tick = _SECOND // 50 if changed % _SECOND else 2 * _SECOND
    if changed + tick < started and _state(path) == state:
        _known[key] = digest
        with suppress(OSError, ComposeError):  # a cache that is read-only or full only costs time
            write_text(_record(path), json.dumps([state, digest]))
    return digest


def _state(path: Path) -> list[int]:
    # Unlike the time of modification, that of the last change cannot be put back by `cp -p` or `touch`.
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _record(path: Path) -> Path:
    return cached_assets_path("compose", "digests") / f"{fingerprint([str(path.resolve())])}.json"
