"""Hashing a model's files. A digest of weights is remembered, as reading them all again can take minutes."""

import json
from contextlib import suppress
from pathlib import Path

from huggingface_hub import cached_assets_path

from compose.errors import ComposeError
from compose.storage import file_state, fingerprint, sha256, time_to_settle, write_text

_known: dict[tuple[object, ...], str] = {}
"""The digests of this process, by path and state, for when the cache cannot be written."""


def remembered_sha256(path: Path) -> str:
    """Hash a file, unless the Hugging Face cache holds its digest and nothing has written to it since."""
    state = file_state(path)
    if (key := (path, *state)) in _known:
        return _known[key]
    with suppress(OSError, ValueError, TypeError):
        known, digest = json.loads(_record(path).read_bytes())
        if known == state:
            return digest
    is_settled, digest = not time_to_settle(state), sha256(path)
    if is_settled and file_state(path) == state:
        _known[key] = digest
        with suppress(OSError, ComposeError):  # a cache that is read-only or full only costs time
            write_text(_record(path), json.dumps([state, digest]))
    return digest


def _record(path: Path) -> Path:
    return cached_assets_path("compose", "digests") / f"{fingerprint([str(path.resolve())])}.json"
