"""Cuts pages into the parts of one pass: slabs of whole pages, and strips of vast ones."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gpuseg.compute.sums import Sums
from gpuseg.method.planes import Drawing, Outputs, Strip
from gpuseg.pipeline.device import Device, Room
from gpuseg.pipeline.scenes import Page, Unreadable, strips_of
from gpuseg.system.coroutines import InTurn
from gpuseg.system.limits import LIMITS
from gpuseg.system.machine import available_memory

_MOST_SLAB_PAGES, _SLABS_PER_WORKER = 256, 8
_MEMORY_SHARES = 16
_ON_CARD = 32  # A slab there may be so many times as large.
_BYTES_PER_WORKER, _FEWEST_USEFUL = 120_000, 6


class Part:
    """Pages that follow one another from number `first`, or some rows of one."""

    _strips: dict[int, Strip] | None = None

    def __init__(
        self, first: int, pages: Sequence[Page], room: Room, rows: slice, halo: int
    ) -> None:
        self._first, self._pages, self._rows, self._halo = first, pages, rows, halo
        self.room = room

    def read(self) -> dict[int, Strip]:
        """Return a strip for each page that can be read, by its number."""
        if self._strips is None:
            self._strips, rows, top = {}, self._rows, min(self._rows.start, self._halo)
            wanted = slice(rows.start - top, rows.stop + self._halo) if self._halo else rows
            for number, page in enumerate(self._pages, self._first):
                with suppress(Unreadable):
                    plane = page.read(wanted, self.room.allocate)
                    height = min(rows.stop, page.shape[0]) - rows.start
                    self._strips[number] = Strip(plane, top, height, 0, Outputs(), rows.start)
        return self._strips


async def each_part(
    call: InTurn[Part],
    pages: Sequence[Page],
    device: Device,
    halo: int = 0,
    unit: int = 1,
    drawing: Drawing | None = None,
) -> None:
    """Run a call for each part, side by side. Strips have `halo` rows, and start on a `unit`.

    A part has room for its sums or, with a `drawing`, for its masks.
    """

    def mask_bytes(page: Page) -> int:
        return math.prod(drawing.shape(*page.shape[:2])) if drawing and not page.by_rows else 0

    most_bytes = LIMITS.slab_bytes
    if device.name != "cpu":  # Page-locking a large buffer takes time.
        most_bytes //= 4
    shared_out = sum(page.nbytes for page in pages) // (_SLABS_PER_WORKER * device.workers)
    slab_bytes = min(most_bytes, max(most_bytes // 4, shared_out))
    if pages[0].is_on_card:  # Only their masks need room, and Python is quicker on long runs.
        slab_bytes = most_bytes * min(pages[0].nbytes // max(mask_bytes(pages[0]), 1), _ON_CARD)

    def parts() -> Iterator[Part]:
        first = 0
        while first < len(pages):
            page, own = pages[first], pages[first : first + _slab_length(pages, first, slab_bytes)]
            pixels = 0 if page.by_rows or page.is_on_card else page.nbytes + page.shape[0]
            others = (len(own) - 1) * pixels + max(len(own) * mask_bytes(page), Sums.MOST_BYTES)
            for rows, own_halo in strips_of(page, halo, unit):
                part = Part(first, own, device.room(pixels, others), rows, own_halo)
                if any(each.is_sequential for each in own):
                    part.read()
                yield part
            first += len(own)

    largest = max(_bytes_under_way(page, min(slab_bytes, most_bytes)) for page in pages)
    room = min(LIMITS.parts_bytes, available_memory() // _MEMORY_SHARES)
    most = min(room // largest, device.workers + 1)
    if not (pages[0].is_compressed or pages[0].by_rows):  # More would only fight over the GIL.
        most = min(most, max(pages[0].nbytes // _BYTES_PER_WORKER, _FEWEST_USEFUL))
    await device.each(call, parts(), most)


def _bytes_under_way(page: Page, slab_bytes: int) -> int:
    """Return the bytes of one of this page's parts, with its masks."""
    size = max(page.nbytes, slab_bytes)
    if page.by_rows:
        size = max(LIMITS.strip_bytes, page.nbytes // page.shape[0] * page.strip_rows)
    return size + size * page.area // page.nbytes


def _slab_length(pages: Sequence[Page], first: int, most_bytes: int) -> int:
    leader, size, count = pages[first], pages[first].nbytes, 1
    for page in () if leader.by_rows else pages[first + 1 : first + _MOST_SLAB_PAGES]:
        size += page.nbytes
        if page.by_rows or page.dtype != leader.dtype or size > most_bytes:
            break
        count += 1
    return count
