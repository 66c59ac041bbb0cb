"""Calls that release the GIL, side by side on this process's share of the cores."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from gpuseg.system import compiled

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_NAME = "gpuseg-map"


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Return the threads that calls share, since starting one takes longer than a tile does."""
    return ThreadPoolExecutor(threads, _NAME)


def in_parallel(
    call: Callable[[_Item], _Result],
    items: Iterable[_Item],
    ahead: int | None = None,
    pool: ThreadPoolExecutor | None = None,
) -> Iterator[_Result]:
    """Map in threads, but only `ahead` items in advance, so that results do not pile up.

    Calls that may wait for other threads need a `pool` of their own.
    """
    # A shared thread that waited for the others could leave none to do the work.
    if (threads := compiled.threads) == 1 or threading.current_thread().name.startswith(_NAME):
        yield from map(call, items)
        return
    pool, most = pool or _pool(threads, os.getpid()), 2 * threads
    waiting: deque[Future[_Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(call, item))
            if len(waiting) > (most if ahead is None else min(ahead, most)):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:  # Those that have begun may be using a file.
        wait([future for future in waiting if not future.cancel()])
