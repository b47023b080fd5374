import errno
import signal
import subprocess
import sys

import pytest

from steelyard import InputError
from steelyard.runtime.output import atomic_output, check_output
from steelyard.runtime.printable import printable


@pytest.fixture
def old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    return path


def write_then_fail(path, failure):
    with atomic_output(path) as stream:
        stream.write(b"half")
        raise failure


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failure_leaves_the_old_file_and_nothing_else(old_file, failure):
    with pytest.raises(type(failure)):
        write_then_fail(old_file, failure)
    assert old_file.read_text() == "old"
    assert list(old_file.parent.iterdir()) == [old_file]


def test_a_kill_leaves_the_old_file(old_file):
    script = f"""
import os, signal
from steelyard.runtime.output import atomic_output
with atomic_output({str(old_file)!r}) as stream:
    stream.write(b"half")
    stream.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert old_file.read_text() == "old"


def test_a_replaced_file_keeps_its_permissions_and_links(old_file):
    old_file.chmod(0o600)
    link = old_file.with_name("link.csv")
    link.symlink_to(old_file)
    with atomic_output(link) as stream:
        stream.write(b"new")
    assert link.is_symlink()
    assert old_file.read_text() == "new"
    assert old_file.stat().st_mode & 0o777 == 0o600


def test_an_input_is_never_an_output_under_any_name(old_file):
    alias = old_file.with_name("alias.csv")
    alias.hardlink_to(old_file)
    for source in (old_file, alias, old_file.parent):
        with pytest.raises(InputError, match="replace an input"):
            check_output(old_file, [source])


def test_a_place_that_cannot_hold_a_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        check_output(tmp_path)
    with pytest.raises(InputError, match="no folder"):
        check_output(tmp_path / "absent" / "out.csv")


def test_control_characters_are_spelled_out():
    assert printable("体育\x1b[2J\u202e") == "体育\\x1b[2J\\u202e"
