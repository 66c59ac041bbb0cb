"""PNG masks, deflated by loops/images/png.cpp or, if they are small, by a library.

Pillow packs no ready 1-bit rows and imagecodecs writes no text, palette or resolution chunk.
"""

import functools
import struct
from collections.abc import Iterator

import numpy as np

from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.formats.png.chunks import GREY, PALETTE, PNG_END, RGB, chunk, png_start
from gpuseg.images.metadata import Resolution
from gpuseg.system.compiled import loops

_STRIP_BYTES = 4 << 20
_LEAST_COMPILED_BYTES = 32 << 10  # Below this, the loop's table of codes costs more than it saves.
_HEADER_BYTES = 256  # Room for that table.
_LEVEL = 1


class PngEncoder(Encoder):
    def write(self, index: int, mask: Mask) -> None:
        mask, in_colour = mask.big_endian(), mask.bits == 24
        colour_type = RGB if in_colour else GREY if mask.palette is None else PALETTE
        depth = 8 if in_colour else mask.bits
        start = png_start(mask.width, mask.height, depth, colour_type) + _tag_chunk(self.software)
        if mask.palette is not None:
            start += chunk(b"PLTE", mask.palette[: 1 << mask.bits].tobytes())
        resolution = self.resolution(index)
        if not (resolution and resolution.unit):
            resolution = self.metadata.voxel_resolution() or resolution
        if resolution:
            start += _resolution_chunk(resolution)
        if mask.rows.nbytes < _LEAST_COMPILED_BYTES:
            import imagecodecs

            data = imagecodecs.deflate_encode(_scanlines(mask.rows[:]), _LEVEL)
            self.file.write(b"".join((start, chunk(b"IDAT", data), PNG_END)))
            return
        self.file.write(start)
        for data in _deflated(mask):
            self.file.write(chunk(b"IDAT", data))
        self.file.write(PNG_END)


@functools.cache
def _tag_chunk(software: bytes) -> bytes:
    return chunk(b"tEXt", b"Software\0" + software)


def _deflated(mask: Mask) -> Iterator[memoryview]:
    """Yield the zlib data in parts, each of which lasts until the next is asked for."""
    adler, before, left = np.empty(1, np.uint32), None, mask.height
    most = mask.rows_per_strip(_STRIP_BYTES) * (mask.rows.shape[1] + 1)
    room = np.empty(2 * most + _HEADER_BYTES, np.uint8)
    for strip in mask.strips(_STRIP_BYTES):
        left -= len(strip)
        yield room.data[: loops.deflate_rows(strip, before, not left, adler, room)]
        before = strip[-1:]


def _scanlines(rows: np.ndarray) -> memoryview:
    """Return the rows as scanlines, each behind a zero, which stands for no filter."""
    lines = np.empty((rows.shape[0], rows.shape[1] + 1), np.uint8)
    lines[:, 0] = 0
    lines[:, 1:] = rows
    return lines.reshape(-1).data


def _resolution_chunk(resolution: Resolution) -> bytes:
    if resolution.unit:
        x, y = resolution.per_metre()
    else:
        x, y = resolution.x, resolution.y
        if x % 1 or y % 1:
            x, y = 1e6 * x / max(x, y), 1e6 * y / max(x, y)
    if not (1 <= x < 2**31 and 1 <= y < 2**31):
        return b""
    return chunk(b"pHYs", struct.pack(">IIB", round(x), round(y), resolution.unit is not None))
