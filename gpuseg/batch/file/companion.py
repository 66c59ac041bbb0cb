"""An image that goes with an input: its `--roi`, or its labels for `--objects` or `--within`."""

import threading
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from gpuseg.batch.settings import Settings
from gpuseg.errors import InputError, UsageError
from gpuseg.images.masks import labels_in, white_pixels
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import open_image
from gpuseg.method.planes import Plane
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, Allocate, Page


@contextmanager
def as_usage() -> Iterator[None]:
    """End the run for a fault in a file that all inputs need."""
    try:
        yield
    except InputError as error:
        raise UsageError(str(error)) from error


class Companion:
    """It has one page for a whole input, or one for each page of it or of a channel.

    Several `paths` are its slices.
    """

    def __init__(self, settings: Settings, option: str, paths: Sequence[str]) -> None:
        self._option, self._path, self._lock = option, paths[0], threading.Lock()
        opened = partial(open_image, max_pixels=settings.max_pixels)
        with self._blaming():
            if len(paths) > 1:
                from gpuseg.images.stack import open_slices

                self._image = open_slices([*map(settings.locate, paths)], opened)
            else:
                self._image = opened(path := settings.locate(paths[0]))
                if settings.axes and self._image.is_rearranged:
                    self._image.close()
                    self._image = opened(path, axes=settings.axes)
        self._held = 0, self._read(0)

    @staticmethod
    def shared_roi(settings: Settings) -> "Companion | None":
        if (path := settings.shared_roi) is None:
            return None
        with as_usage():
            return Companion(settings, "roi", [path])

    def close(self) -> None:
        self._image.close()

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"--{self._option} {self._path}: {error}") from error

    def checksum(self) -> int:
        """Return a checksum of the pixels, however the file stores them."""
        total = 0
        for index in range(len(self._image.pages)):
            own = self._read(index) if index else self._held[1]
            own = np.packbits(own) if own.dtype == bool else np.ascontiguousarray(own)
            total = zlib.crc32(own.data, total)
        return total

    def _read(self, index: int) -> np.ndarray:
        with self._blaming():
            pixels = self._image.read(index)
            return (
                white_pixels(pixels) if self._option == "roi" else labels_in(np.atleast_3d(pixels))
            )

    def match(self, image: Sequence[PageInfo]) -> list[int]:
        """Return, for each page of the image, the index of the page that goes with it."""
        own, pages = len(self._image.pages), len(image)
        if own in (1, pages):
            return [index % own for index in range(pages)]
        places, counts = [], Counter[int]()
        for page in image:
            places.append(counts[page.channel or 0])
            counts[page.channel or 0] += 1
        if set(counts.values()) != {own}:
            raise InputError(
                f"--{self._option} has {own} pages, but needs 1, or {pages} like the image"
            )
        return places

    def page(self, index: int, shape: tuple[int, ...]) -> np.ndarray:
        """Return a page's white pixels or its labels, for an image of this shape."""
        with self._lock:
            if self._held[0] != index:
                self._held = index, self._read(index)
            own = self._held[1]
        if own.shape != shape:
            sizes = [f"{width} x {height}" for height, width in (own.shape, shape)]
            raise InputError(f"--{self._option} is {sizes[0]} pixels, but the image is {sizes[1]}")
        return own

    def pages_for(self, image: Sequence[PageInfo]) -> list[Page]:
        pairs = zip(self.match(image), image, strict=True)
        return [_LabelPage(self, index, (page.height, page.width)) for index, page in pairs]


class _LabelPage(Page):
    def __init__(self, companion: Companion, index: int, shape: tuple[int, int]) -> None:
        self._companion, self._index = companion, index
        self.shape, self.dtype = shape, np.dtype(np.uint32)

    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        return Plane(self._companion.page(self._index, self.shape)[rows])
