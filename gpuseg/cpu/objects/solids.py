"""Gives a page back the headlines and panels that are too wide for flattening to see.

A region is 8-connected pixels that `solid_marks` marked and the threshold left as paper. Its
outline votes: a black border runs along the frame, and a shadow or a stain fades out or has writing
on it.
"""

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.objects.components import Components, unrolled
NO_SOLID, DOUBTFUL, SURE = range(3)
from gpuseg.method.planes import LEFT_OUT
from gpuseg.system.compiled import compiled

# As in kernels/objects/solids.cu. By the pixel's mark, or LEFT_OUT if it is at the frame.
_VOTES = np.zeros(256, np.int64)
_VOTES[[SURE, DOUBTFUL, LEFT_OUT]] = 1, -2, -8
_MAJORITY = 24  # So that a crumb between two specks is no solid.


class Solids:
    """One plane's regions: `add` its rows from the top, and then `fill` them."""

    def __init__(self, classes: np.ndarray, background: int) -> None:
        self._classes, self._background = classes, background
        self._components = Components(classes.shape[1])
        self._votes: list[np.ndarray] = []

    def add(self, first: int, end: int, marks: np.ndarray, marks_row: int) -> None:
        """Take in these rows. The classes, and `marks` from `marks_row` on, reach one further."""
        for start, stop in bands(first, end - first, self._classes.shape[1] + 2):
            top, bottom = max(start - 1, 0), min(stop + 1, len(self._classes))
            classes = self._classes[top:bottom]
            near, is_marked = np.empty_like(classes), np.empty(classes.shape, bool)
            own_marks = marks[top - marks_row : bottom - marks_row]
            mark_paper(own_marks, classes, self._background, near, is_marked)
            runs = self._components.add(is_marked[start - top : stop - top])
            self._votes.append(np.zeros(runs.piece_count, np.int64))
            count_votes(near, start - top, runs.table, _VOTES, self._votes[-1])

    def fill(self) -> int:
        """Give class 0 to the regions that won their vote. Returns how many pixels those have."""
        root = self._components.join()
        is_ink = np.bincount(root, np.concatenate(self._votes), len(root))[root] >= _MAJORITY
        return self._components.paint(self._classes, is_ink, 0)


@compiled
def mark_paper(
    marks: np.ndarray, classes: np.ndarray, background: int, near: np.ndarray, is_marked: np.ndarray
) -> None:
    """`near` gets the marks that lie on background, and LEFT_OUT where the classes have it."""
    near[:] = marks * (classes == background)
    is_marked[:] = near != NO_SOLID
    near[classes == LEFT_OUT] = LEFT_OUT


@compiled
def count_votes(
    marks: np.ndarray, top: int, table: np.ndarray, weights: np.ndarray, votes: np.ndarray
) -> None:
    """Of the band that starts in row `top`. Beyond `marks` is the frame."""
    (starts, ends, pieces), pitch = table, marks.shape[1] + 2
    flat = np.pad(marks, 1, constant_values=LEFT_OUT).ravel()
    places = unrolled(starts, ends) + (top + 1) * pitch
    beside = flat[places + np.array([[-pitch], [-1], [1], [pitch]])]
    kinds = flat[places] * (beside == NO_SOLID).any(axis=0)
    kinds[(beside == LEFT_OUT).any(axis=0)] = LEFT_OUT
    np.add.at(votes, pieces.repeat(ends - starts), weights[kinds])
