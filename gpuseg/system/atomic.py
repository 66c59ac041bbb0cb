"""Files that appear under their names only when whole. Imports no NumPy."""

import errno
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from gpuseg.errors import OutputError

_PART_SUFFIX = b".gpuseg-part"
_LONGEST_PART_STEM = 100
_BUFFER_BYTES = 64 << 10
_OPEN_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+")
_NO_UNNAMED_FILES = (errno.EOPNOTSUPP, errno.EISDIR, errno.EINVAL, errno.ENOSYS)

_O_TMPFILE = getattr(os, "O_TMPFILE", 0)
_folders_without_unnamed_files: set[str] = set()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose bytes replace `path` if the block ends without an exception.

    Special files such as /dev/null and named pipes are written directly. An OSError becomes an
    OutputError, but for BrokenPipeError.
    """
    name = os.fspath(path)
    try:
        target, mode = _resolve(name)
        if mode is not None and not stat.S_ISREG(mode):
            output = _Output(os.open(target, os.O_WRONLY | os.O_APPEND))
        else:
            output = _create(target)
        try:
            if mode is not None and stat.S_ISREG(mode):
                with suppress(OSError):  # FAT and some network shares have no modes
                    os.fchmod(output.stream.fileno(), mode & 0o777)
            yield output.stream
            output.commit()
        except BaseException:
            output.abandon()
            raise
    except BrokenPipeError:
        raise
    except OSError as error:
        raise output_error(error, name) from error


def discard_leftover(path: str | os.PathLike[str]) -> None:
    """Removes the hidden file that a run killed while writing `path` may have left."""
    with suppress(OSError):
        os.unlink(_part_path(_resolve(os.fspath(path))[0]))


def output_error(error: OSError, what: str) -> OutputError:
    return OutputError(f"cannot write {what}: {(error.strerror or str(error)).lower()}")


class _Output:
    """A file that is written where it stands."""

    def __init__(self, fd: int) -> None:
        self.stream = io.BufferedWriter(io.FileIO(fd, "w"), _BUFFER_BYTES)

    def commit(self) -> None:
        self.stream.close()

    def abandon(self) -> None:
        # Closing under the buffer drops its bytes, which a stalled pipe would never take.
        with suppress(OSError, ValueError):
            self.stream.raw.close()


class _HiddenOutput(_Output):
    """Has the same hidden name in every run, so a re-run replaces what a killed one left."""

    def __init__(self, target: str) -> None:
        self._target, self._part = target, _part_path(target)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            fd = os.open(self._part, flags, 0o666)
        except FileExistsError:
            os.unlink(self._part)
            fd = os.open(self._part, flags, 0o666)
        super().__init__(fd)

    def commit(self) -> None:
        self.stream.close()  # a network file system may report a full disk only now
        os.replace(self._part, self._target)

    def abandon(self) -> None:
        super().abandon()
        with suppress(OSError):
            os.unlink(self._part)


class _UnnamedOutput(_Output):
    """Has no name until it is whole, so even kill -9 leaves nothing."""

    def __init__(self, target: str, folder: str) -> None:
        self._target, self._folder = target, folder
        self._fd = os.open(folder, _O_TMPFILE | os.O_RDWR, 0o666)
        super().__init__(self._fd)

    def commit(self) -> None:
        self.stream.flush()
        try:
            self._link(self._target)
        except FileExistsError:
            self._replace()
        except OSError:  # no /proc, or no hard links; any other fault shows again in the copy
            _folders_without_unnamed_files.add(self._folder)
            self._copy()
        self.stream.close()

    def _link(self, path: str) -> None:
        # Naming any folder descriptor makes Python call linkat, which follows the link in /proc.
        os.link(f"/proc/self/fd/{self._fd}", path, src_dir_fd=self._fd, follow_symlinks=True)

    def _replace(self) -> None:
        part = _part_path(self._target)
        try:
            try:
                self._link(part)
            except FileExistsError:
                os.unlink(part)
                self._link(part)
            os.replace(part, self._target)
        except BaseException:
            with suppress(OSError):
                os.unlink(part)
            raise

    def _copy(self) -> None:
        copy = _HiddenOutput(self._target)
        try:
            with suppress(OSError):
                os.fchmod(copy.stream.fileno(), os.fstat(self._fd).st_mode & 0o777)
            os.lseek(self._fd, 0, os.SEEK_SET)
            while data := os.read(self._fd, 1 << 20):
                copy.stream.write(data)
            copy.commit()
        except BaseException:
            copy.abandon()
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


def _create(target: str) -> _Output:
    folder = os.path.dirname(target) or "."
    try:
        return _create_in(folder, target)
    except FileNotFoundError:
        os.makedirs(folder, exist_ok=True)
        return _create_in(folder, target)


def _create_in(folder: str, target: str) -> _Output:
    if _O_TMPFILE and folder not in _folders_without_unnamed_files:
        try:
            return _UnnamedOutput(target, folder)
        except OSError as error:
            if error.errno not in _NO_UNNAMED_FILES:
                raise
            _folders_without_unnamed_files.add(folder)
    return _HiddenOutput(target)


def _part_path(target: str) -> str:
    folder, name = os.path.split(os.fsencode(target))
    if len(name) > _LONGEST_PART_STEM:
        name = b"%08x%08x" % (zlib.crc32(name), zlib.adler32(name))
    return os.fsdecode(os.path.join(folder, b"." + name + _PART_SUFFIX))
