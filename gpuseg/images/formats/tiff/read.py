"""TIFF: which planes of which directories are the file's pages."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import Allocate, Decoder, Request, check_choice, too_few_planes
from gpuseg.images.formats.tiff import flavours, instruments, tags
from gpuseg.images.formats.tiff.chain import Chain
from gpuseg.images.formats.tiff.layout import LZW, RGB, Layout, Meaning
from gpuseg.images.formats.tiff.pixels import TiffPlanes, shown_no_data
from gpuseg.images.formats.tiff.stacks import declared_stack
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import (
    Metadata,
    PageInfo,
    Resolution,
    Series,
    kind_for,
    page_starts,
    plain_series,
)
from gpuseg.method.planes import Encoded, white

# Layouts are kept while they list no more strips than this, and count for 64 themselves.
_KEPT_SEGMENTS, _LIGHT_SEGMENTS, _SEGMENTS_PER_LAYOUT = 1 << 18, 256, 64


class _Plane(NamedTuple):
    """Where a page is. Without a `layout`, its directory is read again on demand."""

    directory_offset: int
    meaning: Meaning
    channel: int
    layer: int
    resolution: Resolution | None
    layout: Layout | None = None


class TiffDecoder(Decoder):
    format_name = "TIFF"
    picks_series = picks_level = is_thread_safe = True
    _end: int  # Of the pixels so far.
    _layout: Layout  # The latest.

    def read_header(self) -> None:
        self._chain = chain = Chain(self.source)
        first = chain.first
        is_alone = self.source.path and not (first.next_offset or self.part.level)
        likeness = is_alone and first.value(tags.COMPRESSION, 1) == 1 and first.likeness()
        if likeness and self.recall(likeness):
            chain.check_end(self._end)
            return
        description = first.text(tags.DESCRIPTION)
        self.software = first.text(tags.SOFTWARE)
        self._declared = declared = declared_stack(first, description)
        self._planes: list[_Plane] = []
        self.pages: list[PageInfo] = []
        self._end = self._weight = 0
        self._is_wanted = not self.part.level  # Whether the pages being added are those to read.
        self.warnings: list[str] = []

        series: tuple[Series, ...] = ()
        if is_flavoured := declared.kind is None and flavours.is_flavoured(first, description):
            for _ in chain.full_pictures(find_levels=False):
                pass  # tifffile would pass over a broken chain
            series = self._add_flavoured(first)
        if not self.pages:
            series = self._add_listed(first, description)
        chain.check_end(self._end)
        kind = (declared.kind or kind_for(series)) if series else None
        self.metadata = Metadata(None, kind, series, instruments.geo_tags(first))
        self._planes = self._planes[self.pick_series()]
        if self.part.level:
            self._descend()
        self._complete_pages()
        self._note_samples()
        self.is_light = self._weight <= _LIGHT_SEGMENTS and self._layout.is_raw
        # Those others are described from beyond the directory, or consult it as they are read.
        is_plain = not (is_flavoured or kind == "ome") and self._layout.photometric <= RGB
        if likeness and is_plain and self.is_light:
            self.remember(likeness)

    def _complete_pages(self) -> None:
        """Add alpha for masks, and the resolution: to the metadata, if all pages have the same."""
        resolution, *others = {plane.resolution for plane in self._planes}
        if resolution and not others:
            self.metadata = replace(self.metadata, resolution=resolution)
        for index, (plane, page) in enumerate(zip(self._planes, self.pages, strict=True)):
            if plane.directory_offset in self._chain.masks:
                page = replace(page, samples=page.samples + page.samples % 2)
            self.pages[index] = replace(page, resolution=plane.resolution) if others else page

    def _descend(self) -> None:
        """Put the wanted level in each page's place, and scale the series and map tags to it."""
        from gpuseg.images.formats.tiff import levels

        self._is_wanted, shrinkings = True, []
        for index, (plane, full) in enumerate(zip(self._planes, self.pages, strict=True)):
            directory = Directory(self.source, plane.directory_offset)
            others = self._chain.reduced.get(directory.offset, [])
            copies = levels.smaller_copies(self.source, directory, others)
            check_choice("level", self.part.level, 1 + len(copies))
            copy, meaning = copies[self.part.level - 1], plane.meaning._replace(corrected={})
            if directory.offset in self._chain.masks and (mask := levels.mask_of(copy, others)):
                self._chain.masks[copy.offset] = mask
            _, page = self._lay_out(copy, meaning)
            shrinkings.append(by := (full.width / page.width, full.height / page.height))
            resolution = levels.scaled_resolution(plane.resolution, by)
            self._planes[index] = _Plane(
                copy.offset, meaning, plane.channel, plane.layer, resolution
            )
            self.pages[index] = replace(page, channel=full.channel, no_data=full.no_data)
        all_series, geo_tags = self.metadata.series, self.metadata.geo_tags
        by_series = (shrinkings[first] for first in page_starts(all_series)[:-1])
        self.metadata = replace(
            self.metadata,
            series=tuple(map(levels.scaled_series, all_series, by_series)),
            geo_tags=levels.scaled_geo_tags(geo_tags, shrinkings[0]),
        )

    def _add_listed(self, first: Directory, description: bytes) -> tuple[Series, ...]:
        """Add the pages in the order of their directories, unless the description gives another."""
        declared = self._declared
        is_stack = declared.kind in ("imagej", "ome")
        meaning = Meaning(is_stack, declared.has_channels, declared.values)
        for directory in self._chain.full_pictures(find_levels=not is_stack):
            is_alone = directory is first and not first.next_offset
            self._add_pages(directory, meaning, declared.run if is_alone else 1)
        if not self.pages:
            if (
                first.next_offset
                or tags.WIDTH not in first.entries
                or tags.SUB_DIRECTORIES in first.entries
            ):
                raise InputError("the TIFF holds only previews; export its full image as a TIFF")
            self._add_pages(first, meaning)  # a level cut out of a pyramid keeps its mark
        if declared.kind == "ome":
            return self._arrange_ome(first, description)

        series, count, samples = declared.series, len(self.pages), self._layout.channels
        if series is None:
            if samples == 1 or count % samples:
                return ()
            series = plain_series(count // samples)
        if not declared.has_channels and (declared.kind != "imagej" or series.page_count != count):
            series = _with_samples(series, samples)
        if series.page_count > count:
            raise too_few_planes(count, series.page_count)
        if series.page_count < count:
            if declared.kind != "imagej":  # tifffile may have written further arrays
                return self._add_flavoured(first) if declared.series and series.shape else ()
            series = replace(series, axes="Z", shape=(count,))  # as ImageJ opens it
        if declared.series and (samples > 1 or "C" in series.axes):
            self.pages = series.with_channels(self.pages)
        return (series,) if series.shape or declared.kind == "imagej" else ()

    def _arrange_ome(self, first: Directory, description: bytes) -> tuple[Series, ...]:
        from gpuseg.images.formats.tiff.ome import arrange_ome

        numbers = [self._chain.numbers[plane.directory_offset] for plane in self._planes]
        has_samples = first.value(tags.SAMPLES_PER_PIXEL, 1) > 1
        found = arrange_ome(
            self.source.path, description, numbers, len(self._chain.numbers), has_samples
        )
        self._planes = [self._planes[index] for index, _ in found.pages]
        self.pages = [self.pages[index].in_channel(channel) for index, channel in found.pages]
        self.warnings += found.warnings
        return found.series

    def _add_flavoured(self, first: Directory) -> tuple[Series, ...]:
        """Replace any pages so far with those of the series that tifffile finds, if any."""
        try:
            found = flavours.find_series(self.source, first)
        except (InputError, MemoryError):
            raise
        except Exception:  # such as a maker's tag that another program copied without its data
            self.warnings.append("its maker's tags are damaged, so its axes and scale are unknown")
            return ()
        if found:
            self.pages, self._planes = [], []
        all_series = []
        for series, directories, meaning, reduced in found:
            start = len(self.pages)
            for directory in directories:
                if self.part.level:
                    offsets = reduced.get(directory.offset, ())
                    copies = [Directory(self.source, offset) for offset in offsets]
                    self._chain.reduced[directory.offset] = copies
                own = meaning._replace(corrected=directory.corrected)
                self._add_pages(directory, own, series.page_count // len(directories))
            count = len(self.pages) - start
            series = _with_samples(series, self._layout.channels)
            if series.page_count != count:
                series = replace(series, axes="Q", shape=(count,))
            elif "C" in series.axes:
                self.pages[start:] = series.with_channels(self.pages[start:])
            all_series.append(series)
        return () if all_series == [Series()] else tuple(all_series)

    def _lay_out(self, directory: Directory, meaning: Meaning) -> tuple[Layout, PageInfo]:
        layout = Layout(directory, meaning)
        size = layout.width, layout.height, layout.page_dtype, layout.page_samples
        if self._is_wanted:
            page = self.admit(
                *size, layout.orientation, strip_rows=layout.strip_rows, is_tiled=layout.is_tiled
            )
        elif layout.orientation > 4:
            page = PageInfo(layout.height, layout.width, *size[2:])
        else:
            page = PageInfo(*size)
        layout.locate_segments(self.source)
        self._layout = layout  # Only now, since other threads may take it.
        return layout, page

    def _add_pages(self, directory: Directory, meaning: Meaning, run: int = 1) -> None:
        layout, page = self._lay_out(directory, meaning)
        layers, run = layout.depth, run // layout.channels
        self._end = max(self._end, layout.end)
        if run > layers:
            # ImageJ past 4 GB, and MetaMorph: one directory, with the other planes behind its own.
            if not layout.is_raw or layout.is_planar:
                raise too_few_planes(1, run)
            end = layout.offsets[0] + run * layout.plane_bytes
            self.source.require(end)
            layers, self._end = run, max(self._end, end)
        if layers * layout.channels > self.source.size:
            raise ValueError("a page claims more planes than the file has bytes")
        resolution = directory.resolution(transposed=layout.orientation > 4)
        if instruments.has_tags(directory):
            page = replace(
                page, no_data=shown_no_data(layout), bar_rows=instruments.data_bar_rows(directory)
            )
            resolution = instruments.instrument_resolution(directory) or resolution
        pages = [*map(page.in_channel, range(layout.channels))] if layout.channels > 1 else [page]
        self.pages += pages * layers
        self._weight += _SEGMENTS_PER_LAYOUT + len(layout.offsets)
        kept = layout if self._weight <= _KEPT_SEGMENTS else None
        self._planes += [
            _Plane(directory.offset, meaning, channel, layer, resolution, kept)
            for layer in range(layers)
            for channel in range(layout.channels)
        ]

    def _note_samples(self) -> None:
        layout = self._layout
        if layout.channels > 1 and not layout.is_planar:
            self.plane_axes = "YXC"
        elif layout.page_samples > 1 and layout.is_planar:
            self.plane_axes = "SYX"
            is_alike = len({(page.width, page.height, page.samples) for page in self.pages}) == 1
            is_array = self._declared.may_be_slices and is_alike and not self.metadata.geo_tags
            self.may_be_planes = is_array and layout.photometric == RGB

    @functools.cached_property
    def _reader(self) -> TiffPlanes:
        return TiffPlanes(self.source)

    def read(self, index: int, request: Request) -> np.ndarray | Encoded:
        offset, meaning, channel, layer, _, layout = self._planes[index]
        if (layout := layout or self._layout).directory.offset != offset:
            layout, _ = self._lay_out(Directory(self.source, offset), meaning)
        rows, allocate = range(self.pages[index].height)[request.rows], request.allocate
        if mask := self._chain.masks.get(offset):
            pixels = self._reader.read(layout, channel, layer, rows, np.empty)
            return self._with_mask(np.atleast_3d(pixels), mask, layout.orientation, rows, allocate)
        if layout.compression == LZW and "lzw" in request.codecs:
            from gpuseg.images.formats.tiff.lzw import read_segments

            if segments := read_segments(self.source, layout, channel, allocate):
                return segments
        return self._reader.read(layout, channel, layer, rows, allocate)

    def _with_mask(
        self, pixels: np.ndarray, mask: Directory, orientation: int, rows: range, allocate: Allocate
    ) -> np.ndarray:
        """Add alpha that is clear where the mask is 0, which is how GDAL stores a map's edge."""
        shown = {tags.PHOTOMETRIC: (1,), tags.ORIENTATION: (orientation,)}
        layout, _ = self._lay_out(mask, Meaning(corrected=shown))
        samples = pixels.shape[2]
        result = allocate((*pixels.shape[:2], samples + samples % 2), pixels.dtype)
        result[..., -1] = white(pixels.dtype)
        result[..., :samples] = pixels
        result[..., -1] *= self._reader.read(layout, 0, 0, rows, np.empty) > 0
        return result


def _with_samples(series: Series, samples: int) -> Series:
    if samples == 1 or "C" in series.axes:
        return series
    return replace(series, axes=series.axes + "C", shape=(*series.shape, samples))
