"""What a file says about its pages, apart from their pixels."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuseg.method.values import Corners
from gpuseg.system.limits import LIMITS
from gpuseg.system.structs import frozen

TiffTag = tuple[int, int, tuple[Any, ...]]
"""A code, a field type and values."""
Fields = tuple[tuple[str, Any], ...]
"""Names with their values."""

MICROMETRE = "\N{MICRO SIGN}m"
DEFAULT_DPI = 300
_METRES = {
    "m": 1, "cm": 1e-2, "mm": 1e-3, "nm": 1e-9, "pm": 1e-12, "Å": 1e-10, "inch": 0.0254,
    "in": 0.0254, "microns": 1e-6,
    "um": 1e-6, "\N{MICRO SIGN}m": 1e-6, "\N{GREEK SMALL LETTER MU}m": 1e-6, "micron": 1e-6,
}  # fmt: skip
_SECONDS = {None: 1, "s": 1, "sec": 1, "ms": 1e-3, "msec": 1e-3, "min": 60, "h": 3600, "hr": 3600}


def convert_length(length: float | None, unit: str | None, wanted: str) -> float | None:
    """Convert a length to the `wanted` unit, or return None if it is missing or the units clash."""
    if not length or not math.isfinite(length):
        return None
    if unit == wanted:
        return abs(float(length))
    if unit not in _METRES or wanted not in _METRES:
        return None
    return float(f"{abs(length) * _METRES[unit] / _METRES[wanted]:.12g}")


@frozen(slots=True)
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
    """Return the resolution in a header, or None for the placeholders that writers put there."""
    if not (0 < x < math.inf and 0 < y < math.inf) or (unit is None and x == y):
        return None
    return Resolution(y, x, unit) if transposed else Resolution(x, y, unit)


def metric_resolution(x: float, y: float, *, transposed: bool = False) -> Resolution | None:
    """Make a resolution from pixels per metre, restoring any whole dpi that they came from."""
    dpi_x, dpi_y = round(x * 0.0254), round(y * 0.0254)
    if abs(dpi_x / 0.0254 - x) < 1 and abs(dpi_y / 0.0254 - y) < 1:
        return stated_resolution(dpi_x, dpi_y, "inch", transposed=transposed)
    return stated_resolution(x / 100, y / 100, "cm", transposed=transposed)


class Paper(NamedTuple):
    """A PDF page's size, and the place of its picture from the top left, all in points."""

    width: float
    height: float
    left: float
    top: float
    image_width: float
    image_height: float


@frozen(slots=True)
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
    no_data: np.generic | None = None
    """A pixel whose every colour has this value is declared to hold no measurement."""
    bar_rows: int = 0
    """The rows at the bottom that are declared to be an instrument's data bar."""
    paper: Paper | None = None
    full_size: tuple[int, int] | None = None
    """The width and height of its pyramid's first level, where outlines are to be given in that."""
    kept: str = ""
    """Why this page of a PDF has no scan that a mask could replace."""
    strip_rows: int = field(default=0, compare=False)
    """How many rows are decoded together, if the page can be read in parts."""
    is_tiled: bool = field(default=False, compare=False)

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.samples * self.dtype.itemsize

    @property
    def is_vast(self) -> bool:
        """Tell whether to read the page by rows even if it fits."""
        return self.is_tiled and self.strip_rows > 0 and self.nbytes > LIMITS.vast_bytes

    def in_channel(self, channel: int | None) -> "PageInfo":
        return self if channel == self.channel else replace(self, channel=channel)

    def has_tiled_mask(self, bits: int) -> bool:
        """Tell whether to tile its mask's TIFF. Bio-Formats scrambles rows of no whole bytes."""
        return self.is_vast and self.width * bits % 8 == 0


@frozen(slots=True)
class Series:
    """A run of pages that form one n-dimensional image."""

    axes: str = ""
    """A letter for each axis before Y and X, slowest first: T, Z, C, or Q where unknown."""
    shape: tuple[int, ...] = ()
    voxel_size: tuple[float | None, float | None, float | None] = (None, None, None)
    """Along X, Y and Z, each in its own of `units`; see `convert_length`."""
    units: tuple[str | None, str | None, str | None] = (None, None, None)
    frame_interval: float | None = None
    time_unit: str | None = None
    name: str | None = None
    channel_names: tuple[str, ...] = ()
    origin: tuple[tuple[str, str], ...] = ()
    """ImageJ's fields for where coordinates start, and which way Y runs."""
    placement: Fields = ()
    """NIfTI's fields for where the voxels lie. From DICOM, only the affine's rows, in mm."""
    translation: Fields = ()
    """OME-Zarr's place of the first voxel: by an axis's letter, in steps along that axis."""
    corners: Corners = ()

    @property
    def page_count(self) -> int:
        return math.prod(self.shape)

    @property
    def seconds(self) -> float | None:
        """Return the time between frames, if it is known."""
        return (self.frame_interval or 0) * _SECONDS.get(self.time_unit, 0) or None

    def size(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def channel_of(self, page: int) -> int | None:
        if self.size("C") == 1:
            return None
        return page // math.prod(self.shape[self.axes.index("C") + 1 :]) % self.size("C")

    def with_channels(self, pages: Sequence[PageInfo]) -> list[PageInfo]:
        """Return the series' pages, each with its place on the channel axis."""
        made: dict[object, PageInfo] = {}  # Thousands of pages may be one object.
        keys = ((id(page), self.channel_of(index)) for index, page in enumerate(pages))
        return [
            made.get(key) or made.setdefault(key, page.in_channel(key[1]))
            for page, key in zip(pages, keys, strict=True)
        ]

    def single_channel(self, channel: int) -> "Series":
        shape = tuple(size for axis, size in zip(self.axes, self.shape, strict=True) if axis != "C")
        names = self.channel_names[channel : channel + 1]
        return replace(self, axes=self.axes.replace("C", ""), shape=shape, channel_names=names)

    def unplaced(self) -> "Series":
        return replace(self, origin=(), placement=(), translation=(), corners=())

    def along(self, sizes: Iterable[tuple[str, int]]) -> "Series":
        """Return the series with these axes and lengths, but for those of length 1."""
        kept = [(axis, size) for axis, size in sizes if size > 1]
        axes, shape = "".join(axis for axis, _ in kept), tuple(size for _, size in kept)
        return replace(self, axes=axes, shape=shape)

    def with_guessed_axes(self, guesses: str) -> "Series":
        """Name the unknown axes, fastest first, with those of `guesses` that the series lacks."""
        axes = self.axes[::-1]
        for guess in guesses:
            if guess not in axes:
                axes = axes.replace("Q", guess, 1)
        return replace(self, axes=axes[::-1])

    def with_known_axes(self) -> "Series":
        """Return the series along T, Z and C alone, for formats that have no other axes."""
        series = self.with_guessed_axes("ZTC")
        if set(series.axes) <= set("TZC"):
            return series
        return replace(series, axes="T", shape=(series.page_count,), channel_names=())


def plain_series(page_count: int) -> Series:
    """Return the series for pages that nothing describes: they lie along one unknown axis."""
    return Series("Q", (page_count,)) if page_count > 1 else Series()


def page_starts(all_series: Sequence[Series]) -> list[int]:
    """Return the index of each series' first page, and then the number of all pages."""
    return [0, *itertools.accumulate(series.page_count for series in all_series)]


def kind_for(all_series: Sequence[Series]) -> Literal["imagej", "ome", "array"]:
    """Choose the simplest kind of description that can hold these axes and sizes."""
    if not any(any(series.voxel_size) for series in all_series):
        return "array"
    if len(all_series) == 1 and re.fullmatch("T?Z?C?", all_series[0].axes):
        return "imagej"
    return "ome"


class SlicePlace(NamedTuple):
    """Where a DICOM slice belongs. Only its geometry is ever written."""

    group: tuple[Any, ...]
    """The same for the slices of one volume. Groups sort by their series' numbers."""
    kind: str
    """Its image type and echo."""
    spacing: tuple[float, float]
    """Across and down, in mm; 0 if unknown."""
    sides: tuple[float, ...]
    """The directions of a row and of a column. Like `corner`, it is empty if either is unknown."""
    corner: tuple[float, ...]
    number: int
    uid: str


@frozen(slots=True)
class Metadata:
    """What carries over from an image to its mask."""

    resolution: Resolution | None = None
    kind: Literal["imagej", "ome", "array"] | None = None
    """Who describes `series`; "array" is an n-dimensional .npy file or tifffile's TIFF of one."""
    series: tuple[Series, ...] = ()
    """In page order."""
    geo_tags: tuple[TiffTag, ...] = ()
    """A GeoTIFF's place on the earth."""
    place: SlicePlace | None = None
    has_text: bool = False
    """A PDF has text that can be searched, which no mask keeps."""
    original: Any = None
    """The open PDF, if masks are to replace the scans within it."""

    @property
    def is_scientific_stack(self) -> bool:
        return self.kind in ("imagej", "ome")

    def series_for(self, page_count: int) -> tuple[Series, ...]:
        """Return the series if they describe so many pages, or else one along an unknown axis."""
        is_whole = sum(series.page_count for series in self.series) == page_count
        return self.series if is_whole else (plain_series(page_count),)

    def only_series(self, page_count: int) -> Series:
        """Return these pages as one series, for formats that hold no more."""
        first, *others = self.series_for(page_count)
        return plain_series(page_count) if others else first

    def voxel_resolution(self) -> Resolution | None:
        """Return the first series' pixel size as a resolution, for formats that hold only that."""
        for series in self.series[:1]:
            x, y, _ = map(convert_length, series.voxel_size, series.units, ["cm"] * 3)
            if x and y:
                return Resolution(1 / x, 1 / y, "cm")
        return None

    def without_needless_names(self) -> "Metadata":
        """Drop the series' names unless they tell them apart, since one may be a patient's."""
        if not self.series or len({series.name for series in self.series}) > 1:
            return self
        return replace(self, series=tuple(replace(series, name=None) for series in self.series))

    def single_channel(self, channel: int) -> "Metadata":
        """Return the metadata of one channel's pages, without any series that lack the channel."""
        having = [series for series in self.series if series.size("C") > channel] or self.series
        return replace(self, series=tuple(series.single_channel(channel) for series in having))


NO_METADATA = Metadata()
