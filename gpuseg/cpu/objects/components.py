"""Connected components of a plane whose rows come strip by strip, and are kept as bits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuseg.cpu.objects.runs import LABEL, ROW, Runs
from gpuseg.method.objects import smallest_joined

_PAGE_PIXELS = 8_000_000  # Up to here all runs are kept; beyond, the dense are found again.


class _Strip(NamedTuple):
    rows: slice
    bits: np.ndarray  # Of the row above too, whose runs tell which pieces meet at the seam.
    runs: Runs | None
    pieces: slice  # Their place among those of all strips.


class Components:
    """The components of a plane of this shape: `add` its strips from the top, and then `join`."""

    def __init__(self, shape: tuple[int, ...], corners: bool = True) -> None:
        self._shape, self._corners = (1, *shape), corners
        self._strips: list[_Strip] = []
        self._seams: list[np.ndarray] = []
        self._last_bits = np.zeros((1, -(-shape[1] // 8)), np.uint8)
        self._last_pieces = np.empty(0, np.int64)
        self._rows = self._pieces = 0

    def _runs(self, row: int, bits: np.ndarray) -> tuple[np.ndarray, Runs]:
        """Return the labels of the runs above the strip, and its own runs in the plane's rows."""
        runs = Runs.components(bits, (1, len(bits), self._shape[2]), self._corners)
        runs.table[:, ROW] += row - 1
        own = Runs(runs.within(row, len(bits)), runs.pieces, self._shape)
        return runs.within(row - 1, 1)[:, LABEL], own

    def add(self, bits: np.ndarray) -> Runs:
        """Take in the bits of the next rows, and return their runs, labelled by piece."""
        rows, before = slice(self._rows, self._rows + len(bits)), np.int64(self._pieces - 1)
        above, runs = self._runs(rows.start, bits := np.concatenate([self._last_bits, bits]))
        self._seams.append(np.stack([self._last_pieces, above + before]))
        self._last_pieces = runs.within(rows.stop - 1, 1)[:, LABEL] + before
        pieces = slice(self._pieces, self._pieces + runs.pieces)
        self._last_bits, self._rows, self._pieces = bits[-1:], rows.stop, pieces.stop
        is_cheap = runs.table.nbytes < 4 * bits.nbytes or rows.stop * self._shape[2] < _PAGE_PIXELS
        self._strips.append(_Strip(rows, bits, runs if is_cheap else None, pieces))
        return runs

    def join(self) -> np.ndarray:
        """Return, for each piece, the first piece of its component."""
        return smallest_joined(self._pieces, *np.concatenate(self._seams, axis=1))

    def strips_with(self, chosen: np.ndarray) -> Iterator[tuple[slice, Runs, np.ndarray]]:
        """Yield each strip that has chosen pieces: its rows, its runs and its part of `chosen`."""
        for rows, bits, runs, pieces in self._strips:
            if chosen[pieces].any():
                yield rows, runs or self._runs(rows.start, bits)[1], chosen[pieces]

    def paint(self, classes: np.ndarray, chosen: np.ndarray, value: int) -> int:
        """Give the chosen pieces' pixels this class, and return how many there are."""
        strips = self.strips_with(chosen)
        return sum(int(runs.paint(classes, own, value).sum()) for _, runs, own in strips)
