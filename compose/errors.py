"""How Compose speaks to its user: errors that name a fix, notes on the data, and notices."""

import errno
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

_log = logging.getLogger("compose")
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
# A file that is gone gives the first three, and a damaged offset in a file the others.
_OF_THE_FILE = {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EINVAL, errno.EOVERFLOW, errno.EFBIG}
_OF_THE_SYSTEM = sorted(map(os.strerror, set(errno.errorcode) - _OF_THE_FILE), key=len, reverse=True)


class ComposeError(ValueError):
    """A fault in the user's input, with its cause and fix."""


class CellError(ComposeError):
    """The `problem` is a clause about one conversation or span, to which the caller adds its place."""

    def __init__(self, problem: str, fix: str = "Correct it") -> None:
        super().__init__(f"{problem}. {fix}.")
        self.problem, self.fix = problem, fix


class TextError(ComposeError):
    """A fault in one text of a batch. A caller that knows the text's row can name that instead."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(f"text {index} {problem}")
        self.index = index
        self.problem = problem


class DamagedError(ComposeError):
    """A file of Compose's own that was cut short or altered."""


class UnreadableError(ComposeError):
    """A file that the system failed to hand over, as after a stale NFS handle. It may well be sound."""


class NoRoomError(ComposeError):
    """A full disk, a spent quota or a limit on file size."""


def no_room(error: BaseException | None, path: Path | str | None = None) -> NoRoomError | None:
    """What to tell the user, if `error` comes down to a lack of room, however a library has wrapped that."""
    while error is not None and not isinstance(error, NoRoomError):
        if reason := _reason(error, _NO_ROOM):
            what = path or getattr(error, "filename", None) or "a file"
            return NoRoomError(
                f"there is no room to write {what} ({reason}). "
                "Finished work is kept: free some space, and run the same command to go on."
            )
        error = error.__cause__ or error.__context__
    return error


def unreadable(error: BaseException, path: Path) -> UnreadableError | None:
    """What to tell the user, if a failure to read `path` is the system's and says nothing about the file."""
    if reason := _reason(error, _OF_THE_SYSTEM):
        return UnreadableError(
            f"the system could not read {path} ({reason}). "
            "Keep the file: check its file system and your access, and run the same command again."
        )
    return None


def _reason(error: BaseException, reasons: list[str]) -> str | None:
    # Matched as text, because Arrow, HDF5 and safetensors pass on the system's words but not its number.
    return next((reason for reason in reasons if reason in str(error)), None)


@dataclass(frozen=True)
class Note:
    """What a reader of a task's scores must know about its data. It is stored and shown with them."""

    flag: str
    """The flag of a note on the data, whose text is in the report and in `compose show`:

    - `repeats_taken_out`: copies of test or validation rows were taken out of training.
    - `leak_in_probe`: the stored states predate that. Rerun with `--overwrite`.
    - `repeated_rows`, `conflicting_labels`: a text recurs, or has several labels.
    - `rows_left_out`, `unused_splits`: part of the source is not used.
    - `repeated_options`, `options_in_order`: a row repeats an option, or keeps their order.
    - `merged_labels`: labels differ only in letter case.
    - `shared_groups`: train and test share groups.
    - `missing_class`: a split lacks a class.
    - `one_right_answer`: one text is right in at least 90% of the test items.
    - `outlier`: one number holds most of the variance.
    - `label_in_prompt`, `answer_in_question`: the prompt gives the answer away.
    - `no_question`, `no_space`: a prompt asks nothing, or has no space before its choices.
    - `hidden_characters`: cells hold unusual spaces or invisible characters.
    - `notes_damaged`: `notes.json` cannot be read.
    """
    text: str
    """Whole sentences, with the count and the place of one example."""


def notice(message: str) -> None:
    """Tell the user something that changes what is measured, or how."""
    _log.warning("note: %s", message)


def first_line(error: BaseException) -> str:
    """The gist of another library's exception."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


class Stopped(BaseException):
    """The command was asked to stop. Not a KeyboardInterrupt, which Lightning turns into a silent exit."""

    received: ClassVar[list[int]] = []
    """The signals that have come so far."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = number


def stop_if_asked() -> None:
    """Raise `Stopped` if a signal has come. A library may have swallowed it, or turned it into another error."""
    if Stopped.received:
        raise Stopped(Stopped.received[0])
