"""NumPy's .npy files, a plane at a time. Nothing in them is evaluated or unpickled."""

import math
import re

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import (
    Allocate,
    Decoder,
    pixel_shape,
    read_interleaved,
    read_raw,
    working_dtype,
)
from gpuseg.images.metadata import Metadata, Series

_DTYPE = re.compile(rb"""['"]descr['"]\s*:\s*['"]([<>|=]?(?:b1|[iu][1248]|f[248]))['"]""")
_ORDER = re.compile(rb"""['"]fortran_order['"]\s*:\s*(True|False)""")
_SHAPE = re.compile(rb"""['"]shape['"]\s*:\s*\(([\d\sL,]*)\)""")
_FORTRAN_CACHE_BYTES = 64 << 20


class NpyDecoder(Decoder):
    format_name = ".npy file"

    def read_header(self) -> None:
        source = self.source
        length_bytes = 2 if source.read(6, 1) == b"\x01" else 4
        length = int.from_bytes(source.read(8, length_bytes), "little")
        header = source.read(8 + length_bytes, min(length, 1 << 16))
        self._start = 8 + length_bytes + length
        self.software = header.partition(b"#")[2].strip()
        dtype, order, sizes = _DTYPE.search(header), _ORDER.search(header), _SHAPE.search(header)
        if not order or not sizes:
            raise ValueError("its header does not describe an array")
        if not dtype:
            raise InputError(
                "the array holds objects, records, text or complex numbers; "
                "save it as integers, floats or booleans"
            )
        self._stored = np.dtype(dtype[1].decode())
        self._is_fortran = order[1] == b"True"
        shape = tuple(map(int, re.findall(rb"\d+", sizes[1])))
        if len(shape) < 2 or 0 in shape:
            raise InputError(f"an array of shape {shape} is not an image")

        # So short a last axis holds channels, as in a batch for machine learning or a video.
        samples = 1
        if len(shape) > 2 and shape[-1] in (1, 3, 4):
            shape, samples = shape[:-1], shape[-1]
        height, width = shape[-2:]
        self._stack_shape, self._shape = shape[:-2], pixel_shape(height, width, samples)
        page = self.admit(width, height, working_dtype(self._stored), samples)
        source.require(self._start + math.prod(shape) * samples * self._stored.itemsize)
        self.pages = (page,) * math.prod(self._stack_shape)
        if self._stack_shape:
            series = Series("Q" * len(self._stack_shape), self._stack_shape)
            self.metadata = Metadata(None, "array", (series,))
        self._cached: dict[int, np.ndarray] = {}

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        if not self._is_fortran:
            offset = self._start + index * math.prod(self._shape) * self._stored.itemsize
            pixels = read_raw(self.source, offset, self._shape, self._stored, allocate)
        elif len(self.pages) == 1:
            pixels = read_raw(self.source, self._start, self._shape[::-1], self._stored, np.empty).T
        else:
            pixels = self._read_fortran_plane(index)
        if self._stored.kind == "b":
            np.minimum(pixels, 1, out=pixels)
            pixels *= 255
        return pixels

    def _read_fortran_plane(self, index: int) -> np.ndarray:
        """Each plane is spread over the whole file, so one pass gathers the next few."""
        if index not in self._cached:
            self._cached = {}
            count = max(1, _FORTRAN_CACHE_BYTES // self.pages[0].nbytes)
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
