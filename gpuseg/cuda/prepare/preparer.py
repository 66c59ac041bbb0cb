"""Launches kernels/prepare/survey.cu, fold.cu, background.cu, depth.cu, edges.cu and field.cu."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import TILES_PER_LAUNCH, LevelTile
from gpuseg.cuda.pixels.levels import Sources
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.options import Options
from gpuseg.method.recipes import (
    DEPTH_BITS,
    EDGE_BINS,
    EDGE_SHIFT,
    FAINTEST_EDGE,
    FULL,
    GAMMA_STEPS,
    GROUND_REACH,
    GROUND_SLACK,
    MAGNITUDE_ONE,
    MAGNITUDES,
    MOST_REACH,
    OCTAVES,
    RIDGE_BITS,
    STRAIGHT,
    WIDE,
    Recipe,
    Statistics,
    bin_floors,
    gamma_table,
    highest_ground,
    quiet_percent,
)

_NUMBERS = (
    *("cell", "reach", "blur", "darkest_paper", "contrast", "low", "high"),
    *("paper", "strong_edge", "ink_edge", "lift"),
)
_FROM_RECIPE = dict.fromkeys(_NUMBERS, "i") | {"quarters": "B"}
_FROM_RECIPE |= dict.fromkeys(("negative", "mixed", "spotless"), "?")
_SHEET = Layout(
    "Sheet", fine="P", valid="P", depth="P", levels="P", solids="P", scratch="P", pitch="i",
    width="i", height="i", top="i", rows="i", slot="i", **_FROM_RECIPE,
)  # fmt: skip
_RIDGE_BINS = len(bin_floors(RIDGE_BITS))
_STATISTICS = Layout(
    "Statistics", low="d", high="d", lowest_from_full="q", highest="q", light="q",
    light_squares="q", noise=f"{_RIDGE_BINS}q", ridges=f"{OCTAVES * 2 * _RIDGE_BINS}q",
    depths=f"{len(bin_floors(DEPTH_BITS))}q", pixels="q",
    valleys=f"{OCTAVES * 2 * _RIDGE_BINS}q", dark_cells="q", edges=f"{3 * EDGE_BINS}q",
    grain=f"{EDGE_BINS}q", magnitudes=f"{MAGNITUDES}q", limit="d",
)  # fmt: skip
_RECORD = np.dtype(list(_STATISTICS.fields.items()))
_CHECKS = _SHEET.checks + _STATISTICS.checks + constants(WIDE=WIDE, GAMMA_STEPS=GAMMA_STEPS)
_CHECKS += constants(EDGE_SHIFT=EDGE_SHIFT, FAINTEST_EDGE=FAINTEST_EDGE)
_CHECKS += constants(MAGNITUDE_ONE=MAGNITUDE_ONE, STRAIGHT=STRAIGHT, MOST_REACH=MOST_REACH)
_CHECKS += constants(GROUND_REACH=GROUND_REACH, GROUND_SLACK=GROUND_SLACK)
UNITS = _SURVEY, _FOLD, _BACKGROUND, _DEPTH, _EDGES, _FIELD = [
    Unit(f"prepare/{stem}", checks=_CHECKS)
    for stem in ("survey", "fold", "background", "depth", "edges", "field")
]


class Sheet(NamedTuple):
    tile: LevelTile
    fine: int
    depth: int
    solids: int = 0


class CudaPreparer:
    def __init__(self, launch: CudaQueue) -> None:
        launch.device.load(UNITS)
        self._launch = launch
        self._capacity = self._statistics = 0
        self._table = cuda.mem_alloc(GAMMA_STEPS)
        self._table_sent: object = None
        self.sheets: list[Sheet] = []

    def begin(self, options: Options, slots: int) -> None:
        self._options, self._slots = options, slots
        if slots > self._capacity:
            capacity = max(slots, TILES_PER_LAUNCH)
            self._host = cuda.pagelocked_empty(capacity * _STATISTICS.size, "uint8")
            self._memory, self._capacity = cuda.mem_alloc(self._host.nbytes), capacity
            self._statistics = int(self._memory)
        self._launch.clear(self._statistics, slots * _STATISTICS.size)
        if self._table_sent is not (table := gamma_table(options)):
            self._launch.put(table, int(self._table))
            self._table_sent = table

    def limit_ranges(self, limits: Sequence[float]) -> None:
        cleared = np.zeros(self._slots, _RECORD)
        cleared["limit"] = limits
        self._launch.put(cleared.view(np.uint8), self._statistics)
        self._is_refined = False

    def take(self, tiles: Sequence[LevelTile]) -> list[LevelTile]:
        """Replaces the sheets. Returns the tiles, with `levels` where the fine levels are to go."""
        take = self._launch.arena.take
        self.sheets = [Sheet(t, *(take(2 * t.pitch * t.height) for _ in range(2))) for t in tiles]
        self._is_refined = self._is_flat = False
        speckled = self._options.for_cells  # Until despeckled, they wait in the depths' room.
        return [s.tile._replace(levels=s.depth if speckled else s.fine) for s in self.sheets]

    def _refine(self, sources: Sources) -> None:
        if not self._is_refined:
            sources.refine(self._statistics, self._options.dark)
            if self._options.for_cells:
                self._launcher([0] * len(self.sheets), None)(_FIELD, "despeckle")
        self._is_refined = True

    def count_magnitudes(self, sources: Sources) -> None:
        sources.count_magnitudes(self._statistics)

    def survey(self, sources: Sources) -> None:
        self._refine(sources)
        pyramids = [
            self._launch.arena.take(4 * (s.tile.width * s.tile.height // 3 + 1))
            for s in self.sheets
        ]
        launch = self._launcher(pyramids, None)
        launch(_SURVEY, "build_pyramid", "P", self._statistics)
        options = self._options
        rules = highest_ground(options), options.for_pages, options.for_cells
        launch(_SURVEY, "count_ridges", "Piii", self._statistics, *rules)

    def statistics(self) -> list[Statistics]:
        """Valid until the next call."""
        host = self._launch.fetch(self._statistics, self._host[: self._slots * _STATISTICS.size])
        found = []
        for slot in np.frombuffer(host, _RECORD):
            low, high, from_full, *rest, _ = slot.item()
            flat = Statistics((low, high), FULL - from_full, *rest)
            ridges, valleys = (each.reshape(OCTAVES, 2, -1) for each in (flat.ridges, flat.valleys))
            found.append(
                flat._replace(ridges=ridges, valleys=valleys, edges=flat.edges.reshape(3, -1))
            )
        return found

    def flatten(self, sources: Sources, recipes: Sequence[Recipe], tally: bool) -> None:
        self._refine(sources)
        self._is_flat = True
        options, dark = self._options, self._options.dark
        self._grids = [self._take_grids(s.tile, recipes[s.tile.slot]) for s in self.sheets]
        launch = self._launcher(self._grids, recipes)
        if any(recipes[sheet.tile.slot].mixed for sheet in self.sheets):
            launch(_BACKGROUND, "cell_means")
            for number in range(7):
                launch(_FOLD, "fold", "i", number)
        if options.flatten:
            self._make_grids(launch)
        launch(_DEPTH, "find_depths", "Pii", self._statistics, dark, tally)
        if options.flatten and options.for_pages:
            launch(_EDGES, "cell_ranges")
            for number in range(2):
                launch(_EDGES, "find_edges", "i", number)
            if tally:
                launch(_EDGES, "count_edges", "P", self._statistics)

    def _make_grids(self, launch: Callable[..., None]) -> None:
        options = self._options
        launch(_BACKGROUND, "cell_means")
        for number in range(3 if options.for_cells else 4):
            launch(_BACKGROUND, "open_grid", "ii", number, options.dark)
        for number in range(6 if options.for_cells else 0):
            launch(_FIELD, "find_ground", "i", number)
        if not options.local_contrast:
            return
        if options.for_cells:
            launch(_FIELD, "find_haze", "i", 0)
        for number in range(2):
            launch(_BACKGROUND, "find_peaks", "i", number)
        if options.for_cells:
            launch(_FIELD, "find_haze", "i", 1)

    def stretch(self, sources: Sources, recipes: Sequence[Recipe]) -> None:
        if not self._is_flat:
            self.flatten(sources, recipes, tally=False)
        local, quiet = int(bool(self._options.local_contrast)), quiet_percent(self._options)
        for index, (tile, *_) in enumerate(self.sheets):
            if recipes[tile.slot].has_solids:
                room = self._launch.arena.take(tile.width * tile.height)
                self.sheets[index] = self.sheets[index]._replace(solids=room)
        launch = self._launcher(self._grids, recipes)
        launch(_DEPTH, "stretch", "Pii", int(self._table), local, quiet)
        if any(sheet.solids for sheet in self.sheets):
            launch(_EDGES, "mark_solids")

    def _take_grids(self, tile: LevelTile, recipe: Recipe) -> int:
        """Three grids, and two for each `Opening` of kernels/prepare/opening.cuh."""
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
        for (tile, fine, depth, solids), room in zip(self.sheets, scratch, strict=True):
            numbers = [getattr(recipes[tile.slot], name) if recipes else 0 for name in _FROM_RECIPE]
            planes = fine, tile.valid, depth, tile.levels, solids, room
            described.append(_SHEET.pack(*planes, *tile[3:], *numbers))
        return self._launch.over([sheet.tile for sheet in self.sheets], described)
