"""PNG masks, deflated by loops/images/png.cpp, or else by a library and with no filter.

Pillow packs no ready 1-bit rows and imagecodecs writes no text, palette or resolution chunk.
"""

import functools
import struct
import zlib
from collections.abc import Callable

import numpy as np

from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.formats.png.chunks import GREY, PALETTE, PNG_END, RGB, chunk, png_start
from gpuseg.images.metadata import Resolution
from gpuseg.system.compiled import loops

# libdeflate is twice as fast as zlib but needs all at once, so the largest masks go through zlib.
_ONE_PIECE_BYTES = 48 << 20
_STRIP_BYTES = 4 << 20
_LEAST_COMPILED_BYTES = 32 << 10  # Below this, the loop's table of codes costs more than it saves.
_LEVEL = 1


class PngEncoder(Encoder):
    def write(self, index: int, mask: Mask) -> None:
        mask, in_colour = mask.big_endian(), mask.bits == 24
        colour_type = RGB if in_colour else GREY if mask.palette is None else PALETTE
        scanlines = _differenced_scanlines if in_colour else _scanlines
        depth = 8 if in_colour else mask.bits
        start = png_start(mask.width, mask.height, depth, colour_type) + _tag_chunk(self.software)
        if mask.palette is not None:
            start += chunk(b"PLTE", mask.palette[: 1 << mask.bits].tobytes())
        resolution = self.resolution(index)
        if not (resolution and resolution.unit):
            resolution = self.metadata.voxel_resolution() or resolution
        if resolution:
            start += _resolution_chunk(resolution)
        if mask.rows.nbytes <= (_STRIP_BYTES if in_colour else _ONE_PIECE_BYTES):
            data = _deflated(mask.rows[:], scanlines)
            self.file.write(b"".join((start, chunk(b"IDAT", data), PNG_END)))
            return
        self.file.write(start)
        compressor = zlib.compressobj(_LEVEL)
        for strip in mask.strips(_STRIP_BYTES):
            if data := compressor.compress(scanlines(strip)):
                self.file.write(chunk(b"IDAT", data))
        self.file.write(chunk(b"IDAT", compressor.flush()) + PNG_END)


@functools.cache
def _tag_chunk(software: bytes) -> bytes:
    return chunk(b"tEXt", b"Software\0" + software)


def _deflated(rows: np.ndarray, scanlines: Callable[[np.ndarray], memoryview]) -> bytes:
    if scanlines is _scanlines and rows.nbytes >= _LEAST_COMPILED_BYTES:
        room = np.empty(2 * (rows.nbytes + len(rows)), np.uint8)
        return room[: loops.deflate_mask(rows, room)].tobytes()
    import imagecodecs

    return imagecodecs.deflate_encode(scanlines(rows), _LEVEL)


def _scanlines(rows: np.ndarray) -> memoryview:
    """Return the rows as scanlines, each behind a zero, which stands for no filter."""
    lines = np.empty((rows.shape[0], rows.shape[1] + 1), np.uint8)
    lines[:, 0] = 0
    lines[:, 1:] = rows
    return lines.reshape(-1).data


def _differenced_scanlines(rows: np.ndarray) -> memoryview:
    """Take from each RGB pixel the one to its left (filter 1), so photographs deflate better."""
    lines = np.empty((rows.shape[0], rows.shape[1] + 1), np.uint8)
    lines[:, 0] = 1
    lines[:, 1:4] = rows[:, :3]
    np.subtract(rows[:, 3:], rows[:, :-3], out=lines[:, 4:])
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
