"""Runs of rows that a loop takes at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from gpuseg.system.limits import LIMITS

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_FEWEST_FOR_THREADS = 4
_MOST_STRIPS = 128  # Each costs Python's time, which threads cannot share.
_AT_ONCE, _SHARE_AT_ONCE = 8, 1 / 8  # The more of these. Each holds the runs of its strip.


def strips(top: int, rows: int, width: int, at_least: int = 1) -> Iterator[tuple[int, int]]:
    """Cover `rows` rows from `top` with (start, stop) pairs."""
    step = max(at_least, LIMITS.looped_pixels // width, rows // _MOST_STRIPS)
    for start in range(top, top + rows, step):
        yield start, min(start + step, top + rows)


def each(call: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Map over strips, side by side if there are enough of them."""
    if len(items := list(items)) < _FEWEST_FOR_THREADS:
        return map(call, items)
    from gpuseg.system.parallel import in_parallel

    return in_parallel(call, items, max(_AT_ONCE, int(_SHARE_AT_ONCE * len(items))))
