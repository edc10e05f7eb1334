"""Writing files that are whole or absent, reading them back, and telling whether their inputs have changed."""

import errno
import hashlib
import inspect
import json
import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from compose.errors import ComposeError, DamagedError, first_line, no_room, unreadable

DELETE_PART = "Delete that one file and run the same command: the rest is kept."

_SECOND = 10**9


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """A temporary path to write to, which becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Random, because jobs on different nodes can have the same process number.
    partial = path.with_name(f".{path.name}.{secrets.token_hex(8)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except Exception as error:
        if full := no_room(error, path):
            raise full from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


@contextmanager
def reading(path: Path, fix: str = "") -> Iterator[None]:
    """Say whose fault it is if the block fails to read one of Compose's own files, in whatever format.

    `DamagedError` names the `fix`, and its caller may make the file again. `UnreadableError` must stop the work.
    """
    try:
        path.open("rb").close()  # safetensors reports any failure to open a file as its absence
        yield
    except (ComposeError, MemoryError):
        raise
    except Exception as error:  # which kind a library raises depends on where the damage is
        fix = fix or f"Delete {path.parent} and run its stage again."
        raise unreadable(error, path) or DamagedError(f"{path} is damaged ({first_line(error)}). {fix}") from None


def is_stored(path: Path) -> bool:
    """Say whether a file exists. From Python 3.14 on, `Path.is_file` also says no when the system fails to tell."""
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except OSError as error:
        if failure := unreadable(error, path):
            raise failure from None
        return False


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """A JSON file of Compose's own, without its `format` entry, which must be `version` or earlier."""
    with reading(path):
        content = json.loads(path.read_text(encoding="utf-8"))
        found = content.pop("format")
    if found not in range(1, version + 1):
        raise ComposeError(f"{path} has format {found}, and this Compose reads up to {version}. Upgrade Compose.")
    return content


@contextmanager
def file_lock(path: Path, timeout: float = -1) -> Iterator[None]:
    """Hold the lock file `path`, which the system frees when its holder dies. By default, wait for it."""
    # A soft lock, which filelock would otherwise fall back to, outlives a killed job.
    lock = FileLock(path, timeout, fallback_to_soft=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK):
            fix = "Give an --out on another file system, or have this one mounted with flock."
            raise ComposeError(f"the file system of {path.parent} has no file locks. {fix}") from None
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise ComposeError(f"{path.parent} is read-only. Give a folder that you can write as --out.") from None
        raise
    try:
        yield
    finally:
        lock.release()


@contextmanager
def write_lock(folder: Path, wait: bool = False) -> Iterator[None]:
    """Hold `folder` for this process. If another has it, fail at once, or else `wait`."""
    with ExitStack() as held:
        try:
            held.enter_context(file_lock(folder.with_name(f".{folder.name}.lock"), timeout=-1 if wait else 0))
        except Timeout:
            raise ComposeError(f"another process is writing {folder}. Wait for it, or stop it.") from None
        for leftover in folder.rglob(".*.partial"):
            leftover.unlink()
        yield


def fingerprint(values: Iterable[Any]) -> str:
    """A hash of a series of JSON values."""
    digest = hashlib.sha256()
    for value in values:
        digest.update(json.dumps(value, sort_keys=True).encode() + b"\n")
    return digest.hexdigest()[:32]


def code_fingerprint(found: type) -> str:
    """A hash of the code of a user's class, as a saved probe records it."""
    try:  # the whole module, for the constants and functions that the class uses
        return fingerprint([inspect.getsource(inspect.getmodule(found) or found)])
    except (OSError, TypeError):  # compiled, or typed into an interpreter
        return ""


def shown_size(count: int) -> str:
    """Write a number of bytes for people."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def sha256(path: Path) -> str:
    """Hash a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_state(path: Path) -> list[int]:
    """Describe a file by what any write to it changes. The last entry is the time of its last change."""
    # Unlike the time of modification, that of the last change cannot be put back by `cp -p` or `touch`.
    status = path.stat()
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def time_to_settle(state: list[int]) -> float:
    """Give the seconds until a write would show in this `file_state`.

    A second write within one tick of the file system's clock, which may be two seconds, leaves the times as they are.
    """
    changed = state[-1]
    tick = _SECOND // 50 if changed % _SECOND else 2 * _SECOND
    return max(0, min(changed + tick - time.time_ns(), tick)) / _SECOND


def refuse_other_inputs(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    """Stop if what is stored in `folder` was made from other inputs."""
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    if changed:
        raise ComposeError(
            f"{folder} was made with other {' and '.join(changed)}. "
            "Choose another --out, or pass --overwrite to replace it."
        )
