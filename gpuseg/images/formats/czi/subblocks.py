"""A CZI's subblocks in one form, from either generation of czifile.

Python 3.11 gets only czifile 2019, which has other names, and predates Zstandard in CZI.
"""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import czifile
import imagecodecs
import numpy as np

from gpuseg.errors import InputError

logging.getLogger("czifile").addHandler(logging.NullHandler())
warnings.filterwarnings("ignore", module="czifile")

_RAW, _JPEG, _JPEG_XR, _ZSTD, _ZSTD_WITH_HEADER = 0, 1, 4, 5, 6


class Subblock(NamedTuple):
    scene: int
    tile: int  # Where tiles overlap, the higher number is on top.
    start: dict[str, int]
    size: dict[str, int]  # In pixels of the full size.
    stored: dict[str, int]
    dtype: np.dtype
    samples: int
    offset: int
    fetch: Callable[[], Any]  # Only this uses the file.
    decode: Callable[[Any], np.ndarray]  # Gives the axes of `stored`, and then the samples.


def list_subblocks(file: Any) -> list[Subblock]:
    if file.header.file_part or any(entry.file_part for entry in file.subblock_directory):
        raise InputError("a CZI in several files is not supported; save it as one in ZEN")
    convert = _old_subblock if czifile.__version__ < "2026" else partial(_subblock, file)
    return [*map(convert, file.subblock_directory)]


def _subblock(file: Any, entry: Any) -> Subblock:
    return Subblock(
        max(entry.scene_index, 0),
        entry.mosaic_index,
        *_by_axis(entry, entry.dims[:-1]),
        entry.dtype,
        entry.shape[-1],
        entry.file_position,
        lambda: entry.read_segment_data(file).data(),
        np.asarray,
    )


def _old_subblock(entry: Any) -> Subblock:
    start, size, stored = _by_axis(entry, entry.axes[:-1])
    scene, _, _ = (axes.pop("S", 0) for axes in (start, size, stored))
    dtype, samples = np.dtype(entry.dtype).base, entry.shape[-1]
    return Subblock(
        scene,
        entry.mosaic_index or 0,
        start,
        size,
        stored,
        dtype,
        samples,
        entry.file_position,
        lambda: entry.data_segment().data(raw=True),
        partial(_old_pixels, entry.compression, dtype, (*stored.values(), samples)),
    )


def _by_axis(entry: Any, axes: Any) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    rows = entry.start, entry.shape, entry.stored_shape
    start, size, stored = (dict(zip(axes, row, strict=False)) for row in rows)
    return start, size, stored


def _old_pixels(compression: int, dtype: np.dtype, shape: tuple[int, ...], data: Any) -> np.ndarray:
    count = int(np.prod(shape))
    if compression in (_JPEG, _JPEG_XR) and len(data) != count * dtype.itemsize:
        decode = imagecodecs.jpeg8_decode if compression == _JPEG else imagecodecs.jpegxr_decode
        return decode(data).reshape(shape)
    if compression in (_ZSTD, _ZSTD_WITH_HEADER):
        header = data[: data[0]] if compression == _ZSTD_WITH_HEADER else b""
        data = imagecodecs.zstd_decode(data[len(header) :], out=count * dtype.itemsize)
        if header[1:] == b"\1\1":  # All low bytes come first, and then all high ones.
            lows, highs = np.frombuffer(data, np.uint8).reshape(2, -1)
            data = (np.left_shift(highs, 8, dtype=np.uint16) | lows).astype("<u2", copy=False)
    elif compression not in (_RAW, _JPEG, _JPEG_XR):
        raise InputError(f"CZI compression {compression} needs czifile 2026, and so Python 3.12")
    pixels = np.frombuffer(data, dtype, count).reshape(shape)
    return pixels[..., 2::-1] if shape[-1] > 1 else pixels  # Blue comes first.
