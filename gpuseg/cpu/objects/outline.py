"""`--specimen`: a sample's outline in one slice. It is the convex hull, less any deep bays."""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.cpu.objects.runs import Runs, object_bits
from gpuseg.method.splitting import DISTANCE_BITS, STEP
from gpuseg.system.compiled import loops

_LEAST_PART, _LEAST_SHARE = 16, 1e-4  # In pixels, and of the slice. Smaller ones are noise or dust.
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


def outline_of(is_sample: np.ndarray) -> Outline:
    (height, width), runs = is_sample.shape, _runs(is_sample)
    cell, spans = -(-max(height, width) // _MOST_CELLS), np.zeros((height, 2), np.int32)
    if not runs.pieces:
        return Outline(spans, None, cell)
    cells = np.zeros((2, -(-height // cell), -(-width // cell)), np.int32)
    least = max(_LEAST_PART, _LEAST_SHARE * is_sample.size)
    loops.find_hull(runs.table, runs.pieces, least, width, cell, spans, *cells)
    bays = _bays(*(cells > cell * cell // 2))
    return Outline(spans, None if bays is None else np.packbits(bays, axis=1), cell)


def _runs(mask: np.ndarray) -> Runs:
    return Runs.components(object_bits(mask.view(np.uint8), 0), (1, *mask.shape))


def _labels(mask: np.ndarray) -> np.ndarray:
    return _runs(mask).draw(np.zeros(mask.shape, np.int32))


def _bays(solid: np.ndarray, hull: np.ndarray) -> np.ndarray | None:
    radius = math.sqrt(np.count_nonzero(hull) / math.pi)
    margin, unit = int(_BALL * radius) + 2, radius * (STEP << DISTANCE_BITS)
    is_roomy = hull & (_room(solid) >= _DEPTH * unit)
    if not is_roomy.any():
        return None
    centres = _labels(_room(np.pad(solid, margin)) >= _BALL * unit)
    swept = _room(centres == centres[0, 0]) < _BALL * unit
    pockets = _labels(hull & swept[margin:-margin, margin:-margin])
    bays = np.isin(pockets, pockets[is_roomy]) & (pockets > 0)
    return bays if bays.any() else None


def _room(solid: np.ndarray) -> np.ndarray:
    return _runs(~solid).distances([STEP] * 3)[0]
