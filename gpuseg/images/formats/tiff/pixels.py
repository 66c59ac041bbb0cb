"""One plane of a TIFF directory, from its strips or tiles to grey or RGB."""

import functools
from collections.abc import Iterator

import numpy as np

from gpuseg.images import colour
from gpuseg.images.decoder import Allocate, pixel_shape, read_interleaved, read_raw
from gpuseg.images.exif import upright
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.instruments import no_data_value
from gpuseg.images.formats.tiff.layout import (
    CIELAB,
    CMYK,
    ICCLAB,
    MIN_IS_BLACK,
    MIN_IS_WHITE,
    PALETTE,
    YCBCR,
    Layout,
)
from gpuseg.images.formats.tiff.segments import Segment, SegmentReader
from gpuseg.images.size_check import check_memory
from gpuseg.images.source import Source

_LARGEST_COPIED_SEGMENT = 32 << 20
# Smaller ones are not worth a thread, and several larger ones would take too much memory.
_PARALLEL_SEGMENT_PIXELS, _PARALLEL_RUNS = range(1 << 15, (1 << 20) + 1), 3


class TiffPlanes:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._segments = SegmentReader(source)

    def read(
        self, layout: Layout, channel: int, layer: int, rows: range, allocate: Allocate
    ) -> np.ndarray:
        """Read a plane's rows. `layer` counts the directory's depth, or the raw planes after it."""
        if layout.orientation > 4:
            rows = range(layout.height)  # Such a page has no strips, so it is wanted whole.
        elif layout.orientation > 2:
            rows = range(layout.height - rows.stop, layout.height - rows.start)
        read = self._read_raw if layout.is_raw else self._read_segments
        is_converted = layout.photometric in (PALETTE, CMYK) or layout.values is not None
        samples = read(layout, channel, layer, rows, np.empty if is_converted else allocate)
        return upright(_as_shown(layout, samples, allocate), layout.orientation)

    def _read_raw(
        self, layout: Layout, first: int, layer: int, rows: range, allocate: Allocate
    ) -> np.ndarray:
        source, stored, used = self._source, layout.stored_dtype, layout.used_samples
        size, row_bytes = (len(rows), layout.width), layout.plane_bytes // layout.height
        start = layout.offsets[0] + layer * layout.plane_bytes + rows.start * row_bytes
        if not layout.is_planar:
            if used == layout.stored_samples:
                return read_raw(source, start, pixel_shape(*size, used), stored, allocate)
            wanted = range(first, first + used)
            planes = read_interleaved(source, start, size, stored, layout.stored_samples, wanted)
            return planes[0] if used == 1 else np.moveaxis(planes, 0, -1)
        stride = layout.plane_bytes * layout.depth
        if used == 1:
            return read_raw(source, start + first * stride, size, stored, allocate)
        pixels = allocate((*size, used), layout.dtype)
        for sample in range(used):
            pixels[..., sample] = read_raw(source, start + sample * stride, size, stored, np.empty)
        return pixels

    def _read_segments(
        self, layout: Layout, first: int, layer: int, rows: range, allocate: Allocate
    ) -> np.ndarray:
        used = layout.used_samples
        layers, height, width = layout.segment_shape
        interleaved = 1 if layout.is_planar else layout.stored_samples
        check_memory(layers * height * width * interleaved * layout.dtype.itemsize)
        shape = pixel_shape(len(rows), layout.width, used)
        room = functools.cache(lambda: allocate(shape, layout.dtype))

        def place(plane: int, run: Iterator[Segment]) -> np.ndarray:
            for top, left, segment in run:
                top -= rows.start
                segment = segment[layer % layers, max(0, -top) : len(rows) - top]
                segment = segment[:, : layout.width - left]
                if not layout.is_planar:
                    segment = segment[..., first : first + used]
                if segment.dtype == bool:
                    segment = segment.view(np.uint8)
                if _can_be_the_page(segment, shape, layout.dtype):
                    return segment.reshape(shape)
                area = np.atleast_3d(room())[max(0, top) : top + height, left : left + width]
                if layout.is_planar:
                    area = area[..., plane - first : plane - first + 1]
                if area.shape != segment.shape:
                    raise ValueError("a strip or tile is smaller than its place")
                area[...] = segment
            return room()

        runs = [
            (plane, run)
            for plane in (range(first, first + used) if layout.is_planar else (0,))
            for run in self._segments.runs(
                layout, plane * layout.layers_per_sample + layer // layers, rows
            )
        ]
        if layers * height * width not in _PARALLEL_SEGMENT_PIXELS or len(runs) < _PARALLEL_RUNS:
            return [place(*run) for run in runs][-1]
        from gpuseg.system.parallel import in_parallel

        room()
        return [*in_parallel(lambda run: place(*run), runs)][-1]


def shown_no_data(layout: Layout) -> np.generic | None:
    """Return the declared no-data value, converted as `TiffPlanes` converts the pixels."""
    value = no_data_value(layout.directory, layout.dtype)
    if value is None or layout.photometric in (PALETTE, CMYK):
        return None
    if layout.photometric > MIN_IS_BLACK:
        return value
    pixel = np.full(pixel_shape(1, 1, layout.used_samples), value)
    return _as_shown(layout, pixel, np.empty).flat[0]


def _can_be_the_page(segment: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Tell whether a huge strip can serve as the page itself, since a copy would hold it twice."""
    return (
        segment.nbytes > _LARGEST_COPIED_SEGMENT
        and segment.shape == (*shape, 1)[:3]
        and segment.dtype == dtype
        and segment.flags.c_contiguous
        and segment.flags.writeable
    )


def _as_shown(layout: Layout, pixels: np.ndarray, allocate: Allocate) -> np.ndarray:
    photometric, kind = layout.photometric, layout.dtype.kind
    maximum = 1 if kind == "f" else (1 << layout.bits - (kind == "i")) - 1
    if photometric == PALETTE:
        if not layout.has_alpha:
            return colour.apply_palette(pixels, layout.table, allocate)
        colours = colour.apply_palette(pixels[..., 0], layout.table, np.empty)
        return np.dstack([colours, pixels[..., 1]])
    if layout.values is not None:
        patterns = pixels.view(f"u{pixels.itemsize}")
        return colour.apply_palette(patterns, layout.values[:, None], allocate)
    if layout.bits < 8 and kind == "u":
        colour.stretch_to_8_bits(pixels, maximum)
        maximum = 255
    if layout.is_premultiplied:
        with np.errstate(all="ignore"):
            colour.unpremultiply(pixels, maximum)
    if photometric == MIN_IS_WHITE:
        colour.invert(pixels[..., 0] if layout.has_alpha else pixels, maximum)
    elif photometric >= CMYK:
        with np.errstate(all="ignore"):
            return _to_rgb(layout, pixels, maximum)
    return pixels


def _to_rgb(layout: Layout, pixels: np.ndarray, maximum: int) -> np.ndarray:
    if layout.photometric == CMYK:
        return colour.cmyk_to_rgb(pixels, maximum)
    if layout.dtype.kind != "u":
        raise ValueError("its Lab or YCbCr samples are not unsigned integers")
    if layout.photometric in (CIELAB, ICCLAB):
        colour.lab_to_rgb(pixels, maximum, signed=layout.photometric == CIELAB)
    elif layout.photometric == YCBCR and not layout.codec_gives_rgb:
        weights = layout.directory.values(tags.YCBCR_COEFFICIENTS)
        reference = layout.directory.values(tags.REFERENCE_BLACK_WHITE)
        colour.ycbcr_to_rgb(pixels, maximum, weights, reference)
    return pixels
