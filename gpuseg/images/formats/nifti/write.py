"""NIfTI masks, which lie where their inputs do. nibabel makes the header."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import nibabel
import numpy as np

from gpuseg.errors import OutputError
from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.metadata import Metadata, PageInfo, Series, convert_length
from gpuseg.images.positions import placed
from gpuseg.system.spooled import SpooledPages

_AXES = "CTZ"  # As NIfTI stores them, the slowest first.
_LONGEST_SIDE = 32767  # Of NIfTI-1.
_STRIP_BYTES = 1 << 20
_GZIP = 16 + zlib.MAX_WBITS
_LARGE_UNITS = "m", "cm", "mm", "inch", "in"


class NiftiEncoder(Encoder):
    """Gzips the file, if `compression` is "deflate"."""

    def __init__(
        self, file: BinaryIO, metadata: Metadata, pages: Sequence[PageInfo], compression: str | None
    ) -> None:
        super().__init__(file, metadata, pages, compression)
        self._series = series = _only_series(metadata, pages)
        stored = [series.axes.index(axis) for axis in _AXES if axis in series.axes]
        self._order = np.arange(len(pages)).reshape(series.shape).transpose(stored).ravel().tolist()
        self._written, self._early = 0, SpooledPages()
        self._gzip = zlib.compressobj(1, wbits=_GZIP) if compression == "deflate" else None

    def write(self, index: int, mask: Mask) -> None:
        if index == 0:
            self._put(self._header(np.dtype(f"<u{mask.sample_bytes}")))
        if index != self._order[self._written]:
            self._early.put(index, mask.rows[:])
            return
        self._put_page(mask)
        while self._written < len(self._order) and self._order[self._written] in self._early:
            self._put_page(replace(mask, rows=self._early.get(self._order[self._written])))

    def _put_page(self, mask: Mask) -> None:
        for data in mask.as_bytes(_STRIP_BYTES):
            self._put(data)
        self._written += 1

    def _put(self, data: bytes | memoryview) -> None:
        self.file.write(self._gzip.compress(data) if self._gzip else data)

    def finish(self) -> None:
        if self._gzip:
            self.file.write(self._gzip.flush())

    def release(self) -> None:
        self._early.close()

    def _header(self, dtype: np.dtype) -> bytes:
        series, page, fields = self._series, self.pages[0], dict(self._series.placement)
        shape = [page.width, page.height, *map(series.size, _AXES[::-1])]
        least = fields.pop("dimensions", 3 if fields else 2)
        while len(shape) > least and shape[-1] == 1:
            shape.pop()
        kind = nibabel.Nifti2Header if max(shape) > _LONGEST_SIDE else nibabel.Nifti1Header
        header: Any = kind(endianness="<")
        header.set_data_shape(shape)
        header.set_data_dtype(dtype)
        if dtype.itemsize > 1:
            header.set_intent("label")
        if "pixdim" in fields:
            for name, value in fields.items():
                header[name] = value
        elif fields:
            _place(header, np.array([*fields.values(), (0, 0, 0, 1)]), "mm", "scanner", series)
        else:
            _place(header, *self._plain_affine(), "aligned", series)
        # The tag lies before the voxels, where a program that saves the file again drops it.
        tag = bytes(4) + self.software + bytes(16 - len(self.software) % 16)
        header["vox_offset"] = len(header.binaryblock) + len(tag)
        return header.binaryblock + tag

    def _plain_affine(self) -> tuple[np.ndarray, str]:
        """Return an affine and its unit. There is one unit for all axes, so it needs all steps."""
        series, resolution = self._series, self.resolution(0)
        sizes, units = list(series.voxel_size), list(series.units)
        if not sizes[0] and resolution and resolution.unit:
            sizes[:2], units[:2] = (1 / resolution.x, 1 / resolution.y), [resolution.unit] * 2
        unit = "mm" if units[0] in _LARGE_UNITS else "micron"
        steps = [convert_length(*own, unit) for own in zip(sizes, units, strict=True)]
        if "Z" not in series.axes:
            steps[2] = steps[2] or steps[0]
        if not all(steps):
            steps, unit = sizes if all(sizes) and len(set(units)) == 1 else [1, 1, 1], "unknown"
        affine = np.diag(np.array([*steps, 1], float))
        affine[:3, 3] = affine[:3, :3] @ [dict(series.translation).get(axis, 0) for axis in "XYZ"]
        return affine, unit


def _place(header: Any, affine: np.ndarray, unit: str, code: str, series: Series) -> None:
    header.set_sform(affine, code)
    header.set_qform(affine, code)  # It sets the voxel size too.
    if not np.allclose(header.get_qform(), affine, atol=1e-3 * abs(affine[:3, :3]).max()):
        header["qform_code"] = 0  # Only the sform holds a tilt.
    seconds = series.seconds if "T" in series.axes else None
    header["pixdim"][4] = seconds or 1
    header.set_xyzt_units(unit, "sec" if seconds else None)


def _only_series(metadata: Metadata, pages: Sequence[PageInfo]) -> Series:
    """Return the pages as one series along known axes, or raise if NIfTI cannot hold them."""
    listed = metadata.series
    if len(listed) > 1 and metadata.kind == "ome":
        raise OutputError(f"NIfTI cannot hold its {len(listed)} series; pick one with --series")
    if len({(page.width, page.height) for page in pages}) > 1:
        raise OutputError("pages of different sizes do not form one NIfTI volume; use tif")
    series = metadata.only_series(len(pages)).with_known_axes()
    if series.corners and not series.placement:
        raise OutputError("its slices are unevenly spaced, which NIfTI cannot hold; use tif")
    if len(pages) == 1 and metadata.place and metadata.place.corner:
        return placed(series, [metadata.place])[0]
    return series
