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
        kept = max(LIMITS.ahead_bytes // largest, 1) + channels
        self._decoded = functools.lru_cache(kept)(lambda index, number: _Decoded())

    def read(self, index: int, rows: slice, allocate: Allocate) -> np.ndarray:
        page = self._pages[index]
        (start, stop, _), step, parts = rows.indices(page.height), _strip_rows(page), []
        for top in range(start // step * step, stop, step):
            with self._lock:
                decoded = self._decoded(index, top)
            with decoded.lock:
                if decoded.pixels is None:
                    own = range(top, min(top + step, page.height))
                    decoded.pixels = self._read(
                        lambda image, own=own: image.read_rows(index, own, keep_colour=True)
                    )
            parts.append(decoded.pixels[max(start - top, 0) : stop - top])
        if stop == page.height:
            self._decoded.cache_clear()  # The file may stay open for long.
        strip = allocate((stop - start, *parts[0].shape[1:]), parts[0].dtype)
        return np.concatenate(parts, out=strip)


class _Decoded:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pixels: np.ndarray | None = None


def _strip_rows(page: PageInfo) -> int:
    rows = page.strip_rows or page.height
    return rows * max(1, LIMITS.strip_bytes // (page.nbytes // page.height * rows))
