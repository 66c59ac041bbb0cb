"""Feeds a page's mask to its writer strip by strip."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

import numpy as np

from gpuseg.batch.runners.budgets import start_thread
from gpuseg.errors import OutputError

_STRIPS_AHEAD = 2


class StreamedRows:
    """The `rows` of a `Mask`. Writers ask for rows from the top, so `write` gets its own thread."""

    def __init__(self, shape: tuple[int, int], write: Callable[["StreamedRows"], None]) -> None:
        self.shape, self.nbytes = shape, shape[0] * shape[1]
        self._strips: SimpleQueue[np.ndarray | None] = SimpleQueue()
        self._room = threading.Semaphore(_STRIPS_AHEAD)
        self._given = self._next = 0
        self._rest = np.empty((0, shape[1]), np.uint8)
        self._error: Exception | None = None
        self._thread = start_thread(lambda: self._run(write), "gpuseg-write")

    def put(self, rows: np.ndarray) -> bool:
        """Hand over the next rows for good. After the last, wait for the writer and return True."""
        self._room.acquire()
        self._strips.put(rows)
        self._given += len(rows)
        if is_last := self._given == len(self):
            self._thread.join()
        if self._error:
            raise self._error
        return is_last

    def abandon(self) -> None:
        self._strips.put(None)
        self._thread.join()

    def _run(self, write: Callable[["StreamedRows"], None]) -> None:
        try:
            write(self)
        except Exception as error:
            self._error = error
            self._room.release()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self.shape[0])
        assert start == self._next
        parts = []
        while self._next < stop:
            rest = self._rest if len(self._rest) else self._take()
            part, self._rest = np.split(rest, [stop - self._next])
            self._next += len(part)
            parts.append(part)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _take(self) -> np.ndarray:
        if (strip := self._strips.get()) is None:
            raise OutputError("abandoned")
        self._room.release()
        return strip
