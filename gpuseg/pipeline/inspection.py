"""A closer look at the pixels, taken only once the search has left a doubt."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.method.notes import Code, Note, Notes
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.method.repairs import advice
from gpuseg.method.repairs.advice import Unmatched
from gpuseg.method.repairs.signs import is_suspect
from gpuseg.method.results import Solution, Summary
from gpuseg.pipeline.device import Call, Device
from gpuseg.pipeline.scenes import HeldPage, Page, planes_of

_Found = TypeVar("_Found")
_PATCHES = 8192
_MOST_THINNING = 16  # Where most pixels are left out, up to this many times as many are tried.


async def warnings(
    pages: Sequence[Page], solution: Solution, summary: Summary, options: Options, device: Device
) -> Notes:
    """Return any warning about how the thresholds came about, or about why there are none."""
    widest = pages[0] if len(pages) == 1 else max(pages, key=lambda page: page.dtype.char != "B")
    if is_suspect(solution, summary, options, widest.dtype):
        return await _look(pages, device, partial(_warning, pages, solution, summary, options))
    return ()


async def is_hidden(
    pages: Sequence[Page], solution: Solution, options: Options, device: Device
) -> bool:
    """Tell whether alpha leaves no pixel of a picture, as where a program left it unused at 0."""
    if solution.pixels or options.ignore is not None:
        return False
    return await _look(pages, device, partial(_varies, pages, options))


async def unmatched(
    pages: Sequence[Page], solution: Solution, options: Options, device: Device
) -> Unmatched:
    """Return the values to ignore that no pixel has, each with the nearest that one has."""
    lacking = [
        value
        for index, value in enumerate(options.ignore or ())
        if math.isfinite(value) and not solution.matched >> index & 1
    ]
    return await _look(pages, device, partial(_nearest, pages, lacking, options)) if lacking else {}


async def _look(
    pages: Sequence[Page], device: Device, look: Callable[[Workspace], _Found]
) -> _Found:
    """Look on the CPU if the host can read the pixels, since that spares another upload."""
    held = (page.plane.pixels for page in pages if isinstance(page, HeldPage))
    if pages[0].is_on_card or not all(isinstance(pixels, np.ndarray) for pixels in held):
        return await device.run(Call(look))
    from gpuseg.cpu.workspace import CpuWorkspace

    return look(CpuWorkspace())


def _warning(
    pages: Sequence[Page],
    solution: Solution,
    summary: Summary,
    options: Options,
    workspace: Workspace,
) -> Notes:
    """Sample a suspect image, and return any warning that results."""
    area = sum(page.area for page in pages)
    density = _PATCHES / max(solution.pixels, area / _MOST_THINNING, _PATCHES)
    parts, kinds, seen = [], {}, 0
    for plane in planes_of(pages, options):
        first, seen = math.ceil(seen * density), seen + plane.area
        if count := math.ceil(seen * density) - first:
            parts.append(_sample(workspace, plane, options, count, first))
            kinds[plane.pixels.dtype, plane.blends] = plane.spell
    if not parts:
        return ()
    spell = kinds.popitem()[1] if len(kinds) == 1 else repr
    with np.errstate(all="ignore"):  # Fills are often the largest floats that there are.
        text = advice.warning(np.concatenate(parts), solution, summary, options, spell)
    return (Note(Code.REMEDY, text),) if text else ()


def _varies(pages: Sequence[Page], options: Options, workspace: Workspace) -> bool:
    """Tell whether a page has more than one value, if its alpha is not heeded."""
    for plane in planes_of(pages, options):
        values = _sample(workspace, replace(plane, alpha=None), options, _PATCHES, 0)
        if len(np.unique(values[np.isfinite(values)])) > 1:
            return True
    return False


def _nearest(
    pages: Sequence[Page], lacking: Sequence[float], options: Options, workspace: Workspace
) -> Unmatched:
    near: dict[float, dict[float, str]] = {value: {} for value in lacking}
    for plane in planes_of(pages, options):
        for value, found in near.items():
            with workspace:
                around = filter(math.isfinite, workspace.values_around(plane, options, value))
            found.update({each: plane.spell(each) for each in around})
    nearest = {value: advice.nearest(found, value) for value, found in near.items()}
    return {value: None if at is None else (at, near[value][at]) for value, at in nearest.items()}


def _sample(
    workspace: Workspace, plane: Plane, options: Options, count: int, first: int
) -> np.ndarray:
    places = advice.patch_places(plane.pixels.shape, count, first)
    with workspace:
        return workspace.values_at(plane, options, places)
