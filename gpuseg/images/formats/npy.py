"""Reads NumPy's .npy files, a plane at a time. Nothing in them is unpickled.

NumPy reads the header. Its memory map would count as memory, and crash on a file that shrinks.
"""

import io
import math

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import (
    Decoder,
    Request,
    pixel_shape,
    read_interleaved,
    read_raw,
    working_dtype,
)
from gpuseg.images.metadata import Metadata, Series
from gpuseg.system.limits import LIMITS


class NpyDecoder(Decoder):
    format_name = ".npy file"

    def read_header(self) -> None:
        source = self.source
        length_bytes = 2 if source.read(6, 1) == b"\x01" else 4
        length = int.from_bytes(source.read(8, length_bytes), "little")
        header = source.read(8 + length_bytes, min(length, 1 << 16))
        self._start = 8 + length_bytes + length
        self.software = header.partition(b"#")[2].strip()
        shape, self._is_fortran, self._stored = np.lib.format.read_array_header_2_0(
            io.BytesIO(len(header).to_bytes(4, "little") + header)
        )
        if self._stored.kind not in "biuf" or self._stored.itemsize > 8:
            raise InputError(
                "the array holds objects, records, text or complex numbers; "
                "save it as integers, floats or booleans"
            )
        if len(shape) < 2 or min(shape) < 1:
            raise InputError(f"an array of shape {shape} is not an image")

        # So short a last axis holds channels, as in a batch for machine learning or a video.
        samples = 1
        if len(shape) > 2 and shape[-1] in (1, 3, 4):
            shape, samples = shape[:-1], shape[-1]
            self.plane_axes = "YXS"
        height, width = shape[-2:]
        self._stack_shape, self._shape = shape[:-2], pixel_shape(height, width, samples)
        dtype, strip_rows = working_dtype(self._stored), int(not self._is_fortran)
        page = self.admit(width, height, dtype, samples, strip_rows=strip_rows)
        end = self._start + math.prod(shape) * samples * self._stored.itemsize
        source.require(end)
        self.refuse_more_images(end)
        self.pages = (page,) * math.prod(self._stack_shape)
        if self._stack_shape:
            series = Series("Q" * len(self._stack_shape), self._stack_shape)
            self.metadata = Metadata(None, "array", (series,))
        self._cached: dict[int, np.ndarray] = {}

    def read(self, index: int, request: Request) -> np.ndarray:
        if self._is_fortran:
            pixels = self._read_fortran_plane(index)
        else:
            height, *row = self._shape
            rows, row_bytes = range(height)[request.rows], math.prod(row) * self._stored.itemsize
            start = self._start + (index * height + rows.start) * row_bytes
            pixels = read_raw(self.source, start, (len(rows), *row), self._stored, request.allocate)
        if self._stored.kind == "b":
            np.minimum(pixels, 1, out=pixels)
            pixels *= 255
        return pixels

    def _read_fortran_plane(self, index: int) -> np.ndarray:
        """Read a plane, and keep the next few, since each is spread over the whole file."""
        if len(self.pages) == 1:
            return read_raw(self.source, self._start, self._shape[::-1], self._stored, np.empty).T
        if index not in self._cached:
            self._cached = {}
            count = max(1, LIMITS.block_bytes // 2 // self.pages[0].nbytes)
            indices = range(index, min(index + count, len(self.pages)))
            places = np.ravel_multi_index(
                np.unravel_index(indices, self._stack_shape), self._stack_shape, order="F"
            )
            planes = read_interleaved(
                self.source,
                self._start,
                (math.prod(self._shape), 1),
                self._stored,
                len(self.pages),
                places.tolist(),
            )
            self._cached = dict(zip(indices, planes, strict=True))
        return self._cached.pop(index).reshape(self._shape[::-1]).T.copy()
