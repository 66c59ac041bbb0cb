"""TIFF: which planes of which directories are the file's pages."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import Allocate, Decoder, check_choice, too_few_planes
from gpuseg.images.formats.tiff import flavours, instruments, tags
from gpuseg.images.formats.tiff.chain import Chain
from gpuseg.images.formats.tiff.layout import LZW, RGB, Layout
from gpuseg.images.formats.tiff.pixels import TiffPlanes, shown_no_data
from gpuseg.images.formats.tiff.stacks import declared_stack
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import (
    Metadata,
    PageInfo,
    Series,
    TiffTag,
    kind_for,
    page_starts,
    plain_series,
)
from gpuseg.method.planes import Encoded, white

# Layouts are kept while they list no more strips than this, and count for 64 themselves.
_KEPT_SEGMENTS, _LIGHT_SEGMENTS, _SEGMENTS_PER_LAYOUT = 1 << 18, 256, 64


class _Meaning(NamedTuple):
    """What `Layout` must know beyond a directory's own tags."""

    measured: bool
    has_channels: bool
    corrected: dict[int, tuple[Any, ...]]


class _Plane(NamedTuple):
    """Where a page is. Without a `layout`, its directory is read again on demand."""

    directory_offset: int
    meaning: _Meaning
    channel: int
    layer: int
    layout: Layout | None = None


class TiffDecoder(Decoder):
    format_name = "TIFF"
    picks_level = is_thread_safe = True

    def read_header(self) -> None:
        self._chain = Chain(self.source)
        first = self._chain.first
        description = first.text(tags.DESCRIPTION)
        self.software = first.text(tags.SOFTWARE)
        self._declared = declared = declared_stack(first, description)
        self._reader = TiffPlanes(self.source)
        self._planes: list[_Plane] = []
        self._pages: list[PageInfo] = []
        self._end = self._weight = 0
        self._is_wanted = not self.part.level  # Whether the pages being added are those to read.
        self.warnings: list[str] = []

        series: tuple[Series, ...] = ()
        if declared.kind is None and flavours.is_flavoured(first, description):
            for _ in self._chain.full_pictures(find_levels=False):
                pass  # tifffile would pass over a broken chain
            series = self._add_flavoured(first)
        if not self._pages:
            series = self._add_listed(first, description)
        kind = declared.kind or kind_for(series)
        self._chain.check_end(self._end)
        geo_tags = instruments.geo_tags(first)
        if self.part.level:
            series, geo_tags = self._descend(series, geo_tags)
        if self._chain.masks:
            self._add_alpha_for_masks()

        resolution, *others = {page.resolution for page in self._pages}
        if others:
            resolution = None
        elif resolution:
            plain = {page: replace(page, resolution=None) for page in set(self._pages)}
            self._pages = [plain[page] for page in self._pages]
        self.pages = self._pages
        self.metadata = Metadata(resolution, kind if series else None, series, geo_tags)
        self._note_samples()
        self.is_light = self._weight <= _LIGHT_SEGMENTS and self._layout.is_raw

    def _add_alpha_for_masks(self) -> None:
        for index, plane in enumerate(self._planes):
            if plane.directory_offset in self._chain.masks:
                page = self._pages[index]
                self._pages[index] = replace(page, samples=page.samples + page.samples % 2)

    def _descend(
        self, all_series: tuple[Series, ...], geo_tags: tuple[TiffTag, ...]
    ) -> tuple[tuple[Series, ...], tuple[TiffTag, ...]]:
        """Put the wanted level in each page's place, and scale the series and map tags to it."""
        from gpuseg.images.formats.tiff import levels

        self._is_wanted, shrinkings = True, []
        firsts = page_starts(all_series)
        chosen = range(len(self._pages))
        if self.part.series is not None and len(all_series) > 1:  # The others may have no pyramid.
            check_choice("series", self.part.series, len(all_series))
            chosen = range(*firsts[self.part.series : self.part.series + 2])
        for index, (plane, full) in enumerate(zip(self._planes, self._pages, strict=True)):
            if index not in chosen:
                shrinkings.append((1.0, 1.0))
                continue
            directory = Directory(self.source, plane.directory_offset)
            others = self._chain.reduced.get(directory.offset, [])
            copies = levels.smaller_copies(self.source, directory, others)
            check_choice("level", self.part.level, 1 + len(copies))
            copy, meaning = copies[self.part.level - 1], plane.meaning._replace(corrected={})
            if directory.offset in self._chain.masks and (mask := levels.mask_of(copy, others)):
                self._chain.masks[copy.offset] = mask
            _, page = self._lay_out(copy, meaning)
            shrinkings.append(by := (full.width / page.width, full.height / page.height))
            self._planes[index] = _Plane(copy.offset, meaning, plane.channel, plane.layer)
            resolution = levels.scaled_resolution(full.resolution, by)
            self._pages[index] = replace(
                page, channel=full.channel, resolution=resolution, no_data=full.no_data
            )
        by_series = (shrinkings[first] for first in firsts[:-1])
        scaled = tuple(map(levels.scaled_series, all_series, by_series))
        return scaled, levels.scaled_geo_tags(geo_tags, shrinkings[chosen[0]])

    def _add_listed(self, first: Directory, description: bytes) -> tuple[Series, ...]:
        """Add the pages in the order of their directories, unless the description gives another."""
        declared = self._declared
        is_stack = declared.kind in ("imagej", "ome")
        meaning = _Meaning(is_stack, declared.has_channels, {})
        for directory in self._chain.full_pictures(find_levels=not is_stack):
            is_alone = directory is first and not first.next_offset
            self._add_pages(directory, meaning, declared.run if is_alone else 1)
        if not self._pages:
            if (
                first.next_offset
                or tags.WIDTH not in first.entries
                or tags.SUB_DIRECTORIES in first.entries
            ):
                raise InputError("the TIFF holds only previews; export its full image as a TIFF")
            self._add_pages(first, meaning)  # a level cut out of a pyramid keeps its mark
        if declared.kind == "ome":
            return self._arrange_ome(first, description)

        series, count, samples = declared.series, len(self._pages), self._layout.channels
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
            self._set_channels(0, [series.channel_of(index) for index in range(count)])
        return (series,) if series.shape or declared.kind == "imagej" else ()

    def _arrange_ome(self, first: Directory, description: bytes) -> tuple[Series, ...]:
        from gpuseg.images.formats.tiff.ome import arrange_ome

        numbers = [self._chain.numbers[plane.directory_offset] for plane in self._planes]
        has_samples = first.value(tags.SAMPLES_PER_PIXEL, 1) > 1
        found = arrange_ome(
            self.source.path, description, numbers, len(self._chain.numbers), has_samples
        )
        self._planes = [self._planes[index] for index, _ in found.pages]
        self._pages = [self._pages[index] for index, _ in found.pages]
        self._set_channels(0, [channel for _, channel in found.pages])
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
            self._pages, self._planes = [], []
        all_series = []
        for series, directories, has_channels, is_measured, reduced in found:
            start = len(self._pages)
            for directory in directories:
                if self.part.level:
                    offsets = reduced.get(directory.offset, ())
                    copies = [Directory(self.source, offset) for offset in offsets]
                    self._chain.reduced[directory.offset] = copies
                meaning = _Meaning(is_measured, has_channels, directory.corrected)
                self._add_pages(directory, meaning, series.page_count // len(directories))
            count = len(self._pages) - start
            series = _with_samples(series, self._layout.channels)
            if series.page_count != count:
                series = replace(series, axes="Q", shape=(count,))
            elif "C" in series.axes:
                self._set_channels(start, [series.channel_of(index) for index in range(count)])
            all_series.append(series)
        return () if all_series == [Series()] else tuple(all_series)

    def _lay_out(self, directory: Directory, meaning: _Meaning) -> tuple[Layout, PageInfo]:
        directory.corrected = meaning.corrected
        layout = Layout(
            self.source,
            directory,
            measured=meaning.measured,
            has_channels=meaning.has_channels,
            values=self._declared.values,
        )
        size = layout.width, layout.height, layout.page_dtype, layout.page_samples
        if self._is_wanted:
            page = self.admit(
                *size, layout.orientation, strip_rows=layout.strip_rows, is_tiled=layout.is_tiled
            )
        elif layout.orientation > 4:
            page = PageInfo(layout.height, layout.width, *size[2:])
        else:
            page = PageInfo(*size)
        layout.locate_segments()
        self._layout = layout  # Only now, since other threads may take it.
        return layout, page

    def _add_pages(self, directory: Directory, meaning: _Meaning, run: int = 1) -> None:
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
        if resolution:
            page = replace(page, resolution=resolution)
        pages = [page]
        if layout.channels > 1:
            pages = [replace(page, channel=channel) for channel in range(layout.channels)]
        self._pages += pages * layers
        self._weight += _SEGMENTS_PER_LAYOUT + len(layout.offsets)
        kept = layout if self._weight <= _KEPT_SEGMENTS else None
        self._planes += [
            _Plane(directory.offset, meaning, channel, layer, kept)
            for layer in range(layers)
            for channel in range(layout.channels)
        ]

    def _set_channels(self, start: int, channels: list[int | None]) -> None:
        self._pages[start:] = [
            page if page.channel == channel else replace(page, channel=channel)
            for page, channel in zip(self._pages[start:], channels, strict=True)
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

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        return self.read_rows(index, range(self.pages[index].height), allocate, keep_colour)

    def read_rows(
        self, index: int, rows: range, allocate: Allocate, keep_colour: bool
    ) -> np.ndarray:
        plane = self._planes[index]
        layout = self._layout_of(plane)
        if mask := self._chain.masks.get(plane.directory_offset):
            pixels = self._reader.read(layout, plane.channel, plane.layer, rows, np.empty)
            return self._with_mask(np.atleast_3d(pixels), mask, layout.orientation, rows, allocate)
        return self._reader.read(layout, plane.channel, plane.layer, rows, allocate)

    def read_encoded(
        self, index: int, allocate: Allocate, keep_colour: bool, codecs: frozenset[str]
    ) -> np.ndarray | Encoded:
        plane = self._planes[index]
        layout = self._layout_of(plane)
        is_for_kernel = "lzw" in codecs and layout.compression == LZW
        if is_for_kernel and plane.directory_offset not in self._chain.masks:
            from gpuseg.images.formats.tiff.lzw import read_segments

            if segments := read_segments(self.source, layout, plane.channel, allocate):
                return segments
        return self.read(index, allocate, keep_colour)

    def _layout_of(self, plane: _Plane) -> Layout:
        layout = plane.layout or self._layout
        if layout.directory.offset != plane.directory_offset:
            layout, _ = self._lay_out(Directory(self.source, plane.directory_offset), plane.meaning)
        return layout

    def _with_mask(
        self, pixels: np.ndarray, mask: Directory, orientation: int, rows: range, allocate: Allocate
    ) -> np.ndarray:
        """Add alpha that is clear where the mask is 0, which is how GDAL stores a map's edge."""
        shown = {tags.PHOTOMETRIC: (1,), tags.ORIENTATION: (orientation,)}
        layout, _ = self._lay_out(mask, _Meaning(False, False, shown))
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
