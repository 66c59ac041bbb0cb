"""Reads the rows of pages that are too large to hold."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuseg.images.metadata import PageInfo
from gpuseg.pipeline.scenes import Allocate
from gpuseg.system.limits import LIMITS


class TileRows:
    """Decodes whole rows of a file's tiles. Halos overlap those, so the latest are kept."""

    def __init__(self, read: Callable[..., Any], pages: Sequence[PageInfo], channels: int) -> None:
        self._read, self._pages, self._lock = read, pages, threading.Lock()
        largest = max(page.nbytes // page.height * _strip_rows(page) for page in pages)
        kept = max(LIMITS.parts_bytes // 2 // largest, 1) + channels
        self._decoded = functools.lru_cache(kept)(lambda index, number: _Decoded())
        self._given: dict[int, np.ndarray] = {}  # By page, the rows that this pass has asked for.

    def read(self, index: int, rows: slice, allocate: Allocate) -> np.ndarray:
        page = self._pages[index]
        (start, stop, _), step = rows.indices(page.height), _strip_rows(page)
        if all(end == page.height or end % (page.strip_rows or step) == 0 for end in (start, stop)):
            return self._rows(index, range(start, stop), allocate)
        with self._lock:
            tops = range(start // step * step, stop, step)
            needed = {top: self._decoded(index, top) for top in tops}
            (given := self._given.setdefault(index, np.zeros(page.height, bool)))[rows] = True
            if given.all():  # The pass is over, and the file may stay open for long.
                self._decoded.cache_clear()
                del self._given[index]
        parts = []
        for top, decoded in reversed(needed.items()):  # The strip before is at work on the first.
            with decoded.lock:
                if decoded.pixels is None:
                    decoded.pixels = self._rows(index, range(top, min(top + step, page.height)))
            parts.append(decoded.pixels[max(start - top, 0) : stop - top])
        strip = allocate((stop - start, *parts[0].shape[1:]), parts[0].dtype)
        return np.concatenate(parts[::-1], out=strip)

    def _rows(self, index: int, rows: range, allocate: Allocate = np.empty) -> np.ndarray:
        return self._read(lambda image: image.read_rows(index, rows, allocate, keep_colour=True))


class _Decoded:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pixels: np.ndarray | None = None


def _strip_rows(page: PageInfo) -> int:
    rows = page.strip_rows or page.height
    return rows * max(1, LIMITS.strip_bytes // (page.nbytes // page.height * rows))
