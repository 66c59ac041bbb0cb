"""Calls that release the GIL, side by side on this process's share of the cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Generic, TypeVar

from gpuseg.system import compiled

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Calls(Generic[_Result]):
    """Runs calls in threads, and gives their results in order once more than `ahead` wait."""

    def __init__(self, ahead: int | None = None) -> None:
        threads = compiled.threads
        self._pool = ThreadPoolExecutor(threads, "gpuseg-map") if threads > 1 else None
        self._ahead = 2 * threads if ahead is None else min(ahead, 2 * threads)
        self._waiting: deque[Future[_Result]] = deque()

    def add(self, call: Callable[[], _Result]) -> list[_Result]:
        """Start a call, and return any earlier result that must now be taken."""
        if not self._pool:
            return [call()]
        self._waiting.append(self._pool.submit(call))
        return [self._waiting.popleft().result()] if len(self._waiting) > self._ahead else []

    def rest(self) -> Iterator[_Result]:
        while self._waiting:
            yield self._waiting.popleft().result()

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def in_parallel(
    call: Callable[[_Item], _Result], items: Iterable[_Item], ahead: int | None = None
) -> Iterator[_Result]:
    """Map in threads, but only `ahead` items in advance, so that results do not pile up."""
    with closing(Calls[_Result](ahead)) as calls:
        for item in items:
            yield from calls.add(partial(call, item))
        yield from calls.rest()
