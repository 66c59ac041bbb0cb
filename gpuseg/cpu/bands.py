"""Runs of rows that a loop takes at a time."""

from collections.abc import Iterator

from gpuseg.system import compiled

BAND_PIXELS = 1 << 18  # So few that NumPy's temporaries stay in the processor's cache.
_BANDS_AT_ONCE = 8  # A compiled loop makes no temporaries, and has more cores to keep busy.


def bands(top: int, rows: int, width: int, at_least: int = 1) -> Iterator[tuple[int, int]]:
    """Cover `rows` rows from `top` with (start, stop) pairs."""
    pixels = BAND_PIXELS * (_BANDS_AT_ONCE if compiled.loops else 1)
    step = max(at_least, pixels // width)
    for start in range(top, top + rows, step):
        yield start, min(start + step, top + rows)
