"""Runs of rows that a loop takes at a time."""

from collections.abc import Iterator

STRIP_PIXELS = 1 << 21  # Enough for a few cores, and little memory.


def strips(top: int, rows: int, width: int, at_least: int = 1) -> Iterator[tuple[int, int]]:
    """Cover `rows` rows from `top` with (start, stop) pairs."""
    step = max(at_least, STRIP_PIXELS // width)
    for start in range(top, top + rows, step):
        yield start, min(start + step, top + rows)
