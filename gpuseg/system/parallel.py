"""Calls that release the GIL, side by side on this process's share of the cores."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from typing import Generic, TypeVar

from gpuseg.system import compiled

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Return the threads that calls share, since starting one takes longer than a tile does."""
    return ThreadPoolExecutor(threads, "gpuseg-map")


class Calls(Generic[_Result]):
    """Runs calls in threads, and gives their results in order once more than `ahead` wait.

    Calls that may wait for other threads need a `pool` of their own.
    """

    def __init__(self, ahead: int | None = None, pool: ThreadPoolExecutor | None = None) -> None:
        self._ahead, self._pool = ahead, pool
        self._waiting: deque[Future[_Result]] = deque()

    def add(self, call: Callable[[], _Result]) -> list[_Result]:
        """Start a call, and return the results that must now be taken."""
        if (threads := compiled.threads) == 1:
            return [*self.rest(), call()]
        self._waiting.append((self._pool or _pool(threads, os.getpid())).submit(call))
        most = 2 * threads if self._ahead is None else min(self._ahead, 2 * threads)
        return [self._waiting.popleft().result()] if len(self._waiting) > most else []

    def rest(self) -> Iterator[_Result]:
        while self._waiting:
            yield self._waiting.popleft().result()

    def close(self) -> None:
        """Wait for the calls that have begun, since they may be using a file."""
        wait([future for future in self._waiting if not future.cancel()])


def in_parallel(
    call: Callable[[_Item], _Result],
    items: Iterable[_Item],
    ahead: int | None = None,
    pool: ThreadPoolExecutor | None = None,
) -> Iterator[_Result]:
    """Map in threads, but only `ahead` items in advance, so that results do not pile up."""
    with closing(Calls[_Result](ahead, pool)) as calls:
        for item in items:
            yield from calls.add(functools.partial(call, item))
        yield from calls.rest()
