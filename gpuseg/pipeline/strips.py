"""The tiles of each pass over some planes: all at once if they fit, and else strip by strip."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import DeviceArray, Plane, Tile
from gpuseg.method.values import Pair

# Fine levels, depths, the survey's pyramid, and grids of a quarter of the pixels at worst.
_PREPARING_BYTES = 18
_REMOVAL_BYTES = 13  # Classes, and each pixel's link, area and slope.
_BANDED_STRIP_BYTES = 128 << 20


class Banded(ABC):
    """In place of a plane's array: pixels that are fetched for each strip, and never held whole."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def __getitem__(self, span: slice) -> np.ndarray: ...

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def strip_rows(self) -> int:
        return max(1, _BANDED_STRIP_BYTES // (math.prod(self.shape[1:]) * self.dtype.itemsize))


def at_hand(planes: Iterable[Plane]) -> Iterator[Plane]:
    """Yield the planes, but a banded one as its strips, so that the pixels are in memory."""
    for plane in planes:
        if isinstance(plane.pixels, Banded):
            height, step = plane.pixels.shape[0], plane.pixels.strip_rows
            yield from (plane.rows(row, row + step) for row in range(0, height, step))
        else:
            yield plane


class Passes(Protocol):
    def __call__(self, halo: int, unit: int, /) -> Iterable[Sequence[Tile]]:
        """Give one pass's tiles, which have at least `halo` rows around and start on a `unit`."""


def at_once(tiles: Sequence[Tile]) -> Passes:
    """Return passes that are all the same one step, so a workspace keeps its work on the tiles."""
    steps = (tiles,)
    return lambda halo, unit: steps


def in_strips(
    whole: Callable[[], Iterable[Tile]], budget: int, options: Options, value_range: Pair | None
) -> Passes:
    """Return passes that go strip by strip. Each calls `whole` for the planes, one tile each."""

    def steps(halo: int, unit: int) -> Iterator[list[Tile]]:
        for tile in whole():
            pixels = tile.plane.pixels
            row_bytes = pixels.shape[1] * bytes_per_pixel(tile.plane, options, value_range)
            rows = budget // max(1, row_bytes)
            if isinstance(pixels, Banded):
                rows = min(rows, pixels.strip_rows)
            yield from ([strip] for strip in _cut(tile, rows, halo, unit))

    return steps


def bytes_per_pixel(plane: Plane, options: Options, value_range: Pair | None) -> int:
    """Return a pixel's bytes for upload, levels, validity and labels. GPU arrays need no copy."""
    pixels = plane.pixels
    as_levels = plane.holds_levels(options, value_range)
    extra = _PREPARING_BYTES * options.prepares + _REMOVAL_BYTES * options.cleans_up
    if isinstance(pixels, DeviceArray):
        return extra + (0 if as_levels and pixels.strides[1] == 1 else 3)
    sample_bytes = pixels.dtype.itemsize * (pixels.shape[2] if pixels.ndim == 3 else 1)
    return extra + sample_bytes + (1 if as_levels else 4)


def _cut(whole: Tile, rows_that_fit: int, halo: int, unit: int) -> Iterator[Tile]:
    """Cut a tile into strips. None is shorter than its halo, even to fit: work would multiply."""
    height, halo = whole.rows, -(-halo // unit) * unit
    step = max(halo, (rows_that_fit - 2 * halo) // unit * unit)
    strips = 1 if height <= max(rows_that_fit, step + halo) else -(-height // step)
    step = max(halo, -(-height // (strips * unit)) * unit)  # Equal strips need the least memory.
    for row in range(0, height, step):
        top = min(row, halo)
        plane = whole.plane.rows(row - top, row + step + halo)
        yield replace(whole, plane=plane, top=top, rows=min(step, height - row), row=row)
