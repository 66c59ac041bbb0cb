"""Several images as the pages of one: frames that came through a pipe, or a file for each slice."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import WHOLE, Decoder, NoPicture, Part, Request
from gpuseg.images.metadata import Metadata, PageInfo, Series
from gpuseg.images.reader import ImageFile
from gpuseg.images.source import Source, changed


class _Header(NamedTuple):
    pages: Sequence[PageInfo]
    metadata: Metadata
    warnings: Sequence[str]


def open_stack(parts: Sequence[Callable[[], ImageFile]]) -> ImageFile:
    """Open several images as one. Each of `parts` opens one image, as often as it is called.

    Threads may read side by side. Each has one part open at a time, and light headers are kept.
    """
    return ImageFile(_Stack(parts))


def open_slices(
    paths: Sequence[str],
    opened: Callable[[str], ImageFile],
    series: int | None = None,
    along: Series | None = None,
) -> ImageFile:
    """Open files of one size as one image. They lie `along` these axes, or else along Z.

    DICOM slices are sorted by position, into as many series as they are of.
    """
    names = [os.path.basename(path) for path in paths]
    parts = [partial(opened, path) for path in paths]
    return ImageFile(_Slices(parts, names, along, Part(series)))


class _Stack(Decoder):
    format_name = "stack"
    is_thread_safe = True

    def __init__(
        self,
        parts: Sequence[Callable[[], ImageFile]],
        names: Sequence[str] = (),
        along: Series | None = None,
        part: Part = WHOLE,
    ) -> None:
        self._parts, self._names, self._along = parts, names, along
        self._held: dict[int, tuple[int, ImageFile]] = {}  # By thread.
        self._kept: dict[int, ImageFile] = {}  # By part.
        super().__init__(Source(b""), 0, part)

    def read_header(self) -> None:
        self._list({number: self._header(number) for number in range(len(self._parts))})

    def _header(self, number: int) -> _Header:
        with self._blaming(number), self._parts[number]() as image:
            self._is_compressed = image.is_compressed
            if image.let_go():
                self._kept[number] = image
            return _Header(image.pages, image.metadata, image.warnings)

    def _list(self, headers: dict[int, _Header]) -> None:
        """List the pages of these parts, in this order."""
        self._places: list[tuple[int, int, int]] = []  # Part, index in it, and bytes.
        self.pages: list[PageInfo] = []
        warnings = (warning for header in headers.values() for warning in header.warnings)
        self.warnings = list(dict.fromkeys(warnings))
        for number, header in headers.items():
            for index, page in enumerate(header.pages):
                if header.metadata.resolution and not page.resolution:
                    page = replace(page, resolution=header.metadata.resolution)
                self.pages.append(page)
                self._places.append((number, index, page.nbytes))

    @contextmanager
    def _blaming(self, number: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self._names:
                raise
            raise type(error)(f"{self._names[number]}: {error}") from error

    def read(self, index: int, request: Request) -> Any:
        number, own, nbytes = self._places[index]
        try:
            image = self._kept.get(number) or self._opened(number)
            if own >= len(image.pages) or image.pages[own].nbytes != nbytes:
                raise changed()
            return image.fetch(own, request)
        except InputError:
            with self._blaming(number):  # Only now, as it would slow every read.
                raise

    def _opened(self, number: int) -> ImageFile:
        thread = threading.get_ident()
        if thread in self._held and self._held[thread][0] != number:
            self._held.pop(thread)[1].close()
        if thread not in self._held:
            self._held[thread] = number, self._parts[number]()
        return self._held[thread][1]

    def is_compressed(self) -> bool:
        return self._is_compressed

    def check_unchanged(self) -> None:
        """Do nothing, since each part has checked itself."""

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1][1].close()


class _Slices(_Stack):
    def read_header(self) -> None:
        headers = {}
        for number in range(len(self._parts)):
            # Such as the DICOMDIR that lists the others.
            with suppress(*[NoPicture] * (not self._along)):
                headers[number] = self._header(number)
        if not headers:
            raise NoPicture("none of its files has a picture")
        if not self._along and any(header.metadata.place for header in headers.values()):
            self._by_position(headers)
        else:
            self._by_name(headers)
        self._places = self._places[self.pick_series()]

    def _by_name(self, headers: dict[int, _Header]) -> None:
        (leader, first), *others = headers.items()
        along = self._along or Series("Z", (len(headers),))
        described = partial(_described, with_type="Z" in along.axes)
        for number, header in others:
            if header.pages != first.pages and (own := described(header)) != described(first):
                with self._blaming(number):
                    raise InputError(
                        f"it has {own}, but {self._names[leader]} has {described(first)}"
                    )
        self._list(headers)
        stored, count = first.metadata, len(first.pages)
        series = stored.series[0].unplaced() if stored.series else Series()
        inner = Series("C", (count,)) if "Z" in along.axes else stored.only_series(count)
        lengths = [*zip(along.axes, along.shape, strict=True)]
        lengths += [own for own in zip(inner.axes, inner.shape, strict=True) if own[1] > 1]
        if sum(axis == "C" for axis, _ in lengths) > 1:
            raise InputError("its files are taken as channels, but each has channels of its own")
        order = sorted(range(len(lengths)), key=lambda at: "QTZC".index(lengths[at][0]))
        indices = np.arange(len(self.pages)).reshape([own for _, own in lengths]).transpose(order)
        axes, names = "".join(lengths[at][0] for at in order), along.channel_names
        names = names if "C" in along.axes else series.channel_names
        series = replace(series, axes=axes, shape=indices.shape, channel_names=names)
        self._places = [self._places[at] for at in indices.flat]
        self.pages = series.with_channels([self.pages[at] for at in indices.flat])
        kind = stored.kind if stored.is_scientific_stack else "array"
        self.metadata = Metadata(stored.resolution, kind, (series,))

    def _by_position(self, headers: dict[int, _Header]) -> None:
        import hashlib

        from gpuseg.images.positions import arrange
        from gpuseg.images.scenes import described

        numbers, places = list(headers), []
        for number, header in headers.items():
            if not header.metadata.place:
                with self._blaming(number):
                    raise InputError("it is no DICOM slice, as the others are; move it away")
            places.append(header.metadata.place)

        def checksum(at: int) -> bytes:
            with self._blaming(numbers[at]), self._parts[numbers[at]]() as image:
                return hashlib.blake2b(image.read(0).tobytes()).digest()

        stacks, notes = arrange(
            places, lambda at: headers[numbers[at]].metadata.series[0], checksum
        )
        self._list({numbers[at]: headers[numbers[at]] for stack in stacks for at in stack.order})
        self.warnings, first = [*self.warnings, *notes], 0
        for stack in stacks:
            span = slice(first, first + len(stack.order))
            first = span.stop
            # Each slice has a rescaling of its own, so their types may differ.
            if len(dtypes := {page.dtype for page in self.pages[span]}) > 1:
                dtype = np.result_type(*dtypes)
                self.pages[span] = [replace(page, dtype=dtype) for page in self.pages[span]]
        self.metadata = replace(described(tuple(own.series for own in stacks)), place=places[0])

    def read(self, index: int, request: Request) -> Any:
        pixels = super().read(index, request)
        return pixels.astype(self.pages[index].dtype, copy=False) if self.metadata.place else pixels


def _described(header: _Header, with_type: bool) -> str:
    page, count = header.pages[0], len(header.pages)
    size = f"{count} page{'s' * (count > 1)} of {page.width} x {page.height}"
    return f"{size} {page.dtype}" if with_type else size
