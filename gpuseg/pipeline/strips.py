"""The stages for planes that do not fit a workspace: a pass over the strips for each statistic."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.cpu.objects.sieve import Sieve
from gpuseg.cpu.pixels.draw import redraw
from gpuseg.method import recipes
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import Drawing, Plane, Tile
from gpuseg.method.recipes import SURVEY_ROWS, Recipe
from gpuseg.method.values import Pair
from gpuseg.pipeline import tiling


class Streamer:
    """Planes that share slot 0. `read_planes` is called again for each pass."""

    def __init__(
        self,
        workspace: Workspace,
        read_planes: Callable[[], Iterable[Plane]],
        options: Options,
        value_range: Pair | None,
        recipe: Recipe | None = None,
    ) -> None:
        self._workspace, self._read_planes = workspace, read_planes
        self._options, self._value_range = options, value_range
        self.recipe = recipe

    def search(self) -> None:
        workspace, options = self._workspace, self._options
        workspace.begin(options, self._value_range, 1)
        if self._value_range is None:
            for _ in self._each_upload(1):
                workspace.measure()
        if options.prepares and self.recipe is None:
            self._find_recipe()
        for plane in self._read_planes():
            for _ in self._each_levels(plane):
                workspace.count()
        workspace.search()

    def label(self, drawing: Drawing, outputs: Sequence[Any]) -> np.ndarray:
        """Returns how many pixels each class lost to the sieve."""
        lost = np.zeros(MAX_CLASSES, np.int64)
        for plane, output in zip(self._read_planes(), outputs, strict=True):
            if self._options.sifts:
                lost += self._label_and_sift(plane, drawing, output)
                continue
            for row, tile in self._each_levels(plane):
                self._workspace.label(drawing, [output[row : row + tile.rows]])
        return lost

    def _find_recipe(self) -> None:
        workspace, options, integers = self._workspace, self._options, True
        for tile in self._each_upload(2 * SURVEY_ROWS, SURVEY_ROWS):
            integers &= tile.plane.pixels.dtype.kind != "f"
            workspace.refine()
            workspace.survey()
        recipe = recipes.draft(workspace.statistics()[0], options, integers)
        if options.clip != "off":
            for _ in self._each_upload(recipe.halo, recipe.cell or 1):
                workspace.refine()
                workspace.level([recipe], tally=True)
            recipe = recipes.with_stretch(recipe, workspace.statistics()[0].depths, options)
        self.recipe = recipe

    def _label_and_sift(self, plane: Plane, drawing: Drawing, output: Any) -> np.ndarray:
        """Objects cross strips, so the host joins them."""
        workspace, options = self._workspace, self._options
        labels = np.empty(plane.pixels.shape[:2], np.uint8)
        sieve = Sieve(labels, options.background_class)
        for row, tile in self._each_levels(plane, rim=1):
            # The outline needs the row below too; the one above is there already.
            workspace.label(Drawing.labels(options.classes), [labels[row : row + tile.rows + 1]])
            depth = workspace.depths(0) if options.min_edge else None
            solution = workspace.solutions()[0]
            sieve.add(row, tile.rows, depth, row - tile.top)
        lost = sieve.sift(recipes.least_size(self.recipe, options), options.min_edge)
        for start, rows in redraw(labels, solution, drawing):
            workspace.store(rows, output[start : start + len(rows)])
        return lost

    def _strips(self, plane: Plane, halo: int, unit: int) -> Iterator[tuple[int, Tile]]:
        pixel_bytes = tiling.bytes_per_pixel(plane, self._options, self._value_range)
        rows_that_fit = self._workspace.budget // max(1, plane.pixels.shape[1] * pixel_bytes)
        return tiling.strips(plane, rows_that_fit, halo, unit)

    def _each_upload(self, halo: int, unit: int = 1) -> Iterator[Tile]:
        for plane in self._read_planes():
            for _, tile in self._strips(plane, halo, unit):
                self._workspace.upload([tile])
                yield tile

    def _each_levels(self, plane: Plane, rim: int = 0) -> Iterator[tuple[int, Tile]]:
        """Each strip, while its levels are in hand, with `rim` more rows below it to label."""
        workspace, recipe = self._workspace, self.recipe
        halo = max(self._options.window // 2, 1) + rim + (recipe.halo if recipe else 0)
        for row, tile in self._strips(plane, halo, (recipe and recipe.cell) or 1):
            rows = min(tile.rows + rim, tile.plane.pixels.shape[0] - tile.top)
            workspace.upload([replace(tile, rows=rows)])
            if recipe:
                workspace.refine()
                workspace.level([recipe], tally=False)
                workspace.stretch([recipe])
            else:
                workspace.quantise()
            yield row, tile
