"""Reads BMP.

Pillow misreads some short grey palettes and refuses unusual bit fields, so it is given only the
run-length coding.
"""

import io
import struct

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.colour import apply_palette, palette_table, row_strips
from gpuseg.images.decoder import UINT8, UINT16, Decoder, Request, pixel_shape
from gpuseg.images.metadata import Metadata, metric_resolution

_INFO_HEADER = struct.Struct("<IiiHHIIiiI4x")
_INFO_START, _OS2_HEADER_BYTES = 14, 12
_PLAIN, _RLE8, _RLE4, _BIT_FIELDS, _ALPHA_BIT_FIELDS = 0, 1, 2, 3, 6
_DEPTHS = {
    _PLAIN: (1, 2, 4, 8, 16, 24, 32),
    _RLE8: (8,),
    _RLE4: (4,),
    _BIT_FIELDS: (16, 32),
    _ALPHA_BIT_FIELDS: (16, 32),
}


class BmpDecoder(Decoder):
    format_name = "BMP"

    def read_header(self) -> None:
        source = self.source
        self._start, header_bytes = struct.unpack("<II", source.read(10, 8))
        if header_bytes == _OS2_HEADER_BYTES:
            header = _INFO_HEADER.pack(0, *struct.unpack("<4H", source.read(18, 8)), 0, 0, 0, 0, 0)
        else:
            header = source.read(_INFO_START, min(header_bytes, 40)).ljust(40, b"\0")
        _, width, height, _, self._bits, self._coding, data_bytes, x, y, colours = (
            _INFO_HEADER.unpack(header)
        )
        if self._bits not in _DEPTHS.get(self._coding, ()):
            raise InputError(
                f"BMP of {self._bits} bits with compression {self._coding} is not supported; "
                "convert it to PNG"
            )
        self._is_top_down = height < 0
        if self._bits <= 8:
            self._table = self._palette(header_bytes, colours)
            samples, dtype = self._table.shape[1], UINT8
        else:
            self._masks = self._bit_fields(header_bytes)
            samples = len(self._masks)
            dtype = UINT16 if max(mask.bit_count() for mask in self._masks) > 8 else UINT8
        self.pages = (self.admit(width, abs(height), dtype, samples),)
        self.metadata = Metadata(metric_resolution(x, y))
        self._stride = (width * self._bits + 31) // 32 * 4
        is_rle = self._coding in (_RLE8, _RLE4)
        end = self._start + (data_bytes if is_rle else self._stride * abs(height))
        source.require(end)
        for place in {end, max(end, int.from_bytes(source.read(2, 4), "little"))}:
            self.refuse_more_images(place)  # a colour profile may lie between the two

    def _palette(self, header_bytes: int, colours: int) -> np.ndarray:
        entry_bytes = 3 if header_bytes == _OS2_HEADER_BYTES else 4
        start = _INFO_START + header_bytes
        count = min(colours or 256, 1 << self._bits, (self._start - start) // entry_bytes)
        if count < 1:
            raise ValueError("it has no palette")
        entries = np.frombuffer(self.source.read(start, count * entry_bytes), np.uint8)
        return palette_table(entries.reshape(-1, entry_bytes)[:, 2::-1].copy())

    def _bit_fields(self, header_bytes: int) -> tuple[int, ...]:
        if self._coding == _PLAIN:
            return (0x7C00, 0x3E0, 0x1F) if self._bits == 16 else (0xFF0000, 0xFF00, 0xFF)
        count = 4 if header_bytes >= 56 or self._coding == _ALPHA_BIT_FIELDS else 3
        masks = struct.unpack(f"<{count}I", self.source.read(54, 4 * count))
        if not any(masks[:3]):
            raise ValueError("its bit fields are empty")
        return masks if masks[-1] else masks[:3]

    def read(self, index: int, request: Request) -> np.ndarray:
        page, allocate = self.pages[0], request.allocate
        if self._coding in (_RLE8, _RLE4):
            return apply_palette(self._run_length_indices(), self._table, allocate)
        pixels = allocate(pixel_shape(page.height, page.width, page.samples), page.dtype)
        stored_order = pixels if self._is_top_down else pixels[::-1]
        for rows in row_strips(page.height, page.width):
            start, count = self._start + rows.start * self._stride, rows.stop - rows.start
            data = np.frombuffer(self.source.read(start, count * self._stride), np.uint8)
            stored_order[rows] = self._unpack(data.reshape(count, -1), page.width)
        return pixels

    def _unpack(self, rows: np.ndarray, width: int) -> np.ndarray:
        bits = self._bits
        if bits < 8:
            shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
            rows = (rows[..., None] >> shifts & (1 << bits) - 1).reshape(len(rows), -1)
        if bits <= 8:
            return apply_palette(rows[:, :width], self._table, np.empty)
        if self._coding == _PLAIN and bits >= 24:
            return rows[:, : width * bits // 8].reshape(len(rows), width, -1)[..., 2::-1]
        words = rows.view(f"<u{bits // 8}")[:, :width].astype(np.uint32)
        white = np.iinfo(self.pages[0].dtype).max
        fields = [(words & mask) * (white / (mask or 1)) for mask in self._masks]
        return np.rint(np.dstack(fields))

    def _run_length_indices(self) -> np.ndarray:
        """Decode the runs under a palette that is the identity, which Pillow reads as grey."""
        from PIL.BmpImagePlugin import BmpImageFile

        from gpuseg.images.formats.pillow import pillow_pixels

        page = self.pages[0]
        height = -page.height if self._is_top_down else page.height
        header = _INFO_HEADER.pack(40, page.width, height, 1, 8, self._coding, 0, 0, 0, 256)
        header += np.arange(256, dtype=np.uint8).repeat(4).tobytes()
        runs = self.source.read_up_to(self._start, self.source.size)
        file = b"BM" + struct.pack("<8xI", _INFO_START + len(header)) + header + runs
        return pillow_pixels(BmpImageFile(io.BytesIO(file)), 1, np.empty)
