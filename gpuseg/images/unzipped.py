"""A gzipped file as a stream that may be read in any order."""

import gzip
import io
import os
from contextlib import suppress
from typing import Any

from gpuseg.system.special import spool

_BYTES_IN_MEMORY, _STEP = 8 << 20, 1 << 20


class Unzipped(io.RawIOBase):
    """Keeps what it has inflated in a temporary file, since gzip goes back only by starting again.

    If there is no room for that file, it does without.
    """

    def __init__(self, zipped: Any) -> None:
        self._gzip, self._copy = gzip.GzipFile(fileobj=zipped), spool(in_memory=_BYTES_IN_MEMORY)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position)[whence]
        return self._position

    def readinto(self, target: Any) -> int:
        self._copy_up_to(self._position + memoryview(target).nbytes)
        file: Any = self._gzip if self._copy.closed else self._copy
        file.seek(self._position)
        self._position += (count := file.readinto(target))
        self._gzip.peek(1)  # At its end, gzip checks its sum.
        return int(count)

    def _copy_up_to(self, end: int) -> None:
        while not self._copy.closed and (missing := end - self._gzip.tell()) > 0:
            if not (data := self._gzip.read(min(missing, _STEP))):
                return
            try:
                self._copy.seek(0, os.SEEK_END)
                self._copy.write(data)
                self._copy.flush()
            except OSError:
                self._drop_copy()

    def _drop_copy(self) -> None:
        with suppress(OSError):
            self._copy.close()

    def close(self) -> None:
        self._drop_copy()
        super().close()
