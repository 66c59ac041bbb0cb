"""An output stands under its name whole, or not at all."""

import errno
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from gpuseg.errors import OutputError
from gpuseg.system import atomic
from gpuseg.system.atomic import atomic_write, discard_leftover
from tests.data import ROOT
from tests.systems import IS_WINDOWS, needs_posix


@pytest.fixture(autouse=True, params=["unnamed files", "hidden names", "no hard links"])
def file_system(request, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "hidden names":
        monkeypatch.setattr(atomic, "_O_TMPFILE", 0)
    elif request.param == "no hard links":
        monkeypatch.setattr(os, "link", refuse)
    return request.param


def write(path, data=b"new"):
    with atomic_write(str(path)) as file:
        file.write(data)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_file_appears_only_at_the_end(tmp_path):
    path = tmp_path / "a" / "b" / "mask.png"
    with atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert not path.exists()
    assert contents(path.parent) == {"mask.png": b"new"}


@needs_posix("modes")
def test_permissions_follow_the_umask_or_the_file_replaced(tmp_path):
    path, umask = tmp_path / "mask", os.umask(0o027)
    try:
        write(path, b"old")
    finally:
        os.umask(umask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o604)
    write(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o604
    assert contents(tmp_path) == {"mask": b"new"}


@pytest.mark.parametrize("target_exists", [False, True])
@needs_posix("links")
def test_a_link_is_written_through(target_exists, tmp_path):
    if target_exists:
        (tmp_path / "target").write_bytes(b"old")
    (tmp_path / "link").symlink_to("target")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert contents(tmp_path) == {"link": b"new", "target": b"new"}


@needs_posix("file names")
def test_the_longest_name_and_a_bare_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = os.fsdecode(b"\xff" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    write(name, b"old")
    write(name)
    assert contents(tmp_path) == {name: b"new"}
    with pytest.raises(OutputError, match="too long"):
        write(name + "x")


def test_an_interruption_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "mask").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "mask") as file:
        file.write(bytes(10**6))
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"mask": b"old"}


def test_a_full_disk_leaves_nothing(tmp_path):
    with pytest.raises(OutputError, match="no space"), atomic_write(tmp_path / "mask") as file:
        file.write(b"some")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert contents(tmp_path) == {}


@pytest.mark.skipif(IS_WINDOWS or os.geteuid() == 0, reason="the folder's mode would not count")
def test_a_read_only_folder(tmp_path):
    tmp_path.chmod(0o555)
    with pytest.raises(OutputError, match="permission denied"):
        write(tmp_path / "mask")


def test_names_that_cannot_be_files(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="is a directory"):
        write(tmp_path)
    with pytest.raises(OutputError, match="not found" if IS_WINDOWS else "not a directory"):
        write(tmp_path / "file" / "mask")
    assert contents(tmp_path) == {"file": b""}


@needs_posix("named pipes")
def test_a_named_pipe_is_written_directly(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()))
    reader.start()
    write(pipe)
    reader.join()
    assert received == [b"new"]
    assert pipe.is_fifo()


def test_the_null_device_stays_a_device():
    write(os.devnull)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


@needs_posix("/dev/fd")
def test_an_open_descriptor_is_not_replaced(tmp_path):
    with open(tmp_path / "log", "ab", buffering=0) as log:
        log.write(b"old ")
        write(f"/dev/fd/{log.fileno()}")
    assert contents(tmp_path) == {"log": b"old new"}


@needs_posix("named pipes")
def test_a_closed_pipe_is_not_an_output_error(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(BrokenPipeError), atomic_write(tmp_path / "pipe") as file:
        os.close(reader)
        file.write(b"new")


@pytest.mark.parametrize("rerun", [write, discard_leftover])
def test_nothing_survives_a_kill_and_a_rerun(rerun, file_system, tmp_path):
    script = f"""if True:
        import os, sys
        from gpuseg.system import atomic
        if {file_system == "hidden names"}:
            atomic._O_TMPFILE = 0
        with atomic.atomic_write(sys.argv[1]) as file:
            file.write(bytes(10**6))
            os.kill(os.getpid(), 9)
    """
    path = tmp_path / "mask"
    killed = subprocess.run([sys.executable, "-c", script, path], cwd=ROOT)
    assert killed.returncode == (9 if IS_WINDOWS else -9)
    assert not path.exists()
    rerun(path)
    assert contents(tmp_path) == ({"mask": b"new"} if rerun is write else {})


def test_two_writers_of_one_file_both_succeed(tmp_path):
    path = tmp_path / "mask"
    path.write_bytes(b"old")
    with atomic_write(path) as slow:
        slow.write(b"slow")
        discard_leftover(path)
        write(path, b"quick")
        assert path.read_bytes() == b"quick"
    assert contents(tmp_path) == {"mask": b"slow"}


def test_many_writers_of_one_file_leave_it_whole(tmp_path):
    path = tmp_path / "mask"

    def rewrite(number):
        write(path, bytes([number]) * 1000)
        with suppress(*[PermissionError] * IS_WINDOWS):  # While another is renamed over it.
            data = path.read_bytes()
            assert data == data[:1] * 1000

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(rewrite, range(200)))
    assert list(contents(tmp_path)) == ["mask"]
