"""JPEG 2000, as a .jp2 file or a bare codestream, through OpenJPEG."""

import struct
from collections.abc import Iterator
from dataclasses import replace

import imagecodecs
import numpy as np

from gpuseg.images.colour import cmyk_to_rgb, stretch_to_8_bits
from gpuseg.images.decoder import Decoder, Request, more_images
from gpuseg.images.exif import read_exif, upright
from gpuseg.images.metadata import Metadata, Series, metric_resolution
from gpuseg.images.size_check import check_memory
from gpuseg.images.source import cut_off
from gpuseg.system import compiled

_CODESTREAM_START = b"\xff\x4f\xff\x51"
_CODESTREAM_END = b"\xff\xd9"
# DICOM pads a codestream to an even length, and transfers add line ends.
_PADDING, _MOST_PADDING = b"\0\r\n", 512
_SIZE_SEGMENT = struct.Struct(">8xIIII16xHB")
_EXIF_UUID = b"JpgTiffExif->JP2"
_CMYK = b"\0\0\0\x0c"
_BYTES_PER_THREAD = 64 << 10
_GREY = b"\0\0\0\x11"


class Jpeg2000Decoder(Decoder):
    format_name = "JPEG 2000"

    def read_header(self) -> None:
        source = self.source
        boxes: dict[bytes, bytes] = {}
        start, end = 0, source.size
        if not source.head.startswith(_CODESTREAM_START):
            for kind, offset, length in self._boxes(0, source.size):
                if kind == b"jp2c" and not start:
                    start, end = offset, offset + length
                elif kind == b"jP  " and start:
                    raise more_images()
                elif kind in (b"colr", b"pclr", b"cdef", b"resc", b"resd"):
                    boxes.setdefault(kind, source.read(offset, length))
                elif kind == b"uuid" and source.read_up_to(offset, 16) == _EXIF_UUID:
                    boxes[b"exif"] = source.read(offset + 16, length - 16)
            if not start:
                raise cut_off()
        right, bottom, left, top, components, depth = _SIZE_SEGMENT.unpack(
            source.read(start, _SIZE_SEGMENT.size)
        )
        if b"pclr" in boxes:
            components, depth = components - 1 + boxes[b"pclr"][2], boxes[b"pclr"][3]
        self._bits = (depth & 0x7F) + 1
        size = 1 if self._bits <= 8 else 2 if self._bits <= 16 else 4
        dtype = np.dtype(f"{'i' if depth & 0x80 else 'u'}{size}")

        space = boxes.get(b"colr", b"")[3:]
        self._is_cmyk = space == _CMYK and components in (4, 5)
        self._has_channels = not self._is_cmyk and components > (2 if space == _GREY else 4)
        samples = 1 if self._has_channels else components - self._is_cmyk
        self._orientation, resolution = read_exif(boxes.get(b"exif", b""))
        self._stored_size = bottom - top, right - left
        page = self.admit(right - left, bottom - top, dtype, samples, self._orientation)
        check_memory(page.width * page.height * components * (4 + size))  # OpenJPEG's int32 planes
        source.require(end)
        tail = max(start, end - _MOST_PADDING)
        if not source.read(tail, end - tail).rstrip(_PADDING).endswith(_CODESTREAM_END):
            raise cut_off()

        if grid := boxes.get(b"resc") or boxes.get(b"resd"):
            y, y_divisor, x, x_divisor, y_power, x_power = struct.unpack(">HHHHbb", grid)
            x, y = x / (x_divisor or 1) * 10.0**x_power, y / (y_divisor or 1) * 10.0**y_power
            resolution = metric_resolution(x, y, transposed=self._orientation > 4)
        if self._has_channels:
            self.plane_axes = "YXC"
            self.pages = [replace(page, channel=channel) for channel in range(components)]
            self.metadata = Metadata(resolution, "array", (Series("C", (components,)),))
        else:
            self.pages, self.metadata = (page,), Metadata(resolution)

    def _boxes(self, offset: int, end: int) -> Iterator[tuple[bytes, int, int]]:
        """Yield each box's type, and its data's offset and length, entering header boxes."""
        while offset + 8 <= end:
            length, kind = struct.unpack(">I4s", self.source.read(offset, 8))
            data = offset + 8
            if length == 1:
                length, data = int.from_bytes(self.source.read(data, 8)), data + 8
            stop = offset + length if length else end
            if stop < data:
                raise ValueError("a box has no valid length")
            if kind in (b"jp2h", b"res "):
                yield from self._boxes(data, stop)
            else:
                yield kind, data, stop - data
            offset = stop

    def read(self, index: int, request: Request) -> np.ndarray:
        data = self.source.read_all()
        if _CODESTREAM_END + _CODESTREAM_START in data:
            raise more_images()
        threads = min(compiled.threads, 1 + len(data) // _BYTES_PER_THREAD)
        pixels = imagecodecs.jpeg2k_decode(data, planar=False, numthreads=threads)
        if pixels.dtype != self.pages[0].dtype:
            raise ValueError("its components differ in depth")
        if pixels.shape[:2] != self._stored_size:
            raise ValueError("its components are smaller than the picture")
        maximum = (1 << self._bits) - 1
        if self._has_channels:
            pixels = pixels[..., index].copy()
        elif self._is_cmyk:
            pixels = cmyk_to_rgb(pixels, maximum)
        if self._bits < 8 and pixels.dtype.kind == "u":
            stretch_to_8_bits(pixels, maximum)
        return upright(pixels, self._orientation)
