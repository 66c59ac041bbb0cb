"""MRC and CCP4 maps. mrcfile reads the header; sections stay as stored, and come one by one."""

import warnings
from typing import Any

import numpy as np
from mrcfile import utils
from mrcfile.mrcinterpreter import MrcInterpreter

from gpuseg.images.metadata import PageInfo, Series
from gpuseg.images.scenes import Place, Scene, SceneDecoder, calibration
from gpuseg.images.source import cut_off

warnings.filterwarnings("ignore", module="mrcfile")

_IMOD_STAMP, _IMOD_SIGNED = 1146047817, 1
_FOUR_BITS = 101  # A mode: two values in a byte, the first in its low half.
_SIGNED_VERSIONS = range(20140, 21000)  # Each is a year and a digit.


class _Header(MrcInterpreter):
    def flush(self) -> None:
        """Do nothing, since mrcfile would otherwise write the header back as it closes."""


class MrcDecoder(SceneDecoder):
    format_name = "MRC"

    def find_scenes(self) -> list[Scene]:
        self._file = self.source.unzipped()
        self.is_sequential = self.source.is_gzipped
        # Permissive, since older programs wrote no signature.
        header = _Header(self._file, permissive=True, header_only=True).header
        self._start, self._stored = header.nbytes + int(header.nsymbt), _stored_dtype(header)
        width, height, count = int(header.nx), int(header.ny), int(header.nz)
        self._is_packed = header.mode == _FOUR_BITS
        self._row_items = (width + 1) // 2 if self._is_packed else width
        end = self._start + self._row_items * height * count * self._stored.itemsize
        if min(width, height, count) < 1 or header.nsymbt < 0:
            raise ValueError("its header gives no size")
        if not self.source.is_gzipped:
            self.source.require(end)
        axes, self._stack_shape = "Z", (count,)
        if utils.spacegroup_is_volume_stack(header.ispg):
            axes, self._stack_shape = "TZ", utils.data_shape_from_header(header)[:2]
        series = Series(axes, self._stack_shape, **calibration(_steps(header), "Å"))
        return [Scene(series, PageInfo(width, height, self._stored))]

    def read_page(self, stored: Any, place: Place, rows: range, room: np.ndarray) -> np.ndarray:
        section, shape = (
            int(np.ravel_multi_index(place, self._stack_shape)),
            (len(rows), self._row_items),
        )
        is_ready = (room.shape, room.dtype) == (shape, self._stored) and not self._is_packed
        pixels = room if is_ready else np.empty(shape, self._stored)
        self._file.seek(self._start + section * pixels.nbytes)
        if self._file.readinto(pixels.reshape(-1).view(np.uint8)) < pixels.nbytes:
            raise cut_off()
        if self._is_packed:
            return np.dstack([pixels & 15, pixels >> 4]).reshape(len(rows), -1)[:, : room.shape[1]]
        return pixels

    def close(self) -> None:
        self._file.close()
        super().close()


def _stored_dtype(header: Any) -> np.dtype:
    """Return the sample type. Bytes were unsigned before the standard of 2014."""
    if header.mode == _FOUR_BITS:
        return np.dtype(np.uint8)
    dtype = utils.data_dtype_from_header(header)
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, 152)
    if stamp == _IMOD_STAMP:
        is_signed = flags & _IMOD_SIGNED
    elif header.dmin <= header.dmax and (header.dmin < 0 or header.dmax > 127):
        is_signed = header.dmax <= 127
    else:
        is_signed = int(header.nversion) in _SIGNED_VERSIONS
    return np.dtype(np.uint8) if dtype == np.int8 and not is_signed else dtype


def _steps(header: Any) -> list[Any]:
    """Return the steps along columns, rows and sections, which a crystal's map may permute."""
    cell = zip(header.cella.item(), (header.mx, header.my, header.mz), strict=True)
    steps = [np.float32(side / count) if count else None for side, count in cell]
    order = [int(axis) - 1 for axis in (header.mapc, header.mapr, header.maps)]
    return [steps[axis] for axis in order] if sorted(order) == [0, 1, 2] else steps
