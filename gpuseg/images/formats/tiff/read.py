"""TIFF: which planes of which directories are the file's pages."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import Allocate, Decoder
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.layout import Layout
from gpuseg.images.formats.tiff.pixels import TiffPlanes
from gpuseg.images.formats.tiff.stacks import declared_stack
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import Metadata, PageInfo, Resolution, Series

_REDUCED_OR_MASK = 0b101


class _Plane(NamedTuple):
    """Where a page is. Its directory is read again on demand, so a long stack costs little."""

    directory_number: int
    directory_offset: int
    channel: int
    layer: int


class TiffDecoder(Decoder):
    format_name = "TIFF"

    def read_header(self) -> None:
        directories = tags.directories(self.source)
        first = next(directories)
        description = first.text(tags.DESCRIPTION)
        self.software = first.text(tags.SOFTWARE)
        self._declared = declared_stack(first, description)
        self._reader = TiffPlanes(self.source)
        self._planes: list[_Plane] = []
        self._pages: list[PageInfo] = []
        self._resolutions: list[Resolution | None] = []

        # An Aperio slide's further directories are its pyramid and label, but are not marked so.
        is_slide = description.startswith(b"Aperio")
        for number, directory in enumerate(chain([first], directories)):
            if not _is_preview(directory) and not (is_slide and number):
                self._add_pages(number, directory)
        if not self._pages:
            if number or tags.WIDTH not in first.entries or tags.SUB_DIRECTORIES in first.entries:
                raise InputError("the TIFF holds only previews; export its full image as a TIFF")
            self._add_pages(0, first)  # a level cut out of a pyramid keeps its mark

        series = self._find_series(description, number + 1)
        resolution = self._resolutions[0]
        if self._resolutions.count(resolution) < len(self._pages):
            resolution = None
            self._pages = [
                replace(page, resolution=own)
                for page, own in zip(self._pages, self._resolutions, strict=True)
            ]
        self.pages = self._pages
        kind = (self._declared.kind or "array") if series else None
        self.metadata = Metadata(resolution, kind, series)

    def _lay_out(self, directory: Directory) -> tuple[Layout, PageInfo]:
        self._layout = layout = Layout(
            self.source,
            directory,
            measured=self._declared.kind in ("imagej", "ome"),
            has_channels=self._declared.has_channels,
        )
        page = self.admit(
            layout.width, layout.height, layout.page_dtype, layout.page_samples, layout.orientation
        )
        layout.locate_segments()
        return layout, page

    def _add_pages(self, number: int, directory: Directory) -> None:
        layout, page = self._lay_out(directory)
        layers = layout.depth
        run = self._declared.run // layout.channels
        if run > 1 and number == 0 and not directory.next_offset:
            # ImageJ past 4 GB, and MetaMorph: one directory, with the other planes behind its own.
            if not layout.is_raw or layout.is_planar:
                raise _too_few_planes(1, run)
            self.source.require(layout.offsets[0] + run * layout.plane_bytes)
            layers = run
        if layers * layout.channels > self.source.size:
            raise ValueError("a page claims more planes than the file has bytes")
        pages = [page]
        if layout.channels > 1:
            pages = [replace(page, channel=channel) for channel in range(layout.channels)]
        self._pages += pages * layers
        self._planes += [
            _Plane(number, directory.offset, channel, layer)
            for layer in range(layers)
            for channel in range(layout.channels)
        ]
        resolution = directory.resolution(transposed=layout.orientation > 4)
        self._resolutions += [resolution] * (layers * layout.channels)

    def _find_series(self, description: bytes, directory_count: int) -> tuple[Series, ...]:
        """Also gives each page its channel."""
        kind, series, count = self._declared.kind, self._declared.series, len(self._pages)
        if kind == "ome":
            from gpuseg.images.formats.tiff.ome import ome_series

            numbers = [plane.directory_number for plane in self._planes]
            all_series, channels = ome_series(description, numbers, directory_count)
            self._set_channels(channels)
            return all_series
        samples = self._layout.channels
        if series is None:
            if samples == 1 or count % samples:
                return ()
            series = Series() if count == samples else Series("Q", (count // samples,))
        if samples > 1 and series.page_count * samples == count and "C" not in series.axes:
            series = replace(series, axes=series.axes + "C", shape=(*series.shape, samples))
        if series.page_count != count:
            if kind != "imagej":
                return ()
            if series.page_count > count:
                raise _too_few_planes(count, series.page_count)
            series = replace(series, axes="Z", shape=(count,))  # as ImageJ opens it
        if self._declared.series and (samples > 1 or "C" in series.axes):
            self._set_channels([series.channel_of(index) for index in range(count)])
        return (series,) if series.shape or kind == "imagej" else ()

    def _set_channels(self, channels: list[int | None]) -> None:
        self._pages = [
            page if page.channel == channel else replace(page, channel=channel)
            for page, channel in zip(self._pages, channels, strict=True)
        ]

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        return self.read_rows(index, range(self.pages[index].height), allocate, keep_colour)

    def read_rows(
        self, index: int, rows: range, allocate: Allocate, keep_colour: bool
    ) -> np.ndarray:
        plane, layout = self._planes[index], self._layout
        if layout.directory.offset != plane.directory_offset:
            layout, _ = self._lay_out(Directory(self.source, plane.directory_offset))
        return self._reader.read(layout, plane.channel, plane.layer, rows, allocate)


def _is_preview(directory: Directory) -> bool:
    return bool(
        directory.value(tags.NEW_SUBFILE_TYPE) & _REDUCED_OR_MASK
        or directory.value(tags.SUBFILE_TYPE) == 2
        or not directory.entries
    )


def _too_few_planes(found: int, declared: int) -> InputError:
    return InputError(f"the file holds {found} of its {declared} planes; copy or export it again")
