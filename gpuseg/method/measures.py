"""Turns objects' sums into the columns of `--measure`, which mean what scikit-image's do."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpuseg.method.objects import AREA, NEIGHBOURS, ON_FRAME, ObjectTable, rulers, unordered
from gpuseg.system.compiled import loops

Columns = dict[str, np.ndarray]
_MATRIX = [[0, 3, 5], [3, 1, 4], [5, 4, 2]]  # The covariances are zz, yy, xx, zy, yx and xz.


def measurements(
    found: ObjectTable,
    is_volume: bool,
    sides: Sequence[float] | None = None,
    unit: str | None = None,
    *,
    place: Mapping[str, Any] | None = None,
) -> Columns:
    """Return the table's columns, adding calibrated sizes if given a pixel's `sides` and `unit`.

    `place` has cells that are the same for every object.
    """
    assert found.shapes is not None
    axes = range(0 if is_volume else 1, 3)
    area = found.extents[:, AREA].astype(np.int64)
    boxes, centroid = np.empty((6, len(area)), np.int64), np.empty((3, len(area)))
    covariances = np.empty((6, len(area)))
    loops.find_moments(area, found.shapes, boxes, centroid, covariances)
    pairs = found.shapes[:, NEIGHBOURS].view(np.int64).T
    columns = {
        "object": np.arange(1, len(area) + 1) if found.names is None else found.names,
        "area": area,
        **{f"centroid_{'zyx'[axis]}": centroid[axis] for axis in axes},
        **{f"bbox_min_{'zyx'[axis]}": boxes[axis] for axis in axes},
        **{f"bbox_max_{'zyx'[axis]}": boxes[3 + axis] for axis in axes},
        **dict(_lengths(area, pairs, covariances, np.ones(len(axes)))),
        "touches_edge": found.extents[:, ON_FRAME] > 0,
    }
    for suffix, tables in found.values.items():
        columns |= {f"intensity_{name}{suffix}": own for name, own in intensities(area, *tables)}
    if sides and unit:
        voxels = area
        if found.placed is not None:
            voxels, covariances = _placed_moments(found.placed)
        sizes = {"area": voxels * math.prod(sides)}
        sizes.update(_lengths(voxels, pairs, covariances, np.array(sides)))
        columns["unit"] = np.full(len(area), unit)
        columns |= {f"{name}_calibrated": own for name, own in sizes.items()}
    columns |= {name: np.broadcast_to(value, len(area)) for name, value in (place or {}).items()}
    if is_volume:
        columns["volume"] = area.copy()
        if sides and unit:
            columns["volume_calibrated"] = columns["area_calibrated"].copy()
            columns["volume_unit"] = np.full(len(area), f"{unit}^3")
    columns |= found.columns
    if "solidity" in columns:
        columns["orientation"] = _orientations(covariances)
        columns["circularity"] = 4 * math.pi * area / columns["perimeter"] ** 2
    return columns


def _orientations(covariances: np.ndarray) -> np.ndarray:
    """Return the angle from the y axis to each long axis. A round object's is a diagonal."""
    _, yy, xx, _, yx, _ = covariances
    apart, yx = (np.where(abs(own) > 1e-13 * (yy + xx), own, 0) for own in (yy - xx, yx))
    return np.where(apart, np.arctan2(2 * yx, apart) / 2, np.where(yx > 0, 1, -1) * math.pi / 4)


def _placed_moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each object's size in voxels of the usual depth, and its covariances."""
    means = sums / sums[:, :1, :1]
    matrices = means[:, 1:, 1:] - means[:, 1:, :1] * means[:, :1, 1:]
    return sums[:, 0, 0], matrices[:, [0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]].T


def _lengths(
    area: np.ndarray, pairs: np.ndarray, covariances: np.ndarray, sides: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    size = area * sides.prod()
    if len(sides) == 3:
        yield "equivalent_diameter", np.cbrt(6 / math.pi * size)
        is_known = ~np.isnan(covariances).any(axis=0)
        variances = np.full((len(area), 3), np.nan)
        matrices = covariances.T[is_known][:, _MATRIX] * np.outer(sides, sides)
        variances[is_known] = np.linalg.eigvalsh(matrices).clip(0)
        yield "axis_major_length", np.sqrt(20 * variances[:, 2])
        yield "axis_minor_length", np.sqrt(20 * variances[:, 0])
        return
    yield "equivalent_diameter", np.sqrt(4 / math.pi * size)
    # Crofton's formula counts the object's runs in four directions. It needs square pixels.
    runs = 2 * area - pairs
    side = sides[0] if sides[0] == sides[1] else math.nan
    yield "perimeter", math.pi / 4 * side * (runs[0] + runs[1] / math.sqrt(2))
    yy, xx = covariances[1] * sides[0] ** 2, covariances[2] * sides[1] ** 2
    yx = covariances[4] * sides.prod()
    mean, apart = (yy + xx) / 2, np.sqrt(((yy - xx) / 2) ** 2 + yx**2)
    major = mean + apart
    yield "axis_major_length", 4 * np.sqrt(major)
    yield "axis_minor_length", 4 * np.sqrt(np.maximum(mean - apart, 0))
    yield "eccentricity", np.sqrt(np.minimum(2 * apart / np.where(major == 0, 1, major), 1))


def intensities(
    area: np.ndarray, extremes: np.ndarray, sums: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    ruler = rulers(extremes)
    loops.find_intensities(area, ruler, sums, columns := np.empty((3, len(area))))
    yield "mean", columns[0]
    yield "sum", columns[1]
    yield "min", ruler[:, 0].copy()
    yield "max", unordered(extremes[:, 1])
    yield "std", columns[2]
