"""What is gathered for each object, in whole numbers, so that no order of adding changes it.

A *slab* is some rows of a page or some slices of a volume, and a *piece* is a component within a
slab. A table has a uint64 row for each label from 1, as in kernels/objects/formulas.cuh.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.method.planes import Plane
from gpuseg.system.compiled import loops

MOST_SLAB_PIXELS = 2**31 - 1  # Labels and links are 32 bits.
LIMB_BITS = 26  # A sum of these has room for 2**38 pixels.

Channels = dict[str, Sequence[Plane]]  # By the end of their columns' names, a plane for each slice.


class Place(NamedTuple):
    """Where a slab starts, and the size of the whole. A page's `depth` is 0."""

    z: int
    y: int
    depth: int
    height: int


class Sums(NamedTuple):
    """A kind of table. Its first columns are sums that wrap around, and the others maxima."""

    added: int
    greatest: int

    def table(self, count: int) -> np.ndarray:
        return np.zeros((count, self.added + self.greatest), np.uint64)

    def move(self, rows: np.ndarray, numbers: np.ndarray, table: np.ndarray) -> None:
        """Merge each of `rows` into the table's row for its number (from 1), and then empty it.

        Number 0 is dropped. `table` may be `rows` itself, if no row is to move down.
        """
        loops.move_sums(rows, numbers, self.added, table)


EXTENTS = Sums(1, 2)
AREA, ON_FRAME, PEAK = range(3)

SHAPES = Sums(11, 6)  # The moments and the bounding box.
NEIGHBOURS = np.s_[9:11]  # On a page, the pairs of its pixels that share a side, and a corner.

EXTREMES = Sums(0, 2)  # The lowest value, negated, and the highest, as ordered integers.
# Values on their object's ruler and their squares, each in two limbs; and how many are NaN.
INTENSITIES = Sums(5, 0)
SHORT_RULER = -(2.0**15), 2.0**35  # It holds all values of 16 bits, signed or not.


@dataclass(frozen=True)
class ObjectTable:
    """The objects of a page or a volume."""

    extents: np.ndarray
    removed: np.ndarray  # The pixels of each class that became background,
    too_small: int  # and those among them that were not for touching the frame.
    filled: int
    shapes: np.ndarray | None
    values: dict[str, tuple[np.ndarray, np.ndarray]]  # Each channel's extremes and intensities.
    placed: np.ndarray | None = None  # The table of `PlacedMoments`, where slices need that.
    likely_step: float | None = None  # The z step in pixels, if splitting had to estimate it.
    runs: np.ndarray | None = None  # All of the objects' runs, until they have been related.
    names: np.ndarray | None = None  # The objects' own numbers, where a label image gave them.
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # What was found from the runs.
    pore_sizes: dict[str, np.ndarray] | None = None

    @property
    def count(self) -> int:
        return len(self.extents)

    def part(self, first: int, count: int) -> "ObjectTable":
        assert self.shapes is not None
        rows = np.s_[first : first + count]
        values = {name: (one[rows], other[rows]) for name, (one, other) in self.values.items()}
        placed = None if self.placed is None else self.placed[rows]
        extents, shapes = self.extents[rows], self.shapes[rows]
        names = np.arange(len(extents)) + first + 1 if self.names is None else self.names[rows]
        columns = {name: own[rows] for name, own in self.columns.items()}
        changes: dict[str, Any] = {"placed": placed, "names": names, "columns": columns}
        return replace(self, extents=extents, shapes=shapes, values=values, **changes)


def filled(
    loop: Callable[..., int], *given: Any, room: int, columns: int = 4, dtype: Any = np.int32
) -> np.ndarray:
    """Return the table that `loop` fills, running it again if it needs more than `room` rows."""
    if (needed := loop(*given, table := np.empty((room, columns), dtype))) > room:
        loop(*given, table := np.empty((needed, columns), dtype))
    table.resize((needed, columns), refcheck=False)
    return table


def label_runs(labels: np.ndarray, top: int = 0) -> np.ndarray:
    """Return the int32 row, start, end and label of each run in rows that start at `top`."""
    table = filled(loops.find_label_runs, np.ascontiguousarray(labels), room=labels.size // 16)
    table[:, 0] += top
    return table


def ellipse_fits(areas: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Return each area over that of the ellipse with its moments. Only an ellipse reaches 1."""
    y, x, yy, xx, yx = (shapes[:, column] / areas for column in (1, 2, 4, 5, 7))
    spread = (yy - y * y + 1 / 12) * (xx - x * x + 1 / 12) - (yx - y * x) ** 2
    return areas / (4 * np.pi * np.sqrt(spread.clip(1 / 144)))


def unordered(keys: np.ndarray) -> np.ndarray:
    flips = ~(keys.view(np.int64) >> 63) | -(1 << 63)  # The sign alone where it is set, or all.
    return (keys.view(np.int64) ^ flips).view(np.float64)


def rulers(extremes: np.ndarray) -> np.ndarray:
    """Return each object's lowest value, and the power of 2 that scales its values to two limbs.

    The scale is 0 for an object with a value that is not finite.
    """
    loops.find_rulers(extremes, table := np.empty(extremes.shape))
    return table


def has_short_values(plane: Plane) -> bool:
    """Tell whether the plane's grey values are whole numbers that all lie on `SHORT_RULER`."""
    kind, is_plain = plane.pixels.dtype.char, len(plane.pixels.shape) == 2 and not plane.inverted
    return kind in "BH" or (kind == "h" and is_plain)


def to_own_rulers(extents: np.ndarray, extremes: np.ndarray, sums: np.ndarray) -> bool:
    """Move sums from `SHORT_RULER` to each object's own. Return False if one would round."""
    return bool(loops.change_rulers(extents, *SHORT_RULER, rulers(extremes), sums))


def smallest_joined(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return, for each of `count` items, the smallest item that these pairs connect it to."""
    root = np.arange(count)
    while (apart := root[one] != root[other]).any():
        one, other = one[apart], other[apart]
        a, b = root[one], root[other]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while ((above := root[root]) != root).any():
            root = above
    return root


def numbered(root: np.ndarray) -> np.ndarray:
    """Number the groups that `smallest_joined` found from 0, and return each item's number."""
    return (np.cumsum(root == np.arange(len(root)), dtype=np.int64) - 1)[root]
