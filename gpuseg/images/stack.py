"""Several images as the pages of one: frames that came through a pipe, or a file for each slice."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import Allocate, Decoder
from gpuseg.images.metadata import Metadata, Series
from gpuseg.images.reader import ImageFile
from gpuseg.images.source import changed
from gpuseg.method.planes import Encoded


def open_stack(parts: Sequence[Callable[[], ImageFile]]) -> ImageFile:
    """Each of `parts` opens one image, as often as it is called.

    Threads may read side by side. Each has one part open at a time.
    """
    return ImageFile(_Stack(parts))


def open_slices(paths: Sequence[str], opened: Callable[[str], ImageFile]) -> ImageFile:
    """Files of one size and type, each with the channels of one slice of a volume."""
    names = [os.path.basename(path) for path in paths]
    stack = _Stack([partial(opened, path) for path in paths], names)
    first, channels = stack.first_metadata, len(stack.pages) // len(paths)
    series = replace(first.series[0], origin=()) if first.series else Series()
    axes, shape = ("ZC", (len(paths), channels)) if channels > 1 else ("Z", (len(paths),))
    series = replace(series, axes=axes, shape=shape)
    kind = first.kind if first.is_scientific_stack else "array"
    stack.metadata = Metadata(first.resolution, kind, (series,))
    return ImageFile(stack)


class _Stack(Decoder):
    format_name = "stack"

    def __init__(self, parts: Sequence[Callable[[], ImageFile]], names: Sequence[str] = ()) -> None:
        """Parts with `names` must all be alike."""
        self._parts, self._names = parts, names
        self._held: dict[int, tuple[int, ImageFile]] = {}  # By thread.
        self.read_header()

    def read_header(self) -> None:
        self._places: list[tuple[int, int]] = []
        self.pages = pages = []
        self.warnings: list[str] = []
        for number, part in enumerate(self._parts):
            with self._blaming(number), part() as image:
                if not number:
                    self.first_metadata, first = image.metadata, _described(image)
                if self._names and (own := _described(image)) != first:
                    raise InputError(f"it has {own}, but {self._names[0]} has {first}")
                self.warnings += [note for note in image.warnings if note not in self.warnings]
                for index, page in enumerate(image.pages):
                    resolution = page.resolution or image.metadata.resolution
                    pages.append(replace(page, resolution=resolution))
                    self._places.append((number, index))

    @contextmanager
    def _blaming(self, number: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self._names:
                raise
            raise InputError(f"{self._names[number]}: {error}") from error

    @contextmanager
    def _located(self, index: int) -> Iterator[tuple[ImageFile, int]]:
        (number, own_index), thread = self._places[index], threading.get_ident()
        with self._blaming(number):
            if thread in self._held and self._held[thread][0] != number:
                self._held.pop(thread)[1].close()
            if thread not in self._held:
                self._held[thread] = number, self._parts[number]()
            image, page = self._held[thread][1], self.pages[index]
            if own_index >= len(image.pages) or image.pages[own_index].nbytes != page.nbytes:
                raise changed()
            yield image, own_index

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        with self._located(index) as (image, own):
            return image.read(own, allocate, keep_colour=keep_colour)

    def read_rows(
        self, index: int, rows: range, allocate: Allocate, keep_colour: bool
    ) -> np.ndarray:
        with self._located(index) as (image, own):
            return image.read_rows(own, rows, allocate, keep_colour=keep_colour)

    def read_encoded(
        self, index: int, allocate: Allocate, keep_colour: bool, codecs: frozenset[str]
    ) -> np.ndarray | Encoded:
        with self._located(index) as (image, own):
            return image.read_encoded(own, allocate, keep_colour=keep_colour, codecs=codecs)

    def check_unchanged(self) -> None:
        """Each part has checked itself."""

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1][1].close()


def _described(image: ImageFile) -> str:
    page, count = image.pages[0], len(image.pages)
    return f"{count} page{'s' * (count > 1)} of {page.width} x {page.height} {page.dtype}"
