"""Judges a sample of a suspect image: has a fill, or have a few extreme pixels, spoilt it?

A *fill* is one repeated value that is no part of the picture: padding, an unscanned tile, a scale
bar. The sample is of 3 x 3 patches, which show its edges, and noise, which a drawing lacks.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import edge
from gpuseg.method.repairs.signs import (
    CLEAR_SEPARABILITY,
    FEW,
    LEAST_SPIKE,
    OUTNUMBERED,
    Split,
    hides,
    split,
)
from gpuseg.method.results import HUMP_SEPARABILITY, HUMP_SMALLER_SHARE, Solution, Summary
from gpuseg.method.values import Pair

COUNT = 8192
_CENTRE, _SIDES = 4, [1, 3, 5, 7]
_MOST_FILLS = 4
_FEWEST_PATCHES = 32
_STRAY_SHARE = 0.002  # So many values at either end are no part of the bulk.
_CRUSHED, _CRUSHED_FINE = 32, 2048  # A range this many times the bulk's leaves it too few levels.
_FAINTEST = 5  # An edge of no more of the smallest steps between values is a terrace or texture.
_FAR = 4  # In contrasts.


class Finding(NamedTuple):
    fills: Sequence[float] = ()  # By their edges and their effect. Their layout is yet to be seen.
    is_clear: bool = False  # The other pixels fall into two classes.
    bulk: Pair | None = None  # The range without the extreme pixels, if those took the threshold.


class _Bulk(NamedTuple):
    low: float
    high: float
    means: np.ndarray  # Of each patch, within that range.
    found: Split


@functools.lru_cache(maxsize=2)
def patch_places(shape: tuple[int, ...], count: int, first: int) -> np.ndarray:
    """Return sample patches' rows and columns, of shape (patches, 9, 2).

    Steps based on the plastic number spread the patches evenly, but in no grid.
    """
    size, steps = np.array(shape[:2]), np.arange(first, first + count)[:, None]
    centres = (steps * (0.7548776662466927, 0.5698402909980532) % 1 * size).astype(np.int32)
    around = np.indices((3, 3), np.int32).reshape(2, 9).T - 1
    return np.clip(centres[:, None] + around, 0, size - 1).astype(np.int32)


def judge(patches: np.ndarray, solution: Solution, summary: Summary, options: Options) -> Finding:
    """Return what has spoilt the result, if anything. NaN in `patches` marks left-out pixels."""
    patches = np.asfortranarray(patches)
    patches = _only(np.isfinite(patches).all(axis=1), patches)
    if len(patches) < _FEWEST_PATCHES:
        return Finding()
    values, counts = np.unique(patches.T, return_counts=True)
    faintest = _FAINTEST * np.diff(values).min(initial=np.inf)
    fills = _find_fills(patches, values, counts, faintest)
    is_fill = _is_any(patches, fills)
    if (rest := _picture(patches, is_fill)) is None:
        return Finding()
    few = 0.0 if fills or options.prepares else min(*summary.fractions, FEW)
    low, high, means, found = _bulk(rest, few, faintest)
    is_lost = options.prepares or not _is_cut_alike(rest, means, found, summary)
    is_lost = is_lost or (options.classes > 2 and min(summary.fractions) < FEW and not fills)
    sways = is_lost or _swells_a_class(patches, fills, summary)
    likely = fills if fills and sways and _is_fill_likely(is_fill, fills, found, options) else []
    finding = Finding(likely, _is_clear(found))
    if not options.may_narrow or not is_lost or is_fill.mean() >= FEW:
        return finding

    reach = max(0.0, *(max(low - end, end - high) for end in summary.range))
    is_outnumbered = found.smaller_share >= OUTNUMBERED * min(summary.fractions)
    crushing = _CRUSHED_FINE if options.prepares and not is_outnumbered else _CRUSHED
    is_crushed = summary.range != (0, 255) and reach > crushing * (high - low)
    # What is far nearer to the bulk than to the extremes may be a few real objects.
    near = math.sqrt(high - low) * math.sqrt(reach)
    is_line = _has_a_line(patches, low - near, high + near)
    if is_crushed and (finding.is_clear or found.separability > HUMP_SEPARABILITY or is_line):
        kept = rest[(rest >= low - near) & (rest <= high + near)]
        return finding._replace(bulk=(float(kept.min()), float(kept.max())))
    # The skirts of bright spots lie near them, and are not many more pixels.
    is_hidden = hides(found, min(summary.fractions)) and found.contrast > 2 * faintest
    if (
        is_hidden
        and finding.is_clear
        and options.classes == 2
        and not options.prepares
        and _lies_far(solution, found)
    ):
        return finding._replace(bulk=(low, high))
    return finding


def _only(chosen: Any, patches: np.ndarray) -> np.ndarray:
    """Return `patches[chosen]` in Fortran order, in which work across a patch is far quicker."""
    return patches.T.compress(chosen, axis=1).T


def _is_any(patches: np.ndarray, values: list[float]) -> np.ndarray:
    found = np.zeros_like(patches, bool)
    for value in values:
        found |= patches == value
    return found


def _split(values: np.ndarray) -> Split:
    return split(*np.unique(values, return_counts=True))


def _bulk(patches: np.ndarray, few: float, faintest: float) -> _Bulk:
    """Find the values' range and split, less a share `few` of strays and any that hide classes."""
    stray = _STRAY_SHARE + 2 * few
    low, high = np.quantile(patches.T, (stray, 1 - stray), method="nearest").tolist()
    means = patches.clip(low, high).mean(axis=1)
    found = _split(means)
    if few < found.smaller_share < FEW:
        inner = _bulk(patches, max(found.smaller_share, 2 * few), faintest)
        is_hidden = inner.found.smaller_share > OUTNUMBERED * found.smaller_share
        is_far = found.contrast > _FAR * inner.found.contrast
        if is_hidden and is_far and _is_distinct(inner.found, faintest):
            return inner
    return _Bulk(low, high, means, found)


def _picture(patches: np.ndarray, is_fill: np.ndarray) -> np.ndarray | None:
    """Return the patches outside the fills, or None if they are just a drawing's edges or ramps."""
    outside = ~is_fill[:, _CENTRE]
    patches, is_fill = _only(outside, patches), _only(outside, is_fill)
    if len(patches) < _FEWEST_PATCHES:
        return None
    # Noise often puts a pixel above or below both of its neighbours, down or across.
    centre, one, other = patches[:, [_CENTRE]], patches[:, [1, 3]], patches[:, [7, 5]]
    turns = (centre > np.maximum(one, other)) | (centre < np.minimum(one, other))
    if (is_whole := ~is_fill.any(axis=1)).mean() >= 0.5:
        return _only(is_whole, patches) if _only(is_whole, turns).mean() > 0.01 else None
    in_line = ~(is_fill[:, [1, 3]] | is_fill[:, [7, 5]])
    is_striped = in_line.mean(axis=0).max() > 0.95 and turns[in_line].mean() > 0.1
    return np.where(is_fill, centre, patches) if is_striped else None


def _find_fills(
    patches: np.ndarray, values: np.ndarray, counts: np.ndarray, faintest: float
) -> list[float]:
    beside, are_near = np.zeros_like(counts), np.diff(values) <= faintest
    beside[1:] += counts[:-1] * are_near
    beside[:-1] += counts[1:] * are_near
    towers = (counts > 2 * beside) & (counts >= max(9, patches.size / LEAST_SPIKE))
    spikes = values[towers][np.argsort(-counts[towers], kind="stable")[:_MOST_FILLS]].tolist()
    is_spike = _is_any(patches, spikes)
    if is_spike[:, _CENTRE].all():
        return []
    return sorted(each for each in spikes if _stands_apart(each, patches, is_spike, faintest))


def _stands_apart(value: float, patches: np.ndarray, is_spike: np.ndarray, faintest: float) -> bool:
    """Tell whether a repeated value stands apart from the picture, as a fill does.

    A calm background is speckled instead, and a clipped value is neared slowly.
    """
    is_own = patches == value
    own = is_own[:, _CENTRE]
    if 100 * (is_own[:, _SIDES].all(axis=1) & ~own).sum() > own.sum():
        return False
    distances = abs(patches[~is_spike[:, _CENTRE], _CENTRE] - value)
    square, typical = is_own.T.reshape(3, 3, -1), np.median(distances)
    has_line = square.all(axis=0).any(axis=0) | square.all(axis=1).any(axis=0)
    if 2 * (has_line & own).sum() <= own.sum():
        # Scattered pixels must lie well beyond the noise.
        steps = abs(patches[:, _SIDES] - patches[:, [_CENTRE]])
        steps = steps[~(is_spike[:, _SIDES] | is_spike[:, [_CENTRE]])]
        return bool(steps.size and distances.min() > 4 * np.median(steps) > 0)
    rim = abs(patches[has_line & ~own, _CENTRE] - value)
    if rim.size and np.median(rim) > max(typical / 3, faintest):
        return True
    if typical <= 2 * faintest:
        return False
    # The sample may all but miss a large fill's edge.
    if rim.size < _FEWEST_PATCHES and 10 * np.count_nonzero(distances < typical / 4) < own.sum():
        return True
    # JPEG frays a fill's edge, but leaves a valley between that and the picture.
    valley = np.count_nonzero((distances > typical / 8) & (distances < typical / 2))
    return bool(50 * valley < min(own.sum(), distances.size))


def _is_clear(found: Split) -> bool:
    is_lopsided = found.smaller_share < HUMP_SMALLER_SHARE and found.separability > 0.5
    return is_lopsided or found.separability > CLEAR_SEPARABILITY


def _is_distinct(found: Split, faintest: float) -> bool:
    """Tell whether the split surely finds objects, and not the glow of brighter ones."""
    is_apart = found.separability >= HUMP_SEPARABILITY and found.contrast > 2 * faintest
    return is_apart and _is_clear(found)


def _is_fill_likely(
    is_fill: np.ndarray, fills: list[float], found: Split, options: Options
) -> bool:
    """Tell whether the values are likely fills, and not the objects or a perfect background."""
    if _is_clear(found):
        return True
    filled = is_fill[:, _CENTRE]
    if is_fill.all(axis=1).sum() < 0.93 * filled.sum():
        return False  # It lies in small pieces.
    is_background = all((fill > found.threshold) == options.dark for fill in fills)
    if is_background and found.separability >= HUMP_SEPARABILITY:
        return True
    return (is_background or options.prepares) and bool(filled.mean() < 0.5)


def _is_cut_alike(rest: np.ndarray, means: np.ndarray, found: Split, summary: Summary) -> bool:
    """Tell whether a threshold cuts the pixels outside the fills much as their own split does."""
    wanted, centres, own_means = means > found.threshold, rest[:, _CENTRE], rest.mean(axis=1)
    return any(
        (((centres > grey) | (own_means > mean)) != wanted).mean() < found.smaller_share / 4
        for grey, mean in summary.thresholds
    )


def _swells_a_class(patches: np.ndarray, fills: list[float], summary: Summary) -> bool:
    """Tell whether fill is over a tenth of a class, other than the one with most of the picture."""
    cuts, centres = [min(pair) for pair in summary.thresholds], patches[:, _CENTRE]
    classes, is_fill = np.searchsorted(cuts, centres), _is_any(centres, fills)
    filled, real = (np.bincount(classes[part], None, len(cuts) + 1) for part in (is_fill, ~is_fill))
    return bool(((9 * filled > real) & (real < real.max())).any())


def _has_a_line(patches: np.ndarray, low: float, high: float) -> bool:
    """Tell whether the values beyond these lie in rows or columns, as a sensor's faults do."""
    squares: Any = ((patches < low) | (patches > high)).reshape(-1, 3, 3)
    counts = squares.sum(axis=(1, 2))
    is_line = (counts == 3) & (squares.all(axis=1).any(axis=1) | squares.all(axis=2).any(axis=1))
    return bool(is_line.sum() > max(0.9 * np.count_nonzero(counts), 2))


def _lies_far(solution: Solution, found: Split) -> bool:
    """Tell whether the bright class is small, and far above the bulk's own threshold.

    A small dark class is more likely a few words on stained paper.
    """
    (cut,) = solution.cuts
    pixels, grey = solution.pixels - cut.pixels, solution.grey - cut.grey
    distance = edge((solution.low, solution.high), grey / max(pixels, 1)) - found.threshold
    return bool(pixels < FEW * solution.pixels and distance > _FAR * found.contrast)
