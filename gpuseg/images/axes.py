"""`--axes`: a file's pages, taken as one array and cut along the axes that the user names."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.decoder import Decoder, Request
from gpuseg.images.metadata import PageInfo, Series
from gpuseg.images.size_check import check_memory

_MOST_CHANNELS = 16


def with_likely_axes(decoder: Decoder, channel: int | str | None) -> Decoder:
    """Return an array that names no axes as its shape suggests, and say so.

    A `channel` that is a number shows that its planes are channels, and a name means colours.
    """
    series, page = decoder.metadata.series, decoder.pages[0]
    if len(series) > 1 or page.is_vast or decoder.software.startswith(b"gpuseg "):
        return decoder
    outer = series[0].axes if series else "Q" * (len(decoder.pages) > 1)
    if decoder.may_be_planes and not isinstance(channel, str):
        axes = outer + ("QYX" if channel is None else "CYX")
        note = f"its {page.samples} planes are taken apart: --axes {outer}SYX reads them as colour"
    elif series and outer.endswith("Q") and page.samples == 1 and _is_narrow(series[0], page):
        is_few = page.width <= _MOST_CHANNELS or channel is not None
        axes, taken = outer[:-1] + "YX" + "QC"[is_few], "channels" if is_few else "pages"
        note = f"its last axis is taken as {page.width} {taken}: --axes {outer}YX makes it X"
    else:
        return decoder
    if "C" in outer and "C" in axes[len(outer) :]:
        return decoder
    decoder = Rearranged(decoder, axes)
    decoder.warnings = [*decoder.warnings, *[note] * (channel is None)]
    return decoder


def _is_narrow(series: Series, page: PageInfo) -> bool:
    """Tell whether the array's last axis is far shorter than two that would make a picture."""
    shorter, longer = sorted([series.shape[-1], page.height])
    is_likely = page.width <= _MOST_CHANNELS or longer <= 2 * shorter
    return is_likely and shorter >= 4 * max(page.width, 4)


class _Array(NamedTuple):
    """One series. Its axes are those that count pages, and then a stored page's own."""

    first: int
    page: PageInfo
    shape: tuple[int, ...]
    letters: str

    @property
    def outer(self) -> int:
        return len(self.shape) - 3

    @property
    def keeps_pages(self) -> bool:
        return self.letters.endswith("YXS")


class Rearranged(Decoder):
    """Shows the pages of another decoder along other axes."""

    def __init__(self, stored: Decoder, axes: str) -> None:
        self.stored, self._axes = stored, axes
        self.format_name, self.software = stored.format_name, stored.software
        self.warnings = stored.warnings
        self._held: tuple[tuple[object, ...], np.ndarray] | None = None
        super().__init__(stored.source, stored.max_pixels)
        self.is_sequential = True  # It holds the block last read.
        if all(array.keeps_pages for array, _ in self._places):
            self.is_sequential, self.is_thread_safe = stored.is_sequential, stored.is_thread_safe
            self.is_light = stored.is_light

    def read_header(self) -> None:
        self.pages: list[PageInfo] = []
        self._places: list[tuple[_Array, int]] = []
        metadata, all_series, first = self.stored.metadata, [], 0
        for stored in metadata.series_for(len(self.stored.pages)):
            array = self._name_axes(stored, first)
            sizes = list(zip(array.letters, array.shape, strict=True))
            outer = [(axis, size) for axis, size in sizes if axis not in "YXS-"]
            axes, shape = "".join(axis for axis, _ in outer), tuple(size for _, size in outer)
            series = replace(stored, axes=axes, shape=shape)
            if not array.keeps_pages or series.size("Z") != stored.size("Z"):
                series = replace(series.unplaced(), origin=series.origin)
            if series.size("C") != stored.size("C"):
                series = replace(series, channel_names=())
            count = series.page_count
            own = (
                self.stored.pages[first : first + count]
                if array.keeps_pages
                else [self._page(array)] * count
            )
            self.pages += series.with_channels(own)
            self._places += [(array, index) for index in range(count)]
            all_series.append(series)
            first += stored.page_count
        kind = metadata.kind if metadata.kind and "Q" not in self._axes else "array"
        self.metadata = replace(metadata, kind=kind, series=tuple(all_series))

    def _page(self, array: _Array) -> PageInfo:
        size = dict(zip(array.letters, array.shape, strict=True))
        page = self.admit(size["X"], size["Y"], array.page.dtype, size.get("S", 1))
        return replace(page, resolution=array.page.resolution, no_data=array.page.no_data)

    def _name_axes(self, series: Series, first: int) -> _Array:
        """Name a series' axes by the user's letters, which follow NumPy's and tifffile's order."""
        pages = self.stored.pages[first : first + series.page_count]
        page, axes = pages[0], self._axes
        outer, order = len(series.shape), list(range(len(series.shape) + 3))
        shape = (*series.shape, page.height, page.width, page.samples)
        plane_axes = self.stored.plane_axes or ("YXS" if page.samples > 1 else "YX")
        if plane_axes == "SYX":
            order.insert(outer, order.pop())
        elif plane_axes != "YXS":
            order.pop()
        if plane_axes == "YXC" and outer:
            order.append(order.pop(outer - 1))
        described = f"--axes {axes} does not fit its shape, {tuple(shape[axis] for axis in order)}"

        # Letters may be left out for colour, and for axes of length 1.
        without_colour = [axis for axis in order if axis != outer + 2 or "S" in axes]
        choices = [order, without_colour]
        choices += [[a for a in one if a >= outer or shape[a] > 1] for one in choices]
        named = next((choice for choice in choices if len(choice) == len(axes)), None)
        if named is None and len(pages) == 1 and page.samples == 1 and axes.endswith("YX"):
            named, axes = [outer, outer + 1], "YX"
        if named is None:
            raise InputError(described)
        letters = ["-"] * (outer + 2) + ["-" if "S" in axes else "S"]
        for axis, letter in zip(named, axes, strict=True):
            letters[axis] = letter
        if "S" in letters and shape[letters.index("S")] > 4:
            raise InputError(f"{described}: S is at most 4 colours, and C is channels")
        if letters[-1] in "YX" and self.stored.plane_axes != "YXS":
            raise InputError(f"{described}: {letters[-1]} would be {page.samples} pixels long")
        array = _Array(first, page, shape, "".join(letters))
        if not array.keeps_pages:
            if len({(one.width, one.height, one.samples, one.dtype) for one in pages}) > 1:
                raise InputError(f"--axes {axes} needs pages of one size and type")
            check_memory(page.nbytes * math.prod(self._crossed(array)))
        return array

    def _crossed(self, array: _Array) -> list[int]:
        """Return the lengths of the axes that count stored pages, yet lie within a new page."""
        return [array.shape[a] for a in range(array.outer) if array.letters[a] in "YXS"]

    def read(self, index: int, request: Request) -> Any:
        array, place = self._places[index]
        if array.keeps_pages:
            return self.stored.read(array.first + place, request)
        sizes = zip(array.letters, array.shape, strict=True)
        lengths = [1 if letter in "YXS" else size for letter, size in sizes]
        key = tuple(
            slice(None) if letter in "YXS" else int(position)
            for letter, position in zip(
                array.letters, np.unravel_index(place, lengths), strict=True
            )
        )
        block = self._block(array, key[: array.outer])
        kept = [letter for letter in array.letters if letter in "YXS"]
        view = block[(..., *key[array.outer :])]
        view = view.transpose([kept.index(letter) for letter in "YXS" if letter in kept])
        shape = view.shape if view.shape[2:] != (1,) else view.shape[:2]
        pixels = request.allocate(shape, view.dtype)
        pixels.reshape(view.shape)[...] = view
        return pixels

    def _block(self, array: _Array, key: tuple[int | slice, ...]) -> np.ndarray:
        """Read the stored pages that a new page crosses, and keep them for the next one."""
        if self._held is None or self._held[0] != (array.first, key):
            self._held = None
            outer = array.shape[: array.outer]
            indices = np.asarray(np.arange(math.prod(outer)).reshape(outer)[key])
            block = np.empty((*indices.shape, *array.shape[-3:]), array.page.dtype)
            for place, index in np.ndenumerate(indices):
                pixels = self.stored.read(array.first + int(index), Request(keep_colour=True))
                block[place] = np.atleast_3d(pixels)
            self._held = (array.first, key), block
        return self._held[1]

    def is_compressed(self) -> bool:
        return self.stored.is_compressed()

    def check_unchanged(self) -> None:
        self.stored.check_unchanged()

    def close(self) -> None:
        self._held = None
        self.stored.close()
