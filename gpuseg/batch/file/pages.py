"""From a file's pages to planes: channels, alpha, and the pixels that do not count."""

import threading
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from gpuseg.batch.file.scene import Scene
from gpuseg.batch.settings import Settings
from gpuseg.errors import InputError, UsageError
from gpuseg.images.decoder import Allocate, AxesDoubt, BlendDoubt
from gpuseg.images.masks import white_pixels
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import ImageFile, open_image
from gpuseg.images.size_check import fits_memory
from gpuseg.method.notes import Code, Note
from gpuseg.method.planes import Plane, channel_index
from gpuseg.pipeline.strips import Banded

if TYPE_CHECKING:
    from gpuseg.images.geometry import Geometry

_COPIES_OF_A_PAGE = 3  # The bound on memory for a page that is read whole.
_LABELLED = "it is a label image, whose objects are all kept only by --threshold 0 --window 1"


class Region:
    """The `--roi` file: one page for a whole input, or one for each page of it or of a channel."""

    def __init__(self, settings: Settings, path: str) -> None:
        try:
            opened = partial(open_image, settings.locate(path), max_pixels=settings.max_pixels)
            self._image = opened()
            if settings.axes and any(isinstance(each, AxesDoubt) for each in self._image.warnings):
                self._image.close()
                self._image = opened(axes=settings.axes)
            self._held = 0, self._read(0)
        except InputError as error:
            raise UsageError(f"--roi {path}: {error}") from error
        self._path, self._lock = path, threading.Lock()
        self._places = WeakKeyDictionary[ImageFile, list[int]]()

    def checksum(self) -> int:
        """Return a checksum of which pixels are inside, however the file stores them."""
        total = 0
        try:
            for index in range(len(self._image.pages)):
                inside = self._read(index) if index else self._held[1]
                total = zlib.crc32(np.packbits(inside).data, total)
        except InputError as error:
            raise UsageError(f"--roi {self._path}: {error}") from error
        return total

    def _read(self, index: int) -> np.ndarray:
        return white_pixels(self._image.read(index))

    def _match(self, image: ImageFile) -> list[int]:
        """Return, for each page of the image, the index of the region's page that it uses."""
        own, pages = len(self._image.pages), len(image.pages)
        if own in (1, pages):
            return [index % own for index in range(pages)]
        places, counts = [], Counter[int]()
        for page in image.pages:
            places.append(counts[page.channel or 0])
            counts[page.channel or 0] += 1
        if set(counts.values()) != {own}:
            raise InputError(f"--roi has {own} pages, but needs 1, or {pages} like the image")
        return places

    def page(self, image: ImageFile, index: int, shape: tuple[int, ...]) -> np.ndarray:
        """Return which pixels of the image's page are inside: the region's white ones."""
        with self._lock:
            if image not in self._places:
                self._places[image] = self._match(image)
            index = self._places[image][index]
            if self._held[0] != index:
                self._held = index, self._read(index)
            inside = self._held[1]
        if inside.shape != shape:
            sizes = [f"{width} x {height}" for height, width in (inside.shape, shape)]
            raise InputError(f"--roi is {sizes[0]} pixels, but the image is {sizes[1]}")
        return inside


class PlaneReader:
    """Reads pages as planes, and applies `--channel` and `--roi`. Threads may share one."""

    def __init__(self, settings: Settings) -> None:
        self._channel, self._heeds_alpha = settings.options.channel, settings.options.alpha
        self._by_brightest_colour = settings.options.for_cells
        self._options = settings.options
        self._needs_whole_pages = settings.makes_pictures or settings.options.specimen
        self.measures_channels = settings.options.measure and self._channel is not None
        self._region = None if settings.roi is None else Region(settings, settings.roi)

    def picks_pages(self, image: ImageFile) -> bool:
        """Return whether `--channel` picks pages of this stack, and not part of a colour."""
        if not isinstance(self._channel, int):
            return False
        several = (series.size("C") > 1 for series in image.metadata.series)
        return image.pages[0].channel is not None or any(several)

    def notes(self, image: ImageFile) -> list[Note]:
        """Return the reader's doubts, but for those about blending, which `--channel` settles."""
        settled = () if self._channel is None else BlendDoubt
        texts = [text for text in image.warnings if not isinstance(text, settled)]
        if image.is_by_gpuseg and image.pages[0].dtype.itemsize > 1 and not self._options.threshold:
            texts.append(_LABELLED)
        return [Note(Code.INPUT, text) for text in texts]

    def select(self, image: ImageFile) -> list[int]:
        """Return the indices of the pages to segment."""
        if not self.picks_pages(image):
            return list(range(len(image.pages)))
        assert self._channel is not None
        channel = channel_index(self._channel, 1 + max(page.channel or 0 for page in image.pages))
        return [index for index, page in enumerate(image.pages) if (page.channel or 0) == channel]

    def goes_by_rows(self, page: PageInfo) -> bool:
        if self._needs_whole_pages or not 0 < page.band_rows < page.height:
            return False
        return page.is_vast or not fits_memory(_COPIES_OF_A_PAGE * page.nbytes)

    def scene(self, image: ImageFile, indices: Sequence[int]) -> Scene:
        """Return these pages as a `Scene`, which reads each one whole or by rows."""

        def read(index: int) -> Plane:
            return self.read(image, index, by_rows=self.goes_by_rows(image.pages[index]))

        return Scene(image, indices, self._options, read)

    def channels(
        self,
        image: ImageFile,
        geometry: "Geometry",
        index: int,
        plane: Plane,
        allocate: Allocate = np.empty,
    ) -> list[Plane]:
        """Return all the channels that `plane` was picked from, or [] unless they are measured."""
        if not self.measures_channels:
            return []
        if not self.picks_pages(image):
            return plane.colours()
        read = partial(image.read, allocate=allocate)
        if isinstance(plane.pixels, Banded):
            read = partial(_bands, image)
        return [
            plane if other == index else _as_plane(read(other))
            for other in geometry.channels(index)
        ]

    def read(
        self,
        image: ImageFile,
        index: int,
        allocate: Allocate = np.empty,
        *,
        codecs: frozenset[str] = frozenset(),
        by_rows: bool = False,
    ) -> Plane:
        """Read a page as a plane. What `codecs` can decode may be left for the workspace."""
        wanted = None if self.picks_pages(image) else self._channel
        page = image.pages[index]
        codecs = codecs if page.no_data is None else frozenset()
        keep_colour = wanted is not None or self._by_brightest_colour
        if by_rows:
            pixels = _bands(image, index)
        else:
            pixels = image.read_encoded(index, allocate, keep_colour=keep_colour, codecs=codecs)
        plane = _as_plane(pixels)
        samples = pixels.shape[2] if pixels.ndim == 3 else 1
        if samples in (2, 4) and self._heeds_alpha:
            plane.alpha = samples - 1
        if wanted is not None:
            plane.channel = channel_index(wanted, samples)
            if plane.channel == plane.alpha:
                plane.alpha = None
        if self._region:
            plane.roi = self._region.page(image, index, pixels.shape[:2])
        if page.no_data is None and not page.bar_rows:
            return plane
        if by_rows:
            from gpuseg.batch.file.bands import DerivedBands

            return replace(plane, roi=DerivedBands(page, partial(_measured, plane, page)))
        return replace(plane, roi=_measured(plane, page, range(page.height)))


def _bands(image: ImageFile, index: int) -> Any:
    from gpuseg.batch.file.bands import PageBands

    return PageBands(image, index)


def _as_plane(pixels: Any) -> Plane:
    return Plane(pixels, 0 if pixels.shape[2:] == (2,) else None)


def _measured(plane: Plane, page: PageInfo, rows: range) -> np.ndarray:
    """Flag the pixels that are in the plane's region, unless the file marks them as no data."""
    inside = np.full((len(rows), page.width), page.no_data is None)
    if page.no_data is not None:
        pixels = np.atleast_3d(plane.pixels[rows.start : rows.stop])
        for colour in range(min(pixels.shape[2], 3)) if plane.channel is None else [plane.channel]:
            inside |= pixels[..., colour] != page.no_data
    inside[max(0, page.height - page.bar_rows - rows.start) :] = False
    if plane.roi is not None:
        inside &= plane.roi[rows.start : rows.stop]
    return inside
