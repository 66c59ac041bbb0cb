"""PNG, through libpng, or only as far as its filtered scanlines."""

import struct

import imagecodecs
import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.colour import apply_palette, palette_table
from gpuseg.images.decoder import UINT8, UINT16, Allocate, Decoder, Request, pixel_shape
from gpuseg.images.exif import read_exif, upright
from gpuseg.images.formats.png.animation import Animation
from gpuseg.images.formats.png.chunks import (
    GREY,
    GREY_ALPHA,
    IMAGE_HEADER,
    PALETTE,
    PNG_END,
    RGB,
    RGBA,
    chunk,
    chunk_data,
    png_end,
    png_start,
    walk_chunks,
)
from gpuseg.images.formats.png.scanlines import compressed_data, inflate
from gpuseg.images.metadata import Metadata, metric_resolution, stated_resolution
from gpuseg.method.planes import Encoded
from gpuseg.system.compiled import loops

_SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
_HEADER_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"pHYs", b"eXIf", b"acTL"}
_SOFTWARE_KEY = b"Software\0"
_LONGEST_SIDE = 1_000_000
# One block of threads unfilters an image, a row at a step, and the card holds it twice.
_LONGEST_FILTERED_SIDE, _MOST_FILTERED_BYTES = 1 << 15, 256 << 20
_TAIL_BYTES = 66 << 10  # EXIF that came from a JPEG is under 64 KB


class PngDecoder(Decoder):
    format_name = "PNG"
    _table: np.ndarray | None = None
    _animation: Animation | None = None
    _colour_key = b""
    _orientation = 1

    def read_header(self) -> None:
        chunks = self._read_leading_chunks()
        self._width, self._height, self._depth, self._colour_type, _, _, self._interlace = (
            IMAGE_HEADER.unpack(chunks[b"IHDR"])
        )
        if self._colour_type not in _SAMPLES or self._depth not in (1, 2, 4, 8, 16):
            raise ValueError(f"colour type {self._colour_type} at {self._depth} bits")
        self._dtype = UINT16 if self._depth == 16 else UINT8
        self._samples = samples = _SAMPLES[self._colour_type]
        if self._colour_type == PALETTE:
            self._table = self._palette(chunks)
            samples = self._table.shape[1]
        elif samples in (1, 3) and len(chunks.get(b"tRNS", b"")) == 2 * samples:
            self._colour_key = chunk(b"tRNS", chunks[b"tRNS"])
            self._samples = samples = samples + 1
        page = self.admit(self._width, self._height, self._dtype, samples)

        exif = self._check_end_and_find_exif() or chunks.get(b"eXIf")
        resolution = None
        if exif:
            self._orientation, resolution = read_exif(exif)
        if len(chunks.get(b"pHYs", b"")) == 9:
            x, y, in_metres = struct.unpack(">IIB", chunks[b"pHYs"])
            if self._orientation > 4:
                x, y = y, x
            resolution = metric_resolution(x, y) if in_metres else stated_resolution(x, y, None)
        if resolution:
            self.metadata = Metadata(resolution)

        count = 1
        if b"acTL" in chunks:
            count = int.from_bytes(chunks[b"acTL"][:4])
            self._animation = Animation(self.source, page, count, self._decode_frame)
            samples, self.is_sequential = self._animation.samples, True
            self.refuse_more_images(self._animation.end)
        if self._animation or self._orientation > 4:
            page = self.admit(self._width, self._height, self._dtype, samples, self._orientation)
        self.pages = (page,) * count

    def _read_leading_chunks(self) -> dict[bytes, bytes]:
        chunks = {}
        for kind, offset, length in walk_chunks(self.source):
            if kind in _HEADER_CHUNKS:
                chunks[kind] = chunk_data(self.source, offset, length)
            elif b"IHDR" not in chunks:
                raise ValueError("it does not start with IHDR")
            elif kind == b"IDAT":
                self._data_start, self._first_data_end = offset - 8, offset + length
                return chunks
            elif kind == b"tEXt":
                text = self.source.read(offset, min(length, 80))
                if text.startswith(_SOFTWARE_KEY):
                    self.software = text.removeprefix(_SOFTWARE_KEY)
        if b"IHDR" in chunks:
            width, height, *_ = IMAGE_HEADER.unpack(chunks[b"IHDR"])
            self.admit(width, height, UINT8)
        raise ValueError("it holds no image data")

    def _check_end_and_find_exif(self) -> bytes | None:
        """Check the end and return any EXIF. Try the tail first: each IDAT chunk costs a read."""
        source = self.source
        start = min(max(self._first_data_end, source.size - _TAIL_BYTES), source.size)
        tail = source.read(start, source.size - start)
        if tail.endswith(PNG_END) and tail.rfind(b"eXIf") < 0:
            return None
        exif = None
        for kind, offset, length in walk_chunks(source, self._data_start):
            if kind == b"eXIf":
                exif = chunk_data(source, offset, length)
        return exif

    def _palette(self, chunks: dict[bytes, bytes]) -> np.ndarray:
        """Return the palette, indexed by the greys that libpng makes of the stored indices."""
        if not chunks.get(b"PLTE") or self._depth == 16:
            raise ValueError("it has no valid palette")
        colours = np.frombuffer(chunks[b"PLTE"].ljust(768, b"\0"), np.uint8).reshape(-1, 3)
        table = palette_table(colours[: 1 << self._depth], chunks.get(b"tRNS", b""))
        return table[np.arange(256) // (255 // ((1 << self._depth) - 1))]

    def read(self, index: int, request: Request) -> np.ndarray | Encoded:
        width, height, dtype = self._width, self._height, self._dtype
        is_for_kernel = "png" in request.codecs and self._depth >= 8
        if not (is_for_kernel and (deflated := self._plain_data())):
            return self._read_pixels(index, request.allocate)
        shape = pixel_shape(height, width, self._samples)
        scanlines = request.allocate((height, 1 + width * self._samples * dtype.itemsize), UINT8)
        if inflate(deflated, scanlines):
            return Encoded("png", scanlines, shape, dtype)
        room = np.ndarray(shape, dtype, scanlines)  # `allocate` is called only once.
        return self._read_pixels(index, lambda *_: room)

    def _read_pixels(self, index: int, allocate: Allocate) -> np.ndarray:
        if self._animation:
            return upright(self._animation.frame(index), self._orientation)
        if (bits := self._bits()) is not None:
            pixels = allocate((self._height, self._width), UINT8)
            return np.negative(np.unpackbits(bits, axis=1, count=self._width), out=pixels)
        data = self.source.read_all() if self._table is None else self._as_grey_png()
        # Found only now, since a walk through the file's chunks costs a read for each.
        self.refuse_more_images(png_end(data) + self.source.size - len(data))
        return upright(self._decode(data, self._width, self._height, allocate), self._orientation)

    def _bits(self) -> np.ndarray | None:
        """Return the rows of a plain 1-bit image, which libpng is slow to turn into bytes."""
        if self._depth > 1 or not (deflated := self._plain_data()):
            return None
        scanlines = np.empty((self._height, 1 + -(-self._width // 8)), UINT8)
        if not inflate(deflated, scanlines):
            return None
        loops.unfilter(scanlines, 1, bits := np.empty_like(scanlines[:, 1:]))
        return bits

    def _plain_data(self) -> memoryview | None:
        """Return the deflated scanlines, if undoing their filters is all else that they need."""
        is_plain = (
            self._table is None
            and not (self._interlace or self._animation or self._colour_key)
            and self._orientation == 1
            and max(self._width, self._height) <= _LONGEST_FILTERED_SIDE
            and max(self.pages[0].nbytes, self.source.size) <= _MOST_FILTERED_BYTES
        )
        start = self._start(self._width, self._height)
        return compressed_data(self.source, start) if is_plain else None

    def _start(self, width: int, height: int) -> bytes:
        """Build a header that calls a palette grey: libpng expands even a grey palette to RGB."""
        colour_type = GREY if self._colour_type == PALETTE else self._colour_type
        start = png_start(width, height, self._depth, colour_type, self._interlace)
        return start + self._colour_key

    def _as_grey_png(self) -> bytearray:
        start = self._start(self._width, self._height)
        data = bytearray(len(start) + self.source.size - self._data_start)
        data[: len(start)] = start
        self.source.read_into(self._data_start, memoryview(data)[len(start) :])
        return data

    def _decode_frame(self, width: int, height: int, compressed: bytes) -> np.ndarray:
        data = self._start(width, height) + chunk(b"IDAT", compressed) + PNG_END
        return self._decode(data, width, height, np.empty)

    def _decode(
        self, data: bytes | bytearray, width: int, height: int, allocate: Allocate
    ) -> np.ndarray:
        if max(width, height) > _LONGEST_SIDE:
            raise InputError(f"libpng reads no side over {_LONGEST_SIDE} pixels; use TIFF")
        if self._table is not None:
            return apply_palette(imagecodecs.png_decode(data), self._table, allocate)
        pixels = allocate(pixel_shape(height, width, self._samples), self._dtype)
        imagecodecs.png_decode(data, out=pixels)
        return pixels
