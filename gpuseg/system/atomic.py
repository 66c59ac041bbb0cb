"""Files that appear under their names only when whole. Imports no NumPy."""

import io
import os
import re
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from gpuseg.errors import OutputError, UsageError
from gpuseg.system import portable
from gpuseg.system.privacy import PUBLIC, Gates, permitted
from gpuseg.system.special import is_special

_PART_SUFFIX = b".gpuseg-part"
_LONGEST_PART_STEM = 100
_BUFFER_BYTES = 64 << 10
_LOCK_SECONDS = 2  # The workers of a killed run hold its locks for a moment longer.
_OPEN_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")
_O_TMPFILE = getattr(os, "O_TMPFILE", 0)


@contextmanager
def atomic_write(path: str | os.PathLike[str], gates: Gates = PUBLIC) -> Iterator[BinaryIO]:
    """Yield a file whose bytes replace `path` if the block ends without an exception.

    It has the permissions of the file that it replaces, or else the usual ones, as far as `gates`
    allow. Special files such as /dev/null and named pipes are written directly.
    """
    with output_errors(os.fspath(path)):
        target, mode = _resolve(os.fspath(path))
        if mode is None or stat.S_ISREG(mode):
            output = _unnamed(target, mode, gates)
        else:
            output = _buffered(portable.open_descriptor(target, os.O_WRONLY | os.O_APPEND))
        with output as file:
            yield file


@contextmanager
def atomic_folder(path: str, gates: Gates = PUBLIC) -> Iterator[str]:
    """Yield a hidden, empty folder that replaces the folder `path` if the block ends well."""
    import shutil

    with output_errors(path), ExitStack() as stack:
        target = os.path.realpath(path)
        _make_folders(os.path.dirname(target), gates)
        for unique in (False, True):  # The same name in every run, so that leftovers go.
            os.makedirs(part := _part_path(target, unique=unique), exist_ok=True)
            if stack.enter_context(portable.locked_folder(part, unsupported=unique)):
                break
        stack.callback(shutil.rmtree, part, ignore_errors=True)
        for name in os.listdir(part):
            shutil.rmtree(os.path.join(part, name), ignore_errors=True)
        new, old = os.path.join(part, "new"), os.path.join(part, "old")
        os.mkdir(new)
        allowed = permitted(os.stat(new), gates)
        with suppress(FileNotFoundError):
            allowed &= os.stat(target).st_mode | stat.S_IRWXU
        _narrow(new, allowed)
        yield new
        for folder, folders, files in os.walk(new) if gates else ():
            for name in folders + files:
                _narrow(os.path.join(folder, name), allowed)
        with suppress(FileNotFoundError):
            portable.replace(target, old)
        try:
            portable.replace(new, target)
        except BaseException:
            with suppress(OSError):
                portable.replace(old, target)
            raise


def _make_folders(folder: str, gates: Gates) -> None:
    """Make a folder and any missing parents. They get the gates too, since names can be private."""
    if folder and not os.path.exists(folder):
        _make_folders(os.path.dirname(folder), gates)
        with suppress(FileExistsError):
            os.mkdir(folder)
            _narrow(folder, permitted(os.stat(folder), gates))


def _narrow(path: str, allowed: int) -> None:
    if (mode := os.stat(path).st_mode) & 0o777 & ~allowed:
        with suppress(OSError):  # FAT and some network shares have no modes
            os.chmod(path, stat.S_IMODE(mode) & (allowed | ~0o777))


@contextmanager
def work_folder(path: str, gates: Gates) -> Iterator[tuple[str, bool]]:
    """Yield a private folder for the one run that writes `path`, and whether it was there already.

    It is removed if the block ends well. Otherwise the next run finds what is in it.
    """
    import shutil

    with ExitStack() as stack:
        with output_errors(path):
            if is_special(path):
                import tempfile

                folder, is_left = tempfile.mkdtemp(), False
            else:
                folder = _part_path(os.path.realpath(path)) + "s"
                _make_folders(os.path.dirname(folder), gates)
                is_left = _occupy(folder, path, stack)
        yield folder, is_left
        shutil.rmtree(folder, ignore_errors=True)


def _occupy(folder: str, path: str, stack: ExitStack) -> bool:
    """Lock the folder, and return whether it was there already."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        is_left = os.path.isdir(folder)
        os.makedirs(folder, 0o700, exist_ok=True)
        with ExitStack() as attempt:
            if attempt.enter_context(portable.locked_folder(folder, unsupported=True)):
                stack.push(attempt.pop_all())
                return is_left
        time.sleep(0.05)
    raise UsageError(f"another run is writing {path}: give each run a file of its own")


def discard_leftover(path: str | os.PathLike[str]) -> None:
    """Remove the hidden file or folder that a run killed while writing `path` may have left."""
    with suppress(OSError):
        part = _part_path(_resolve(os.fspath(path))[0])
        if not os.path.isdir(part):
            portable.remove_unless_locked(part)
            return
        import shutil

        with portable.locked_folder(part, unsupported=False) as is_ours:
            if is_ours:
                shutil.rmtree(part)


@contextmanager
def output_errors(what: str) -> Iterator[None]:
    """Turn an OSError within the block into the error that `output_error` gives."""
    try:
        yield
    except OSError as error:
        raise output_error(error, what) from error


def output_error(error: OSError, what: str) -> OutputError | BrokenPipeError:
    """Return the error for a failed write. A closed pipe is no fault, and ends the run quietly."""
    if portable.is_closed_pipe(error):
        return BrokenPipeError(*error.args)
    return OutputError(f"cannot write {what}: {(error.strerror or str(error)).lower()}")


@contextmanager
def _buffered(fd: int, mode: int | None = None, gates: Gates = PUBLIC) -> Iterator[BinaryIO]:
    file = io.BufferedWriter(io.FileIO(fd, "w"), _BUFFER_BYTES)
    try:
        if gates:
            status = os.fstat(fd)
            mode = (status.st_mode if mode is None else mode) & permitted(status, gates)
        if mode is not None:
            with suppress(OSError):  # FAT and some network shares have no modes
                portable.set_mode(fd, mode & 0o777)
        yield file
        file.close()  # a network file system may report a full disk only now
    finally:
        # Closing under the buffer drops its bytes, which a stalled pipe would never take.
        with suppress(OSError, ValueError):
            file.raw.close()


@contextmanager
def _unnamed(target: str, mode: int | None, gates: Gates) -> Iterator[BinaryIO]:
    """Yield a file with no name until it is whole, if possible, so even kill -9 leaves nothing."""
    folder = os.path.dirname(target) or "."
    if (fd := _open_unnamed(folder)) < 0 and not os.path.exists(folder):
        _make_folders(folder, gates)
        fd = _open_unnamed(folder)
    with _hidden(target, mode, gates) if fd < 0 else _buffered(fd, mode, gates) as file:
        yield file
        if fd >= 0:
            file.flush()
            _give_name(fd, target)


def _open_unnamed(folder: str) -> int:
    try:
        return os.open(folder, _O_TMPFILE | os.O_RDWR, 0o666) if _O_TMPFILE else -1
    except OSError:  # the file system has no such files; any other fault shows again
        return -1


def _give_name(fd: int, target: str) -> None:
    def link(path: str) -> None:
        # Naming any folder descriptor makes Python call linkat, which follows the link in /proc.
        os.link(f"/proc/self/fd/{fd}", path, src_dir_fd=fd, follow_symlinks=True)

    try:
        with suppress(FileExistsError):
            return link(target)
        # The next run finds this name, if this one is killed, and the lock keeps others off it.
        portable.lock(fd, part := _part_path(target))
        link(part)
        with _renamed(part, target):
            pass
    except OSError:  # no /proc or hard links, or a leftover; other faults show again in the copy
        with _hidden(target, os.fstat(fd).st_mode) as copy:
            while data := portable.read_at(fd, 1 << 20, copy.tell()):
                copy.write(data)


@contextmanager
def _hidden(target: str, mode: int | None, gates: Gates = PUBLIC) -> Iterator[BinaryIO]:
    """Yield a hidden file. Runs reuse its name, unless another holds it, so that leftovers go."""
    discard_leftover(target)
    for unique in (False, True):
        part = _part_path(target, unique=unique)
        with suppress(FileExistsError):
            held = open(portable.create_renamable(part), "wb", 0)  # noqa: SIM115
            if unique or portable.lock(held.fileno(), part, unsupported=True):
                break
            held.close()
    # The lock outlasts the close that reports errors, until the file has its name.
    with held, _renamed(part, target), _buffered(os.dup(held.fileno()), mode, gates) as file:
        yield file


@contextmanager
def _renamed(part: str, target: str) -> Iterator[str]:
    try:
        yield part
        portable.replace(part, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(part)
        raise


def _resolve(path: str) -> tuple[str, int | None]:
    """Return the file to write, behind any link, and its mode if it exists."""
    try:
        mode = os.lstat(path).st_mode
        if not stat.S_ISLNK(mode) and not path.startswith("/dev/fd/"):
            return path, mode
        if _OPEN_DESCRIPTOR.fullmatch(path):
            return path, stat.S_IFIFO  # even if it is a file: whoever opened it still holds it
        path, link = os.path.realpath(path), path
        mode = os.stat(link).st_mode
        return (path if stat.S_ISREG(mode) else link), mode
    except FileNotFoundError:
        return path, None


def _part_path(target: str, *, unique: bool = False) -> str:
    folder, name = os.path.split(os.fsencode(target))
    if len(name) > _LONGEST_PART_STEM:
        name = b"%08x%08x" % (zlib.crc32(name), zlib.adler32(name))
    if unique:
        name += b"." + os.urandom(6).hex().encode()
    return os.fsdecode(os.path.join(folder, b"." + name + _PART_SUFFIX))
