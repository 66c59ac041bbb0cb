"""`--roi`: the pixels that count, as another image gives them."""

import threading
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from gpuseg.batch.settings import Settings
from gpuseg.errors import InputError, UsageError
from gpuseg.images.masks import white_pixels
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import open_image


class Region:
    """The `--roi` file: one page for a whole input, or one for each page of it or of a channel."""

    def __init__(self, settings: Settings, path: str) -> None:
        try:
            opened = partial(open_image, settings.locate(path), max_pixels=settings.max_pixels)
            self._image = opened()
            if settings.axes and self._image.is_rearranged:
                self._image.close()
                self._image = opened(axes=settings.axes)
            self._held = 0, self._read(0)
        except InputError as error:
            raise UsageError(f"--roi {path}: {error}") from error
        self._path, self._lock = path, threading.Lock()

    @staticmethod
    def of(settings: Settings) -> "Region | None":
        return None if settings.roi is None else Region(settings, settings.roi)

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

    def match(self, image: Sequence[PageInfo]) -> list[int]:
        """Return, for each page of the image, the index of the region's page that it uses."""
        own, pages = len(self._image.pages), len(image)
        if own in (1, pages):
            return [index % own for index in range(pages)]
        places, counts = [], Counter[int]()
        for page in image:
            places.append(counts[page.channel or 0])
            counts[page.channel or 0] += 1
        if set(counts.values()) != {own}:
            raise InputError(f"--roi has {own} pages, but needs 1, or {pages} like the image")
        return places

    def page(self, index: int, shape: tuple[int, ...]) -> np.ndarray:
        """Return the white pixels of the region's page, for an image of this shape."""
        with self._lock:
            if self._held[0] != index:
                self._held = index, self._read(index)
            inside = self._held[1]
        if inside.shape != shape:
            sizes = [f"{width} x {height}" for height, width in (inside.shape, shape)]
            raise InputError(f"--roi is {sizes[0]} pixels, but the image is {sizes[1]}")
        return inside
