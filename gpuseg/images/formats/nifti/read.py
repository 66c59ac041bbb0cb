"""NIfTI-1 and NIfTI-2, through nibabel. Voxels stay as stored: i across, j down, k the pages."""

import logging
import math
import warnings
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from gpuseg.errors import InputError
from gpuseg.images.metadata import MICROMETRE, PageInfo, Series
from gpuseg.images.scenes import Place, Scene, SceneDecoder, calibration, length, rescaled_dtype

logging.getLogger("nibabel.global").setLevel(logging.CRITICAL + 1)  # It has a handler of its own.
warnings.filterwarnings("ignore", module="nibabel")

_UNITS = {1: "m", 2: "mm", 3: MICROMETRE}
_PLACEMENT = """
    pixdim xyzt_units toffset qform_code quatern_b quatern_c quatern_d qoffset_x qoffset_y qoffset_z
    sform_code srow_x srow_y srow_z
"""
_HEAD_BYTES = 640
_SECONDS = {8: 1, 16: 1e-3, 24: 1e-6}


class NiftiDecoder(SceneDecoder):
    format_name = "NIfTI"

    def find_scenes(self) -> list[Scene]:
        self._file = file = self.source.unzipped()
        self.is_sequential = self.source.is_gzipped
        head = file.read(_HEAD_BYTES)
        if b"ni1\0" in head[344:348] or head[4:8] == b"ni2\0":
            raise InputError("a NIfTI header with a separate .img is not supported; save a .nii")
        file.seek(0)
        kind = nibabel.Nifti2Image if head[4:8] == b"n+2\0" else nibabel.Nifti1Image
        image = kind.from_file_map({"image": nibabel.FileHolder(fileobj=file)}, mmap=False)
        self._voxels = voxels = image.dataobj
        width, height, *outer = voxels.shape
        if not self.source.is_gzipped:
            self.source.require(voxels.offset + math.prod(voxels.shape) * voxels.dtype.itemsize)
        units, steps = int(image.header["xyzt_units"]), image.header["pixdim"]
        tag = head[kind.header_class.single_vox_offset : voxels.offset]
        self.software = tag.partition(b"\0")[0]
        sizes, unit = [*steps[1:3], steps[3] if outer else 0], _UNITS.get(units & 7)
        if not unit and len(set(steps[1:4])) == 1:  # A default, which says nothing.
            sizes = [0, 0, 0]
        placement = [(name, image.header[name].tolist()) for name in _PLACEMENT.split()]
        series = Series(
            "ZTCPP"[: len(outer)][::-1],
            tuple(outer[::-1]),
            **calibration(sizes, unit),
            placement=(*placement, ("dimensions", len(voxels.shape))),
            frame_interval=length(steps[4], _SECONDS.get(units & 56, 0)) if outer[1:] else None,
        )
        samples = len(voxels.dtype.names or "L")
        return [Scene(series, PageInfo(width, height, self._dtype(), samples))]

    def close(self) -> None:
        self._file.close()
        super().close()

    def _dtype(self) -> np.dtype:
        stored, rescaling = self._voxels.dtype, (self._voxels.slope, self._voxels.inter)
        if stored.names:
            return stored[0]
        if rescaling == (1, 0) or stored.kind not in "iu":
            return stored
        return rescaled_dtype(np.iinfo(stored).min, np.iinfo(stored).max, [rescaling])

    def read_page(self, stored: Any, place: Place, rows: range, room: np.ndarray) -> np.ndarray:
        pixels = self._voxels[:, :, *place[::-1]].T
        return structured_to_unstructured(pixels) if pixels.dtype.names else pixels
