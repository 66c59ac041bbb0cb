"""Random access to an input's bytes, in few system calls: each one hands over the GIL."""

import errno
import io
import os
from typing import Any

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.formats import input_format

# Holds nearly every header, and the whole of a 256 x 256 image; below malloc's mmap threshold.
HEAD_BYTES = 96 << 10
_PIPE_BYTES_IN_MEMORY = 32 << 20
_LARGEST_READ = 1 << 30


def cut_off() -> InputError:
    return InputError("the file is truncated; copy or export it again")


class Source:
    """A file or bytes. Reading past the end is an error, so no reader can miss a truncation."""

    __slots__ = ("_fd", "head", "size")

    def __init__(self, head: bytes, size: int | None = None, fd: int = -1) -> None:
        self.head = head
        self.size = len(head) if size is None else size
        self._fd = fd

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Source":
        fd = os.open(path, os.O_RDONLY)
        try:
            try:
                head = os.pread(fd, HEAD_BYTES, 0)
            except OSError as error:
                if error.errno != errno.ESPIPE:
                    raise
                return cls._drain(fd)
            if len(head) < HEAD_BYTES:
                return cls(head)
            source = cls(head, os.lseek(fd, 0, os.SEEK_END), fd)
            fd = -1
            return source
        finally:
            if fd >= 0:
                os.close(fd)

    @classmethod
    def _drain(cls, fd: int) -> "Source":
        """Reads a pipe to its end. A long one goes to a temporary file, as it may be a stack."""
        with open(fd, "rb", closefd=False) as pipe:
            head = pipe.read(HEAD_BYTES)
            input_format(head)
            body = pipe.read(_PIPE_BYTES_IN_MEMORY)
            if len(body) < _PIPE_BYTES_IN_MEMORY:
                return cls(head + body)
            import shutil
            import tempfile

            with tempfile.TemporaryFile() as spool:
                spool.writelines((head, body))
                shutil.copyfileobj(pipe, spool)
                return cls(head, spool.tell(), os.dup(spool.fileno()))

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            os.close(fd)

    __del__ = close

    def require(self, end: int) -> None:
        if end > self.size:
            raise cut_off()

    def read(self, offset: int, count: int) -> bytes:
        end = offset + count
        if end <= len(self.head):
            return self.head[offset:end]
        self.require(end)
        pieces = []
        while offset < end:
            piece = os.pread(self._fd, min(end - offset, _LARGEST_READ), offset)
            if not piece:
                raise cut_off()
            pieces.append(piece)
            offset += len(piece)
        return b"".join(pieces)

    def read_up_to(self, offset: int, count: int) -> bytes:
        return self.read(offset, min(count, self.size - offset)) if offset < self.size else b""

    def read_all(self) -> bytes | bytearray:
        if self.size <= _LARGEST_READ or self._fd < 0:
            return self.read(0, self.size)
        data = bytearray(self.size)  # joining pieces would hold the file twice
        self.read_into(0, data)
        return data

    def read_into(self, offset: int, target: np.ndarray | bytearray | memoryview) -> None:
        """Fills `target`, which is C-contiguous."""
        view = (target.data if isinstance(target, np.ndarray) else memoryview(target)).cast("B")
        end = offset + len(view)
        if end <= len(self.head):
            view[:] = memoryview(self.head)[offset:end]
            return
        self.require(end)
        while view:
            count = os.preadv(self._fd, [view[:_LARGEST_READ]], offset)
            if not count:
                raise cut_off()
            view = view[count:]
            offset += count

    def stream(self, offset: int = 0) -> io.BufferedReader:
        """A file object with a position of its own, for libraries and sequential parsers."""
        return io.BufferedReader(_SourceStream(self, offset))


class _SourceStream(io.RawIOBase):
    def __init__(self, source: Source, position: int) -> None:
        self._source = source
        self._position = position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._source.size)[whence]
        if position < 0:
            raise ValueError("an offset points before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(0, self._source.size - self._position)]
        if view:
            self._source.read_into(self._position, view)
        self._position += len(view)
        return len(view)
