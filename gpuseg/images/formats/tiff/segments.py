"""Decodes a TIFF's strips and tiles: through tifffile, or libtiff where that fails."""

import struct
import threading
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

Segment = tuple[int, int, np.ndarray]  # Top, left and (depth, rows, columns, samples).

_READ_AHEAD_BYTES = 1 << 20
_JPEG_END = b"\xff\xd9"
_RUN_PIXELS = 1 << 20
_NO_BEARING = {  # Pages that differ only in these are decoded alike.
    tags.DESCRIPTION, tags.STRIP_OFFSETS, tags.STRIP_BYTE_COUNTS, tags.X_RESOLUTION,
    tags.Y_RESOLUTION, tags.PAGE_NUMBER, tags.SOFTWARE, tags.TILE_OFFSETS, tags.TILE_BYTE_COUNTS,
}  # fmt: skip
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
        self._latest: tuple[object, Any] = None, None
        self._lock = threading.Lock()

    def runs(self, layout: Layout, block: int, wanted: range) -> list[Iterator[Segment]]:
        """Return the segments in `wanted` rows as runs, which threads may decode side by side."""
        layers, rows, columns = layout.segment_shape
        across = -(-layout.width // columns)
        # tifffile has no subsampling outside JPEG, and its fax decoder blanks some valid pages.
        needs_libtiff = layout.is_subsampled or layout.compression in FAX_COMPRESSIONS
        page = None if needs_libtiff else self._tifffile_page(layout)
        first, strips = block * layout.segments_per_plane, -(-wanted.stop // rows)
        numbers = range(first + wanted.start // rows * across, first + strips * across)

        def decode(number: int, data: memoryview) -> Segment:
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
            elif layout.compression in JPEG_COMPRESSIONS and not _has_end(data):
                raise ValueError("a JPEG strip or tile is incomplete")  # libjpeg would fill it in
            elif layout.compression == LZW:
                count = layers * rows if layout.is_tiled else min(rows, layout.height - top)
                segment = page.decode(_undo_lzw(layout, data, count, columns), number)[0]
            else:
                segment = page.decode(data, number, jpegtables=page.jpegtables)[0]
            return top, left, segment

        step = max(1, _RUN_PIXELS // (layers * rows * columns))
        runs = (numbers[at : at + step] for at in range(0, len(numbers), step))
        return [map(decode, run, self._bytes(layout, run)) for run in runs]

    def _bytes(self, layout: Layout, numbers: range) -> Iterator[memoryview]:
        """Yield each segment's stored bytes, fetching small neighbours in one read."""
        end = layout.offsets[numbers[-1]] + layout.counts[numbers[-1]]
        start, ahead = 0, memoryview(b"")
        for number in numbers:
            offset, size = layout.offsets[number], layout.counts[number]
            if size and (offset < start or offset + size > start + len(ahead)):
                start = offset
                ahead = memoryview(
                    self._source.read(start, max(size, min(_READ_AHEAD_BYTES, end - offset)))
                )
            yield ahead[offset - start : offset - start + size]

    def _tifffile_page(self, layout: Layout) -> Any:
        import tifffile

        coding = [own for code, own in layout.directory.entries.items() if code not in _NO_BEARING]
        with self._lock:
            if self._tiff is None:
                # These would have tifffile read every directory as it opens the file.
                flavours = {"is_ndpi": False, "is_scanimage": False}
                self._tiff = tifffile.TiffFile(self._source.file(), name="image.tif", **flavours)
            if coding != self._latest[0]:
                self._tiff.filehandle.seek(layout.directory.offset)
                page = tifffile.TiffPage(self._tiff, index=1)
                if layout.compression == LZW:
                    page.compression = page.fillorder = 1  # `_undo_lzw` has seen to both
                self._latest = coding, page
            return self._latest[1]


def _has_end(jpeg: memoryview) -> bool:
    return jpeg[-2:] == _JPEG_END or _JPEG_END in jpeg.tobytes()


def _undo_lzw(layout: Layout, data: memoryview, rows: int, columns: int) -> memoryview:
    """Decode LZW with libtiff: tifffile's decoder is half as fast, and can crash on a bad strip."""
    fields: Fields = {
        tags.BITS_PER_SAMPLE: (tags.SHORT, [8]),
        tags.COMPRESSION: (tags.SHORT, [LZW]),
        tags.PHOTOMETRIC: (tags.SHORT, [1]),
        tags.FILL_ORDER: (tags.SHORT, [layout.directory.value(tags.FILL_ORDER, 1)]),
    }
    return _decode_strip(data, rows, (columns * layout.pixel_bits + 7) // 8, fields).ravel().data


def _through_libtiff(layout: Layout, data: memoryview, rows: int, columns: int) -> np.ndarray:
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
    data: memoryview, rows: int, columns: int, coding: Fields, *, as_rgba: bool = False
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
