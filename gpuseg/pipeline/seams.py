"""Joins the pieces of slabs that follow each other, by the labels on both sides of each seam."""

import itertools

import numpy as np

from gpuseg.method.objects import numbered, smallest_joined


class Seams:
    """The joins between slabs' pieces, which are numbered from 1 through all slabs."""

    def __init__(self, corners: bool) -> None:
        self._corners = corners
        self._pairs = [np.empty((2, 0), np.int64)]
        self._starts = [0]
        self._last: np.ndarray | None = None
        # On a page: a piece for each two pixels that share a side across a seam, or a corner.
        self.sides: list[np.ndarray] = []
        self.diagonals: list[np.ndarray] = []

    def add(self, count: int, first: np.ndarray | None, last: np.ndarray | None) -> None:
        """Add a slab of `count` pieces, with its first and last labels where it has a seam."""
        if first is not None and self._last is not None:
            self._join(self._last, first)
        self._last = last
        self._starts.append(self._starts[-1] + count)

    def _join(self, upper: np.ndarray, lower: np.ndarray) -> None:
        starts = np.array(self._starts[-2:])[:, None]
        has_upper, has_lower = upper > 0, lower > 0
        both = has_upper & has_lower
        pairs = [np.stack([upper[both], lower[both]])]
        if self._corners:
            # Where a pixel has one straight below it, that is joined to the others there already.
            alone, padded = np.nonzero(has_upper & ~has_lower), np.pad(lower, 1)
            for steps in itertools.product(range(3), repeat=upper.ndim):
                others = padded[tuple(at + step for at, step in zip(alone, steps, strict=True))]
                pairs.append(np.stack([upper[alone], others])[:, others > 0])
        one, other = np.concatenate(pairs, axis=1).astype(np.int64)
        keys = one << 32 | other
        distinct = np.unique(keys[np.diff(keys, prepend=0) != 0])
        self._pairs.append(np.stack(np.divmod(distinct, 1 << 32)) + starts)
        if upper.ndim == 1:
            self.sides.append(upper[both] + starts[0])
            for own, across in (np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:]):
                self.diagonals.append(upper[own][has_upper[own] & has_lower[across]] + starts[0])

    def components(self) -> np.ndarray:
        """Return each piece's component, from 1 in raster order, after a 0 for the background."""
        return numbered(smallest_joined(self._starts[-1] + 1, *np.concatenate(self._pairs, axis=1)))

    def of_slab(self, index: int, by_piece: np.ndarray) -> np.ndarray:
        """Return one slab's part of an array over all pieces, after the background's entry."""
        start, stop = self._starts[index : index + 2]
        return np.append(by_piece[:1], by_piece[start + 1 : stop + 1])
