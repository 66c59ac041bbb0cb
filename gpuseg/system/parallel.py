"""Calls that release the GIL, side by side on this process's share of the cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from gpuseg.system import compiled

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(
    call: Callable[[_Item], _Result], items: Iterable[_Item], ahead: int | None = None
) -> Iterator[_Result]:
    """Map in threads, but only `ahead` items in advance, so that results do not pile up."""
    threads = compiled.threads
    if threads == 1:
        yield from map(call, items)
        return
    waiting: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads, "gpuseg-map") as pool:
        for item in items:
            waiting.append(pool.submit(call, item))
            if len(waiting) > min(2 * threads if ahead is None else ahead, 2 * threads):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
