"""Connected components. Rows come band by band, and only their runs of object pixels are kept."""

from typing import NamedTuple

import numpy as np


class Runs(NamedTuple):
    """One band's. Places count pixels in rows that have a spare one at either end."""

    row: int
    rows: int
    pitch: int
    starts: np.ndarray
    ends: np.ndarray
    pieces: np.ndarray  # For each run: which connected piece of this band it is in, from 0.
    numbers: slice  # Those pieces' numbers among the pieces of all bands.

    @property
    def piece_count(self) -> int:
        return self.numbers.stop - self.numbers.start

    def pixels(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the pixels of the chosen runs."""
        y, x = np.divmod(spread(self.starts[chosen], self.ends[chosen]), self.pitch)
        return self.row + y, x - 1


class Components:
    """The components of one plane: `add` its bands from the top, and then `join`."""

    def __init__(self, corners: bool = True) -> None:
        self._gap = int(not corners)  # Without corners, runs must overlap by a pixel to touch.
        self.bands: list[Runs] = []
        self._seams = [np.empty((2, 0), np.int64)]
        self._last_row: tuple[np.ndarray, ...] = ()
        self._rows = self._pieces = 0

    def add(self, is_object: np.ndarray) -> Runs:
        rows, pitch = is_object.shape[0], is_object.shape[1] + 2
        flat = np.pad(is_object, ((0, 0), (1, 1))).ravel()
        changes = np.flatnonzero(flat[1:] != flat[:-1]).astype(np.int32) + 1
        starts, ends = changes[::2], changes[1::2]
        below = _touching(starts + (pitch + self._gap), ends + (pitch - self._gap), starts, ends)
        roots, pieces = np.unique(_join(len(starts), *below), return_inverse=True)
        numbers = slice(self._pieces, self._pieces + len(roots))
        self.bands.append(
            Runs(self._rows, rows, pitch, starts, ends, pieces.astype(np.int32), numbers)
        )

        numbered = pieces + self._pieces
        if self._last_row:
            last_starts, last_ends, last_pieces = self._last_row
            upper, lower = _touching(last_starts + self._gap, last_ends - self._gap, starts, ends)
            self._seams.append(np.stack([last_pieces[upper], numbered[lower]]))
        shift = (rows - 1) * pitch
        last = starts >= shift
        self._last_row = starts[last] - shift, ends[last] - shift, numbered[last]
        self._rows, self._pieces = self._rows + rows, numbers.stop
        return self.bands[-1]

    def join(self) -> np.ndarray:
        """For each piece, the first piece of its component."""
        return _join(self._pieces, *np.concatenate(self._seams, axis=1))


def spread(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Every number of these ranges."""
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths)


def _touching(
    upper_starts: np.ndarray, upper_ends: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of runs that touch, once the upper ones have been moved into the row below."""
    first, end = ends.searchsorted(upper_starts), starts.searchsorted(upper_ends, "right")
    return np.repeat(np.arange(len(upper_starts)), end - first), spread(first, end)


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
