"""JPEG, through libjpeg-turbo, and checked here: the library fills in a cut file with grey."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import imagecodecs
import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.colour import cmyk_to_rgb, invert
from gpuseg.images.decoder import (
    UINT8,
    UINT16,
    Allocate,
    Decoder,
    Jpeg,
    Request,
    more_images,
    pixel_shape,
)
from gpuseg.images.exif import EXIF_PREFIX, read_exif, upright
from gpuseg.images.formats.tiff.tags import RESOLUTION_UNITS, Directory
from gpuseg.images.metadata import Metadata, stated_resolution
from gpuseg.images.source import Source, cut_off
from gpuseg.method.planes import Encoded

_SEGMENT_START = struct.Struct(">BBH")
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
HUFFMAN_SEQUENTIAL = (0xC0, 0xC1)
_PROGRESSIVE, _LOSSLESS = 0xC2, 0xC3
_START_OF_SCAN, _JFIF, _EXIF, _MULTI_PICTURE, _ADOBE = 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
_PICTURE_COUNT = 0xB001
_START_OF_IMAGE, _END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
_LEAST_FOR_NUMPY = 32 << 10  # It searches faster than `find`, but starts later.


def _has_a_start(data: bytes | bytearray, offset: int) -> bool:
    """Tell whether the marker that starts an image occurs from `offset` on."""
    if len(data) < _LEAST_FOR_NUMPY:
        return data.find(_START_OF_IMAGE, offset) >= 0
    scan = np.frombuffer(data, np.uint8)[offset:]
    pairs = (scan[shift:][: (len(scan) - shift) // 2 * 2].view("<u2") for shift in (0, 1))
    return any((words == 0xD8FF).any() for words in pairs)


class JpegDecoder(Decoder):
    format_name = "JPEG"
    orientation = _pictures = 1

    def read_header(self) -> None:
        read = self.source.read
        frame = jfif = exif = b""
        self.segments = [*self._find_segments()]
        for marker, offset, length in self.segments:
            if marker in _FRAME_MARKERS:
                self.process, frame = marker, read(offset, 6)
            elif marker == _JFIF and length >= 12 and read(offset, 5) == b"JFIF\0":
                jfif = read(offset + 7, 5)
            elif marker == _EXIF and not exif and read(offset, 6) == EXIF_PREFIX:
                exif = read(offset, length)
            elif marker == _MULTI_PICTURE and read(offset, 4) == b"MPF\0":
                with suppress(KeyError, ValueError):
                    index = Directory(Source(read(offset + 4, length - 4)))
                    self._pictures = index.value(_PICTURE_COUNT, 1)
        if not frame:
            raise ValueError("it has no frame header")
        self._bits, self._height, self._width, self._components = struct.unpack(">BHHB", frame)
        if self._components not in (1, 3, 4):
            raise InputError(f"JPEG with {self._components} components is not supported")

        resolution, self._has_exif = None, bool(exif)
        if exif:
            self.orientation, resolution = read_exif(exif)
        if jfif:
            code, x, y = struct.unpack(">BHH", jfif)
            unit = RESOLUTION_UNITS.get(code + 1)
            if unit or not resolution:
                resolution = stated_resolution(x, y, unit, transposed=self.orientation > 4)
        if resolution:
            self.metadata = Metadata(resolution)
        dtype = UINT8 if self._bits <= 8 else UINT16
        samples = min(self._components, 3)
        is_usual = self._bits == 8 and self._components < 4
        self.reads_reduced = is_usual and self.process in (*HUFFMAN_SEQUENTIAL, _PROGRESSIVE)
        self.pages = (self.admit(self._width, self._height, dtype, samples, self.orientation),)

    def _find_segments(self) -> Iterator[tuple[int, int, int]]:
        """Yield each marker before the first scan, with its data's offset and length."""
        offset = 2
        while True:
            lead, marker, length = _SEGMENT_START.unpack(self.source.read(offset, 4))
            if lead != 0xFF or marker in (0, 1, 0xFF) or 0xD0 <= marker <= 0xD8:
                offset += 1  # padding, which libjpeg also skips
            elif marker == _START_OF_SCAN:
                self.scan_start = offset
                return
            elif length < 2:
                raise ValueError("a segment has no length")
            else:
                yield marker, offset + 4, length - 2
                offset += length + 2

    def owns(self, other: "JpegDecoder", place: int) -> bool:
        """Tell whether `other`, `place` pictures later, is a camera's preview or map of this."""
        is_small = 4 * other._width * other._height <= self._width * self._height
        return place < self._pictures or (self._has_exif and not other._has_exif and is_small)

    def refuse_more_frames(self, data: bytes | bytearray) -> None:
        """Raise if another image follows. This takes all the `data`, as a JPEG states no length."""
        if _has_a_start(data, self.scan_start):
            from gpuseg.images.frames import split_frames

            frames = split_frames(io.BufferedReader(io.BytesIO(data)))
            if len(list(islice(frames, 2))) > 1:
                raise more_images()

    def read(self, index: int, request: Request) -> np.ndarray | Encoded:
        allocate, keep_colour = request.allocate, request.keep_colour and self._components > 1
        if keep_colour or "jpeg" not in request.codecs:
            return self._read_pixels(allocate, keep_colour)
        from gpuseg.images.formats.jpeg_scan import read_scan

        # The kernels refuse a file with a second picture, unless that is known to be a preview.
        has_previews = self._pictures != 1
        if has_previews:
            self._read_checked()
        scan = read_scan(self.source, self.segments, self.orientation, has_previews, allocate)
        return scan or self._read_pixels(allocate, keep_colour)

    def as_jpeg(self, index: int) -> Jpeg | None:
        if not self.reads_reduced:
            return None
        size = self._width, self._height
        return Jpeg(self.source.read_all(), size, self._components, self.orientation)

    def without_extras(self) -> bytes:
        """Return the file without what a camera adds, such as its place and its previews."""
        data = self.source.read_all()
        kept = [
            data[offset - 4 : offset + length]
            for marker, offset, length in self.segments
            if marker < _JFIF or marker in (_JFIF, _ADOBE)
        ]
        scan = memoryview(data)[self.scan_start : data.index(_END_OF_IMAGE, self.scan_start) + 2]
        return b"".join([_START_OF_IMAGE, *kept, scan])

    def _read_checked(self) -> bytes | bytearray:
        data = self.source.read_all()
        if not data.endswith(_END_OF_IMAGE) and data.find(_END_OF_IMAGE, self.scan_start) < 0:
            raise cut_off()
        self.refuse_more_frames(data)
        return data

    def _read_pixels(self, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        data = self._read_checked()
        samples, space = self._components, None
        if samples == 4:
            space, allocate = "CMYK", np.empty
        elif samples == 3 and self.process != _LOSSLESS:
            samples, space = (3, "RGB") if keep_colour else (1, "GRAYSCALE")
        pixels = allocate(pixel_shape(self._height, self._width, samples), self.pages[0].dtype)
        imagecodecs.jpeg8_decode(data, outcolorspace=space, out=pixels)
        if pixels.item(-1) == 1 << self._bits - 1 and self.process in HUFFMAN_SEQUENTIAL:
            self._check_scan_is_whole(data, space, pixels)
        if samples == 4:
            maximum = (1 << self._bits) - 1
            invert(pixels, maximum)  # Adobe's convention, which every viewer assumes
            pixels = cmyk_to_rgb(pixels, maximum)
        return upright(pixels, self.orientation)

    def read_reduced(self, index: int, side: int) -> np.ndarray:
        from gpuseg.images.formats.jpeg_scan import block_means

        longer, mode = max(self._width, self._height), "L" if self._components == 1 else "RGB"
        scale = next((each for each in (8, 4, 2) if longer >= each * side), 1)
        if scale == 8 and (means := block_means(self.source, self.segments)) is not None:
            return upright(means, self.orientation)
        from PIL import Image  # Its libjpeg can be asked to scale, and that of imagecodecs cannot.

        size = -(-self._width // scale), -(-self._height // scale)
        try:
            image = Image.frombytes(mode, size, self.source.read_all(), "jpeg", mode, "", scale, 0)
        except ValueError:  # Pillow forgives less damage.
            return super().read_reduced(index, side)
        return upright(np.asarray(image), self.orientation)

    def _check_scan_is_whole(
        self, data: bytes | bytearray, space: str | None, pixels: np.ndarray
    ) -> None:
        """Raise if the scan was cut short and then given an end marker.

        Such a picture ends in mid-grey, and only it changes when bytes are put before that marker.
        """
        if (pixels[-1, (self._width - 1) // 8 * 8 :] != pixels.item(-1)).any():
            return
        end = data.find(_END_OF_IMAGE, self.scan_start)
        before = imagecodecs.deflate_crc32(pixels.reshape(-1).view(np.uint8))
        longer = b"".join((memoryview(data)[:end], bytes(range(37, 250)) * 4, _END_OF_IMAGE))
        imagecodecs.jpeg8_decode(longer, outcolorspace=space, out=pixels)
        if imagecodecs.deflate_crc32(pixels.reshape(-1).view(np.uint8)) != before:
            raise cut_off()
