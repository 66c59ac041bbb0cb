"""Random access to an input's bytes, in few system calls: each one hands over the GIL."""

import io
import os
import stat
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.formats import input_format
from gpuseg.system.limits import LIMITS
from gpuseg.system.portable import open_descriptor, read_at, read_into_at
from gpuseg.system.special import spool

# Holds nearly every header, and the whole of a 256 x 256 image; below malloc's mmap threshold.
HEAD_BYTES = 96 << 10
_LARGEST_READ = 1 << 30
_KEPT_HEAD_BYTES = 16  # Enough for a magic number.
_Read = TypeVar("_Read")
_READ_ONCE = stat.S_IFIFO, stat.S_IFCHR, stat.S_IFSOCK


def cut_off() -> InputError:
    return InputError("the file is truncated; copy or export it again")


def changed() -> InputError:
    return InputError("the file changed while it was read; run again when it is complete")


class Source:
    """A file or bytes. Reading past the end is an error, so no reader can miss a truncation.

    A folder has no bytes, only its path.
    """

    __slots__ = ("_fd", "head", "path", "size", "version")

    def __init__(self, head: bytes, size: int | None = None, fd: int = -1, path: str = "") -> None:
        self.path = path  # Empty for bytes and pipes, which have no neighbours.
        self.head = head
        self.size = len(head) if size is None else size
        self._fd = fd
        self.version: tuple[int, int] | None = None

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Source":
        fd = -1
        try:
            fd = open_descriptor(path, os.O_RDONLY)
            status = os.fstat(fd)
            if stat.S_IFMT(status.st_mode) in _READ_ONCE:
                return cls._drain(fd)
            head = read_at(fd, HEAD_BYTES, 0)
            source = cls(head, path=os.fspath(path))
            source.version = status.st_size, status.st_mtime_ns
            if len(head) == HEAD_BYTES:
                source.size, source._fd, fd = status.st_size or os.lseek(fd, 0, os.SEEK_END), fd, -1
            return source
        except IsADirectoryError:
            return cls(b"", path=os.fspath(path))
        finally:
            if fd >= 0:
                os.close(fd)

    @classmethod
    def _drain(cls, fd: int) -> "Source":
        """Read a pipe to its end. A long one goes to a temporary file, as it may be a stack."""
        with open(fd, "rb", closefd=False) as pipe:
            head = pipe.read(HEAD_BYTES)
            input_format(head)
            with spool(in_memory=LIMITS.piped_bytes) as file:
                file.write(head)
                while piece := pipe.read(HEAD_BYTES):
                    file.write(piece)
                size = file.tell()
                file.seek(0)
                if size <= LIMITS.piped_bytes:
                    return cls(file.read())
                return cls(head, size, os.dup(file.fileno()))

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)

    __del__ = close

    def let_go(self) -> None:
        """Hold neither the file nor its head any longer, but open it again for each read."""
        self.head = self.head[:_KEPT_HEAD_BYTES]
        self.close()

    def check_unchanged(self) -> None:
        """Raise if the open file has changed. What fits in `head` was read at once, so passes."""
        if self._fd >= 0:
            self._check(self._fd)

    def _check(self, fd: int) -> None:
        if self.version:
            status = os.fstat(fd)
            if self.version != (status.st_size, status.st_mtime_ns):
                raise changed()

    def _from_file(self, read: Callable[..., _Read], *arguments: Any) -> _Read:
        if self._fd >= 0:
            return read(self._fd, *arguments)
        fd = open_descriptor(self.path, os.O_RDONLY)
        try:
            found = read(fd, *arguments)
            self._check(fd)
            return found
        finally:
            os.close(fd)

    def require(self, end: int) -> None:
        if end > self.size:
            raise cut_off()

    def read(self, offset: int, count: int) -> bytes:
        end = offset + count
        if end <= len(self.head):
            return self.head[offset:end]
        self.require(end)
        data = self._from_file(read_at, min(count, _LARGEST_READ), offset)
        if not data and count:
            raise cut_off()
        if len(data) < count:
            data += self.read(offset + len(data), count - len(data))
        return data

    def read_up_to(self, offset: int, count: int) -> bytes:
        return self.read(offset, min(count, self.size - offset)) if offset < self.size else b""

    def read_all(self) -> bytes | bytearray:
        if self.size <= _LARGEST_READ or self._fd < 0:
            return self.read(0, self.size)
        data = bytearray(self.size)  # joining pieces would hold the file twice
        self.read_into(0, data)
        return data

    def read_into(self, offset: int, target: np.ndarray | bytearray | memoryview) -> None:
        """Fill `target`, which must be C-contiguous, with the bytes from `offset` on."""
        view = (target.data if isinstance(target, np.ndarray) else memoryview(target)).cast("B")
        end = offset + len(view)
        if end <= len(self.head):  # NumPy copies without the GIL.
            np.asarray(view)[:] = np.frombuffer(self.head, np.uint8)[offset:end]
            return
        self.require(end)
        while view:
            count = self._from_file(read_into_at, view[:_LARGEST_READ], offset)
            if not count:
                raise cut_off()
            view = view[count:]
            offset += count

    def file(self, offset: int = 0) -> BinaryIO:
        """Return a buffered `stream`, for a parser that reads a little at a time."""
        file = io.BufferedReader(self.stream())
        file.seek(offset)
        return file

    def stream(self, span: slice = slice(None), *, strict: bool = False) -> Any:
        """Return these bytes as a stream that has its own position, and cannot be mapped.

        If `strict`, a read that passes the end is an error.
        """
        return _Stream(self, range(self.size)[span], strict)

    def unzipped(self) -> Any:
        """Return a stream of the bytes, decompressed if they are gzipped."""
        from gpuseg.images.unzipped import Unzipped

        return Unzipped(self.stream()) if self.is_gzipped else self.stream()

    @property
    def is_gzipped(self) -> bool:
        return self.head.startswith(b"\x1f\x8b\x08")


class _Stream(io.RawIOBase):
    def __init__(self, source: Source, span: range, strict: bool) -> None:
        self._source, self._span, self._strict, self._position = source, span, strict, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._span))[whence]
        if position < 0:
            raise cut_off()
        self._position = position
        return position

    def _take(self, count: int) -> range:
        """Move on by `count` bytes or to the end, and return where those lie in the source."""
        taken = self._span[self._position :][:count]
        if self._strict and len(taken) < count:
            raise cut_off()
        self._position += len(taken)
        return taken

    def readinto(self, target: Any) -> int:
        view = memoryview(target).cast("B")
        if taken := self._take(len(view)):
            self._source.read_into(taken.start, view[: len(taken)])
        return len(taken)

    def read(self, count: int = -1) -> bytes:
        taken = self._take(count if count >= 0 else len(self._span[self._position :]))
        return self._source.read(taken.start, len(taken))

    readall = read
