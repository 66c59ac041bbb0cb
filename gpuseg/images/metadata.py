"""What a file says about its pages, apart from their pixels."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np


@dataclass(frozen=True, slots=True)
class Resolution:
    """Pixels per `unit` along the upright image's axes. With no unit only the ratio counts."""

    x: float
    y: float
    unit: Literal["inch", "cm"] | None = "inch"

    def per_metre(self) -> tuple[float, float]:
        units = 100 if self.unit == "cm" else 1 / 0.0254
        return self.x * units, self.y * units


def stated_resolution(
    x: float, y: float, unit: Literal["inch", "cm"] | None, *, transposed: bool = False
) -> Resolution | None:
    """The resolution in a header, or None for the placeholders that writers put there."""
    if not (0 < x < math.inf and 0 < y < math.inf) or (unit is None and x == y):
        return None
    return Resolution(y, x, unit) if transposed else Resolution(x, y, unit)


def metric_resolution(x: float, y: float, *, transposed: bool = False) -> Resolution | None:
    """From pixels per metre, restoring the whole dpi that they were rounded from."""
    dpi_x, dpi_y = round(x * 0.0254), round(y * 0.0254)
    if abs(dpi_x / 0.0254 - x) < 1 and abs(dpi_y / 0.0254 - y) < 1:
        return stated_resolution(dpi_x, dpi_y, "inch", transposed=transposed)
    return stated_resolution(x / 100, y / 100, "cm", transposed=transposed)


@dataclass(frozen=True, slots=True)
class PageInfo:
    """One 2D plane, upright."""

    width: int
    height: int
    dtype: np.dtype
    samples: int = 1
    """1 grey, 2 grey and alpha, 3 RGB, 4 RGBA. An upper bound: a read may give fewer."""
    channel: int | None = None
    """The place on a fluorescence channel axis, if the file has one."""
    resolution: Resolution | None = None
    """Set only where a file's pages differ; otherwise see `Metadata.resolution`."""

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.samples * self.dtype.itemsize


@dataclass(frozen=True, slots=True)
class Series:
    """A run of pages that form one n-dimensional image."""

    axes: str = ""
    """A letter for each axis before Y and X, slowest first: T, Z, C, or Q where unknown."""
    shape: tuple[int, ...] = ()
    voxel_size: tuple[float | None, float | None, float | None] = (None, None, None)
    """Along X, Y and Z, in `unit`."""
    unit: str | None = None
    frame_interval: float | None = None
    time_unit: str | None = None
    name: str | None = None
    channel_names: tuple[str, ...] = ()

    @property
    def page_count(self) -> int:
        return math.prod(self.shape)

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def channel_of(self, page: int) -> int | None:
        if self.size("C") == 1:
            return None
        return page // math.prod(self.shape[self.axes.index("C") + 1 :]) % self.size("C")

    def single_channel(self) -> "Series":
        shape = tuple(size for axis, size in zip(self.axes, self.shape, strict=True) if axis != "C")
        return replace(self, axes=self.axes.replace("C", ""), shape=shape, channel_names=())


@dataclass(frozen=True, slots=True)
class Metadata:
    """What carries over from an image to its mask."""

    resolution: Resolution | None = None
    kind: Literal["imagej", "ome", "array"] | None = None
    """Who describes `series`; "array" is an n-dimensional .npy file or tifffile's TIFF of one."""
    series: tuple[Series, ...] = ()
    """In page order. Only OME files have more than one."""

    @property
    def is_scientific_stack(self) -> bool:
        return self.kind in ("imagej", "ome")

    def single_channel(self) -> "Metadata":
        """The metadata of one channel's pages."""
        return replace(self, series=tuple(series.single_channel() for series in self.series))


NO_METADATA = Metadata()
