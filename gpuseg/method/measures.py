"""From an object's sums to the columns of `--measure`, which mean what scikit-image's do."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gpuseg.method.objects import (
    AREA,
    FIRSTS,
    HIGHEST,
    LIMB_BITS,
    LOWEST,
    NEIGHBOURS,
    ON_FRAME,
    PRODUCTS,
    SQUARES,
    Found,
    rulers,
    unordered,
)

Columns = dict[str, np.ndarray]
_NEXT = [1, 2, 0]


def measurements(
    found: Found, is_volume: bool, sides: Sequence[float] | None = None, unit: str | None = None
) -> Columns:
    """With a `unit`, sizes are given in it too, for a pixel with these `sides` along its axes."""
    assert found.shapes is not None
    axes = range(0 if is_volume else 1, 3)
    area, shapes = found.extents[:, AREA].astype(np.int64), found.shapes
    lowest, end = (~shapes[:, LOWEST]).astype(np.int64), shapes[:, HIGHEST].astype(np.int64) + 1
    centroid = shapes[:, FIRSTS] / area[:, None]
    spread = _covariances(area, shapes, lowest, end)[:, axes[0] :, axes[0] :]
    pairs = shapes[:, NEIGHBOURS].astype(np.int64)
    columns = {
        "object": np.arange(1, len(area) + 1),
        "area": area,
        **{f"centroid_{'zyx'[axis]}": centroid[:, axis] for axis in axes},
        **{f"bbox_min_{'zyx'[axis]}": lowest[:, axis] for axis in axes},
        **{f"bbox_max_{'zyx'[axis]}": end[:, axis] for axis in axes},
        **dict(_lengths(area, pairs, spread, np.ones(len(axes)))),
        "touches_edge": found.extents[:, ON_FRAME] > 0,
    }
    for suffix, tables in found.values.items():
        columns |= {f"intensity_{name}{suffix}": own for name, own in _intensities(area, *tables)}
    if sides and unit:
        sizes = [("area", area * math.prod(sides)), *_lengths(area, pairs, spread, np.array(sides))]
        columns["unit"] = np.full(len(area), unit)
        columns |= {f"{name}_calibrated": own for name, own in sizes}
    return columns


def _covariances(
    area: np.ndarray, shapes: np.ndarray, lowest: np.ndarray, end: np.ndarray
) -> np.ndarray:
    """Sums wrap around, so they can be moved exactly to a pixel near the centroid.

    There they are small, unless the object is vast; then they are NaN.
    """
    count, firsts = area.astype(np.uint64)[:, None], shapes[:, FIRSTS]
    origin = (firsts + count // 2) // count
    moved = firsts - count * origin
    offsets = moved.view(np.int64) / count
    matrices, own = np.empty((len(area), 3, 3)), [0, 1, 2]
    for sums, other in (shapes[:, SQUARES], own), (shapes[:, PRODUCTS], _NEXT):
        about = (sums - origin * moved[:, other] - origin[:, other] * firsts).view(np.int64)
        matrices[:, own, other] = matrices[:, other, own] = (
            about / count - offsets * offsets[:, other]
        )
    matrices[area * ((end - lowest).max(axis=1) / 2) ** 2 >= 2.0**63] = np.nan
    return matrices


def _lengths(
    area: np.ndarray, pairs: np.ndarray, spread: np.ndarray, sides: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    size, spread = area * sides.prod(), spread * np.outer(sides, sides)
    if len(sides) == 3:
        yield "equivalent_diameter", np.cbrt(6 / math.pi * size)
        is_known = ~np.isnan(spread).any(axis=(1, 2))
        variances = np.full((len(area), 3), np.nan)
        variances[is_known] = np.linalg.eigvalsh(spread[is_known]).clip(0)
        yield "axis_major_length", np.sqrt(20 * variances[:, 2])
        yield "axis_minor_length", np.sqrt(20 * variances[:, 0])
        return
    yield "equivalent_diameter", np.sqrt(4 / math.pi * size)
    # Crofton's formula counts the object's runs in four directions. It needs square pixels.
    runs = 2 * area[:, None] - pairs
    side = sides[0] if sides[0] == sides[1] else math.nan
    yield "perimeter", math.pi / 4 * side * (runs[:, 0] + runs[:, 1] / math.sqrt(2))
    yy, xx, yx = spread[:, 0, 0], spread[:, 1, 1], spread[:, 0, 1]
    mean, apart = (yy + xx) / 2, np.hypot((yy - xx) / 2, yx)
    major = mean + apart
    yield "axis_major_length", 4 * np.sqrt(major)
    yield "axis_minor_length", 4 * np.sqrt((mean - apart).clip(0))
    yield "eccentricity", np.sqrt((2 * apart / np.where(major == 0, 1, major)).clip(0, 1))


def _intensities(
    area: np.ndarray, extremes: np.ndarray, sums: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    lowest, factor = rulers(extremes).T
    factor = np.where(factor, factor, np.nan)
    above, squares = (sums[:, 0::2] + sums[:, 1::2] * 2.0**LIMB_BITS).T
    variance = squares * 2.0 ** (2 * LIMB_BITS) / area - (above / area) ** 2
    with np.errstate(over="ignore", invalid="ignore"):
        total = lowest * area + above / factor
    yield "mean", total / area
    yield "sum", total
    yield "min", lowest
    yield "max", unordered(extremes[:, 1])
    yield "std", np.sqrt(variance.clip(0)) / factor
