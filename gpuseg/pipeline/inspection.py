"""A closer look at the pixels, taken only once the search has left a doubt."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.method import remedies
from gpuseg.method.notes import Code, Note
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.method.remedies import Unmatched
from gpuseg.method.results import Solution, Summary, noting
from gpuseg.pipeline.strips import at_hand

_PATCHES = 8192
_MOST_THINNING = 16  # Where most pixels are left out, up to this many times as many are tried.


def warned(
    workspace: Workspace,
    planes: Iterable[Plane],
    area: int,
    solution: Solution,
    summary: Summary,
    options: Options,
) -> Summary:
    """Sample a suspect image of `area` pixels, and add to its summary any warning that results."""
    density = _PATCHES / max(solution.pixels, area / _MOST_THINNING, _PATCHES)
    parts, kinds, seen = [], {}, 0
    for plane in at_hand(planes):
        first, seen = math.ceil(seen * density), seen + plane.area
        if count := math.ceil(seen * density) - first:
            parts.append(_sample(workspace, plane, options, count, first))
            kinds[plane.pixels.dtype, plane.blends] = plane.spell
    if not parts:
        return summary
    spell = kinds.popitem()[1] if len(kinds) == 1 else repr
    with np.errstate(all="ignore"):  # Fills are often the largest floats that there are.
        text = remedies.warning(np.concatenate(parts), solution, summary, options, spell)
    return noting(summary, Note(Code.REMEDY, text)) if text else summary


def warned_of_alpha(
    workspace: Workspace, planes: Sequence[Plane], summary: Summary, options: Options
) -> Summary:
    """Add a warning if it is only alpha that leaves these planes with no pixel that counts."""
    count = math.ceil(_PATCHES / len(planes))
    opaque = (replace(plane, alpha=None) for plane in at_hand(planes))
    if any(np.isfinite(_sample(workspace, each, options, count, 0)).any() for each in opaque):
        return noting(summary, remedies.TRANSPARENT)
    return summary


def unmatched(
    workspace: Workspace, planes: Sequence[Plane], solution: Solution, options: Options
) -> Unmatched:
    found: dict[float, tuple[float, str] | None] = {}
    for index, value in enumerate(options.ignore or ()):
        if math.isfinite(value) and not solution.matched >> index & 1:
            near: list[float] = []
            for plane in at_hand(planes):
                with (reader := _reader(workspace, plane)):
                    near += filter(math.isfinite, reader.values_around(plane, options, value))
            nearest = remedies.nearest(near, value)
            found[value] = None if nearest is None else (nearest, planes[0].spell(nearest))
    return found


def _sample(
    workspace: Workspace, plane: Plane, options: Options, count: int, first: int
) -> np.ndarray:
    places = remedies.patch_places(plane.pixels.shape, count, first)
    with (reader := _reader(workspace, plane)):
        return reader.values_at(plane, options, places)


def _reader(workspace: Workspace, plane: Plane) -> Workspace:
    """Return the CPU's workspace if the host can read the pixels, to spare another upload."""
    if isinstance(plane.pixels, np.ndarray):
        from gpuseg.cpu.workspace import CpuWorkspace

        return CpuWorkspace()
    return workspace
