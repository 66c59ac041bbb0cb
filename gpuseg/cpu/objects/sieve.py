"""Drops the objects that are too small, or blurred all round as bleed-through is.

An object is 8-connected pixels of any class but the background's. Strips come one after another,
and only their runs of object pixels are kept.
"""

from typing import NamedTuple

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.method.options import MAX_CLASSES
from gpuseg.method.planes import LEFT_OUT


class _Runs(NamedTuple):
    """One strip's runs. Places count pixels in rows that have a spare one at either end."""

    row: int
    starts: np.ndarray
    ends: np.ndarray
    pieces: np.ndarray  # The connected piece of this strip that each run belongs to.
    first_piece: int


class Sieve:
    """Add a plane's rows from top to bottom, and then `sift` its labels."""

    def __init__(self, labels: np.ndarray, background: int) -> None:
        self._labels, self._background = labels, background
        self._pitch = labels.shape[1] + 2
        self._strips: list[_Runs] = []
        self._areas: list[np.ndarray] = []
        self._steepest: list[np.ndarray] = []
        self._seams = [np.empty((2, 0), np.int64)]
        self._last_row: tuple[np.ndarray, ...] = ()
        self._pieces = self._slopes = self._slope_squares = 0

    def add(self, row: int, rows: int, depth: np.ndarray | None, depth_row: int) -> None:
        """Take in these rows. The labels, and `depth` from `depth_row` on, reach a row further."""
        for start, stop in bands(row, rows, self._pitch):
            labels = self._labels[start:stop]
            is_object = np.pad(
                (labels != self._background) & (labels != LEFT_OUT), ((0, 0), (1, 1))
            )
            flat = is_object.ravel()
            changes = np.flatnonzero(flat[1:] != flat[:-1]).astype(np.int32) + 1
            starts, ends = changes[::2], changes[1::2]
            below = _touching(starts + self._pitch, ends + self._pitch, starts, ends)
            roots, pieces = np.unique(_join(len(starts), *below), return_inverse=True)
            self._strips.append(_Runs(start, starts, ends, pieces.astype(np.int32), self._pieces))
            self._areas.append(np.bincount(pieces, ends - starts, len(roots)))
            if depth is not None:
                places, slopes = self._outline(start, stop, flat, depth, depth_row)
                steepest = np.full(len(roots), -1, np.int32)
                np.maximum.at(steepest, pieces[starts.searchsorted(places, "right") - 1], slopes)
                self._steepest.append(steepest)

            numbered = pieces + self._pieces
            if self._last_row:
                last_starts, last_ends, last_pieces = self._last_row
                upper, lower = _touching(last_starts, last_ends, starts, ends)
                self._seams.append(np.stack([last_pieces[upper], numbered[lower]]))
            shift = (stop - start - 1) * self._pitch
            last = starts >= shift
            self._last_row = starts[last] - shift, ends[last] - shift, numbered[last]
            self._pieces += len(roots)

    def _outline(
        self, start: int, stop: int, flat: np.ndarray, depth: np.ndarray, depth_row: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The object pixels beside background, and the range of the depths around each."""
        first, end = max(start - 1, 0), min(stop + 1, len(self._labels))
        margins = ((first - start + 1, stop + 1 - end), (1, 1))
        labels = np.pad(self._labels[first:end], margins, constant_values=LEFT_OUT).ravel()
        depths = np.pad(depth[first - depth_row : end - depth_row], margins).ravel()
        places, pitch = np.flatnonzero(flat), self._pitch
        beside = labels[places + pitch + np.array([[-pitch], [-1], [1], [pitch]])]
        places = places[(beside == self._background).any(axis=0)]
        around = places + np.array([[y * pitch + x] for y in (0, 1, 2) for x in (-1, 0, 1)])
        values = np.where(labels[around] == LEFT_OUT, depths[places + pitch], depths[around])
        slopes = np.ptp(values, axis=0).astype(np.int64)
        self._slopes += int(slopes.sum())
        self._slope_squares += int(slopes @ slopes)
        return places, slopes.astype(np.int32)

    def sift(self, least_size: int, least_edge: int) -> np.ndarray:
        """Turn the dropped objects into background. Returns how many pixels each class lost."""
        root = _join(self._pieces, *np.concatenate(self._seams, axis=1))
        keep = np.bincount(root, np.concatenate(self._areas), self._pieces) >= least_size
        if self._slopes:
            # Sharp outlines weigh more in this mean, so that bleed-through barely lowers it.
            mean = self._slope_squares // self._slopes
            sharp = np.concatenate(self._steepest) * 100 >= mean * least_edge
            keep &= np.bincount(root[sharp], minlength=self._pieces) > 0
        lost = np.zeros(MAX_CLASSES, np.int64)
        for runs in self._strips:
            dropped = ~keep[root[runs.pieces + np.int64(runs.first_piece)]]
            y, x = np.divmod(_spread(runs.starts[dropped], runs.ends[dropped]), self._pitch)
            lost += np.bincount(self._labels[runs.row + y, x - 1], minlength=MAX_CLASSES)
            self._labels[runs.row + y, x - 1] = self._background
        return lost


def _spread(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Every number of these ranges."""
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)


def _touching(
    upper_starts: np.ndarray, upper_ends: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of runs that touch, once the upper ones have been moved into the row below."""
    first, end = ends.searchsorted(upper_starts), starts.searchsorted(upper_ends, "right")
    return np.repeat(np.arange(len(upper_starts)), end - first), _spread(first, end)


def _join(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each of `count` items, the smallest that these pairs connect it to."""
    root = np.arange(count)
    while (apart := root[one] != root[other]).any():
        one, other = one[apart], other[apart]
        a, b = root[one], root[other]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while ((above := root[root]) != root).any():
            root = above
    return root
