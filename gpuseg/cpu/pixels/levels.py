"""From pixels of any type to grey values, their range, and levels 0..255."""

import functools
from collections.abc import Callable

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import Plane, edge, white
from gpuseg.method.values import Pair
from gpuseg.system.compiled import compiled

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
    if plane.blends and options.by_saturation:
        is_short = grey.dtype.kind == "u" and not _in_floats(grey.dtype)
        grey = np.empty(grey.shape[:2], grey.dtype if is_short else np.float64)
        find_saturation(plane.pixels, grey)
    elif plane.blends and options.for_cells:
        grey = np.maximum(np.maximum(grey[..., 0], grey[..., 1]), grey[..., 2])
    elif plane.blends:
        grey = np.empty(grey.shape[:2], np.float64 if _in_floats(grey.dtype) else grey.dtype)
        mix_colours(plane.pixels, grey)
    elif grey.ndim == 3:
        grey = grey[..., plane.channel]
    grey = contiguous_rows(grey)
    if grey.dtype.itemsize == 8:
        grey = grey.astype(np.float64, copy=False)
    if plane.inverted:
        top = white(plane.pixels.dtype)
        grey = 255 - grey if grey.dtype == np.uint8 else top - grey.astype(np.float64)
    if not plane.may_leave_out(options):
        return grey, None
    valid = np.isfinite(grey)
    for value in plane.ignored_values(options):
        valid &= grey != np.float64(value)
    if plane.alpha is not None:
        valid &= plane.pixels[..., plane.alpha] != 0
    if plane.roi is not None:
        valid &= plane.roi != 0
    return grey, valid


def contiguous_rows(array: np.ndarray) -> np.ndarray:
    """As the compiled loops need them."""
    return array if array.strides[1] == array.itemsize else np.ascontiguousarray(array)


def _in_floats(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype.itemsize == 8


@compiled
def mix_colours(pixels: np.ndarray, grey: np.ndarray) -> None:
    """By BT.601."""
    wide = "f8" if _in_floats(pixels.dtype) else "i4" if pixels.itemsize == 1 else "i8"
    red, green, blue = (pixels[..., channel].astype(wide) for channel in range(3))
    if wide == "f8":
        with np.errstate(invalid="ignore", over="ignore"):
            grey[:] = 0.299 * red + 0.587 * green + 0.114 * blue
    else:
        grey[:] = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16


@compiled
def find_saturation(pixels: np.ndarray, grey: np.ndarray) -> None:
    colours = pixels[..., :3].astype(grey.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        grey[:] = np.ptp(colours, axis=2)


@compiled
def widen_extremes(grey: np.ndarray, valid: np.ndarray | None, extremes: np.ndarray) -> None:
    for_low = for_high = grey
    if valid is not None:
        for_low, for_high = np.where(valid, grey, np.inf), np.where(valid, grey, -np.inf)
    extremes[0] = min(extremes[0], for_low.min())
    extremes[1] = max(extremes[1], for_high.max())
    for one, other in _NEIGHBOURS:
        if grey[one].size:
            extremes[2] = min(extremes[2], np.maximum(for_low[one], for_low[other]).min())
            extremes[3] = max(extremes[3], np.minimum(for_high[one], for_high[other]).max())


class Extremes:
    """The lowest and highest values so far: of any pixel, and those that a neighbour supports."""

    def __init__(self) -> None:
        self._values = np.array([np.inf, -np.inf] * 2)

    def add(self, grey: np.ndarray, valid: np.ndarray | None) -> None:
        """Take in a run of rows. Runs must overlap by a row, so that no pair is missed."""
        widen_extremes(grey, valid, self._values)

    def range(self) -> Pair:
        lowest, highest, supported_low, supported_high = self._values.tolist()
        if supported_low < supported_high:
            return supported_low, supported_high
        return (lowest, highest) if lowest <= highest else (0.0, 0.0)


class Converter:
    """Applies `convert(values, results)`, through a table for samples of 16 bits or fewer."""

    def __init__(self, convert: Callable[[np.ndarray, np.ndarray], None]) -> None:
        self._convert = convert
        self._tables: dict[np.dtype, np.ndarray] = {}

    def __call__(self, grey: np.ndarray, results: np.ndarray) -> None:
        dtype = grey.dtype
        if dtype.itemsize > 2:
            self._convert(grey, results)
            return
        codes = np.dtype(f"u{dtype.itemsize}")
        if dtype not in self._tables:
            every_value = np.arange(256**dtype.itemsize, dtype=codes).view(dtype)
            self._tables[dtype] = table = np.empty(len(every_value), results.dtype)
            with np.errstate(invalid="ignore"):  # Widening a signalling NaN is harmless.
                self._convert(every_value.astype(np.float64)[None], table[None])
        look_up(self._tables[dtype], grey.view(codes), results)


@compiled
def look_up(table: np.ndarray, codes: np.ndarray, values: np.ndarray) -> None:
    values[:] = table.take(codes)


def quantiser(value_range: Pair) -> Converter:
    return Converter(functools.partial(count_edges_below, edge(value_range, np.arange(255))))


@compiled
def count_edges_below(edges: np.ndarray, grey: np.ndarray, levels: np.ndarray) -> None:
    """That is a value's level. What a NaN gets does not matter, since it is left out."""
    with np.errstate(invalid="ignore"):
        levels[:] = np.searchsorted(edges, grey.astype(np.float64))
