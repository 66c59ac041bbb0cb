"""Drops the objects that are too small, or blurred all round as bleed-through is.

An object is 8-connected pixels of any class but the background's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.objects.components import Components, Runs, spread
from gpuseg.cpu.objects.holes import fill_holes
from gpuseg.cpu.objects.solids import Solids
from gpuseg.cpu.pixels.draw import redraw
from gpuseg.method.options import Options
from gpuseg.method.planes import LEFT_OUT, Drawing, Tile
from gpuseg.method.recipes import Recipe, least_size, sure_slope
from gpuseg.method.results import FILLED, Solution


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
        """`classes` has the tile's own rows, and the next two its halo too."""
        height, stop = tile.outputs.mask.shape[0], tile.row + tile.rows
        if tile.row == 0:
            whole = classes if stop == height else np.empty((height, classes.shape[1]), np.uint8)
            self._plane = _Objects(whole, self._options)
            self._solids = Solids(whole, self._options.background_class)
        plane, solids = self._plane, self._solids
        plane.classes[tile.row : stop] = classes
        # An outline needs the row below, so a strip's last row waits for the next strip.
        rows = max(tile.row - 1, 0), stop - (stop < height)
        plane.add(*rows, depth, tile.row - tile.top)
        if solid_marks is not None:
            solids.add(*rows, solid_marks, tile.row - tile.top)
        if stop < height:
            return
        del self._plane, self._solids
        keep = plane.kept(least_size(recipe, self._options), sure_slope(recipe))
        for runs in plane.components.bands:
            self._drop(tile, plane.classes, runs, ~keep[runs.numbers][runs.pieces])
        if solid_marks is not None:
            self.lost[tile.slot, self._options.background_class] += solids.fill()
        if self._options.fill_holes:
            plane.components.bands.clear()
            self.lost[tile.slot, FILLED] += fill_holes(plane.classes, self._options)
        for start, drawn in redraw(plane.classes, solution, drawing):
            self._store(tile.outputs.mask[start : start + len(drawn)], drawn)

    def _drop(self, tile: Tile, classes: np.ndarray, runs: Runs, chosen: np.ndarray) -> None:
        y, x = runs.pixels(chosen)
        self.lost[tile.slot] += np.bincount(classes[y, x], minlength=FILLED + 1)
        classes[y, x] = self._options.background_class
        if tile.outputs.dropped is not None:
            marks = np.zeros((runs.rows, classes.shape[1]), bool)
            marks[y - runs.row, x] = True
            target = tile.outputs.dropped[runs.row : runs.row + runs.rows]
            self._store(target, np.packbits(marks, axis=1))


class _Objects:
    """One plane's objects, with the area and the steepest outline of each of their pieces."""

    def __init__(self, classes: np.ndarray, options: Options) -> None:
        self.classes, self._options = classes, options
        self.components = Components()
        self._areas: list[np.ndarray] = []
        self._steepest: list[np.ndarray] = []
        self._slopes = self._slope_squares = 0

    def add(self, first: int, end: int, depth: np.ndarray | None, depth_row: int) -> None:
        """Take in these rows. The classes, and `depth` from `depth_row` on, reach one further."""
        background = self._options.background_class
        for start, stop in bands(first, end - first, self.classes.shape[1] + 2):
            classes = self.classes[start:stop]
            runs = self.components.add((classes != background) & (classes != LEFT_OUT))
            self._areas.append(np.bincount(runs.pieces, runs.ends - runs.starts, runs.piece_count))
            if depth is not None:
                places, slopes = self._outline(runs, depth, depth_row)
                steepest = np.full(runs.piece_count, -1, np.int32)
                pieces = runs.pieces[runs.starts.searchsorted(places, "right") - 1]
                np.maximum.at(steepest, pieces, slopes)
                self._steepest.append(steepest)

    def _outline(
        self, runs: Runs, depth: np.ndarray, depth_row: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The object pixels beside background, and the range of the depths around each."""
        start, stop, pitch = runs.row, runs.row + runs.rows, runs.pitch
        first, end = max(start - 1, 0), min(stop + 1, len(self.classes))
        margins = ((first - start + 1, stop + 1 - end), (1, 1))
        classes = np.pad(self.classes[first:end], margins, constant_values=LEFT_OUT).ravel()
        depths = np.pad(depth[first - depth_row : end - depth_row], margins).ravel()
        places = spread(runs.starts, runs.ends)
        beside = classes[places + pitch + np.array([[-pitch], [-1], [1], [pitch]])]
        places = places[(beside == self._options.background_class).any(axis=0)]
        around = places + np.array([[y * pitch + x] for y in (0, 1, 2) for x in (-1, 0, 1)])
        values = np.where(classes[around] == LEFT_OUT, depths[places + pitch], depths[around])
        slopes = np.ptp(values, axis=0).astype(np.int64)
        self._slopes += int(slopes.sum())
        self._slope_squares += int(slopes @ slopes)
        return places, slopes.astype(np.int32)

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
