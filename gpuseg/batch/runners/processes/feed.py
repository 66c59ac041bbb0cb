"""The tasks that wait for a worker process: all of a list, or those that a pipe has given."""

import socket
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress

from gpuseg.batch.runners.budgets import start_thread
from gpuseg.batch.settings import Task

_READ_AHEAD = 2


class Feed:
    """Numbers the tasks. Where they are no list, `bell` is readable once more have come."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self.is_listed = self._has_ended = isinstance(tasks, Sequence)
        self.waiting, self.taken = deque(tasks if self.is_listed else ()), 0
        self.bell, self._clapper = socket.socketpair()
        self._room, self._error = threading.Semaphore(_READ_AHEAD), list[BaseException]()
        if not self.is_listed:
            start_thread(lambda: self._read(tasks), "gpuseg-feed")

    @property
    def is_spent(self) -> bool:
        """Tell whether all tasks have been taken. Raise any error that has ended them."""
        is_spent = self._has_ended and not self.waiting
        if is_spent and self._error:
            raise self._error[0]
        return is_spent

    def take(self, most: int) -> list[tuple[int, Task]]:
        numbers = range(self.taken, self.taken + min(most, len(self.waiting)))
        self.taken += len(numbers)
        if numbers and not self.is_listed:
            self._room.release(len(numbers))
        return [(number, self.waiting.popleft()) for number in numbers]

    def close(self) -> None:
        self.bell.close()
        self._clapper.close()

    def _read(self, tasks: Iterable[Task]) -> None:
        try:
            for task in tasks:
                self.waiting.append(task)
                self._clapper.send(b"\0")
                self._room.acquire()
        except BaseException as error:
            self._error.append(error)
        self._has_ended = True
        with suppress(OSError):  # The run has ended.
            self._clapper.send(b"\0")
