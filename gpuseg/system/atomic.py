"""Files that appear under their names only when whole. Imports no NumPy."""

import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from gpuseg.errors import OutputError
from gpuseg.system import portable

_PART_SUFFIX = b".gpuseg-part"
_LONGEST_PART_STEM = 100
_BUFFER_BYTES = 64 << 10
_OPEN_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")
_O_TMPFILE = getattr(os, "O_TMPFILE", 0)


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file whose bytes replace `path` if the block ends without an exception.

    Special files such as /dev/null and named pipes are written directly.
    """
    with output_errors(os.fspath(path)):
        target, mode = _resolve(os.fspath(path))
        if mode is None or stat.S_ISREG(mode):
            output = _unnamed(target, mode)
        else:
            output = _buffered(portable.open_descriptor(target, os.O_WRONLY | os.O_APPEND))
        with output as file:
            yield file


@contextmanager
def atomic_folder(path: str) -> Iterator[str]:
    """A hidden, empty folder that replaces the folder `path` if the block ends well."""
    import shutil

    with output_errors(path), ExitStack() as stack:
        target = os.path.realpath(path)
        for unique in (False, True):  # The same name in every run, so that leftovers go.
            os.makedirs(part := _part_path(target, unique=unique), exist_ok=True)
            if stack.enter_context(portable.locked_folder(part, unsupported=unique)):
                break
        stack.callback(shutil.rmtree, part, ignore_errors=True)
        for name in os.listdir(part):
            shutil.rmtree(os.path.join(part, name), ignore_errors=True)
        new, old = os.path.join(part, "new"), os.path.join(part, "old")
        os.mkdir(new)
        yield new
        with suppress(FileNotFoundError):
            portable.replace(target, old)
        try:
            portable.replace(new, target)
        except BaseException:
            with suppress(OSError):
                portable.replace(old, target)
            raise


def discard_leftover(path: str | os.PathLike[str]) -> None:
    """Removes the hidden file that a run killed while writing `path` may have left."""
    with suppress(OSError):
        portable.remove_unless_locked(_part_path(_resolve(os.fspath(path))[0]))


@contextmanager
def output_errors(what: str) -> Iterator[None]:
    """Turns an OSError into `output_error`."""
    try:
        yield
    except OSError as error:
        raise output_error(error, what) from error


def output_error(error: OSError, what: str) -> OutputError | BrokenPipeError:
    """A reader that has gone is no fault, and ends the command quietly."""
    if portable.is_closed_pipe(error):
        return BrokenPipeError(*error.args)
    return OutputError(f"cannot write {what}: {(error.strerror or str(error)).lower()}")


@contextmanager
def _buffered(fd: int, mode: int | None = None) -> Iterator[BinaryIO]:
    file = io.BufferedWriter(io.FileIO(fd, "w"), _BUFFER_BYTES)
    try:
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
def _unnamed(target: str, mode: int | None) -> Iterator[BinaryIO]:
    """Has no name until it is whole, so even kill -9 leaves nothing."""
    folder = os.path.dirname(target) or "."
    if (fd := _open_unnamed(folder)) < 0 and not os.path.exists(folder):
        os.makedirs(folder, exist_ok=True)
        fd = _open_unnamed(folder)
    with _hidden(target, mode) if fd < 0 else _buffered(fd, mode) as file:
        yield file
        if fd >= 0:
            file.flush()
            _give_name(fd, target, mode)


def _open_unnamed(folder: str) -> int:
    try:
        return os.open(folder, _O_TMPFILE | os.O_RDWR, 0o666) if _O_TMPFILE else -1
    except OSError:  # the file system has no such files; any other fault shows again
        return -1


def _give_name(fd: int, target: str, mode: int | None) -> None:
    def link(path: str) -> None:
        # Naming any folder descriptor makes Python call linkat, which follows the link in /proc.
        os.link(f"/proc/self/fd/{fd}", path, src_dir_fd=fd, follow_symlinks=True)

    try:
        with suppress(FileExistsError):
            return link(target)
        with _renamed(_part_path(target, unique=True), target) as part:
            link(part)
    except OSError:  # no /proc, or no hard links; any other fault shows again in the copy
        with _hidden(target, mode) as copy:
            while data := portable.read_at(fd, 1 << 20, copy.tell()):
                copy.write(data)


@contextmanager
def _hidden(target: str, mode: int | None) -> Iterator[BinaryIO]:
    """Has the same name in every run, so that leftovers go, unless another run has that now."""
    discard_leftover(target)
    for unique in (False, True):
        part = _part_path(target, unique=unique)
        with suppress(FileExistsError):
            held = open(portable.create_renamable(part), "wb", 0)  # noqa: SIM115
            if unique or portable.lock(held.fileno(), part, unsupported=True):
                break
            held.close()
    # The lock outlasts the close that reports errors, until the file has its name.
    with held, _renamed(part, target), _buffered(os.dup(held.fileno()), mode) as file:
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
    """The file to write, behind any link, and its mode if it exists."""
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
