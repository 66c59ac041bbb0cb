"""Gives a page back the headlines and panels that are too wide for flattening to see.

A region is 8-connected pixels that `solid_marks` marked and the threshold left as paper. Its
outline votes: a black border runs along the frame, and a shadow or a stain fades out or has writing
on it.
"""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.objects.components import Components, spread
from gpuseg.cpu.prepare.edges import DOUBTFUL, NO_SOLID, SURE
from gpuseg.method.planes import LEFT_OUT

# As in kernels/objects/solids.cu. By the pixel's mark, or LEFT_OUT if it is at the frame.
_VOTES = np.zeros(256, np.int64)
_VOTES[[SURE, DOUBTFUL, LEFT_OUT]] = 1, -2, -8
_MAJORITY = 24  # So that a crumb between two specks is no solid.


class Solids:
    """One plane's regions: `add` its rows from the top, and then `fill` them."""

    def __init__(self, classes: np.ndarray, background: int) -> None:
        self._classes, self._background = classes, background
        self.components = Components()
        self._votes: list[np.ndarray] = []

    def add(self, first: int, end: int, marks: np.ndarray, marks_row: int) -> None:
        """Take in these rows. The classes, and `marks` from `marks_row` on, reach one further."""
        for start, stop in bands(first, end - first, self._classes.shape[1] + 2):
            top, bottom = max(start - 1, 0), min(stop + 1, len(self._classes))
            classes = self._classes[top:bottom]
            near = marks[top - marks_row : bottom - marks_row] * (classes == self._background)
            near[classes == LEFT_OUT] = LEFT_OUT
            margins = (top - start + 1, stop + 1 - bottom), (1, 1)
            near = np.pad(near, margins, constant_values=LEFT_OUT)
            own = near[1:-1, 1:-1]
            runs = self.components.add((own != NO_SOLID) & (own != LEFT_OUT))
            places, flat = spread(runs.starts, runs.ends) + runs.pitch, near.ravel()
            beside = flat[places + np.array([[-runs.pitch], [-1], [1], [runs.pitch]])]
            kinds = flat[places] * (beside == NO_SOLID).any(axis=0)
            kinds[(beside == LEFT_OUT).any(axis=0)] = LEFT_OUT
            pieces = runs.pieces.repeat(runs.ends - runs.starts)
            self._votes.append(np.bincount(pieces, _VOTES[kinds], runs.piece_count))

    def fill(self) -> int:
        """Give class 0 to the regions that won their vote. Returns how many pixels those have."""
        root, filled = self.components.join(), 0
        is_ink = np.bincount(root, np.concatenate(self._votes), len(root))[root] >= _MAJORITY
        for runs in self.components.bands:
            y, x = runs.pixels(is_ink[runs.numbers][runs.pieces])
            self._classes[y, x] = 0
            filled += len(y)
        return filled
