"""Decides whether a search is to be made again with other options, and with which."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg.method.notes import Code, Note
from gpuseg.method.options import MAX_IGNORED, Options
from gpuseg.method.planes import edge, spell
from gpuseg.method.preparation import Parameters
from gpuseg.method.repairs import layout, noise, patches, signs
from gpuseg.method.results import Solution, Summary
from gpuseg.pipeline import inspection
from gpuseg.pipeline.device import Device
from gpuseg.pipeline.scenes import Page

_Changes = dict[str, Any]  # Of fields of the options.
_MOST_NOISY_PAGES = 16
_MOST_THINNING = 16  # Where most pixels are left out, up to this many times as many are tried.


async def revised(
    pages: Sequence[Page],
    solution: Solution,
    summary: Summary,
    options: Options,
    device: Device,
) -> Options | None:
    """Return the options with a repair, or None if the result stands. Most need no look."""
    if not options.may_repair:
        return None
    own, changes = options.for_slices, {}
    if signs.is_suspect(solution, summary, own, any(page.dtype.char != "B" for page in pages)):
        changes = await _of_outliers(pages, solution, summary, own, device)
    if not changes and (solid := signs.main_solid(solution, own)):
        changes = _ranged(own, *solid, "dense grains", margin=0)
    if not changes and signs.may_be_noise(solution, summary, own):
        changes = await _of_noise(pages, solution, own, device)
    return replace(options, **changes) if changes else None


async def by_alpha(
    pages: Sequence[Page],
    solution: Solution,
    parameters: Parameters | None,
    options: Options,
    device: Device,
) -> Options | None:
    """Return other options if these pages' alpha is the image itself, or hides all of it."""
    if options.ignore is not None:
        return None
    if solution.levels == 1 and options.channel is None:
        only = edge((solution.low, solution.high), solution.lowest)
        if (colour := parameters.flat_value if parameters else only) is not None:
            return replace(options, alpha_colour=colour)
    if options.repair and not solution.pixels and await inspection.varies(pages, options, device):
        return replace(options, is_alpha_unused=True)
    return None


async def _of_outliers(
    pages: Sequence[Page],
    solution: Solution,
    summary: Summary,
    options: Options,
    device: Device,
) -> _Changes:
    """Sample a suspect image. Leave out a fill, or else narrow the range to the bulk's."""
    from gpuseg.cpu.objects.runs import labels_of  # A plain run starts sooner.

    area = sum(page.area for page in pages)
    density = patches.COUNT / max(solution.pixels, area / _MOST_THINNING, patches.COUNT)
    ends = np.ceil(np.cumsum([0, *(page.area for page in pages)]) * density).astype(int).tolist()
    wanted = {
        page: patches.patch_places(page.shape, end - first, first)
        for page, first, end in zip(pages, ends, ends[1:], strict=False)
        if end > first
    }
    parts, grey_type = await inspection.sample(wanted, options, device)
    with np.errstate(all="ignore"):  # Fills are often the largest floats that there are.
        found = patches.judge(np.concatenate(parts), solution, summary, options)
    if found.fills and len(options.ignored) + len(found.fills) <= MAX_IGNORED:
        page = [*wanted][np.argmax([np.isin(part, found.fills).mean() for part in parts])]
        (grid,), _ = await inspection.sample(
            {page: layout.grid_places(page.shape)}, options, device
        )
        is_fill = np.isin(grid, found.fills)
        is_few_bytes = summary.range == (0, 255) and is_fill.mean() < signs.FEW
        may_be_ink = min(found.fills) <= summary.range[0] and bool(options.dark or is_few_bytes)
        if layout.lies_as_a_fill(is_fill, labels_of, found.is_clear, may_be_ink):
            texts = [spell(fill, grey_type) for fill in found.fills]
            said = _saying(options, *(f"{text} is a fill, so it is left out" for text in texts))
            return {"fills": (*options.fills, *map(float, texts)), **said}
    return _ranged(options, *found.bulk, "a few extreme pixels", margin=1 / 8) if found.bulk else {}


def _saying(options: Options, *texts: str) -> _Changes:
    return {"repair_notes": (*options.repair_notes, *(Note(Code.REPAIR, text) for text in texts))}


def _ranged(options: Options, low: float, high: float, cause: str, margin: float) -> _Changes:
    """Narrow the range, to round numbers. Adding 0 turns -0 into 0."""
    digits, spare = 1 - math.floor(math.log10(high - low)), margin * (high - low)
    ends = max(low - spare, 0) if low >= -1 else low - spare, high + spare
    low, high = (round(end, digits) + 0 for end in ends)
    said = _saying(options, f"{cause} took the threshold, so the range is cut")
    return {"range": (low, high), "narrowings": options.narrowings + 1, **said}


async def _of_noise(
    pages: Sequence[Page], solution: Solution, options: Options, device: Device
) -> _Changes:
    """Move a threshold that has split noise beyond that, so that only specks are left, if any."""
    some = [page for page in pages if page.shape == pages[0].shape]
    some = some[:: -(-len(some) // _MOST_NOISY_PAGES)]
    if (places := noise.tile_places(some[0].shape, len(some))) is None:
        return {}
    parts, _ = await inspection.sample(dict.fromkeys(some, places), options, device)
    with np.errstate(all="ignore"):
        if not noise.is_noise(np.concatenate(parts), options.window):
            return {}
    threshold = (noise.beyond_the_noise(solution, options),) * (options.classes - 1)
    return {"threshold": threshold, "is_noise": True}
