"""Decodes a TIFF's strips and tiles one by one: through tifffile, or libtiff where that fails."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuseg.images import tiff_tags as tags
from gpuseg.images.source import Source
from gpuseg.images.tiff_layout import FAX_COMPRESSIONS, JPEG_COMPRESSIONS, YCBCR, Layout
from gpuseg.images.tiff_packing import Fields, pack_directories

_READ_AHEAD_BYTES = 1 << 20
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

    def read(self, layout: Layout, block: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """The top, left and (depth, rows, columns, samples) of each segment of one plane."""
        layers, rows, columns = layout.segment_shape
        across = -(-layout.width // columns)
        # tifffile has no subsampling outside JPEG, and its fax decoder blanks some valid pages.
        needs_libtiff = layout.is_subsampled or layout.compression in FAX_COMPRESSIONS
        page = None if needs_libtiff else self._tifffile_page(layout)
        first = block * layout.segments_per_plane
        for index, data in enumerate(self._bytes(layout, first)):
            top, left = index // across * rows, index % across * columns
            if not data:  # a gap in a sparse file
                samples = 1 if layout.is_planar else layout.stored_samples
                fill = layout.dtype.type(page.nodata if page else 0)
                segment = np.broadcast_to(fill, (layers, rows, columns, samples))
            elif page is None:
                segment = _through_libtiff(layout, data, min(rows, layout.height - top), columns)
            elif layout.compression in JPEG_COMPRESSIONS and data.rfind(b"\xff\xd9") < 0:
                raise ValueError("a JPEG strip or tile is incomplete")  # libjpeg would fill it in
            else:
                segment = page.decode(data, first + index, jpegtables=page.jpegtables)[0]
            yield top, left, segment

    def _bytes(self, layout: Layout, first: int) -> Iterator[bytes]:
        """Small neighbours share a read."""
        numbers = range(first, first + layout.segments_per_plane)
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
            # These three would have tifffile read every directory as it opens the file.
            flavours = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False}
            self._tiff = tifffile.TiffFile(self._source.stream(), name="image.tif", **flavours)
        if layout.directory.offset == self._tiff.pages.first.offset:
            return self._tiff.pages.first
        self._tiff.filehandle.seek(layout.directory.offset)
        return tifffile.TiffPage(self._tiff, index=1)


def _through_libtiff(layout: Layout, data: bytes, rows: int, columns: int) -> np.ndarray:
    """Wraps the segment in a TIFF of its own, since imagecodecs takes only whole files."""
    import imagecodecs

    directory = layout.directory
    fields: Fields = {
        tags.WIDTH: (tags.LONG, [columns]),
        tags.HEIGHT: (tags.LONG, [rows]),
        tags.PHOTOMETRIC: (tags.SHORT, [YCBCR if layout.is_subsampled else 1]),
        tags.STRIP_OFFSETS: (tags.LONG, [8]),
        tags.STRIP_BYTE_COUNTS: (tags.LONG, [len(data)]),
    }
    for code in _CODING_TAGS:
        if values := directory.values(code):
            fields[code] = (tags.LONG, values)
    for code in (tags.YCBCR_COEFFICIENTS, tags.REFERENCE_BLACK_WHITE):
        if values := directory.values(code):
            fields[code] = (tags.RATIONAL, [n for v in values for n in (round(v * 1e6), 10**6)])
    start = 8 + len(data)
    packed = pack_directories([fields], tags.DIALECTS[b"II*\0"], start)
    file = b"".join((b"II*\0", struct.pack("<I", start), data, *packed))
    if layout.is_subsampled:
        return imagecodecs.tiff_decode(file, asrgb=True).reshape(1, rows, columns, 4)[..., :3]
    return imagecodecs.tiff_decode(file).reshape(1, rows, columns, 1)
