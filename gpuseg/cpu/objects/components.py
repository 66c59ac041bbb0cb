"""Connected components. Rows come band by band, and are kept as one bit for each pixel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuseg.method.objects import smallest_joined
from gpuseg.method.planes import LEFT_OUT
from gpuseg.system.compiled import compiled

_PAGE_PIXELS = 10_000_000  # Up to here all runs are kept; beyond, the dense are found again.


class Runs(NamedTuple):
    """One band's. Places count pixels in rows that have a spare one at either end."""

    row: int
    rows: int
    # Three rows: each run's start, its end, and which connected piece of the band it is in, from 0.
    table: np.ndarray
    piece_count: int


class _Band(NamedTuple):
    row: int
    bits: np.ndarray
    runs: Runs | None  # Found again if they are too many to keep.
    numbers: slice  # Of its pieces, among those of all bands.


class Components:
    """The components of one plane: `add` its bands from the top, and then `join`."""

    def __init__(self, width: int, corners: bool = True) -> None:
        self.pitch = width + 2
        self._gap = int(not corners)  # Without corners, runs must overlap by a pixel to touch.
        self._bands: list[_Band] = []
        self._seams = [np.empty((2, 0), np.int64)]
        self._last_row: tuple[np.ndarray, ...] = ()
        self._rows = self._pieces = 0

    def _runs(self, row: int, bits: np.ndarray) -> Runs:
        table = np.empty((3, len(bits) * (self.pitch // 2)), np.int32)
        table = table[:, : find_runs(bits, self.pitch, self._gap, table)]
        return Runs(row, len(bits), table, int(table[2].max(initial=-1)) + 1)

    def add(self, is_object: np.ndarray) -> Runs:
        bits = np.packbits(is_object, axis=1, bitorder="little")
        runs = self._runs(self._rows, bits)
        (starts, ends, pieces), before = runs.table, np.int64(self._pieces)
        if self._last_row:
            last_starts, last_ends, last_pieces = self._last_row
            upper, lower = _touching(last_starts + self._gap, last_ends - self._gap, starts, ends)
            self._seams.append(np.stack([last_pieces[upper], pieces[lower] + before]))
        shift = np.int32((runs.rows - 1) * self.pitch)
        last = np.s_[starts.searchsorted(shift) :]
        self._last_row = starts[last] - shift, ends[last] - shift, pieces[last] + before
        self._rows, self._pieces = self._rows + runs.rows, self._pieces + runs.piece_count
        is_cheap = runs.table.nbytes < 4 * bits.nbytes or self._rows * self.pitch < _PAGE_PIXELS
        kept = runs._replace(table=runs.table.copy()) if is_cheap else None
        self._bands.append(_Band(runs.row, bits, kept, slice(before, self._pieces)))
        return runs

    def join(self) -> np.ndarray:
        """For each piece, the first piece of its component."""
        self._last_row = ()
        return smallest_joined(self._pieces, *np.concatenate(self._seams, axis=1))

    def bands_with(self, chosen: np.ndarray) -> Iterator[tuple[Runs, np.ndarray]]:
        """The bands that have any of these pieces, each with its part of `chosen`."""
        for row, bits, runs, numbers in self._bands:
            if chosen[numbers].any():
                yield runs or self._runs(row, bits), chosen[numbers]

    def paint(self, classes: np.ndarray, chosen: np.ndarray, value: int) -> int:
        """Give the chosen pieces' pixels this class. Returns how many there are."""
        counts = np.zeros(256, np.int64)
        for runs, own in self.bands_with(chosen):
            repaint(classes[runs.row : runs.row + runs.rows], runs.table, own, value, counts)
        return int(counts.sum())


@compiled
def find_runs(bits: np.ndarray, pitch: int, gap: int, table: np.ndarray) -> int:
    """Fills the first columns of `table`, and returns how many."""
    pixels = np.unpackbits(bits, axis=1, count=pitch - 2, bitorder="little")
    flat = np.pad(pixels, ((0, 0), (1, 1))).ravel()
    changes = np.flatnonzero(flat[1:] != flat[:-1]).astype(np.int32) + 1
    starts, ends = changes[::2], changes[1::2]
    below = _touching(starts + (pitch + gap), ends + (pitch - gap), starts, ends)
    _, pieces = np.unique(smallest_joined(len(starts), *below), return_inverse=True)
    table[:, : len(starts)] = starts, ends, pieces
    return len(starts)


@compiled
def repaint(
    classes: np.ndarray, table: np.ndarray, chosen: np.ndarray, value: int, counts: np.ndarray
) -> None:
    """`counts` gains the classes that were painted over. What is left out stays so."""
    starts, ends, _ = table[:, chosen[table[2]]]
    y, x = np.divmod(unrolled(starts, ends) - 1, classes.shape[1] + 2)
    counted = classes[y, x] != LEFT_OUT
    y, x = y[counted], x[counted]
    counts += np.bincount(classes[y, x], minlength=len(counts))
    classes[y, x] = value


def unrolled(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Every number of these ranges."""
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)


def _touching(
    upper_starts: np.ndarray, upper_ends: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of runs that touch, once the upper ones have been moved into the row below."""
    first, end = ends.searchsorted(upper_starts), starts.searchsorted(upper_ends, "right")
    return np.repeat(np.arange(len(upper_starts)), end - first), unrolled(first, end)
