"""Hands a file's pages to its writer in their order, and all labels at one depth."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gpuseg.errors import OutputError
from gpuseg.images.encoder import Mask
from gpuseg.images.writer import MaskWriter
from gpuseg.system.limits import LIMITS

if TYPE_CHECKING:
    from gpuseg.system.spooled import SpooledPages

_MOST_SHORT_LABELS = 65535
_DEEP_FORMATS = "tif", "npy", "zarr", "nifti", "geojson"


class InOrder:
    """A writer's queue. Early pages, as of interleaved volumes, wait in a temporary file.

    So do all labels, since the last page may be the one that needs 32 bits.
    """

    def __init__(self, writer: MaskWriter, format: str, pages: int) -> None:
        self.writer, self._format, self._pages = writer, format, pages
        self._next = self._come = self._most = 0
        self._waiting: dict[int, Mask] = {}
        self._spool: SpooledPages | None = None

    def put(self, place: int, mask: Mask) -> None:
        if place != self._next:
            self._hold(place, mask.rows[:], mask)
            return
        self._write(mask)
        while self._spool and self._next in self._waiting:
            self._write(replace(self._waiting.pop(self._next), rows=self._spool.get(self._next)))

    def put_labels(self, place: int, labels: np.ndarray) -> None:
        self._come, self._most = self._come + 1, max(self._most, int(labels.max()))
        if self._most > _MOST_SHORT_LABELS and self._format not in _DEEP_FORMATS:
            raise OutputError(
                f"{self._format} cannot hold over {_MOST_SHORT_LABELS:,} objects; use tif or npy"
            )
        stored = labels.astype("<u4" if self._most > _MOST_SHORT_LABELS else "<u2")
        if self._come < self._pages:
            self._hold(place, stored, None)
            return

        def encoded(each: int, page: np.ndarray) -> Mask:
            rows = page.astype(stored.dtype, copy=False).view(np.uint8)
            return self.writer.encoded(each, Mask(rows, page.shape[1], 8 * stored.itemsize))

        if not (spool := self._spool):
            self._write(encoded(place, stored))
            return
        from gpuseg.system.parallel import in_parallel

        pages = (stored if each == place else spool.get(each) for each in range(self._pages))
        ahead = LIMITS.ahead_bytes // stored.nbytes
        for mask in in_parallel(lambda own: encoded(*own), enumerate(pages), ahead):
            self._write(mask)

    def _hold(self, place: int, rows: np.ndarray, mask: Mask | None) -> None:
        from gpuseg.system.spooled import SpooledPages

        self._spool = self._spool or SpooledPages()
        self._spool.put(place, rows)
        if mask:
            self._waiting[place] = replace(mask, rows=None, coded=None)

    def _write(self, mask: Mask) -> None:
        self.writer.write(mask)
        self._next += 1

    def close(self) -> None:
        if self._spool:
            self._spool.close()
