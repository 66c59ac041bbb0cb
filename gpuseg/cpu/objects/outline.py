"""`--specimen`: a sample's outline in one slice. It is the convex hull, less any deep bays."""

from typing import NamedTuple

import numpy as np

from gpuseg.cpu.objects.runs import Runs, bits_of
from gpuseg.method.splitting import DISTANCE_BITS, STEP

_LEAST_PART, _LEAST_SHARE = 16, 1e-4  # In pixels, and of the slice. Smaller ones are noise or dust.
_MOST_CELLS = 256  # Bays are found on a grid with no more to a side.
_BALL = 0.4  # A ball of this many of the sample's radii rolls into a bay, but not into a pore,
_DEPTH = 0.17  # and a bay has room of this radius.


class Outline(NamedTuple):
    """A sample's outline, in a form small enough to keep for each slice of a volume."""

    spans: np.ndarray  # The hull's first column in each row, and its end.
    width: int
    bays: np.ndarray | None  # Packed bits, for squares of `cell` pixels.
    cell: int

    def inside(self) -> np.ndarray:
        columns = np.arange(self.width, dtype=np.int32)
        inside = (columns >= self.spans[:, :1]) & (columns < self.spans[:, 1:])
        if self.bays is not None:
            rows = np.unpackbits(self.bays, axis=1)[:, columns // self.cell]
            inside &= rows[np.arange(len(inside)) // self.cell] == 0
        return inside


def outline_of(is_sample: np.ndarray) -> Outline:
    height, width = is_sample.shape
    labels = _labels(is_sample)
    is_part = np.bincount(labels.ravel()) >= max(_LEAST_PART, _LEAST_SHARE * labels.size)
    is_part[0] = False
    solid, spans = is_part[labels], np.zeros((height, 2), np.int32)
    rows = np.flatnonzero(solid.any(axis=1))
    if not len(rows):
        return Outline(spans, width, None, 1)
    every = np.arange(rows[0], rows[-1] + 1)
    left, right = (
        _envelope(rows, side.argmax(axis=1)[rows], every) for side in (solid, solid[:, ::-1])
    )
    spans[every, 0], spans[every, 1] = left, width - right
    hull = Outline(spans, width, None, -(-max(height, width) // _MOST_CELLS))
    bays = _bays(*(_reduced(each, hull.cell) for each in (solid, hull.inside())))
    return hull._replace(bays=np.packbits(bays, axis=1)) if bays.any() else hull


def _runs(mask: np.ndarray) -> Runs:
    return Runs.components(bits_of(mask), (1, *mask.shape))


def _labels(mask: np.ndarray) -> np.ndarray:
    return _runs(mask).draw(np.zeros(mask.shape, np.int32))


def _envelope(rows: np.ndarray, gaps: np.ndarray, every: np.ndarray) -> np.ndarray:
    """Return the gap from frame to hull in `every` row, from the sample's `gaps` in some `rows`."""
    while (dents := np.diff(np.diff(gaps) / np.diff(rows)) <= 0).any():
        kept = np.concatenate([[True], ~dents, [True]])
        rows, gaps = rows[kept], gaps[kept]
    # Rounded inwards: a pixel of air within the outline would count as a pore of its own.
    return np.ceil(np.interp(every, rows, gaps) - 1e-9)


def _reduced(pixels: np.ndarray, cell: int) -> np.ndarray:
    """Shrink a mask to one pixel for each square of side `cell`, by majority."""
    padded = np.pad(pixels, [(0, -length % cell) for length in pixels.shape])
    strips = padded.reshape(-1, cell, padded.shape[1]).sum(axis=1, dtype=np.int32)
    return 2 * strips.reshape(len(strips), -1, cell).sum(axis=2) > cell * cell


def _bays(solid: np.ndarray, hull: np.ndarray) -> np.ndarray:
    radius = np.sqrt(hull.sum() / np.pi)
    margin, unit = int(_BALL * radius) + 2, radius * (STEP << DISTANCE_BITS)
    room = _runs(~np.pad(solid, margin)).distances([STEP] * 3)[0]
    own = np.s_[margin:-margin, margin:-margin]
    is_roomy = hull & (room[own] >= _DEPTH * unit)
    if not is_roomy.any():
        return is_roomy
    centres = _labels(room >= _BALL * unit)
    swept = _runs(centres != centres[0, 0]).distances([STEP] * 3)[0] < _BALL * unit
    pockets = _labels(hull & swept[own])
    return np.isin(pockets, pockets[is_roomy]) & (pockets > 0)
