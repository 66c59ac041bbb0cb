"""What the driver is given: pages that can be read again, and the scenes that they make up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import field
from typing import Any, TypeVar

import numpy as np

from gpuseg.errors import InputError
from gpuseg.method.notes import Notes
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.method.values import PixelSize
from gpuseg.system.limits import LIMITS
from gpuseg.system.structs import struct

_MAX_SIDE = 2**30  # Kernels count rows and columns in 32 bits.
_ROWS_PER_HALO, _MOST_STRIP_GROWTH = 16, 4  # A wide halo makes strips taller, since it is rework.
_Read = TypeVar("_Read")
Allocate = Callable[..., Any]
ALL_ROWS = slice(0, _MAX_SIDE)
NO_CODECS = frozenset[str]()


class Unreadable(InputError):
    """A page that cannot be read, and that shared thresholds are to do without."""


class Page(ABC):
    """One 2D picture, in memory or in a file."""

    shape: tuple[int, ...]  # Height, width and any samples.
    dtype: np.dtype
    by_rows = False  # It is too large to be read whole.
    strip_rows = 1  # If so, these many are decoded together.
    is_sequential = False  # It must be read after the page before it, and not beside it.
    is_compressed = False  # Reading it takes far longer than copying it would.
    is_on_card = False  # It has been read into the card's memory.
    notes: Notes = ()  # What there is to say of it, once it has been read.

    @abstractmethod
    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        """Return these rows. What one of `codecs` can decode may be left encoded."""

    def channels(self, plane: Plane, rows: slice, allocate: Allocate = np.empty) -> list[Plane]:
        """Return every channel of these rows, given the `plane` that `read` gave for them."""
        return plane.colours()

    @property
    def for_measuring(self) -> "Page":
        """Return a page with the same pixels on the host. It may leave fewer of them out."""
        return self

    @property
    def area(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class HeldPage(Page):
    """A page in memory, on the host or the card. It may come with its `channels`."""

    def __init__(self, plane: Plane, channels: Sequence[Plane] | None = None) -> None:
        self.plane, self._channels = plane, channels
        self.shape, self.dtype = plane.pixels.shape, plane.pixels.dtype

    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        return self.plane if rows is ALL_ROWS else self.plane.rows(rows)

    def channels(self, plane: Plane, rows: slice, allocate: Allocate = np.empty) -> list[Plane]:
        if self._channels is None:
            return plane.colours()
        return [channel.rows(rows) for channel in self._channels]


@struct(slots=True)
class Scene:
    """Pages of one size and type that give one result: a page, a volume or a caller's array."""

    pages: Sequence[Page]
    shape: tuple[int, ...]  # Of its mask. The pages lie along all axes but the last two.
    pixel_size: PixelSize | None = None
    stored: "Scene | None" = None  # What it was read from, if its pages are held.
    objects: Sequence[Page] = ()  # For each page, the label image that gives its objects,
    parents: Sequence[Page] = ()  # and the one that they lie within.
    area: int = field(init=False)
    is_held: bool = field(init=False)

    def __post_init__(self) -> None:
        if self.shape[-1] > _MAX_SIDE or self.shape[-2] > _MAX_SIDE:
            raise InputError(f"a side of the image is longer than {_MAX_SIDE} pixels")
        self.area, self.is_held = math.prod(self.shape), type(self.pages[0]) is HeldPage

    @property
    def notes(self) -> Notes:
        return self.pages[0].notes

    @property
    def is_read_whole(self) -> bool:
        """Tell whether it is read at once and held, and not a slab or a strip at a time."""
        first, count = self.pages[0], len(self.pages)
        if count == 1 or self.is_held:
            return not first.by_rows
        return count * first.nbytes <= LIMITS.kept_bytes


def entries(array: Any, axes: int) -> list[Any]:
    """Return a view of every entry along the first `axes` axes, in C order."""
    views = [array]
    for _ in range(axes):
        views = [view[index] for view in views for index in range(view.shape[0])]
    return views


def read_each(read: Callable[[Page], _Read], pages: Sequence[Page]) -> Iterator[_Read]:
    """Map `read` over the pages, side by side where they allow that."""
    if len(pages) < 2 or any(
        page.is_sequential or page.is_on_card or isinstance(page, HeldPage) for page in pages
    ):
        yield from map(read, pages)
        return
    from concurrent.futures import ThreadPoolExecutor

    from gpuseg.system import compiled, parallel

    ahead = LIMITS.ahead_bytes // max(page.nbytes for page in pages)
    with ThreadPoolExecutor(compiled.threads, "gpuseg-read") as pool:
        yield from parallel.in_parallel(read, pages, ahead, pool)


def strips_of(page: Page, halo: int = 0, unit: int = 1) -> Iterator[tuple[slice, int]]:
    """Yield the rows and the halo of each strip in which the page is read, or else `ALL_ROWS`."""
    if not page.by_rows:
        return iter([(ALL_ROWS, 0)])
    usual = LIMITS.strip_bytes * page.shape[0] // page.nbytes
    rows = min(max(usual, _ROWS_PER_HALO * halo), _MOST_STRIP_GROWTH * usual)
    return spans(page.shape[0], rows, halo, unit if halo else page.strip_rows)


def spans(height: int, rows_that_fit: int, halo: int, unit: int) -> Iterator[tuple[slice, int]]:
    """Cut rows into strips. None is shorter than its halo, even to fit: work would multiply."""
    halo = -(-halo // unit) * unit
    step = max(halo, unit, (rows_that_fit - 2 * halo) // unit * unit)
    strips = 1 if height <= max(rows_that_fit, step + halo) else -(-height // step)
    step = max(halo, -(-height // (strips * unit)) * unit)  # Equal strips need the least memory.
    return ((slice(row, min(row + step, height)), halo) for row in range(0, height, step))


def planes_of(pages: Sequence[Page], options: Options) -> Iterator[tuple[Page, int, Plane]]:
    """Yield all that can be read of the pages, whole or in strips, with its page and first row."""

    def read(page: Page) -> Iterator[tuple[Page, int, Plane]]:
        with suppress(Unreadable):
            for rows, _ in strips_of(page):
                yield page, rows.start, page.read(rows).for_options(options)

    for planes in read_each(lambda page: read(page) if page.by_rows else [*read(page)], pages):
        yield from planes
