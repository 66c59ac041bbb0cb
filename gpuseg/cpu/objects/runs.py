"""The CPU holds labels as runs, so that its work grows with the objects and not the background."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuseg.method.objects import EXTENTS, SHAPES, Place
from gpuseg.system.compiled import loops

ROW, LABEL = 0, 3


def object_bits(classes: np.ndarray, background: int, gaps: bool = False) -> np.ndarray:
    """Return a bit for each pixel of these rows: set in objects, or else in the `gaps`."""
    bits = np.empty((len(classes), -(-classes.shape[1] // 8)), np.uint8)
    loops.mark_objects(classes, background, gaps, bits)
    return bits


def bits_of(mask: np.ndarray) -> np.ndarray:
    """Pack rows as the loops read them, with the first pixel lowest."""
    return np.ascontiguousarray(np.packbits(mask, axis=1, bitorder="little"))


class Runs(NamedTuple):
    """A block's labels, from 1 to `pieces`. Rows are counted on through all its slices."""

    table: np.ndarray  # In raster order, each run's int32 row, first column, end and label.
    pieces: int
    shape: tuple[int, ...]  # Depth, height and width.

    @classmethod
    def components(cls, bits: np.ndarray, shape: tuple[int, ...], corners: bool = True) -> "Runs":
        """Number the components of these rows' bits in raster order."""
        table = np.empty((loops.find_runs(bits, None), 4), np.int32)
        if len(table):
            loops.find_runs(bits, table)
        return cls(table, loops.number_components(table, shape[1], corners), shape)

    def extents(self, place: Place, distance_map: np.ndarray | None = None) -> np.ndarray:
        sums, rows = (
            EXTENTS.table(self.pieces),
            None if distance_map is None else rows_of(distance_map),
        )
        loops.add_extents(self.table, *self.shape[1:], *place, rows, sums)
        return sums

    def shapes(self, place: Place) -> np.ndarray:
        loops.add_shapes(self.table, *self.shape[1:], *place, sums := SHAPES.table(self.pieces))
        return sums

    def renumbered(self, numbers: np.ndarray) -> "Runs":
        """Give each label its number, in place, and drop the runs whose number is 0."""
        self.table[:, LABEL] = labels = numbers[self.table[:, LABEL]]
        table = self.table if labels.all() else self.table[labels > 0]
        return Runs(table, int(numbers.max()), self.shape)

    def distances(self, weights: Sequence[int]) -> np.ndarray:
        """Return the exact distances from the background, for steps of these lengths."""
        distance_map = np.zeros(self.shape, np.uint32)
        loops.find_distances(self.table, self.shape[1], *weights, rows_of(distance_map))
        return distance_map

    def draw(self, labels: np.ndarray, top: int = 0) -> np.ndarray:
        """Write the labels into int32 zeros whose first row is `top`, and return those."""
        rows = rows_of(labels)
        loops.draw_runs(self.within(top, len(rows)), top, rows)
        return labels

    def within(self, top: int, rows: int) -> np.ndarray:
        """Return the part of the table that lies in these rows."""
        first, end = (bisect_left(self.table[:, ROW], row) for row in (top, top + rows))
        return self.table[first:end]

    def paint(self, classes: np.ndarray, chosen: np.ndarray, value: int) -> np.ndarray:
        """Give the chosen labels' pixels this class, and return how many of each class that took.

        `chosen` starts with label 1. What is left out stays so.
        """
        loops.paint_runs(self.table, chosen, value, classes, counts := np.zeros(256, np.int64))
        return counts


def runs_of(mask: np.ndarray) -> Runs:
    """Return the components of one slice's booleans."""
    return Runs.components(object_bits(mask.view(np.uint8), 0), (1, *mask.shape))


def labels_of(mask: np.ndarray) -> np.ndarray:
    return runs_of(mask).draw(np.zeros(mask.shape, np.int32))


def rows_of(block: np.ndarray) -> np.ndarray:
    """Return a view of a packed block with its slices below each other."""
    return block.reshape(-1, block.shape[-1])
