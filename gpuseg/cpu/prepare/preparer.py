"""The stages of `gpuseg.backend.Workspace` that prepare an image, on the CPU."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.pixels.levels import grey_values
from gpuseg.cpu.prepare import background, depth, edges, extremes, field
from gpuseg.cpu.prepare.fine import refine, rows_of
from gpuseg.cpu.prepare.fold import fold
from gpuseg.cpu.prepare.survey import Survey, count_depths
from gpuseg.method.options import Options
from gpuseg.method.planes import Tile
from gpuseg.method.recipes import (
    FULL,
    Recipe,
    Statistics,
    fine_range,
    gamma_table,
    quiet_percent,
)
from gpuseg.method.values import Pair


@dataclass
class _Sheet:
    tile: Tile
    fine: Any
    valid: np.ndarray | None
    depth: Any = None
    peaks: np.ndarray | None = None
    edges: np.ndarray | None = None
    solids: np.ndarray | None = None


class CpuPreparer:
    def __init__(self, options: Options, slots: int, range_of: Callable[[int], Pair]) -> None:
        self._options, self._range_of = options, range_of
        self.limit_ranges([math.inf] * slots)

    def limit_ranges(self, limits: Sequence[float]) -> None:
        self._limits, self._surveys = limits, [Survey(self._options) for _ in limits]
        self.sheets: list[_Sheet] = []

    def _range(self, slot: int) -> Pair:
        (low, high), limit = fine_range(self._range_of(slot), self._options), self._limits[slot]
        return max(low, -limit), min(high, limit)

    def take(self, tiles: Sequence[Tile]) -> None:
        """They replace the last tiles. A stage makes what it needs of them, unless it is there."""
        self._tiles, self.sheets = tiles, []

    def _refined(self) -> list[_Sheet]:
        self.sheets = self.sheets or [self._refine(tile) for tile in self._tiles]
        return self.sheets

    def _refine(self, tile: Tile) -> _Sheet:
        fine, valid = refine(tile.plane, self._options, self._range(tile.slot))
        if self._options.for_cells:
            speckled, fine = fine, np.empty_like(fine)
            extremes.despeckle(speckled, valid, extremes.LONE, fine)
        return _Sheet(tile, fine, valid)

    def survey(self) -> None:
        for sheet in self._refined():
            tile = sheet.tile
            self._surveys[tile.slot].add(sheet.fine, sheet.valid, tile.top, tile.rows)

    def count_magnitudes(self) -> None:
        for tile in self._tiles:
            for start, stop in bands(tile.top, tile.rows, tile.plane.pixels.shape[1]):
                grey, valid = grey_values(tile.plane.rows(start, stop), self._options)
                self._surveys[tile.slot].magnitudes += extremes.count_magnitudes(grey, valid)

    def statistics(self) -> list[Statistics]:
        return [survey.statistics(self._range(slot)) for slot, survey in enumerate(self._surveys)]

    def flatten(self, recipes: Sequence[Recipe], tally: bool) -> None:
        for sheet in self._refined():
            if sheet.depth is None:
                self._flatten(sheet, recipes[sheet.tile.slot], tally)
            if tally:
                tile = sheet.tile
                own = rows_of(sheet.depth, sheet.valid, tile.top, tile.top + tile.rows)
                count_depths(*own, self._surveys[tile.slot].depths)

    def _flatten(self, sheet: _Sheet, recipe: Recipe, tally: bool) -> None:
        if recipe.negative:
            sheet.fine ^= FULL
        if recipe.mixed:
            fold(sheet.fine, sheet.valid, recipe)
        grid = self._background(sheet, recipe) if recipe.cell else None
        sheet.depth = np.empty_like(sheet.fine)
        steps = recipe.cell, recipe.blur, recipe.quarters, recipe.darkest_paper * self._options.dark
        depth.find_depths(sheet.fine, sheet.valid, grid, *steps, sheet.depth)
        if grid is not None and self._options.for_pages:
            self._find_edges(sheet, grid, recipe, tally)
        sheet.fine = None

    def _background(self, sheet: _Sheet, recipe: Recipe) -> np.ndarray:
        """The background's grid. This also gives the sheet its peaks, if it is to have any."""
        options, means = self._options, background.new_grid(sheet.fine, recipe.cell)
        background.average_cells(sheet.fine, sheet.valid, recipe.cell, means)
        if options.for_cells:
            grid = field.background_grid(means, recipe)
            if options.local_contrast:
                sheet.peaks = field.peaks_over_haze(means, grid, recipe)
        else:
            grid = background.background_grid(means, recipe, options.dark)
            if options.local_contrast and not recipe.spotless:
                sheet.peaks = background.peak_grid(means, grid, recipe, options.dark)
        return grid

    def _find_edges(self, sheet: _Sheet, grid: np.ndarray, recipe: Recipe, tally: bool) -> None:
        """The background's `grid` is written over, which saves another of its size."""
        tile, cell, survey = sheet.tile, recipe.cell, self._surveys[sheet.tile.slot]
        first, end = tile.top // cell, -(-(tile.top + tile.rows) // cell)
        dark_cells = edges.dark_cells(grid[first:end], recipe) if tally else 0
        survey.dark_cells += dark_cells
        if recipe.has_solids or dark_cells:
            sheet.solids = edges.solid_marks(sheet.fine, sheet.valid, grid, recipe)
        ranges = grid
        edges.find_ranges(sheet.depth, sheet.valid, cell, ranges)
        sheet.edges = background.slide(ranges, recipe.reach, lowest=False)
        if tally:
            grids = sheet.fine, sheet.valid, ranges, sheet.edges, cell, first, end
            limits = 2 * recipe.reach, recipe.strong_edge
            edges.count_edges(*grids, *limits, survey.edges, survey.grain)

    def stretch(self, recipes: Sequence[Recipe]) -> list[tuple[Tile, np.ndarray, Any]]:
        """Each tile's levels and validity."""
        self.flatten(recipes, tally=False)
        quiet, table = quiet_percent(self._options), gamma_table(self._options)
        prepared = []
        for sheet in self.sheets:
            recipe, levels = recipes[sheet.tile.slot], np.empty(sheet.depth.shape, np.uint8)
            grids = sheet.peaks, sheet.edges if recipe.lift else None, recipe.cell
            limits = recipe.low, recipe.high, recipe.ink_edge, recipe.lift, quiet
            depth.stretch(sheet.depth, sheet.valid, *grids, *limits, table, levels)
            sheet.peaks = sheet.edges = None
            prepared.append((sheet.tile, levels, sheet.valid))
        return prepared
