"""From pixels of any type to grey values, their range, and levels 0..255."""

from dataclasses import dataclass

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Plane, edge, white
from gpuseg.method.values import Pair

_ALL, _FIRST, _LAST = slice(None), slice(None, -1), slice(1, None)
# Each pair of 8-neighbours once: a pixel and the one to its right, below, and on both diagonals.
_NEIGHBOURS = (
    ((_ALL, _FIRST), (_ALL, _LAST)),
    ((_FIRST, _ALL), (_LAST, _ALL)),
    ((_FIRST, _FIRST), (_LAST, _LAST)),
    ((_FIRST, _LAST), (_LAST, _FIRST)),
)


def grey_values(plane: Plane, options: Options) -> tuple[np.ndarray, np.ndarray | None]:
    """The grey value of each pixel, and which pixels count (None if all do)."""
    grey = plane.pixels
    if grey.ndim == 3:
        grey = _bt601(grey) if plane.channel is None else grey[..., plane.channel]
    if grey.dtype.itemsize == 8:
        grey = grey.astype(np.float64, copy=False)
    if plane.inverted:
        top = white(plane.pixels.dtype)
        grey = 255 - grey if grey.dtype == np.uint8 else top - grey.astype(np.float64)
    if not plane.may_leave_out(options):
        return grey, None
    valid = np.isfinite(grey)
    if options.ignore is not None:
        valid &= grey != np.float64(plane.ignored_value(options))
    if plane.alpha is not None:
        valid &= plane.pixels[..., plane.alpha] != 0
    if plane.roi is not None:
        valid &= plane.roi != 0
    return grey, valid


def _bt601(pixels: np.ndarray) -> np.ndarray:
    dtype = pixels.dtype
    in_floats = dtype.kind == "f" or dtype.itemsize == 8
    wide = "f8" if in_floats else "i4" if dtype.itemsize == 1 else "i8"
    red, green, blue = (pixels[..., channel].astype(wide) for channel in range(3))
    if in_floats:
        with np.errstate(invalid="ignore", over="ignore"):
            return 0.299 * red + 0.587 * green + 0.114 * blue
    return ((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16).astype(dtype)


@dataclass
class Extremes:
    """The extreme values seen so far: of any pixel, and those that a neighbour supports."""

    lowest: float = np.inf
    highest: float = -np.inf
    supported_low: float = np.inf
    supported_high: float = -np.inf

    def add(self, grey: np.ndarray, valid: np.ndarray | None) -> None:
        """Take in a run of rows. Runs must overlap by a row, so that no pair is missed."""
        for_low = for_high = grey
        if valid is not None:
            for_low, for_high = np.where(valid, grey, np.inf), np.where(valid, grey, -np.inf)
        self.lowest = min(self.lowest, float(for_low.min()))
        self.highest = max(self.highest, float(for_high.max()))
        for one, other in _NEIGHBOURS:
            if grey[one].size:
                low = np.maximum(for_low[one], for_low[other]).min()
                high = np.minimum(for_high[one], for_high[other]).max()
                self.supported_low = min(self.supported_low, float(low))
                self.supported_high = max(self.supported_high, float(high))

    def range(self) -> Pair:
        if self.supported_low < self.supported_high:
            return self.supported_low, self.supported_high
        return (self.lowest, self.highest) if self.lowest <= self.highest else (0.0, 0.0)


class Quantiser:
    """A value's level is the number of edges below it."""

    def __init__(self, value_range: Pair) -> None:
        self._own_levels = value_range == OWN_LEVELS
        self._edges = edge(value_range, np.arange(255))
        self._tables: dict[np.dtype, np.ndarray] = {}

    def __call__(self, grey: np.ndarray) -> np.ndarray:
        dtype = grey.dtype
        if self._own_levels and dtype == np.uint8:
            return grey
        if dtype.itemsize > 2:
            return self._search(grey)
        codes = np.dtype(f"u{dtype.itemsize}")
        if dtype not in self._tables:
            every_value = np.arange(256**dtype.itemsize, dtype=codes).view(dtype)
            self._tables[dtype] = self._search(every_value)
        return self._tables[dtype].take(grey.view(codes))

    def _search(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN is harmless.
            return np.searchsorted(self._edges, values.astype(np.float64)).astype(np.uint8)
