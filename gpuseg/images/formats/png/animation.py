"""Composes the frames of an animated PNG.

Pillow and imagecodecs both make an opaque pixel see-through when they blend a frame over it.
"""

import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuseg.images.colour import row_strips
from gpuseg.images.formats.png.chunks import PNG_END, chunk_data, walk_chunks
from gpuseg.images.metadata import PageInfo
from gpuseg.images.source import Source

_FRAME_CONTROL = struct.Struct(">4xIIII4xBB")
_KEEP, _CLEAR, _RESTORE = range(3)


class _Frame(NamedTuple):
    width: int
    height: int
    left: int
    top: int
    disposal: int
    blends: int
    pieces: list[tuple[bytes, int, int]]


class Animation:
    def __init__(
        self,
        source: Source,
        stored: PageInfo,
        count: int,
        decode: Callable[[int, int, bytes], np.ndarray],
    ) -> None:
        self._source, self._stored, self._decode = source, stored, decode
        self._frames: list[_Frame] = []
        for kind, offset, length in walk_chunks(source):
            if kind == b"fcTL":
                control = _FRAME_CONTROL.unpack(chunk_data(source, offset, length))
                self._frames.append(_Frame._make((*control, [])))
            elif kind in (b"IDAT", b"fdAT") and self._frames:
                self._frames[-1].pieces.append((kind, offset, length))
        self.end = offset + length + 4 + len(PNG_END)
        if not self._frames or len(self._frames) != count:
            raise ValueError(f"it holds {len(self._frames)} of its {count} frames")

        self.samples = stored.samples
        uncovered = True
        for frame in self._frames:
            if frame.left + frame.width > stored.width or frame.top + frame.height > stored.height:
                raise ValueError("a frame lies outside the picture")
            if (frame.width, frame.height) == (stored.width, stored.height):
                uncovered = uncovered and frame.disposal == _RESTORE
            elif uncovered:
                self.samples = stored.samples + stored.samples % 2
            uncovered = uncovered or frame.disposal == _CLEAR
        self._canvas: np.ndarray | None = None
        self._next = 0

    def frame(self, index: int) -> np.ndarray:
        # Taken while it changes, so that after a failure the next read starts afresh.
        canvas, self._canvas = self._canvas, None
        if canvas is None or index < self._next:
            shape = (self._stored.height, self._stored.width, self.samples)
            canvas, self._next = np.zeros(shape, self._stored.dtype), 0
        for frame in self._frames[self._next : index + 1]:
            area = canvas[frame.top :, frame.left :][: frame.height, : frame.width]
            before = area.copy() if frame.disposal == _RESTORE else 0
            self._draw(frame, area)
            if frame is self._frames[index]:
                pixels = canvas.copy()
            if frame.disposal != _KEEP:
                area[...] = before
        if index + 1 < len(self._frames):
            self._canvas, self._next = canvas, index + 1
        return pixels[..., 0] if self.samples == 1 else pixels

    def _draw(self, frame: _Frame, area: np.ndarray) -> None:
        compressed = b"".join(
            chunk_data(self._source, offset, length)[4 if kind == b"fdAT" else 0 :]
            for kind, offset, length in frame.pieces
        )
        pixels = np.atleast_3d(self._decode(frame.width, frame.height, compressed))
        samples, opaque = pixels.shape[2], np.iinfo(pixels.dtype).max
        if samples % 2 or not frame.blends:
            area[..., :samples] = pixels
            area[..., samples:] = opaque
            return
        for rows in row_strips(frame.height, frame.width):
            over = pixels[rows, :, -1:] / opaque
            under = area[rows, :, -1:] / opaque * (1 - over)
            colour = pixels[rows, :, :-1] * over + area[rows, :, :-1] * under
            area[rows, :, :-1] = np.rint(colour / np.maximum(over + under, 1e-12))
            area[rows, :, -1:] = np.rint((over + under) * opaque)
