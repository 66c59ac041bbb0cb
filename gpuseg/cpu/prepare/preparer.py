"""The stages of `gpuseg.backend.Workspace` that prepare an image, in NumPy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.pixels.levels import grey_values
from gpuseg.cpu.prepare import background, depth, edges, extremes, field
from gpuseg.cpu.prepare.survey import EMPTY, Survey, binned
from gpuseg.method.options import Options
from gpuseg.method.planes import Tile
from gpuseg.method.recipes import (
    DEPTH_BITS,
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
        """In place of the last. Each stage makes what it needs of them, unless that is there."""
        self._tiles, self.sheets = tiles, []

    def _refined(self) -> list[_Sheet]:
        self.sheets = self.sheets or [self._refine(tile) for tile in self._tiles]
        return self.sheets

    def _refine(self, tile: Tile) -> _Sheet:
        low, high = self._range(tile.slot)
        scale = FULL / (high - low) if high > low else 0.0
        fine = np.empty(tile.plane.pixels.shape[:2], np.int32)
        for start, stop in bands(0, *fine.shape):
            grey, valid = grey_values(tile.plane.rows(start, stop), self._options)
            with np.errstate(invalid="ignore", over="ignore"):
                scaled = (grey.astype(np.float64) - low) * scale + 0.5
            part = fine[start:stop]
            part[:] = np.fmin(np.fmax(scaled, 0), FULL)
            if self._options.dark:
                part ^= FULL
            if valid is not None:
                part[~valid] = EMPTY
        if self._options.for_cells:
            speckled, fine = fine, np.empty_like(fine)
            for start, stop in bands(0, *fine.shape):
                fine[start:stop] = extremes.despeckled(speckled, start, stop)
        return _Sheet(tile, fine, fine != EMPTY if fine.min() == EMPTY else None)

    def survey(self) -> None:
        for sheet in self._refined():
            self._surveys[sheet.tile.slot].add(sheet.fine, sheet.tile.top, sheet.tile.rows)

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
                for start, stop in bands(sheet.tile.top, sheet.tile.rows, sheet.depth.shape[1]):
                    depths = sheet.depth[start:stop]
                    counted = depths if sheet.valid is None else depths[sheet.valid[start:stop]]
                    self._surveys[sheet.tile.slot].depths += binned(counted, DEPTH_BITS)

    def _flatten(self, sheet: _Sheet, recipe: Recipe, tally: bool) -> None:
        options, fine = self._options, sheet.fine
        if recipe.negative:
            np.bitwise_xor(fine, FULL, out=fine, where=fine != EMPTY)
        if recipe.cell and options.for_cells:
            means = background.cell_means(fine, recipe.cell)
            grid = field.background_grid(means, recipe)
            if options.local_contrast:
                sheet.peaks = field.peaks_over_haze(means, grid, recipe)
        elif recipe.cell:
            means = background.cell_means(fine, recipe.cell)
            grid = background.background_grid(means, recipe, options.dark)
            if options.local_contrast:
                sheet.peaks = background.peak_grid(means, grid, recipe, options.dark)
        sheet.fine, sheet.depth = None, np.empty(fine.shape, np.uint16)
        for start, stop in bands(0, *fine.shape):
            values = depth.filtered(fine, start, stop, recipe.blur, recipe.quarters)
            if recipe.cell:
                behind = depth.upsample(grid, recipe.cell, start, stop, fine.shape[1])
                values = depth.depth_over(values, behind, recipe, options.dark)
            sheet.depth[start:stop] = values
        if recipe.cell and options.for_pages:
            self._find_edges(sheet, fine, grid, recipe, tally)

    def _find_edges(
        self, sheet: _Sheet, fine: np.ndarray, grid: np.ndarray, recipe: Recipe, tally: bool
    ) -> None:
        tile, cell, dark = sheet.tile, recipe.cell, edges.dark_cells(grid, recipe)
        own = edges.ranges(edges.extremes(sheet.depth, sheet.valid, cell))
        sheet.edges = background.slide(own, recipe.reach, lowest=False)
        if recipe.has_solids or (tally and dark.any()):
            sheet.solids = edges.solid_marks(fine, grid, recipe)
        if tally:
            owned = np.zeros_like(dark)
            owned[tile.top // cell : -(-(tile.top + tile.rows) // cell)] = True
            survey = self._surveys[tile.slot]
            survey.dark_cells += int((dark & owned).sum())
            owned &= fine[::cell, ::cell] != EMPTY
            survey.grain += edges.grain(sheet.edges, owned, recipe)
            survey.edges += edges.tally(
                own, sheet.edges, edges.extremes(fine, sheet.valid, cell), owned
            )

    def stretch(self, recipes: Sequence[Recipe]) -> list[tuple[Tile, np.ndarray, Any]]:
        """Each tile's levels and validity."""
        self.flatten(recipes, tally=False)
        options = self._options
        table = gamma_table(options)
        quiet = quiet_percent(options)
        prepared = []
        for sheet in self.sheets:
            recipe, (height, width) = recipes[sheet.tile.slot], sheet.depth.shape
            levels = np.empty((height, width), np.uint8)
            highs = (
                None
                if sheet.edges is None or not recipe.lift
                else depth.lifted(sheet.edges, recipe)
            )
            for start, stop in bands(0, height, width):
                peak, high = sheet.peaks, cast(np.ndarray | int, recipe.high)
                if highs is not None:
                    high = edges.nearest(highs, recipe.cell, start, stop, width)
                if peak is not None:
                    peak = depth.upsample(peak, recipe.cell, start, stop, width)
                levels[start:stop] = table.take(
                    depth.stretch(sheet.depth[start:stop], peak, recipe.low, high, quiet)
                )
            if sheet.valid is not None:
                levels *= sheet.valid
            prepared.append((sheet.tile, levels, sheet.valid))
        return prepared
