"""Spares reading pages again for each pass, by keeping them on the host, the card or the disk."""

import functools
import itertools
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.compute.queue import aligned
from gpuseg.errors import DeviceMemoryError
from gpuseg.method.planes import DeviceArray, Plane
from gpuseg.pipeline.cutting import Part, each_part
from gpuseg.pipeline.device import Device, Steps, Work
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, Allocate, Page, Unreadable
from gpuseg.system.coroutines import Turn
from gpuseg.system.limits import LIMITS


class _Kept(Page):
    """A page whose `plane` is set once it has been read."""

    plane: Plane | None = None

    def __init__(self, page: Page, is_on_card: bool) -> None:
        self.shape, self.dtype, self.by_rows = page.shape, page.dtype, page.by_rows
        self._page, self.is_on_card = page, is_on_card
        self.rows_missing = page.shape[0] if is_on_card else 0

    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        if self.rows_missing:
            raise Unreadable
        self.plane = self.plane or self._page.read()
        self.notes = self._page.notes
        return self.plane if rows is ALL_ROWS else self.plane.rows(rows)

    def channels(self, plane: Plane, rows: slice, allocate: Allocate = np.empty) -> list[Plane]:
        return self._page.channels(plane, rows, allocate)

    @property
    def for_measuring(self) -> Page:
        return self._page.for_measuring if self.is_on_card else self


@dataclass(slots=True)
class _Upload(Work[None]):
    copies: Sequence[tuple[np.ndarray, int]]

    def steps(self, workspace: Workspace) -> Steps[None]:
        with workspace:
            for array, pointer in self.copies:
                workspace.queue.put(array, pointer)
            yield
            workspace.wait()


async def keep(pages: Sequence[Page], device: Device, may_use_card: bool) -> Sequence[Page]:
    """Return pages that are decoded only once, or else these same ones if they fit nowhere."""
    if sum(page.nbytes for page in pages) <= LIMITS.kept_bytes:
        return [page if page.by_rows else _on_host(page) for page in pages]
    with suppress(DeviceMemoryError):
        if may_use_card and device.may_have_card:
            return await _on_card(pages, device)
    with suppress(OSError):  # The temporary files' own; an input's would be an InputError.
        if pages[0].is_compressed:
            from gpuseg.pipeline.spilling import spill

            return await spill(pages, device)
    return pages


def _on_host(page: Page) -> Page:
    kept = _Kept(page, is_on_card=False)
    kept.is_sequential = page.is_sequential
    return kept


async def _on_card(pages: Sequence[Page], device: Device) -> Sequence[Page]:
    kept, lock = [_Kept(page, is_on_card=True) for page in pages], threading.Lock()

    @functools.cache
    def memory(size: str) -> tuple[DeviceArray, list[int]]:
        """Allocate this many bytes for each page, all at once, and return where each starts."""
        starts = [0, *itertools.accumulate(aligned(getattr(page, size)) for page in pages)]
        return device.card_memory(starts[-1]), starts

    def place(number: int, like: np.ndarray, size: str) -> DeviceArray:
        whole, starts = memory(size)
        shape = pages[number].shape[0], *like.shape[1:]
        return DeviceArray(whole.pointer + starts[number], shape, like.dtype, owner=whole)

    async def upload(part: Part, turn: Turn) -> None:
        copies = []
        with part.room:
            for number, strip in part.read().items():
                own, pixels, roi = kept[number], strip.plane.pixels, strip.plane.roi
                with lock:
                    own.rows_missing -= strip.rows
                    plane = own.plane = own.plane or strip.plane.holding(
                        place(number, pixels, "nbytes"),
                        None if roi is None else place(number, roi, "area"),
                    )
                copies.append((pixels, plane.pixels[strip.row :].pointer))
                if roi is not None:
                    copies.append((roi, plane.roi[strip.row :].pointer))
            await device.run(_Upload(copies), part.room)

    if device.name:  # Or else the first parts are decoded while it opens.
        memory("nbytes")
    await each_part(upload, pages, device)
    return kept
