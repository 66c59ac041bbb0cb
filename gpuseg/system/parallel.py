"""Calls that release the GIL, side by side on this process's share of the cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from gpuseg.system import compiled

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_ahead(
    pool: Executor, call: Callable[[_Item], _Result], items: Iterable[_Item], ahead: int
) -> Iterator[_Result]:
    """Map like `pool.map`, but only `ahead` items in advance, so that results do not pile up."""
    waiting: deque[Future[_Result]] = deque()
    for item in items:
        waiting.append(pool.submit(call, item))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def in_parallel(call: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    threads = compiled.threads
    if threads == 1:
        yield from map(call, items)
        return
    with ThreadPoolExecutor(threads, "gpuseg-tile") as pool:
        yield from map_ahead(pool, call, items, 2 * threads)
