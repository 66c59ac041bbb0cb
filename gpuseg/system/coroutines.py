"""Runs coroutines on a pool's workers. One that waits holds no worker, and any may resume it.

asyncio would run them all on one thread, and takes longer to import than a small file does.
"""

import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
Later = Callable[[Callable[[], object]], None]  # Has one of the workers make this call.
Turn = Future[None] | None  # Done once all earlier items are. The first item has None.
InTurn = Callable[[_Item, Turn], Coroutine[Any, Any, None]]


@types.coroutine
def result_of(future: Future[_Result]) -> Generator[Future[_Result], None, _Result]:
    if not future.done():
        yield future
    return future.result()


async def wait_for(turn: Turn) -> None:
    """Wait until all earlier items are done. If one of them failed, raise its error."""
    if turn:
        await result_of(turn)


def start(call: Callable[[], Coroutine[Any, Any, _Result]], later: Later) -> Future[_Result]:
    """Have the workers run a coroutine function, and return the future of its result."""
    future = Future[_Result]()
    later(lambda: _resume(call(), future, later))
    return future


def _resume(coroutine: Coroutine[Any, Any, _Result], future: Future[_Result], later: Later) -> None:
    try:
        awaited = coroutine.send(None)
    except StopIteration as end:
        future.set_result(end.value)
    except BaseException as error:
        future.set_exception(error)
    else:
        awaited.add_done_callback(lambda _: later(partial(_resume, coroutine, future, later)))


def run_now(steps: Coroutine[Any, Any, _Result] | Generator[Any, None, _Result]) -> _Result:
    """Run a generator, or a coroutine that never has to wait, to its end on this thread."""
    try:
        while True:
            steps.send(None)
    except StopIteration as end:
        return end.value


async def side_by_side(
    call: InTurn[_Item], items: Iterable[_Item], most: int, later: Later
) -> None:
    """Run a call for each item, at most `most` at once. The earliest item's error is raised."""
    running: deque[Future[None]] = deque()
    try:
        for item in items:
            running.append(start(partial(call, item, running[-1] if running else None), later))
            del item  # It may hold pixels.
            if len(running) >= most:
                await result_of(running[0])
                running.popleft()
    except Exception:
        await _end(running)
        raise
    await _end(running)


async def _end(running: Iterable[Future[None]]) -> None:
    """Wait for all, since they may still use files and buffers, and then raise the first error."""
    for future in running:
        with suppress(Exception):
            await result_of(future)
    for future in running:
        future.result()
