"""Clean-up: drops small and blurred objects, gives a page its solids back, and fills holes.

An object is 8-connected pixels of any class but the background's. The rules are those of
kernels/objects/cleanup.cuh.
"""

from collections.abc import Callable
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from gpuseg.cpu.objects.components import Components, Found
from gpuseg.cpu.objects.runs import bits_of, object_bits
from gpuseg.cpu.pixels.draw import redraw
from gpuseg.cpu.strips import each, strips
from gpuseg.method.objects import AREA, ON_FRAME, Place
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Outputs, Strip
from gpuseg.method.preparation import Parameters, least_size, sure_slope
from gpuseg.method.results import FILLED, Solution
from gpuseg.system.compiled import loops


class ObjectRemover:
    """Takes one plane's strips from the top, and then draws what is kept into `outputs`.

    `store(target, rows)` writes into a part of an output, wherever that is.
    """

    def __init__(
        self, options: Options, outputs: Outputs, store: Callable[[Any, Any], None]
    ) -> None:
        self._options, self._outputs, self._store = options, outputs, store
        self._lost = np.zeros(FILLED + 1, np.int64)

    def add(self, strip: Strip, drawn: Outputs) -> None:
        """Take in a strip. In `drawn`, the classes are of its own rows, and the rest has halos."""
        height, width = self._outputs.mask.shape[0], drawn.mask.shape[1]
        stop, self._has_solids = strip.row + strip.rows, drawn.solids is not None
        if strip.row == 0:
            whole = drawn.mask if stop == height else np.empty((height, width), np.uint8)
            self._plane, self._weighed = _Plane(whole, self._options.background_class), 0
        if (classes := self._plane.classes) is not drawn.mask:  # Fresh memory is slow to touch.
            target, spans = classes[strip.row : stop], strips(0, strip.rows, width)
            list(each(lambda own: np.copyto(target[own], drawn.mask[own]), starmap(slice, spans)))
        # Only the classes outlast their strip. If nothing else is needed, all cores take them last.
        if stop == height or self._has_solids or drawn.contrasts is not None:
            first, self._weighed = (
                self._weighed,
                stop - (stop < height),
            )  # Outlines look a row down.
            halo_row = strip.row - strip.top
            self._plane.add(first, self._weighed, drawn.contrasts, drawn.solids, halo_row)

    def finish(
        self, solution: Solution, parameters: Parameters | None, drawing: Drawing
    ) -> np.ndarray:
        """Write the outputs. Return the pixels taken from each class, and those `FILLED`."""
        options, plane, whole = self._options, self._plane, self._plane.classes
        del self._plane
        limits = (
            least_size(parameters, options, whole.size),
            options.min_edge,
            sure_slope(parameters),
        )
        self._drop(whole, plane.objects, plane.dropped(*limits))
        if self._has_solids:
            self._lost[options.background_class] += plane.fill_solids()
        if options.fill_holes:
            self._lost[FILLED] += _fill_holes(whole, options)
        for start, drawn in redraw(whole, solution, drawing):
            self._store(self._outputs.mask[start : start + len(drawn)], drawn)
        return self._lost

    def _drop(self, classes: np.ndarray, found: Components, chosen: np.ndarray) -> None:
        dropped = self._outputs.dropped
        if dropped is not None:
            self._store(dropped, np.zeros(dropped.shape, np.uint8))
        changed = None if dropped is None else lambda rows, bits: self._store(dropped[rows], bits)
        counts = found.paint(classes, chosen, self._options.background_class, changed)
        self._lost[:FILLED] += counts[:FILLED]


class _Plane:
    """One plane's objects, and the regions that may be solids: 8-connected marks on the paper."""

    def __init__(self, classes: np.ndarray, background: int) -> None:
        self.classes, self._background = classes, background
        self.objects, self._regions = Components(classes.shape), Components(classes.shape)
        self._sums: list[np.ndarray] = []  # Each piece's area, and its steepest outline.
        self._votes: list[np.ndarray] = []
        self._slopes = np.zeros(2, np.uint64)

    def add(self, start: int, stop: int, contrast: Any, marks: Any, first_row: int) -> None:
        """Take in these rows. `contrast` and `marks`, if there are any, begin in `first_row`."""
        weigh = partial(self._weigh, contrast, marks, first_row)
        spans = strips(start, stop - start, self.classes.shape[1])
        for objects, sums, slopes, regions, votes in each(weigh, spans):
            self.objects.add(objects)
            self._sums.append(sums)
            self._slopes += slopes
            if regions:
                self._regions.add(regions)
                self._votes.append(votes)

    def _weigh(self, contrast: Any, marks: Any, first_row: int, span: tuple[int, int]) -> Any:
        (start, stop), background = span, self._background
        top, bottom = max(start - 1, 0), min(stop + 1, len(self.classes))
        classes, near = self.classes[top:bottom], np.s_[top - first_row : bottom - first_row]
        objects = self.objects.find(start, object_bits(self.classes[top:stop], background))
        sums, slopes = np.zeros((2, objects.runs.pieces), np.int32), np.zeros(2, np.uint64)
        contrast = None if contrast is None else contrast[near]
        loops.weigh_objects(objects.runs.table, top, classes, contrast, background, sums, slopes)
        if marks is None:
            return objects, sums, slopes, None, None
        is_marked = bits_of(marks[near][: stop - top])
        regions = self._regions.find(start, is_marked & ~objects.bits)  # Gaps have no mark.
        votes = np.zeros(regions.runs.pieces, np.int64)
        loops.vote_on_solids(regions.runs.table, top, classes, marks[near], background, votes)
        return objects, sums, slopes, regions, votes

    def dropped(self, least_size: int, least_edge: int, sure_slope: int) -> np.ndarray:
        """Return, for each piece of the objects, whether its object is to be dropped."""
        root, sums = self.objects.join(), np.concatenate(self._sums, axis=1)
        sums[0] = np.bincount(root, sums[0], len(root)).clip(max=least_size)  # So that it fits.
        np.maximum.at(sums[1], root, sums[1].copy())
        chosen = np.empty(len(root), bool)
        loops.choose_dropped(sums, self._slopes, least_size, least_edge, sure_slope, chosen)
        return chosen[root]

    def fill_solids(self) -> int:
        """Give class 0 to the regions that won their vote, and return how many pixels they have."""
        root = self._regions.join()
        is_ink = np.bincount(root, np.concatenate(self._votes)) >= loops.solid_majority()
        return int(self._regions.paint(self.classes, is_ink[root], 0).sum())


def _fill_holes(classes: np.ndarray, options: Options) -> int:
    """Fill the 4-connected background that does not reach the frame, and return its area.

    A pixel that is left out stays so, and lets the outside through as background does.
    """
    gaps, sizes = Components(classes.shape, corners=False), []

    def find(span: tuple[int, int]) -> tuple[Found, np.ndarray]:
        rows = classes[max(span[0] - 1, 0) : span[1]]
        found = gaps.find(span[0], object_bits(rows, options.background_class, gaps=True))
        extents = found.runs.extents(Place(0, 0, 0, len(classes)))
        return found, np.where(extents[:, ON_FRAME], np.inf, extents[:, AREA])

    for found, own in each(find, strips(0, *classes.shape)):
        gaps.add(found)
        sizes.append(own)
    root = gaps.join()
    is_hole = np.bincount(root, np.concatenate(sizes)) <= options.largest_hole(classes.size)
    return int(gaps.paint(classes, is_hole[root], options.hole_class).sum())
