"""Launches kernels/prepare/survey.cu, background.cu and depth.cu."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pycuda.driver as cuda

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import TILES_PER_LAUNCH
from gpuseg.cuda.launcher import Launcher
from gpuseg.cuda.layouts import Layout, constants
from gpuseg.cuda.pixels.levels import Sources
from gpuseg.cuda.pixels.window import LevelTile
from gpuseg.method.options import Options
from gpuseg.method.recipes import (
    DEPTH_BITS,
    FULL,
    GAMMA_STEPS,
    OCTAVES,
    RIDGE_BITS,
    WIDE,
    Recipe,
    Statistics,
    bin_floors,
    gamma_table,
    highest_ground,
    quiet_percent,
)

_SHEET = Layout(
    "Sheet", fine="P", valid="P", depth="P", levels="P", scratch="P", pitch="i", width="i",
    height="i", top="i", rows="i", slot="i", cell="i", reach="i", blur="i", darkest_paper="i",
    contrast="i", low="i", high="i", _="4x",
)  # fmt: skip
_RIDGE_BINS = len(bin_floors(RIDGE_BITS))
_STATISTICS = Layout(
    "Statistics", low="d", high="d", lowest_from_full="q", highest="q", light="q",
    light_squares="q", noise=f"{_RIDGE_BINS}q", ridges=f"{OCTAVES * 2 * _RIDGE_BINS}q",
    depths=f"{len(bin_floors(DEPTH_BITS))}q",
)  # fmt: skip
_RECORD = np.dtype(list(_STATISTICS.fields.items()))
_CHECKS = _SHEET.checks + _STATISTICS.checks + constants(WIDE=WIDE, GAMMA_STEPS=GAMMA_STEPS)
UNITS = _SURVEY, _BACKGROUND, _DEPTH = [
    Unit(f"prepare/{stem}", checks=_CHECKS) for stem in ("survey", "background", "depth")
]


class Sheet(NamedTuple):
    tile: LevelTile
    fine: int
    depth: int


class CudaPreparer:
    def __init__(self, launch: Launcher) -> None:
        launch.device.load(UNITS)
        self._launch = launch
        self._capacity = self._statistics = 0
        self._table = cuda.mem_alloc(GAMMA_STEPS)
        self._table_key: object = None
        self.sheets: list[Sheet] = []

    def begin(self, options: Options, slots: int) -> None:
        self._options, self._slots = options, slots
        if slots > self._capacity:
            capacity = max(slots, TILES_PER_LAUNCH)
            self._host = cuda.pagelocked_empty(capacity * _STATISTICS.size, "uint8")
            self._memory, self._capacity = cuda.mem_alloc(self._host.nbytes), capacity
            self._statistics = int(self._memory)
        self._launch.clear(self._statistics, slots * _STATISTICS.size)
        if self._table_key != (key := (options.gamma, options.dark)):
            cuda.memcpy_htod_async(int(self._table), gamma_table(*key), self._launch.stream)
            self._table_key = key

    def take(self, tiles: Sequence[LevelTile]) -> list[LevelTile]:
        """In place of the last. Returns them with their fine levels' room for their levels."""
        take = self._launch.arena.take
        self.sheets = [Sheet(t, *(take(2 * t.pitch * t.height) for _ in range(2))) for t in tiles]
        self._is_refined = self._is_flat = False
        return [sheet.tile._replace(levels=sheet.fine) for sheet in self.sheets]

    def _refine(self, sources: Sources) -> None:
        if not self._is_refined:
            sources.refine(self._statistics, self._options.dark)
        self._is_refined = True

    def survey(self, sources: Sources) -> None:
        self._refine(sources)
        pyramids = [
            self._launch.arena.take(4 * (s.tile.width * s.tile.height // 3 + 1))
            for s in self.sheets
        ]
        launch = self._launcher(pyramids, None)
        launch(_SURVEY, "build_pyramid", "P", self._statistics)
        launch(_SURVEY, "count_ridges", "Pi", self._statistics, highest_ground(self._options))

    def statistics(self) -> list[Statistics]:
        """Valid until the next call."""
        host = self._launch.fetch(self._statistics, self._host[: self._slots * _STATISTICS.size])
        found = []
        for slot in np.frombuffer(host, _RECORD):
            low, high, from_full, *sums, noise, ridges, depths = slot.item()
            histograms = noise, ridges.reshape(OCTAVES, 2, -1), depths
            found.append(Statistics._make(((low, high), FULL - from_full, *sums, *histograms)))
        return found

    def flatten(self, sources: Sources, recipes: Sequence[Recipe], tally: bool) -> None:
        self._refine(sources)
        self._is_flat = True
        options, dark = self._options, self._options.dark
        self._grids = [self._take_grids(s.tile, recipes[s.tile.slot]) for s in self.sheets]
        launch = self._launcher(self._grids, recipes)
        if options.flatten:
            launch(_BACKGROUND, "cell_means")
            for number in range(4):
                launch(_BACKGROUND, "open_grid", "ii", number, dark)
            for number in range(2 if options.local_contrast else 0):
                launch(_BACKGROUND, "find_peaks", "i", number)
        quarters = options.sharpen_quarters
        launch(_DEPTH, "find_depths", "Piii", self._statistics, dark, quarters, tally)

    def stretch(self, sources: Sources, recipes: Sequence[Recipe]) -> None:
        if not self._is_flat:
            self.flatten(sources, recipes, tally=False)
        local, quiet = int(bool(self._options.local_contrast)), quiet_percent(self._options)
        self._launcher(self._grids, recipes)(
            _DEPTH, "stretch", "Pii", int(self._table), local, quiet
        )

    def _take_grids(self, tile: LevelTile, recipe: Recipe) -> int:
        """Three grids, and two for each `Opening` of kernels/prepare/background.cu."""
        if not recipe.cell:
            return 0
        across, down = -(-tile.width // recipe.cell), -(-tile.height // recipe.cell)
        margin = 2 * recipe.reach if self._options.dark else 0
        floors = sum((across + margin * times) * (down + margin * times) for times in (1, WIDE))
        return self._launch.arena.take(4 * (3 * across * down + 2 * floors))

    def _launcher(
        self, scratch: Sequence[int], recipes: Sequence[Recipe] | None
    ) -> Callable[..., None]:
        described = []
        for (tile, fine, depth), room in zip(self.sheets, scratch, strict=True):
            numbers = (0,) * 7
            if recipes:
                r = recipes[tile.slot]
                numbers = r.cell, r.reach, r.blur, r.darkest_paper, r.contrast, r.low, r.high
            described.append(
                _SHEET.pack(fine, tile.valid, depth, tile.levels, room, *tile[3:], *numbers)
            )
        return self._launch.over([sheet.tile for sheet in self.sheets], described)
