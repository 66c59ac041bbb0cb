"""Decodes a TIFF's strips and tiles: through tifffile, or libtiff where that fails."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.instruments import no_data_value
from gpuseg.images.formats.tiff.layout import (
    FAX_COMPRESSIONS,
    JPEG_COMPRESSIONS,
    LZW,
    YCBCR,
    Layout,
)
from gpuseg.images.formats.tiff.packing import Fields, pack_directories
from gpuseg.images.source import Source

_READ_AHEAD_BYTES = 1 << 20
# Smaller ones are not worth a thread, and several larger ones would take too much memory.
_PARALLEL_SEGMENT_PIXELS = range(1 << 15, (1 << 20) + 1)
_PARALLEL_PIXELS = 1 << 21
_CODING_TAGS = (
    tags.BITS_PER_SAMPLE,
    tags.COMPRESSION,
    tags.FILL_ORDER,
    tags.SAMPLES_PER_PIXEL,
    tags.T4_OPTIONS,
    tags.T6_OPTIONS,
    tags.PREDICTOR,
    tags.YCBCR_SUBSAMPLING,
)


class SegmentReader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._tiff: Any = None

    def read(
        self, layout: Layout, block: int, wanted: range
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield top, left and (depth, rows, columns, samples) for each segment in `wanted` rows."""
        layers, rows, columns = layout.segment_shape
        across = -(-layout.width // columns)
        # tifffile has no subsampling outside JPEG, and its fax decoder blanks some valid pages.
        needs_libtiff = layout.is_subsampled or layout.compression in FAX_COMPRESSIONS
        page = None if needs_libtiff else self._tifffile_page(layout)
        first, strips = block * layout.segments_per_plane, -(-wanted.stop // rows)
        numbers = range(first + wanted.start // rows * across, first + strips * across)

        def decode(stored: tuple[int, bytes]) -> tuple[int, int, np.ndarray]:
            number, data = stored
            top, left = (number - first) // across * rows, (number - first) % across * columns
            if not data:  # a gap in a sparse file
                samples = 1 if layout.is_planar else layout.stored_samples
                fill = no_data_value(layout.directory, layout.dtype) or layout.dtype.type(
                    page.nodata if page else 0
                )
                segment = np.broadcast_to(fill, (layers, rows, columns, samples))
            elif layout.compression != 1 and not any(data):
                raise ValueError("a strip or tile is only zeros")  # Group 3 would give white
            elif page is None:
                segment = _through_libtiff(layout, data, min(rows, layout.height - top), columns)
            elif layout.compression in JPEG_COMPRESSIONS and data.rfind(b"\xff\xd9") < 0:
                raise ValueError("a JPEG strip or tile is incomplete")  # libjpeg would fill it in
            elif layout.compression == LZW:
                count = layers * rows if layout.is_tiled else min(rows, layout.height - top)
                segment = page.decode(_undo_lzw(layout, data, count, columns), number)[0]
            else:
                segment = page.decode(data, number, jpegtables=page.jpegtables)[0]
            return top, left, segment

        segments = zip(numbers, self._bytes(layout, numbers), strict=True)
        pixels = layers * rows * columns
        if pixels in _PARALLEL_SEGMENT_PIXELS and pixels * len(numbers) >= _PARALLEL_PIXELS:
            from gpuseg.system.parallel import in_parallel

            return in_parallel(decode, segments)
        return map(decode, segments)

    def _bytes(self, layout: Layout, numbers: range) -> Iterator[bytes]:
        """Yield each segment's stored bytes, fetching small neighbours in one read."""
        end = layout.offsets[numbers[-1]] + layout.counts[numbers[-1]]
        start, ahead = 0, b""
        for number in numbers:
            offset, size = layout.offsets[number], layout.counts[number]
            if size and (offset < start or offset + size > start + len(ahead)):
                start = offset
                ahead = self._source.read(start, max(size, min(_READ_AHEAD_BYTES, end - offset)))
            yield ahead[offset - start : offset - start + size]

    def _tifffile_page(self, layout: Layout) -> Any:
        import tifffile

        if self._tiff is None:
            # These would have tifffile read every directory as it opens the file.
            flavours = {"is_ndpi": False, "is_scanimage": False}
            self._tiff = tifffile.TiffFile(self._source.file(), name="image.tif", **flavours)
        self._tiff.filehandle.seek(layout.directory.offset)
        page = tifffile.TiffPage(self._tiff, index=1)
        if layout.compression == LZW:
            page.compression = page.fillorder = 1  # `_undo_lzw` has seen to both
        return page


def _undo_lzw(layout: Layout, data: bytes, rows: int, columns: int) -> memoryview:
    """Decode LZW with libtiff: tifffile's decoder is half as fast, and can crash on a bad strip."""
    fields: Fields = {
        tags.BITS_PER_SAMPLE: (tags.SHORT, [8]),
        tags.COMPRESSION: (tags.SHORT, [LZW]),
        tags.PHOTOMETRIC: (tags.SHORT, [1]),
        tags.FILL_ORDER: (tags.SHORT, [layout.directory.value(tags.FILL_ORDER, 1)]),
    }
    return _decode_strip(data, rows, (columns * layout.pixel_bits + 7) // 8, fields).ravel().data


def _through_libtiff(layout: Layout, data: bytes, rows: int, columns: int) -> np.ndarray:
    directory = layout.directory
    fields: Fields = {tags.PHOTOMETRIC: (tags.SHORT, [YCBCR if layout.is_subsampled else 1])}
    for code in _CODING_TAGS:
        if values := directory.values(code):
            fields[code] = (tags.LONG, values)
    for code in (tags.YCBCR_COEFFICIENTS, tags.REFERENCE_BLACK_WHITE):
        if values := directory.values(code):
            fields[code] = (tags.RATIONAL, [n for v in values for n in (round(v * 1e6), 10**6)])
    pixels = _decode_strip(data, rows, columns, fields, as_rgba=layout.is_subsampled)
    return pixels.reshape(1, rows, columns, -1)[..., :3]


def _decode_strip(
    data: bytes, rows: int, columns: int, coding: Fields, *, as_rgba: bool = False
) -> np.ndarray:
    """Decode a strip as a BigTIFF of its own, since imagecodecs gives libtiff only whole files."""
    import imagecodecs

    header_bytes = 16
    fields: Fields = {
        tags.WIDTH: (tags.LONG, [columns]),
        tags.HEIGHT: (tags.LONG, [rows]),
        tags.STRIP_OFFSETS: (tags.LONG8, [header_bytes]),
        tags.STRIP_BYTE_COUNTS: (tags.LONG8, [len(data)]),
        **coding,
    }
    start = header_bytes + len(data)
    packed = pack_directories([fields], tags.DIALECTS[b"II+\0"], start)
    file = b"".join((b"II+\0", struct.pack("<HHQ", 8, 0, start), data, *packed))
    return imagecodecs.tiff_decode(file, asrgb=as_rgba)
