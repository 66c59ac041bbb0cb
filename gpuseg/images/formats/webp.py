"""WebP: stills through imagecodecs, and animations through Pillow, which composes their frames."""

import struct
from typing import Any

import imagecodecs
import numpy as np

from gpuseg.images.decoder import UINT8, Allocate, Decoder
from gpuseg.images.exif import read_exif, upright
from gpuseg.images.metadata import Metadata


class WebpDecoder(Decoder):
    format_name = "WebP"
    _animation: Any = None

    def read_header(self) -> None:
        source = self.source
        self._width, self._height, has_alpha = self._canvas()
        self.admit(self._width, self._height, UINT8)
        end = 8 + int.from_bytes(source.read(4, 4), "little")
        source.require(end)
        offset, self._frame_count, exif = 12, 0, b""
        while offset + 8 <= end:
            kind, length = struct.unpack("<4sI", source.read(offset, 8))
            if kind == b"ANMF":
                self._frame_count += 1
            elif kind == b"EXIF":
                exif = source.read(offset + 8, length)
            offset += 8 + length + length % 2
        source.require(offset - 1)  # some writers omit the last padding byte
        self.refuse_more_images(end)
        self._orientation, resolution = read_exif(exif)
        self.metadata = Metadata(resolution)
        page = self.admit(self._width, self._height, UINT8, 3 + has_alpha, self._orientation)
        self.pages = (page,) * max(1, self._frame_count)

    def _canvas(self) -> tuple[int, int, bool]:
        kind = self.source.read(12, 4)
        if kind == b"VP8X":
            data = self.source.read(20, 10)
            width, height = int.from_bytes(data[4:7], "little"), int.from_bytes(data[7:], "little")
            return width + 1, height + 1, bool(data[0] & 0x10)
        if kind == b"VP8L":
            bits = int.from_bytes(self.source.read(21, 4), "little")
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1, bool(bits >> 28 & 1)
        if kind == b"VP8 ":
            width, height = struct.unpack("<HH", self.source.read(26, 4))
            return width & 0x3FFF, height & 0x3FFF, False
        raise ValueError("it does not start with an image chunk")

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        samples = self.pages[index].samples
        if self._frame_count:
            pixels = self._read_frame(index, samples, allocate)
        else:
            pixels = allocate((self._height, self._width, samples), UINT8)
            imagecodecs.webp_decode(self.source.read_all(), hasalpha=samples == 4, out=pixels)
        return upright(pixels, self._orientation)

    def _read_frame(self, index: int, samples: int, allocate: Allocate) -> np.ndarray:
        from PIL.WebPImagePlugin import WebPImageFile

        from gpuseg.images.formats.pillow_pixels import pillow_pixels

        # Taken while it changes, so that after a failure the next read starts afresh.
        image, self._animation = self._animation, None
        if image is None:
            image = WebPImageFile(self.source.file())
        image.seek(index)
        pixels = pillow_pixels(image, samples, allocate)
        self._animation = image
        return pixels
