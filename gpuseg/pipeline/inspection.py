"""A closer look at the pixels, taken only once the search has left a doubt."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.method.repairs import patches
from gpuseg.method.results import Solution
from gpuseg.method.unmatched import Unmatched, nearest
from gpuseg.pipeline.device import Call, Device
from gpuseg.pipeline.scenes import HeldPage, Page, Unreadable, planes_of, strips_of

_Found = TypeVar("_Found")


async def unmatched(
    pages: Sequence[Page], solution: Solution, options: Options, device: Device
) -> Unmatched:
    """Return the values to ignore that no pixel has, each with the nearest that one has."""
    lacking = [
        value
        for index, value in enumerate(options.ignore or ())
        if math.isfinite(value) and not solution.matched >> index & 1
    ]
    if not lacking:
        return {}
    return await look(pages, device, partial(_nearest, pages, lacking, replace(options, fills=())))


async def look(
    pages: Sequence[Page], device: Device, call: Callable[[Workspace], _Found]
) -> _Found:
    """Look on the CPU if the host can read the pixels, since that spares another upload."""
    held = (page.plane.pixels for page in pages if isinstance(page, HeldPage))
    if pages[0].is_on_card or not all(isinstance(pixels, np.ndarray) for pixels in held):
        return await device.run(Call(call))
    from gpuseg.cpu.workspace import CpuWorkspace

    return call(CpuWorkspace())


async def varies(pages: Sequence[Page], options: Options, device: Device) -> bool:
    """Tell whether a page has more than one value, if its alpha is not heeded."""
    return await look(pages, device, partial(_varies, pages, options))


def _varies(pages: Sequence[Page], options: Options, workspace: Workspace) -> bool:
    for _, plane in planes_of(pages, options):
        places = patches.patch_places(plane.pixels.shape, patches.COUNT, 0)
        values = values_at(workspace, replace(plane, alpha=None), options, places)
        if len(np.unique(values[np.isfinite(values)])) > 1:
            return True
    return False


def _nearest(
    pages: Sequence[Page], lacking: Sequence[float], options: Options, workspace: Workspace
) -> Unmatched:
    near: dict[float, dict[float, str]] = {value: {} for value in lacking}
    for _, plane in planes_of(pages, options):
        for value, found in near.items():
            with workspace:
                around = filter(math.isfinite, workspace.values_around(plane, options, value))
            found.update({each: plane.spell(each) for each in around})
    best = {value: nearest(found, value) for value, found in near.items()}
    return {value: None if at is None else (at, near[value][at]) for value, at in best.items()}


def values_at(
    workspace: Workspace, plane: Plane, options: Options, places: np.ndarray
) -> np.ndarray:
    with workspace:
        return workspace.values_at(plane, options, places)


def values_in(workspace: Workspace, page: Page, options: Options, places: np.ndarray) -> np.ndarray:
    """Return a page's greys at `[..., (row, column)]`, with NaN for all that cannot be read."""
    values = np.full(places.shape[:-1], np.nan)
    with suppress(Unreadable):
        for rows, _ in strips_of(page):
            if (inside := (places[..., 0] >= rows.start) & (places[..., 0] < rows.stop)).any():
                own = places[inside] - np.array([rows.start, 0], np.int32)
                plane = page.read(rows).for_options(options)
                values[inside] = values_at(workspace, plane, options, own)
    return values
