"""A closer look at the pixels, for a slide's glass, or once the search has left a doubt."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane, spell
from gpuseg.method.repairs import patches
from gpuseg.method.results import Solution
from gpuseg.method.unmatched import Unmatched
from gpuseg.pipeline.device import Call, Device
from gpuseg.pipeline.scenes import HeldPage, Page, Unreadable, planes_of

_Found = TypeVar("_Found")
# Each page's greys, with NaN for what is left out or cannot be read, and their `Plane.grey_type`.
Sample = tuple[list[np.ndarray], Any]
_MOST_SLIDES = 16


async def unmatched(
    pages: Sequence[Page], solution: Solution, options: Options, device: Device
) -> Unmatched:
    """Return the values to ignore that no pixel has, each with those around it that one has."""
    lacking = [
        value
        for index, value in enumerate(options.ignore or ())
        if math.isfinite(value) and not solution.matched >> index & 1
    ]
    if not lacking:
        return {}
    return await look(pages, device, partial(_around, pages, lacking, replace(options, fills=())))


def _around(
    pages: Sequence[Page], lacking: Sequence[float], options: Options, workspace: Workspace
) -> Unmatched:
    near: dict[float, dict[float, str]] = {value: {} for value in lacking}
    for *_, plane in planes_of(pages, options):
        for value, found in near.items():
            with workspace:
                around = filter(math.isfinite, workspace.values_around(plane, options, value))
            found.update({each: spell(each, plane.grey_type) for each in around})
    return near


async def look(
    pages: Sequence[Page], device: Device, call: Callable[[Workspace], _Found]
) -> _Found:
    """Look on the CPU if the host can read the pixels, since that spares another upload."""
    held = (page.plane.pixels for page in pages if isinstance(page, HeldPage))
    if pages[0].is_on_card or not all(isinstance(pixels, np.ndarray) for pixels in held):
        return await device.run(Call(call))
    from gpuseg.cpu.workspace import CpuWorkspace

    return call(CpuWorkspace())


async def with_glass(pages: Sequence[Page], options: Options, device: Device) -> Options:
    """Return the options with the colour of these slides' glass."""
    found = await look(pages, device, partial(_glass, pages, options))
    return replace(options, glass=found)


def _glass(pages: Sequence[Page], options: Options, workspace: Workspace) -> tuple[int, ...]:
    from gpuseg.method import glass

    some, colours = pages[:: -(-len(pages) // _MOST_SLIDES)], [np.empty((0, 3))]

    def add(plane: Plane, places: np.ndarray) -> None:
        planes = (replace(plane.for_options(options), channel=colour) for colour in range(3))
        with workspace:
            values = [workspace.values_at(own, options, places) for own in planes]
        colours.append(np.stack(values, axis=-1).reshape(-1, 3))

    for page in some:
        places = glass.places(page.shape, len(some))
        with suppress(Unreadable):
            if not page.by_rows:
                add(page.read(), places)
                continue
            for row in places:  # Only the strips that hold a row of places are decoded.
                top = int(row[0, 0]) // page.strip_rows * page.strip_rows
                add(page.read(slice(top, top + page.strip_rows)), row - np.array([top, 0], "i4"))
    return glass.glass_among(np.concatenate(colours), pages[0].dtype)


async def varies(pages: Sequence[Page], options: Options, device: Device) -> bool:
    """Tell whether a page has more than one value, if its alpha is not heeded."""
    options = replace(options, is_alpha_unused=True)
    for page in pages:
        places = patches.patch_places(page.shape, patches.COUNT, 0)
        (values,), _ = await sample({page: places}, options, device)
        if len(np.unique(values[np.isfinite(values)])) > 1:
            return True
    return False


async def sample(wanted: Mapping[Page, np.ndarray], options: Options, device: Device) -> Sample:
    """Read each page's greys at its places, which are `[..., (row, column)]`."""
    return await look([*wanted], device, partial(_sample, wanted, options))


def _sample(wanted: Mapping[Page, np.ndarray], options: Options, workspace: Workspace) -> Sample:
    values = {page: np.full(places.shape[:-1], np.nan) for page, places in wanted.items()}
    types = set()
    for page, top, plane in planes_of([*wanted], options):
        places, inside = wanted[page], cast(Any, ...)
        if page.by_rows:
            inside = (places[..., 0] >= top) & (places[..., 0] < top + plane.pixels.shape[0])
            places = places[inside] - np.array([top, 0], np.int32)
        if places.size:
            with workspace:
                values[page][inside] = workspace.values_at(plane, options, places)
        types.add(plane.grey_type)
    return [*values.values()], types.pop() if len(types) == 1 else float
