"""Drops the objects that are too small, or blurred all round as bleed-through is.

An object is 8-connected pixels of any class but the background's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.objects.components import Components, Runs, repaint, unrolled
from gpuseg.cpu.objects.holes import fill_holes
from gpuseg.cpu.objects.solids import Solids
from gpuseg.cpu.pixels.draw import redraw
from gpuseg.method.options import Options
from gpuseg.method.planes import LEFT_OUT, Drawing, Tile
from gpuseg.method.recipes import Recipe, least_size, sure_slope
from gpuseg.method.results import FILLED, Solution
from gpuseg.system.compiled import compiled


class Sieve:
    """Takes each plane's tiles from the top, and after the last one draws what is kept.

    `store(target, rows)` writes into a part of an output, wherever that is.
    """

    def __init__(self, options: Options, slots: int, store: Callable[[Any, Any], None]) -> None:
        self._options, self._store = options, store
        self.lost = np.zeros((slots, FILLED + 1), np.int64)

    def take(
        self,
        tile: Tile,
        classes: np.ndarray,
        depth: np.ndarray | None,
        solid_marks: np.ndarray | None,
        solution: Solution,
        recipe: Recipe | None,
        drawing: Drawing,
    ) -> None:
        """`classes` has the tile's own rows; `depth` and `solid_marks` have its halo too."""
        height, stop = tile.outputs.mask.shape[0], tile.row + tile.rows
        if tile.row == 0:
            whole = classes if stop == height else np.empty((height, classes.shape[1]), np.uint8)
            self._plane = _Objects(whole, self._options)
            self._solids = Solids(whole, self._options.background_class)
        plane, solids = self._plane, self._solids
        plane.classes[tile.row : stop] = classes
        # An outline needs the row below, so a strip's last row waits for the next strip.
        first, end = max(tile.row - 1, 0), stop - (stop < height)
        halo_row = tile.row - tile.top
        plane.add(first, end, depth, halo_row)
        if solid_marks is not None:
            solids.add(first, end, solid_marks, halo_row)
        if stop < height:
            return
        del self._plane, self._solids
        keep = plane.kept(least_size(recipe, self._options, plane.classes.size), sure_slope(recipe))
        if tile.outputs.dropped is not None:
            self._store(tile.outputs.dropped, np.zeros(tile.outputs.dropped.shape, np.uint8))
        for runs, chosen in plane.components.bands_with(~keep):
            self._drop(tile, plane.classes, runs, chosen)
        if solid_marks is not None:
            self.lost[tile.slot, self._options.background_class] += solids.fill()
        if self._options.fill_holes:
            self.lost[tile.slot, FILLED] += fill_holes(plane.classes, self._options)
        for start, drawn in redraw(plane.classes, solution, drawing):
            self._store(tile.outputs.mask[start : start + len(drawn)], drawn)

    def _drop(self, tile: Tile, classes: np.ndarray, runs: Runs, chosen: np.ndarray) -> None:
        rows, counts = np.s_[runs.row : runs.row + runs.rows], np.zeros(256, np.int64)
        before = None if tile.outputs.dropped is None else classes[rows].copy()
        repaint(classes[rows], runs.table, chosen, self._options.background_class, counts)
        self.lost[tile.slot, :FILLED] += counts[:FILLED]
        if tile.outputs.dropped is not None:
            self._store(tile.outputs.dropped[rows], np.packbits(classes[rows] != before, axis=1))


class _Objects:
    """One plane's objects, with the area and the steepest outline of each of their pieces."""

    def __init__(self, classes: np.ndarray, options: Options) -> None:
        self.classes, self._options = classes, options
        self.components = Components(classes.shape[1])
        self._areas: list[np.ndarray] = []
        self._steepest: list[np.ndarray] = []
        self._slopes = self._slope_squares = 0

    def add(self, first: int, end: int, depth: np.ndarray | None, depth_row: int) -> None:
        """Take in these rows. The classes, and `depth` from `depth_row` on, reach one further."""
        background = self._options.background_class
        for start, stop in bands(first, end - first, self.classes.shape[1] + 2):
            classes = self.classes[start:stop]
            mark_objects(classes, background, is_object := np.empty(classes.shape, bool))
            runs = self.components.add(is_object)
            starts, ends, pieces = runs.table
            areas = np.zeros(runs.piece_count, np.int32)
            np.add.at(areas, pieces, ends - starts)
            self._areas.append(areas)
            if depth is not None:
                top, bottom = max(start - 1, 0), min(stop + 1, len(self.classes))
                near = self.classes[top:bottom], depth[top - depth_row : bottom - depth_row]
                steepest, sums = np.full(runs.piece_count, -1, np.int32), np.zeros(2, np.int64)
                measure_outlines(*near, start - top, background, runs.table, steepest, sums)
                self._steepest.append(steepest)
                self._slopes += int(sums[0])
                self._slope_squares += int(sums[1])

    def kept(self, least_size: int, sure_slope: int) -> np.ndarray:
        """For each piece, whether its object stays."""
        root = self.components.join()
        keep = np.bincount(root, np.concatenate(self._areas), len(root)) >= least_size
        if self._slopes:
            # Sharp outlines weigh more in this mean, so that bleed-through barely lowers it.
            mean = self._slope_squares // self._slopes
            needed = min(mean * self._options.min_edge, sure_slope * 100)
            sharp = np.concatenate(self._steepest) * 100 >= needed
            keep &= np.bincount(root[sharp], minlength=len(root)) > 0
        return keep[root]


@compiled
def mark_objects(classes: np.ndarray, background: int, is_object: np.ndarray) -> None:
    is_object[:] = (classes != background) & (classes != LEFT_OUT)


@compiled
def measure_outlines(
    classes: np.ndarray,
    depth: np.ndarray,
    top: int,
    background: int,
    table: np.ndarray,
    steepest: np.ndarray,
    sums: np.ndarray,
) -> None:
    """A slope is the range of the depths around an object pixel that is beside background.

    Each piece of the band from row `top` gets its steepest, and `sums` all and their squares.
    """
    (starts, ends, pieces), pitch = table, classes.shape[1] + 2
    kinds, depths = np.pad(classes, 1, constant_values=LEFT_OUT).ravel(), np.pad(depth, 1).ravel()
    places = unrolled(starts, ends) + (top + 1) * pitch
    beside = kinds[places + np.array([[-pitch], [-1], [1], [pitch]])]
    is_outline = (beside == background).any(axis=0)
    places = places[is_outline]
    around = places + np.array([[y * pitch + x] for y in (-1, 0, 1) for x in (-1, 0, 1)])
    values = np.where(kinds[around] == LEFT_OUT, depths[places], depths[around])
    slopes = np.ptp(values, axis=0).astype(np.int64)
    sums += slopes.sum(), slopes @ slopes
    np.maximum.at(steepest, pieces.repeat(ends - starts)[is_outline], slopes.astype(np.int32))
