"""A plain page's LZW strips or tiles, as kernels/pixels/lzw.cu takes them."""

import numpy as np

from gpuseg.images.decoder import UINT8, Allocate, pixel_shape
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.layout import MIN_IS_BLACK, MIN_IS_WHITE, RGB, Layout
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.plans import SIZES, LzwPlan
from gpuseg.images.source import Source
from gpuseg.method.planes import Encoded

_NO_PREDICTOR, _HORIZONTAL = 1, 2
_MOST_STORED_BYTES, _MOST_EXPANDED_BYTES = 256 << 20, 1 << 30  # Kernels count in 32 bits.
_SPARE_BYTES = 8
# A full dictionary takes 5 KB of codes, and libtiff clears one early only after 10 KB of pixels.
_STORED_BYTES_PER_RUN, _EXPANDED_BYTES_PER_RUN = 2048, 8192
_INTEGER_TYPES = (tags.SHORT, tags.LONG, tags.LONG8)
_LISTS = {
    tags.BITS_PER_SAMPLE, tags.SAMPLE_FORMAT,
    tags.STRIP_OFFSETS, tags.STRIP_BYTE_COUNTS, tags.TILE_OFFSETS, tags.TILE_BYTE_COUNTS,
}  # fmt: skip
_CODING_TAGS = _LISTS | {
    tags.WIDTH, tags.HEIGHT, tags.SAMPLES_PER_PIXEL, tags.COMPRESSION, tags.PHOTOMETRIC,
    tags.PREDICTOR, tags.PLANAR_CONFIGURATION, tags.FILL_ORDER, tags.ROWS_PER_STRIP,
    tags.TILE_WIDTH, tags.TILE_HEIGHT, tags.DEPTH, tags.TILE_DEPTH,
}  # fmt: skip


def read_segments(
    source: Source, layout: Layout, channel: int, allocate: Allocate
) -> Encoded | None:
    """Read a page's LZW data for the kernels, or return None, allocating nothing, if unsuitable."""
    if not (_is_well_formed(layout.directory) and _is_shown_as_stored(layout)):
        return None
    count, (_, rows, columns) = layout.segments_per_plane, layout.segment_shape
    own = slice(channel * count, (channel + 1) * count)
    offsets, sizes = np.array([layout.offsets[own], layout.counts[own]], np.int64)
    start = int(offsets.min())
    span = int((offsets + sizes).max()) - start
    segment_bytes = rows * columns * layout.pixel_bits // 8
    expanded_bytes = count * segment_bytes if layout.is_tiled else layout.plane_bytes
    table_end = SIZES["Status"] + SIZES["Segment"] * (count + 1)
    # One read must fetch them all and little else, and none may be a gap or overlong.
    if not (
        table_end + span <= _MOST_STORED_BYTES
        and expanded_bytes <= _MOST_EXPANDED_BYTES
        and start > 0
        and 0 < sizes.min() <= sizes.max() <= 2 * segment_bytes + 64
        and span // 2 <= sizes.sum() <= span
    ):
        return None

    data = allocate((table_end + span + _SPARE_BYTES,), UINT8)
    data[:table_end] = data[-_SPARE_BYTES:] = 0
    table = data[SIZES["Status"] : table_end].view(np.uint32).reshape(count + 1, -1)
    table[:-1, 0], table[:-1, 1] = offsets + (table_end - start), sizes
    early_clears = np.minimum(segment_bytes // _EXPANDED_BYTES_PER_RUN, sizes // 64)
    table[1:, 2] = np.cumsum(2 + sizes // _STORED_BYTES_PER_RUN + early_clears)
    source.read_into(start, data[table_end:-_SPARE_BYTES])
    plan = LzwPlan(
        segments=count,
        segment_bytes=segment_bytes,
        expanded_bytes=expanded_bytes,
        most_runs=int(table[-1, 2]),
        width=layout.width,
        height=layout.height,
        segment_width=columns,
        segment_height=rows,
        samples=layout.used_samples,
        sample_bytes=layout.dtype.itemsize,
        is_big_endian=not layout.stored_dtype.isnative,
        is_predicted=layout.directory.value(tags.PREDICTOR) == _HORIZONTAL,
        is_inverted=layout.photometric == MIN_IS_WHITE,
        is_tiled=layout.is_tiled,
    )
    shape = pixel_shape(layout.height, layout.width, layout.used_samples)
    return Encoded("lzw", data, shape, layout.dtype, plan)


def _is_shown_as_stored(layout: Layout) -> bool:
    """Tell whether samples need only the kernels' steps: byte order, predictor and min-is-white."""
    directory, bits = layout.directory, 8 * layout.dtype.itemsize
    is_integer = layout.dtype.kind != "f"
    predictor = directory.value(tags.PREDICTOR, _NO_PREDICTOR)
    return (
        set(directory.values(tags.BITS_PER_SAMPLE)) == {bits}
        and layout.used_samples == (1 if layout.is_planar else layout.stored_samples)
        and (predictor == _NO_PREDICTOR or (predictor == _HORIZONTAL and is_integer and bits <= 32))
        and (
            layout.photometric in (MIN_IS_BLACK, RGB)
            or (layout.photometric == MIN_IS_WHITE and is_integer and not layout.has_alpha)
        )
        and not (layout.is_premultiplied or directory.corrected)
        and layout.values is None
        and layout.depth == layout.segment_shape[0] == layout.orientation == 1
        and directory.value(tags.FILL_ORDER, 1) == 1
    )


def _is_well_formed(directory: Directory) -> bool:
    """Tell whether the coding tags are regular. If not, tifffile may read them in another way."""
    entries = directory.entries
    return (
        all(
            field_type in _INTEGER_TYPES and (count == 1 or (count > 1 and code in _LISTS))
            for code, field_type, count, _ in entries.values()
            if code in _CODING_TAGS
        )
        and directory.value(tags.PLANAR_CONFIGURATION, 1) in (1, 2)
        and directory.value(tags.ROWS_PER_STRIP, 1) > 0
        # By 32 bits of no stated format, some makers mean floats.
        and (tags.SAMPLE_FORMAT in entries or directory.value(tags.BITS_PER_SAMPLE) != 32)
        and len(set(directory.values(tags.SAMPLE_FORMAT))) <= 1
    )
