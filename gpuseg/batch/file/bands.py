"""A page that is too large to hold: read band by band, and its mask taken strip by strip."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from gpuseg.images.decoder import pixel_shape
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import ImageFile
from gpuseg.pipeline.strips import Banded

_BAND_BYTES = 32 << 20
_AHEAD_BYTES = 320 << 20


class PageBands(Banded):
    """A page's pixels, read in bands of whole rows of the file's tiles.

    Strips overlap and ignore those tiles, so bands are kept for the next strip, and read ahead.
    """

    def __init__(self, image: ImageFile, index: int) -> None:
        self._image, self._index, page = image, index, image.pages[index]
        self.shape, self.dtype = pixel_shape(page.height, page.width, page.samples), page.dtype
        tiles_bytes = page.nbytes // page.height * page.band_rows
        self._rows = page.band_rows * max(1, _BAND_BYTES // tiles_bytes)
        self._most_ahead = _AHEAD_BYTES // max(tiles_bytes, _BAND_BYTES)
        self._bands: dict[int, Future[np.ndarray]] = {}
        self._reader = ThreadPoolExecutor(1, "gpuseg-band")  # Its thread ends with this object.
        self.waited_ms = 0.0

    def __getitem__(self, span: slice) -> np.ndarray:
        started, (start, stop, _) = time.perf_counter(), span.indices(self.shape[0])
        needed = range(start // self._rows, -(-stop // self._rows))
        end = min(needed.stop + min(len(needed), self._most_ahead), -(-self.shape[0] // self._rows))
        self._bands = {
            number: self._bands.get(number) or self._begin(number)
            for number in range(needed.start, end)
        }
        parts = [
            self._bands[number].result()[max(start - top, 0) : stop - top]
            for number, top in ((number, number * self._rows) for number in needed)
        ]
        strip = parts[0] if len(parts) == 1 else np.concatenate(parts)
        self.waited_ms += (time.perf_counter() - started) * 1e3
        return strip

    def _begin(self, number: int) -> "Future[np.ndarray]":
        rows = range(self.shape[0])[number * self._rows : (number + 1) * self._rows]
        return self._reader.submit(self._image.read_rows, self._index, rows, keep_colour=True)


class DerivedBands(Banded):
    """A flag for each pixel, worked out for each run of rows."""

    def __init__(self, page: PageInfo, derive: Callable[[range], np.ndarray]) -> None:
        self.shape, self.dtype, self._derive = (page.height, page.width), np.dtype(bool), derive

    def __getitem__(self, span: slice) -> np.ndarray:
        return self._derive(range(self.shape[0])[span])


class DrawnRows:
    """The `rows` of a `Mask`, drawn as its writer asks for them, which it does from the top."""

    def __init__(self, shape: tuple[int, int], strips: Iterator[np.ndarray]) -> None:
        self.shape, self.nbytes, self._strips = shape, shape[0] * shape[1], strips
        self._next, self._rest = 0, np.empty((0, shape[1]), np.uint8)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self.shape[0])
        assert start == self._next
        parts = []
        while self._next < stop:
            rest = self._rest if len(self._rest) else next(self._strips)
            part, self._rest = np.split(rest, [stop - self._next])
            self._next += len(part)
            parts.append(part)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
