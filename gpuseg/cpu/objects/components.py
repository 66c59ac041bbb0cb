"""Connected components of a plane whose rows come strip by strip, and are kept as bits."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuseg.cpu.objects.runs import LABEL, ROW, Runs
from gpuseg.cpu.strips import each
from gpuseg.method.objects import smallest_joined

Changed = Callable[[slice, np.ndarray], None]
_PAGE_PIXELS = 8_000_000  # Up to here all runs are kept; beyond, the dense are found again.


class _Strip(NamedTuple):
    rows: slice
    bits: np.ndarray  # Of the row above too, whose runs tell which pieces meet at the seam.
    runs: Runs | None
    pieces: slice  # Their place among those of all strips.


class Found(NamedTuple):
    """A strip's runs, labelled by piece, and the labels that it gives to the runs above it."""

    rows: slice
    bits: np.ndarray
    above: np.ndarray
    runs: Runs


class Components:
    """The components of a plane of this shape: `add` its strips from the top, and then `join`."""

    def __init__(self, shape: tuple[int, ...], corners: bool = True) -> None:
        self._shape, self._corners = (1, *shape), corners
        self._strips: list[_Strip] = []
        self._seams: list[np.ndarray] = []
        self._last_pieces = np.empty(0, np.int64)
        self._pieces = 0

    def find(self, top: int, bits: np.ndarray) -> Found:
        """Label a strip, on any thread. Its bits start with the row above, if there is one."""
        first = max(top - 1, 0)
        runs = Runs.components(bits, (1, len(bits), self._shape[2]), self._corners)
        runs.table[:, ROW] += first
        own = Runs(runs.within(top, len(bits)), runs.pieces, self._shape)
        return Found(slice(top, first + len(bits)), bits, runs.within(top - 1, 1)[:, LABEL], own)

    def add(self, found: Found) -> None:
        (rows, bits, above, runs), before = found, np.int64(self._pieces - 1)
        self._seams.append(np.stack([self._last_pieces, above + before]))
        self._last_pieces = runs.within(rows.stop - 1, 1)[:, LABEL] + before
        pieces = slice(self._pieces, self._pieces + runs.pieces)
        self._pieces = pieces.stop
        is_cheap = runs.table.nbytes < 4 * bits.nbytes or rows.stop * self._shape[2] < _PAGE_PIXELS
        self._strips.append(_Strip(rows, bits, runs if is_cheap else None, pieces))

    def join(self) -> np.ndarray:
        """Return, for each piece, the first piece of its component."""
        return smallest_joined(self._pieces, *np.concatenate(self._seams, axis=1))

    def paint(
        self, classes: np.ndarray, chosen: np.ndarray, value: int, changed: Changed | None = None
    ) -> np.ndarray:
        """Give the chosen pieces' pixels this class, and return how many of each class that took.

        `changed` is told of rows, with a packed bit for each of their pixels that changed.
        """

        def paint(strip: _Strip) -> tuple[slice, np.ndarray, Any]:
            rows, runs = strip.rows, strip.runs or self.find(strip.rows.start, strip.bits).runs
            before = changed and classes[rows].copy()
            counts = runs.paint(classes, chosen[strip.pieces], value)
            return rows, counts, changed and np.packbits(classes[rows] != before, axis=1)

        total = np.zeros(256, np.int64)
        for rows, counts, bits in each(paint, (s for s in self._strips if chosen[s.pieces].any())):
            total += counts
            if changed:
                changed(rows, bits)
        return total
