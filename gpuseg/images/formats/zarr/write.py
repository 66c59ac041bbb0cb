"""OME-Zarr masks, in version 0.4, which the most viewers read. A large one is a pyramid."""

import math
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import zarr

from gpuseg.errors import OutputError
from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.formats.tiff.descriptions import describe_ome
from gpuseg.images.formats.zarr.ngff import CREATOR_FIELDS, UNITS
from gpuseg.images.formats.zarr.pyramid import Pyramid
from gpuseg.images.metadata import (
    MICROMETRE,
    Metadata,
    PageInfo,
    Series,
    convert_length,
)

_CHUNK = 1024
_LARGEST_TOP_LEVEL = 2048
_COMPRESSOR = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 0}
_UNIT_NAMES = {unit: name for name, unit in UNITS.items()}
_TYPES = {"T": "time", "C": "channel"}


class ZarrEncoder(Encoder):
    """Writes into `file`, an empty folder's path. Several series get bioformats2raw's layout."""

    def __init__(
        self, file: Any, metadata: Metadata, pages: Sequence[PageInfo], compression: str | None
    ) -> None:
        super().__init__(file, metadata, pages, compression)
        self._folder, self._series = os.fspath(file), _series_of(metadata, pages)
        self._begun = self._first = self._end = 0
        self._lock, self._is_released = threading.Lock(), False

    def write(self, index: int, mask: Mask) -> None:
        dtype = np.dtype(f"<u{mask.sample_bytes}")
        if index == self._end:
            with self._lock:
                self._begin_series(index, dtype)
        series = self._series[self._begun - 1]
        position = np.unravel_index(index - self._first, series.shape)
        at = dict(zip(series.axes, position, strict=True))
        place = tuple(int(at[axis]) for axis in "TCZ" if axis in at)
        with self._lock:
            self._check_wanted()
            Pyramid(self._folder, self._levels, place).store(self._bands(mask, dtype))

    def _bands(self, mask: Mask, dtype: np.dtype) -> Iterator[np.ndarray]:
        for band in mask.strips(_CHUNK * mask.rows.shape[1]):
            self._check_wanted()
            yield band.view(dtype)

    def _check_wanted(self) -> None:
        if self._is_released:
            raise OutputError("abandoned")

    def release(self) -> None:
        """Stop writing, and wait for chunks under way, which would bring back a removed folder."""
        self._is_released = True
        with self._lock:
            pass

    def _begin_series(self, index: int, dtype: np.dtype) -> None:
        series, page = self._series[self._begun], self.pages[index]
        if not index:
            self._root = self._create_root(dtype)
        group = self._root.create_group(str(self._begun)) if len(self._series) > 1 else self._root
        axes = [axis for axis in "TCZ" if axis in series.axes]
        count = 1 + max(0, math.ceil(math.log2(max(page.width, page.height) / _LARGEST_TOP_LEVEL)))
        self._levels = []
        for level in range(count):
            size = [-(-side >> level) for side in (page.height, page.width)]
            array = group.create_array(
                str(level),
                shape=(*map(series.size, axes), *size),
                chunks=(*[1] * len(axes), *(min(side, _CHUNK) for side in size)),
                dtype=dtype,
                fill_value=0,
                compressors=_COMPRESSOR,
                chunk_key_encoding={"name": "v2", "separator": "/"},
            )
            self._levels.append(array)
        group.attrs.update(_description(series, [*axes, "Y", "X"], count, dtype))
        self._begun, self._first, self._end = self._begun + 1, index, index + series.page_count

    def _create_root(self, dtype: np.dtype) -> Any:
        store = zarr.storage.LocalStore(self._folder)
        creator = zip(CREATOR_FIELDS, self.software.decode().split(), strict=False)
        fields: dict[str, Any] = {"_creator": dict(creator)}
        if len(self._series) == 1:
            return zarr.create_group(store, zarr_format=2, attributes=fields)
        root = zarr.create_group(
            store, zarr_format=2, attributes=fields | {"bioformats2raw.layout": 3}
        )
        root.create_group("OME", attributes={"series": [*map(str, range(len(self._series)))]})
        with open(os.path.join(self._folder, "OME", "METADATA.ome.xml"), "wb") as file:
            file.write(describe_ome(self._series, self.pages, 8 * dtype.itemsize, in_tiff=False))
        return root


def _series_of(metadata: Metadata, pages: Sequence[PageInfo]) -> list[Series]:
    """Group pages into series of one size, with only T, Z and C, and resolution as voxel size."""
    all_series, first = [], 0
    for series in metadata.series_for(len(pages)):
        own = pages[first : first + series.page_count]
        first += series.page_count
        if len({(page.width, page.height, page.resolution) for page in own}) > 1:
            all_series += [_calibrated(Series(), page, metadata) for page in own]
        else:
            all_series.append(_calibrated(series.with_known_axes(), own[0], metadata))
    return all_series


def _calibrated(series: Series, page: PageInfo, metadata: Metadata) -> Series:
    resolution = page.resolution or metadata.resolution
    if series.voxel_size[0] or not (resolution and resolution.unit):
        return series
    x, y = (float(f"{1e6 / per_metre:.12g}") for per_metre in resolution.per_metre())
    units = MICROMETRE, MICROMETRE, series.units[2]
    return replace(series, voxel_size=(x, y, series.voxel_size[2]), units=units)


def _step(series: Series, axis: str) -> tuple[float, str | None]:
    if axis == "T" and series.seconds:
        return series.seconds, "second"
    if axis not in "XYZ" or not (size := series.voxel_size["XYZ".index(axis)]):
        return 1, None
    if (unit := series.units["XYZ".index(axis)]) in _UNIT_NAMES:
        return size, _UNIT_NAMES[unit]
    converted = convert_length(size, unit, MICROMETRE)
    return (converted, "micrometer") if converted else (size, None)


def _description(series: Series, axes: list[str], levels: int, dtype: np.dtype) -> dict[str, Any]:
    steps = {axis: _step(series, axis) for axis in axes}
    offsets = dict(series.translation)
    start = [float(f"{offsets.get(axis, 0) * steps[axis][0]:.12g}") for axis in axes]

    def dataset(level: int) -> dict[str, Any]:
        scale = [float(steps[axis][0]) * (2**level if axis in "YX" else 1) for axis in axes]
        changes = [{"type": "scale", "scale": scale}]
        if any(start):  # Every level's first pixel is that of the full size.
            changes.append({"type": "translation", "translation": start})
        return {"path": str(level), "coordinateTransformations": changes}

    multiscale = {
        "version": "0.4",
        "name": series.name or "mask",
        "type": "nearest",
        "axes": [
            {"name": axis.lower(), "type": _TYPES.get(axis, "space")}
            | ({"unit": unit} if unit else {})
            for axis, (_, unit) in steps.items()
        ],
        "datasets": [*map(dataset, range(levels))],
    }
    fields: dict[str, Any] = {"multiscales": [multiscale]}
    if dtype.itemsize > 1:
        fields["image-label"] = {"version": "0.4"}
    if not series.channel_names:
        return fields
    window = {"min": 0, "max": np.iinfo(dtype).max, "start": 0, "end": 255}
    channels = [
        {"label": name, "color": "FFFFFF", "window": window} for name in series.channel_names
    ]
    return fields | {"omero": {"channels": channels}}
