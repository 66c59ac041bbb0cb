"""Runs of rows that a loop takes at a time."""

from collections.abc import Iterator

from gpuseg.system.limits import LIMITS


def strips(top: int, rows: int, width: int, at_least: int = 1) -> Iterator[tuple[int, int]]:
    """Cover `rows` rows from `top` with (start, stop) pairs."""
    step = max(at_least, LIMITS.looped_pixels // width)
    for start in range(top, top + rows, step):
        yield start, min(start + step, top + rows)
