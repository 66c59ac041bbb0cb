"""`--specimen`: a sample's outline in one slice. It is the convex hull, less any deep bays."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.cpu.objects.runs import LABEL, ROW, Runs, labels_of, runs_of
from gpuseg.method.splitting import DISTANCE_BITS, STEP
from gpuseg.system.compiled import loops

_LEAST_PART, _LEAST_SHARE = 16, 1e-4  # In pixels, and of the slice. Smaller ones are noise or dust.
_HOLLOW = 0.9  # So much of the space within a ring is in one stretch to a row.
_MOST_CELLS = 256  # Bays are found on a grid with no more to a side.
_BALL = 0.4  # A ball of this many of the sample's radii rolls into a bay, but not into a pore,
_DEPTH = 0.17  # and a bay has room of this radius.


class Outline(NamedTuple):
    """A sample's outline, in a form small enough to keep for each slice of a volume."""

    spans: np.ndarray  # The hull's first column in each row, and its end.
    bays: np.ndarray | None  # Packed bits, for squares of `cell` pixels.
    cell: int

    def draw(self, inside: np.ndarray) -> np.ndarray:
        """Fill a slice's booleans with whether they are inside, and return those."""
        loops.draw_spans(self.spans, inside)
        if self.bays is not None:
            rows = np.unpackbits(~self.bays, axis=1).view(bool).repeat(self.cell, axis=1)
            inside &= rows[np.arange(len(inside)) // self.cell, : inside.shape[1]]
        return inside


def outline_of(runs: Runs) -> Outline:
    """Return the outline of a slice's solid parts."""
    _, height, width = runs.shape
    cell, spans = -(-max(height, width) // _MOST_CELLS), np.zeros((height, 2), np.int32)
    if not len(runs.table):
        return Outline(spans, None, cell)
    cells = np.zeros((2, -(-height // cell), -(-width // cell)), np.int32)
    least = max(_LEAST_PART, _LEAST_SHARE * height * width)
    has_room = loops.find_hull(runs.table, runs.pieces, least, width, cell, _DEPTH, spans, *cells)
    bays = _bays(*(cells > cell * cell // 2)) if has_room else None
    return Outline(spans, None if bays is None else np.packbits(bays, axis=1), cell)


def holds_a_sample(runs: Runs) -> bool:
    """Tell whether a detached ring lies around the sample. A hollow sample has less inside."""
    lengths, ring = runs.table[:, 2] - runs.table[:, 1], _ring(runs)
    return bool(ring.any() and 4 * lengths[~ring].sum() > lengths[ring].sum())


def without_ring(runs: Runs) -> Runs:
    return runs._replace(table=runs.table[~_ring(runs)])


def _ring(runs: Runs) -> np.ndarray:
    """Flag the runs of the tallest part, if that is a wall around one large space."""
    rows, labels = runs.table[:, ROW], runs.table[:, LABEL]
    if not len(rows):
        return np.zeros(0, bool)
    tops, bottoms = np.zeros((2, runs.pieces + 1), np.int32)
    tops[labels[::-1]], bottoms[labels] = rows[::-1], rows
    own = runs.table[is_own := labels == (bottoms - tops).argmax()]
    gaps = np.where(own[1:, ROW] == own[:-1, ROW], own[1:, 1] - own[:-1, 2], 0)
    widest = np.zeros(runs.shape[1], np.int32)
    np.maximum.at(widest, own[1:, ROW], gaps)
    is_hollow = widest.sum() > max(_HOLLOW * gaps.sum(), (own[:, 2] - own[:, 1]).sum())
    return is_own & is_hollow


def _bays(solid: np.ndarray, hull: np.ndarray) -> np.ndarray | None:
    radius = math.sqrt(np.count_nonzero(hull) / math.pi)
    margin, unit = int(_BALL * radius) + 2, radius * (STEP << DISTANCE_BITS)
    is_roomy = hull & (_room(solid) >= _DEPTH * unit)
    if not is_roomy.any():
        return None
    centres = labels_of(_room(np.pad(solid, margin)) >= _BALL * unit)
    swept = _room(centres == centres[0, 0]) < _BALL * unit
    pockets = labels_of(hull & swept[margin:-margin, margin:-margin])
    bays = np.isin(pockets, pockets[is_roomy]) & (pockets > 0)
    return bays if bays.any() else None


def _room(solid: np.ndarray) -> np.ndarray:
    return runs_of(~solid).distances([STEP] * 3)[0]
