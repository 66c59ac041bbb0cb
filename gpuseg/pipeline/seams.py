"""Joins the pieces of slabs that follow each other, by the runs on both sides of each seam.

A piece that touches the slab before it carries on a *strand* from there, and any other starts one.
Sums are kept for each strand, so a long object takes no more memory than a short one.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.method.objects import SHAPES, Sums, numbered, smallest_joined
from gpuseg.system.compiled import loops

_MOST_GROWTH = 4
Tables = dict[tuple[Sums, str], np.ndarray]  # By their kind, and the name of any channel.


class Pieces(NamedTuple):
    """What a slab holds. It has the runs of its `first` and `last` layer where it has a seam."""

    total: int
    tables: Tables
    first: np.ndarray | None
    last: np.ndarray | None


class Seams:
    """The strands of an image of this shape, which are numbered from 1 in raster order."""

    def __init__(self, shape: tuple[int, ...], slabs: int, corners: bool) -> None:
        self._is_page, self._corners = len(shape) == 2, corners
        self._height = 1 if self._is_page else shape[1]
        self._pairs = [np.empty((2, 0), np.int64)]
        self._last: np.ndarray | None = None
        self._count, self._slabs = 0, slabs
        self.strands: list[np.ndarray] = []  # For each slab, each label's, from label 0.
        self.tables: Tables = {}

    def add(self, pieces: Pieces) -> None:
        """Add the next slab, and use up its tables."""
        strands = np.zeros(pieces.total + 1, np.int64)
        if pieces.first is not None and self._last is not None:
            shapes = pieces.tables.get((SHAPES, "")) if self._is_page else None
            pairs = np.empty((len(self.strands[-1]) + pieces.total, 2), np.int32)
            layers = self._last, pieces.first, self._height, self._corners
            upper, lower = pairs[: loops.join_layers(*layers, shapes, pairs)].T
            strands[lower] = above = self.strands[-1][upper]
            self._pairs.append(np.stack([above, strands[lower]])[:, above != strands[lower]])
        new = np.flatnonzero(strands == 0)[1:]
        strands[new] = np.arange(self._count + 1, self._count + 1 + len(new))
        self._count, self._last = self._count + len(new), pieces.last
        if not self.strands:
            self.tables = pieces.tables
        else:
            self._make_room()
            for key in self.tables.keys() & pieces.tables.keys():
                key[0].move(pieces.tables[key], strands[1:], self.tables[key])
        self.strands.append(strands)

    def _make_room(self) -> None:
        """Enlarge full tables to what all slabs are likely to need. Unused rows take no memory."""
        growth = min(1.25 * self._slabs / (len(self.strands) + 1), _MOST_GROWTH)
        for key, table in self.tables.items():
            if len(table) < self._count:
                self.tables[key] = key[0].table(int(growth * self._count))
                self.tables[key][: len(table)] = table

    def join(self) -> np.ndarray:
        """Leave the tables with a row for each component. Return each strand's, after a 0."""
        numbers = numbered(smallest_joined(self._count + 1, *np.concatenate(self._pairs, axis=1)))
        self.renumber(numbers)
        return numbers

    def renumber(self, numbers: np.ndarray) -> None:
        """Move each row of the tables up to its number in these, which start with a 0."""
        count, before = int(numbers.max()), len(numbers) - 1
        for (kind, _), table in self.tables.items():
            if count < before:
                kind.move(table[:before], numbers[1:], table)
            table.resize((count, table.shape[1]), refcheck=False)
