"""Keeps decoded pages in temporary files, which the system's cache serves far sooner than a codec.

That cache gives way to any program that needs the memory, as memory of our own would not.
"""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from queue import SimpleQueue
from typing import IO, NamedTuple

import numpy as np

from gpuseg.images.source import Source
from gpuseg.method.planes import Plane, Strip
from gpuseg.pipeline.cutting import Part, each_part
from gpuseg.pipeline.device import Device
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, Allocate, Page, Unreadable
from gpuseg.system.coroutines import Turn
from gpuseg.system.limits import LIMITS
from gpuseg.system.machine import available_memory, descriptor_room

_MOST_FILES = 8  # A file takes one writer at a time.
_DESCRIPTORS = 64  # For each, as other inputs may be under way too.


class _Piece(NamedTuple):
    rows: range
    file: Source
    starts: list[int]  # Of its pixels, and of any region.


class _Spilled(Page):
    _like: Plane | None = None  # Without rows.

    def __init__(self, page: Page) -> None:
        self.shape, self.dtype, self.by_rows = page.shape, page.dtype, page.by_rows
        self._page, self._pieces = page, list[_Piece]()

    def add(self, strip: Strip, file: IO[bytes], source: Source) -> None:
        """Append some of the page's rows to a file, which `source` is to read."""
        pixels, roi, starts = strip.plane.pixels, strip.plane.roi, []
        for array in [pixels] if roi is None else [pixels, roi]:
            starts.append(source.size)
            source.size += file.write(np.ascontiguousarray(array).reshape(-1).data)
        self._pieces.append(_Piece(range(strip.row, strip.row + strip.rows), source, starts))
        self._like = strip.plane.holding(pixels[:0].copy(), None if roi is None else roi[:0].copy())

    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        if not self._like or sum(len(piece.rows) for piece in self._pieces) < self.shape[0]:
            raise Unreadable
        self.notes, wanted = self._page.notes, range(self.shape[0])[rows]

        def fetch(number: int, like: np.ndarray) -> np.ndarray:
            array = allocate((len(wanted), *like.shape[1:]), like.dtype)
            for own, file, starts in self._pieces:
                top, bottom = max(own.start, wanted.start), min(own.stop, wanted.stop)
                if top < bottom:
                    start = starts[number] + (top - own.start) * array[:1].nbytes
                    file.read_into(start, array[top - wanted.start : bottom - wanted.start])
            return array

        pixels, roi = self._like.pixels, self._like.roi
        return self._like.holding(fetch(0, pixels), None if roi is None else fetch(1, roi))

    def channels(self, plane: Plane, rows: slice, allocate: Allocate = np.empty) -> list[Plane]:
        return self._page.channels(plane, rows, allocate)


_alive, _admitting = weakref.WeakSet[_Spilled](), threading.Lock()


async def spill(pages: Sequence[Page], device: Device) -> Sequence[Page]:
    """Return pages that have been decoded, or else these same ones if there is too little room."""
    with _admitting:
        room = min(available_memory(), shutil.disk_usage(tempfile.gettempdir()).free)
        if sum(page.nbytes for page in [*pages, *_alive]) > room * LIMITS.spilled_share:
            return pages
        _alive.update(spilled := [*map(_Spilled, pages)])

    idle = SimpleQueue[tuple[IO[bytes], Source]]()

    async def store(part: Part, turn: Turn) -> None:
        with part.room:
            strips, (file, source) = part.read(), idle.get()
            try:
                for number, strip in strips.items():
                    spilled[number].add(strip, file, source)
                file.flush()
            finally:
                idle.put((file, source))

    with ExitStack() as stack:
        for _ in range(descriptor_room(_DESCRIPTORS, _MOST_FILES)):
            file = stack.enter_context(tempfile.TemporaryFile())
            idle.put((file, Source(b"", 0, os.dup(file.fileno()))))
        await each_part(store, pages, device)
    return spilled
