"""Runs of rows that a loop takes at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from gpuseg.system.limits import LIMITS

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_FEWEST_FOR_THREADS = 4
_MOST_AT_ONCE = 8  # Each holds the runs of its strip.


def strips(top: int, rows: int, width: int, at_least: int = 1) -> Iterator[tuple[int, int]]:
    """Cover `rows` rows from `top` with (start, stop) pairs."""
    step = max(at_least, LIMITS.looped_pixels // width)
    for start in range(top, top + rows, step):
        yield start, min(start + step, top + rows)


def each(call: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Map over strips, side by side if there are enough of them."""
    if len(items := list(items)) < _FEWEST_FOR_THREADS:
        return map(call, items)
    from gpuseg.system.parallel import in_parallel

    return in_parallel(call, items, _MOST_AT_ONCE)
