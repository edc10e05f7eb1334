import errno
import os

import pytest

from compose.cli.exits import exit_on_error
from compose.errors import ComposeError, NoRoomError, UnreadableError
from compose.storage import atomic_write, is_stored, write_lock, write_text


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(ZeroDivisionError), atomic_write(tmp_path / "file") as partial:
        partial.write_text("half")
        raise ZeroDivisionError
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_writers_with_one_process_number_do_not_share_a_temporary_file(tmp_path):
    with atomic_write(tmp_path / "file") as first:
        first.write_text("first")
        write_text(tmp_path / "file", "second")
    assert (tmp_path / "file").read_text() == "first"


def test_a_second_writer_is_refused_and_a_dead_ones_leftovers_go(tmp_path):
    folder = tmp_path / "stage"
    write_text(folder / "parts" / ".part.1.partial", "half")
    with write_lock(folder):
        assert not list(folder.rglob("*.partial"))
        with pytest.raises(ComposeError, match="another process is writing"), write_lock(folder):
            pass
    with write_lock(folder):
        pass


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT, errno.EFBIG])
def test_a_full_disk_is_recognised_however_it_is_wrapped(tmp_path, capsys, code):
    with pytest.raises(NoRoomError, match=r"no room to write .*weights"), atomic_write(tmp_path / "weights"):
        raise RuntimeError(f"Error while serializing: I/O error: {os.strerror(code)} (os error {code})")
    with pytest.raises(SystemExit), exit_on_error():
        raise ComposeError("rows.csv cannot be read. Save it as UTF-8.") from OSError(code, os.strerror(code))
    assert capsys.readouterr().err.startswith("error: there is no room to write")


def test_a_missing_file_is_absent_but_one_that_the_system_fails_on_is_not(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    assert [is_stored(tmp_path / name) for name in ("file", "absent", "file/inner", ".")] == [True, False, False, False]
    with pytest.raises(UnreadableError, match=os.strerror(errno.ELOOP)):
        is_stored(tmp_path / "loop")
