"""Judges a sample of a suspect image, and words a warning that ends with the option to try.

A *fill* is one repeated value that is no part of the picture: padding, an unscanned tile, a scale
bar. The sample is of 3 x 3 patches, which show its edges, and noise, which a drawing lacks.
"""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.method.notes import Code, Note
from gpuseg.method.options import Options
from gpuseg.method.planes import edge
from gpuseg.method.repairs.signs import FEW, LEAST_SPIKE, OUTNUMBERED, Split, split
from gpuseg.method.results import HUMP_SEPARABILITY, HUMP_SMALLER_SHARE, Solution, Summary

# Each value of `ignore` that no pixel has, with the nearest that one has, if any, and its text.
Unmatched = Mapping[float, tuple[float, str] | None]

_CENTRE, _SIDES = 4, [1, 3, 5, 7]
_MOST_FILLS = 4
_FEWEST_PATCHES = 32
_STRAY_SHARE = 0.002  # So many values at either end are no part of the bulk.
_CRUSHED, _CRUSHED_FINE = 32, 2048  # A range this many times the bulk's leaves it too few levels.
_CLEAR_SEPARABILITY = 0.77  # Uneven light alone reaches 0.75.
_FAINTEST = 5  # An edge of no more of the smallest steps between values is a terrace or texture.
_FAR = 4  # In contrasts.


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


def warning(
    patches: np.ndarray,
    solution: Solution,
    summary: Summary,
    options: Options,
    spell: Callable[[float], str],
) -> str:
    """Return a warning, or "" if the sample looks sound. NaN in `patches` marks left-out pixels."""
    patches = np.asfortranarray(patches)
    patches = _only(np.isfinite(patches).all(axis=1), patches)
    if len(patches) < _FEWEST_PATCHES:
        return ""
    values, counts = np.unique(patches.T, return_counts=True)
    faintest = _FAINTEST * np.diff(values).min(initial=np.inf)
    fills = _find_fills(patches, values, counts, faintest)
    is_fill = _is_any(patches, fills)
    if (rest := _picture(patches, is_fill)) is None:
        return ""
    few = 0.0 if fills or options.prepares else min(*summary.fractions, FEW)
    low, high, means, found = _bulk(rest, few, faintest)
    is_lost = options.prepares or not _is_cut_alike(rest, means, found, summary)

    ends = [end for end in summary.range if end not in fills and options.range is None]
    reach = max([0.0, *(max(low - end, end - high) for end in ends)])
    is_outnumbered = found.smaller_share >= OUTNUMBERED * min(summary.fractions)
    crushing = _CRUSHED_FINE if options.prepares and not is_outnumbered else _CRUSHED
    is_crushed = summary.range != (0, 255) and reach > crushing * (high - low)
    if fills and _is_fill_likely(is_fill, fills, found, options):
        if not (is_lost or _swells_a_class(patches, fills, summary)):
            return ""
        remedy = " ".join(f"--ignore {spell(fill)}" for fill in fills)
        if is_crushed or _has_strays(patches[~is_fill], low, high, found, options):
            remedy += f" {_range_option(low, high)}"
        named = " and ".join(map(spell, fills))
        cause = "looks like a fill or a label, and sways the result"
        return f"{'each of ' * (len(fills) > 1)}{named} {cause}: try {remedy}"
    if fills or options.range is not None or not (is_lost and _is_clear(found)):
        return ""
    # The skirts of bright spots lie near them, and are not many more pixels.
    is_hidden = few and is_outnumbered and options.classes == 2 and _is_distinct(found, faintest)
    if is_crushed or (is_hidden and _lies_far(solution, found)):
        return f"a few extreme pixels take the threshold: try {_range_option(low, high)}"
    return ""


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
    return is_lopsided or found.separability > _CLEAR_SEPARABILITY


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
    if found.separability >= HUMP_SEPARABILITY:
        return True
    is_background = all((fill > found.threshold) == options.dark for fill in fills)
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


def _has_strays(
    values: np.ndarray, low: float, high: float, found: Split, options: Options
) -> bool:
    """Tell whether a fill's leftovers, such as lettering's soft edges, may sway the result next."""
    beyond = (values - values.clip(low, high)) / found.contrast
    rival = found.upper_share * (1 - found.upper_share)
    return options.range is None and bool((beyond**2).mean() > rival / 4)


def _lies_far(solution: Solution, found: Split) -> bool:
    """Tell whether the smaller of two classes lies far from the bulk's own threshold."""
    (cut,) = solution.cuts
    upper = solution.pixels - cut.pixels, solution.grey - cut.grey
    pixels, grey = min(upper, (cut.pixels, cut.grey))
    distance = abs(edge((solution.low, solution.high), grey / pixels) - found.threshold)
    return bool(distance > _FAR * found.contrast)


def _range_option(low: float, high: float) -> str:
    """Return a rounded `--range` a little wider than the bulk. Adding 0 turns -0 into 0."""
    margin = (high - low) / 8
    digits = 1 - math.floor(math.log10(high - low))
    start = max(low - margin, 0) if low >= 0 else low - margin
    return f"--range {round(start, digits) + 0:.15g},{round(high + margin, digits) + 0:.15g}"


def nearest(values: Collection[float], target: float) -> float | None:
    """Return the value nearest `target`, or None if there are no values.

    Each side's nearest is found by order, since from far away all differences round alike.
    """
    below = max((value for value in values if value < target), default=None)
    above = min((value for value in values if value >= target), default=None)
    if below is None or above is None:
        return above if below is None else below
    return below if target - below <= above - target else above


def unmatched_notes(pages: Sequence[Unmatched]) -> list[Note]:
    """Return a note for each value to ignore that none of these pages has."""
    first, *others = pages or [{}]
    notes = []
    for value in first:
        if all(value in page for page in others):
            near = dict(each for page in (first, *others) if (each := page[value]))
            note = f"no pixel has the value to ignore, {repr(value).removesuffix('.0')}"
            if (best := nearest(near, value)) is not None:
                note += f": the nearest is --ignore {near[best]}"
            notes.append(Note(Code.UNMATCHED, note))
    return notes
