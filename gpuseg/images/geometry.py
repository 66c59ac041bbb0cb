"""Where a file's pages lie in space: their pixel size, other channels and volumes."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import replace

from gpuseg.images.metadata import (
    MICROMETRE,
    Resolution,
    Series,
    convert_length,
    page_starts,
    plain_series,
)
from gpuseg.images.reader import ImageFile
from gpuseg.method.values import NO_UNIT, UNITS, PixelSize

_PLACEHOLDER_DPI = 1, 72, 96  # Programs write these when they know nothing.
_NO_CALIBRATION = "pixel", "pixels", "px"
_OME_UNITS = {"um": MICROMETRE, "inch": "in", NO_UNIT: "reference frame"}


class Geometry:
    def __init__(self, image: ImageFile) -> None:
        self._image, self._series = image, _all_series(image)
        self._firsts = page_starts(self._series)

    def _number_of(self, index: int) -> int:
        return bisect.bisect(self._firsts, index) - 1

    def _series_of(self, index: int) -> Series:
        return self._series[self._number_of(index)]

    def _line(self, index: int, axis: str) -> range:
        """Return the pages that differ from this one only along the last axis of that name."""
        series = self._series[number := self._number_of(index)]
        if (place := series.axes.rfind(axis)) < 0:
            return range(index, index + 1)
        step, length = math.prod(series.shape[place + 1 :]), series.shape[place]
        first = index - (index - self._firsts[number]) // step % length * step
        return range(first, first + length * step, step)

    def channels(self, index: int) -> range:
        return self._line(index, "C")

    def volumes(self, indices: Sequence[int]) -> list[range]:
        """Return the volumes that hold these pages. Without a Z axis, an unknown one stands in."""
        axes = ("Z" if "Z" in self._series_of(index).axes else "Q" for index in indices)
        return list(dict.fromkeys(map(self._line, indices, axes)))

    def z_stacks(self, indices: Sequence[int]) -> list[range]:
        """Return these pages, together where the file says that they lie along Z."""
        axis = "none" if self._image.has_guessed_axes else "Z"
        return list(dict.fromkeys(self._line(index, axis) for index in indices))

    def series_number(self, index: int) -> int | None:
        """Return the number of the page's series, or None if the file has only one."""
        return self._number_of(index) if len(self._series) > 1 else None

    def series_name(self, index: int) -> str | None:
        return self._series_of(index).name

    def position(self, index: int, axis: str) -> int | None:
        """Return how far along this axis the page lies, or None if it has no such axis."""
        line = self._line(index, axis)
        return line.index(index) if len(line) > 1 else None

    def channel_names(self, index: int) -> Sequence[str]:
        """Return a name for each of `channels`, which is "" where the file gives none."""
        names, count = self._series_of(index).channel_names, len(self.channels(index))
        return names if len(names) == count else ("",) * count

    def channel_name(self, index: int) -> str:
        return self.channel_names(index)[self.channels(index).index(index)]

    def pixel_size(self, index: int) -> PixelSize | None:
        series, image = self._series_of(index), self._image
        if (unit := series.units[0]) and unit.casefold() not in _NO_CALIBRATION:
            x, y, z = map(convert_length, series.voxel_size, series.units, [unit] * 3)
            if x and y:
                return PixelSize(x, y, z, UNITS.get(unit.casefold(), unit), series.corners)
        x, y, z = series.voxel_size
        if x and y and z and not any(series.units):
            return PixelSize(x, y, z, "")
        found = image.pages[index].resolution or image.metadata.resolution
        if not (found and found.unit):
            return None
        dpi = found.per_metre()[0] * 0.0254
        if round(dpi) in _PLACEHOLDER_DPI or found.x == 1:
            return None
        return PixelSize(1 / found.x, 1 / found.y, None, found.unit)


def _all_series(image: ImageFile) -> Sequence[Series]:
    """Return the file's series. Undescribed pages, or ones appended singly, lie along one axis."""
    series, count = image.metadata.series, len(image.pages)
    is_loose = image.metadata.kind != "ome" and len(series) == count > 1
    return [plain_series(count)] if is_loose else image.metadata.series_for(count)


def calibrate(image: ImageFile, size: PixelSize, for_imagej: bool) -> None:
    """Set the pixel size of an image, and so of its mask. Its z step stays, if none is given.

    Only ImageJ's description and OME's hold a z step, or any unit but cm and inch.
    """
    x, y = (convert_length(side, size.unit, "cm") for side in size[:2])
    resolution = Resolution(1 / x, 1 / y, "cm") if x and y else None
    if size.unit == "inch":
        resolution = Resolution(float(f"{1 / size.x:.12g}"), float(f"{1 / size.y:.12g}"))
    if any(page.resolution for page in image.pages):
        image.pages = [replace(page, resolution=None, paper=None) for page in image.pages]
    metadata = image.metadata = replace(image.metadata, resolution=resolution)
    if not (for_imagej or metadata.is_scientific_stack or size.unit == NO_UNIT):
        return
    unit = size.unit if metadata.kind != "ome" else _OME_UNITS.get(size.unit, size.unit)
    series = [
        replace(
            each,
            voxel_size=(size.x, size.y, size.z or each.voxel_size[2]),
            units=(unit, unit, unit if size.z or not each.voxel_size[2] else each.units[2]),
        )
        for each in _all_series(image)
    ]
    kind = metadata.kind
    if for_imagej and not metadata.is_scientific_stack and len(series) == 1:
        guessed = series[0].with_guessed_axes("ZT")
        is_one_size = len({(page.width, page.height) for page in image.pages}) == 1
        if is_one_size and "Q" not in guessed.axes:
            image.has_guessed_axes = "Z" not in series[0].axes and not size.z
            kind, series = "imagej", [guessed]
    image.metadata = replace(metadata, kind=kind, series=tuple(series))
