"""What is found from all of an image's runs: hulls, rings, parents, cuts and local thickness."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.cpu.objects.runs import ROW, Runs, rows_of
from gpuseg.method.objects import label_runs
from gpuseg.method.splitting import DISTANCE_BITS, FARTHEST, weights_for
from gpuseg.system.compiled import loops
from gpuseg.system.limits import LIMITS


def spans_of(shape: Sequence[int]) -> list[slice]:
    """Cut the first axis into slabs."""
    step = max(LIMITS.labelled_pixels // math.prod(shape[1:]), 1)
    return [slice(at, min(at + step, shape[0])) for at in range(0, shape[0], step)]


def beside(classes: Any, span: slice) -> list[Any]:
    """Return the row or slice before a slab and the one after it, or None where there is none."""
    places = span.start - 1, span.stop
    return [classes[at : at + 1] if 0 <= at < classes.shape[0] else None for at in places]


def mark_cut(
    table: np.ndarray, top: int, classes: np.ndarray, around: Sequence[Any], extents: np.ndarray
) -> None:
    """Count the objects that border on what is left out as touching the frame."""
    layers = [own if own is None else rows_of(own) for own in (classes, *around)]
    loops.mark_cut(table, top, math.prod(classes.shape[1:-1]), *layers, extents)


def hulls(runs: Runs, sides: Sequence[float]) -> np.ndarray:
    """Return rows of the hulls' areas, and of their diameters in pixels and by these sides."""
    loops.measure_hulls(runs.table, *sides, columns := np.empty((3, runs.pieces)))
    return columns


def rings(runs: Runs, reach: int, classes: Any, background: int) -> Runs:
    """Give each `background` pixel within `reach` of an object the nearest one's label."""
    (depth, height, _), tables = runs.shape, []
    firsts = np.searchsorted(runs.table[:, ROW], np.arange(depth * height + 1))
    for span in spans_of(classes.shape):
        own, top = rows_of(classes[span]), span.start * math.prod(classes.shape[1:-1])
        labels = np.empty(own.shape, np.int32)
        loops.find_rings(runs.table, firsts, top, height, reach, own, background, labels)
        tables.append(label_runs(labels, top))
    return runs._replace(table=np.concatenate(tables))


def parents(runs: Runs, others: np.ndarray) -> np.ndarray:
    """Return the label among `others` that covers most of each object, or 0 if none touches it.

    Of two that cover as much, the lower is taken.
    """
    overlaps = np.empty((len(runs.table) + len(others), 3), np.int32)
    own, other, lengths = overlaps[: loops.find_overlaps(runs.table, others, overlaps)].T
    pairs, rows = np.unique(own.astype(np.int64) << 32 | other, return_inverse=True)
    pairs = pairs[np.lexsort((-np.bincount(rows, lengths), pairs >> 32))]
    objects, firsts = np.unique(pairs >> 32, return_index=True)
    found = np.zeros(runs.pieces, np.int64)
    found[objects - 1] = pairs[firsts] & 0xFFFFFFFF
    return found


def thicknesses(runs: Runs, sides: Sequence[float] | None) -> np.ndarray:
    """Count the objects' pixels by the radius of their local thickness, in shortest sides."""
    steps = weights_for(sides)
    weights = [step // math.gcd(*steps) for step in steps]
    distances = rows_of(runs.distances(weights))
    farthest = int(distances.max()) >> DISTANCE_BITS
    if farthest == FARTHEST:  # Nothing bounds the objects.
        return np.zeros(1, np.int64)
    counts = np.zeros(farthest // min(weights) + 1, np.int64)
    loops.count_thicknesses(runs.table, runs.shape[1], *weights, distances, counts)
    return counts
