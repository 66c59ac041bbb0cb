"""What is worked out from the runs of a volume's slices: true moments, and a likely z step.

A slice's runs are int32 rows of a row's number, a start, an end and a label.
"""

from collections.abc import Iterable

import numpy as np

from gpuseg.errors import InputError
from gpuseg.method.values import Corners

_AS_GOOD_AS_CUBES = 1.25
_MOST_FILLED = 0.25  # Packed objects blur into each other along z, and so seem longer there.
SliceSums = tuple[np.ndarray, np.ndarray]  # Objects from 0, and the moments of each.


def slice_sums(runs: np.ndarray, numbers: np.ndarray, height: int) -> SliceSums:
    """Return the objects in a slice, with their sums of 1, y and x times each of those."""
    runs = runs[numbers[runs[:, 3]] > 0]
    objects, places = np.unique(numbers[runs[:, 3]] - 1, return_inverse=True)
    row, start, end = runs[:, :3].T.astype(np.int64)
    y, area = row % height, end - start
    x = area * (start + end - 1) // 2
    xx = ((end - 1) * end * (2 * end - 1) - (start - 1) * start * (2 * start - 1)) // 6
    terms = area, area * y, x, area * y, area * y * y, y * x, x, y * x, xx
    sums = np.stack([np.bincount(places, term, len(objects)) for term in terms], axis=-1)
    return objects, sums.reshape(-1, 3, 3)


class PlacedMoments:
    """Adds up objects' moments where slices are uneven or tilted. Slices come in their order.

    Each reaches halfway to its neighbours. `table` has a matrix for each object: its sums of
    1, z, y and x times each of those, in voxels.
    """

    def __init__(self, corners: Corners, count: int) -> None:
        self._slices = zip(corners, np.gradient(np.array(corners)[:, 0]), strict=True)
        self.table = np.zeros((count, 4, 4))

    def add(self, objects: np.ndarray, sums: np.ndarray) -> None:
        (z, y, x), thickness = next(self._slices)
        move = np.array([[1, 0, 0], [z, 0, 0], [y, 1, 0], [x, 0, 1]])
        self.table[objects] += thickness * np.einsum("ij,njk,lk->nil", move, sums, move)


def likely_step(slices: Iterable[np.ndarray], height: int, width: int) -> float:
    """Estimate the z step, in pixels, as that which makes the objects round on the whole.

    A line then meets as many of their surfaces in any direction, whether or not they touch.
    """
    met, steps, before = np.zeros(2), np.zeros(2), None  # Between slices, and within them.
    area = 0
    for runs in slices:
        rows = runs[:, :1].astype(np.int64) % height
        edges = rows * width + runs[:, 1:3]
        lower, upper = edges[rows[:, 0] > 0] - width, edges[rows[:, 0] < height - 1]
        met[1] += _differing(lower, upper) + np.count_nonzero(runs[:, 1:3] % width)
        steps[1] += 2
        if before is not None:
            met[0] += _differing(before, edges)
            steps[0] += 1
        before, area = edges, area + int((runs[:, 2] - runs[:, 1]).sum())
    if steps[0] and area > _MOST_FILLED * (steps[0] + 1) * height * width:
        raise InputError(
            "splitting needs the z step, and the objects are too packed to show it: give "
            "--pixel-size X,Y,Z (1,1,1 for cubes), or --no-split"
        )
    step = met[0] * steps[1] / max(met[1] * steps[0], 1)
    return round(float(step), 1) if step > _AS_GOOD_AS_CUBES else 1.0


def _differing(one: np.ndarray, other: np.ndarray) -> int:
    """Count the pixels that lie in just one of two sets of runs, given their starts and ends."""
    edges = np.sort(np.concatenate([one, other]), axis=None, kind="stable")
    return int((edges[1::2] - edges[::2]).sum())
