"""Launches the stages of kernels/prepare/, which turn fine levels into the levels of a mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import Launch, LevelTile, Queue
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
_numbers_of, _NO_RECIPE = attrgetter(*_FROM_RECIPE), (0,) * len(_FROM_RECIPE)
_PIXELS_PER_BLOCK = 2048
_SHEET = Layout(
    "Sheet", fine="P", valid="P", depth="P", solids="P", grids="P", scratch="P", pitch="i",
    width="i", height="i", top="i", rows="i", slot="i", **_FROM_RECIPE,
)  # fmt: skip
_RIDGE_BINS = len(bin_floors(RIDGE_BITS))
STATISTICS = Layout(
    "Statistics", low="d", high="d", lowest_from_full="q", highest="q", light="q",
    light_squares="q", noise=f"{_RIDGE_BINS}q", ridges=f"{OCTAVES * 2 * _RIDGE_BINS}q",
    depths=f"{len(bin_floors(DEPTH_BITS))}q", pixels="q",
    valleys=f"{OCTAVES * 2 * _RIDGE_BINS}q", dark_cells="q", edges=f"{3 * EDGE_BINS}q",
    grain=f"{EDGE_BINS}q", magnitudes=f"{MAGNITUDES}q", limit="d",
)  # fmt: skip
_RECORD = np.dtype(list(STATISTICS.fields.items()))
_CHECKS = _SHEET.checks + STATISTICS.checks + constants(WIDE=WIDE, GAMMA_STEPS=GAMMA_STEPS)
_CHECKS += constants(EDGE_SHIFT=EDGE_SHIFT, FAINTEST_EDGE=FAINTEST_EDGE)
_CHECKS += constants(MAGNITUDE_ONE=MAGNITUDE_ONE, STRAIGHT=STRAIGHT, MOST_REACH=MOST_REACH)
_GRID_MARGIN = 2 * MOST_REACH
_MEANS, _BACKGROUND, _PEAKS, _SPARE = range(4)
_RANGES, _EDGES = _MEANS, _SPARE
_ROUGHNESS, _STEPS, _OPENED_ROUGHNESS, _GREATEST_STEPS = range(_SPARE, _SPARE + 4)
_LEAST, _GREATEST, _OPENING, _PAGE_OPENING = range(4)
_SLIDE = Layout("Slide", kind="i", source="i", target="i", radii="i")
_CHECKS += constants(GROUND_REACH=GROUND_REACH, GRID_MARGIN=_GRID_MARGIN)
_CHECKS += constants(MEANS=_MEANS, BACKGROUND=_BACKGROUND, PEAKS=_PEAKS, SPARE=_SPARE)
_CHECKS += constants(RANGES=_RANGES, EDGES=_EDGES)
_OWN_CHECKS = {
    "slide": _SLIDE.checks
    + constants(LEAST=_LEAST, GREATEST=_GREATEST, OPENING=_OPENING, PAGE_OPENING=_PAGE_OPENING),
    "field": constants(ROUGHNESS=_ROUGHNESS, STEPS=_STEPS, OPENED_ROUGHNESS=_OPENED_ROUGHNESS)
    + constants(GREATEST_STEPS=_GREATEST_STEPS),
}
UNITS = DESPECKLE, SURVEY, SLIDE, FOLD, BACKGROUND, FIELD, DEPTH, EDGES = [
    Unit(f"prepare/{stem}", checks=_CHECKS + _OWN_CHECKS.get(stem, ""))
    for stem in ("despeckle", "survey", "slide", "fold", "background", "field", "depth", "edges")
]


@dataclass(slots=True)
class Sheet:
    """A tile and its memory. Its fine levels lie where its levels will, and take twice the room."""

    tile: LevelTile
    depth: int
    solids: int = 0
    grids: int = 0
    scratch: int = 0


def unpack_statistics(slots: np.ndarray) -> list[Statistics]:
    """Return each slot's statistics, whose histograms are views of these bytes."""
    found = []
    for slot in slots.view(_RECORD):
        low, high, from_full, *rest, _ = slot.item()
        flat = Statistics((low, high), FULL - from_full, *rest)
        ridges, valleys = (each.reshape(OCTAVES, 2, -1) for each in (flat.ridges, flat.valleys))
        found.append(flat._replace(ridges=ridges, valleys=valleys, edges=flat.edges.reshape(3, -1)))
    return found


class Preparer:
    def __init__(self, queue: Queue) -> None:
        queue.load(UNITS)
        self._queue, self._capacity = queue, 0
        self._table = queue.allocate(GAMMA_STEPS)
        self._table_sent: object = None
        self.sheets: list[Sheet] = []

    def begin(self, options: Options, slots: int, capacity: int) -> None:
        self._options, self._slots = options, slots
        if capacity > self._capacity:
            self._host = self._queue.allocate_shared(capacity * STATISTICS.size)
            self._memory, self._capacity = self._queue.allocate(self._host.nbytes), capacity
        self.statistics = self._queue.clear(int(self._memory), slots * STATISTICS.size)
        if self._table_sent is not (table := gamma_table(options)):
            self._queue.put(table, int(self._table))
            self._table_sent = table

    def limit_ranges(self, limits: Sequence[float]) -> None:
        cleared = np.zeros(self._slots, _RECORD)
        cleared["limit"] = limits
        self._queue.put(cleared.view(np.uint8), self.statistics)

    def take(self, tiles: Sequence[LevelTile]) -> list[LevelTile]:
        """Replace the sheets. Return the tiles, with `levels` where the fine levels are to go."""
        self.sheets = [Sheet(t, self._queue.arena.take(2 * t.pitch * t.height)) for t in tiles]
        self._is_flat = False
        # Until they are despeckled, they wait in the depths' room.
        speckled = self._options.rules.despeckles
        return [s.tile._replace(levels=s.depth) if speckled else s.tile for s in self.sheets]

    def accept(self, tiles: Sequence[LevelTile]) -> None:
        """Adopt these tiles, which now hold fine levels, and despeckle them if they show cells."""
        for sheet, tile in zip(self.sheets, tiles, strict=True):
            sheet.tile = tile
        if self._options.rules.despeckles:
            self._launcher(())(DESPECKLE, "despeckle")

    def survey(self) -> None:
        launch, options = self._launcher(()), self._options
        launch(SURVEY, "survey_pixels", "P", self.statistics)
        launch(SURVEY, "halve_blocks")
        rules = highest_ground(options), options.rules.reads_ink, options.rules.follows_field
        launch(SURVEY, "count_ridges", "Piii", self.statistics, *rules)

    def read_statistics(self) -> list[Statistics]:
        """Wait, and return each slot's statistics, which stay valid until the next call."""
        host = self._host[: self._slots * STATISTICS.size]
        return unpack_statistics(self._queue.fetch(self.statistics, host))

    def flatten(self, recipes: Sequence[Recipe], tally: bool) -> None:
        options, self._is_flat = self._options, True
        for sheet in self.sheets:
            self._take_grids(sheet, recipes[sheet.tile.slot])
        self._fold(self._launcher(recipes, lambda recipe: recipe.mixed))
        gridded = self._launcher(recipes, lambda recipe: recipe.cell > 0)
        self._find_background(gridded)
        if options.local_contrast:
            self._find_peaks(self._launcher(recipes, lambda r: r.cell > 0 and not r.spotless))
        launch = self._launcher(recipes)
        launch(DEPTH, "find_depths", "i", options.dark)
        if tally:
            launch(DEPTH, "count_depths", "P", self.statistics)
        if options.rules.reads_ink:
            gridded(EDGES, "cell_ranges")
            self._slide(gridded, (_GREATEST, _RANGES, _EDGES, 1))
            if tally:
                gridded(EDGES, "count_edges", "P", self.statistics)

    def stretch(self, recipes: Sequence[Recipe]) -> None:
        if not self._is_flat:
            self.flatten(recipes, tally=False)
        for sheet in self.sheets:
            tile, recipe = sheet.tile, recipes[sheet.tile.slot]
            if recipe.has_solids and recipe.cell == 2:
                sheet.solids = sheet.grids  # The ranges are done with, and take just as much room.
            elif recipe.has_solids:
                sheet.solids = self._queue.arena.take(tile.width * tile.height)
        self._launcher(recipes, lambda recipe: recipe.has_solids)(EDGES, "mark_solids")
        rules = bool(self._options.local_contrast), quiet_percent(self._options)
        self._launcher(recipes)(DEPTH, "stretch", "Pii", int(self._table), *rules)

    def _fold(self, launch: Launch) -> None:
        launch(BACKGROUND, "cell_means")
        for upright in 0, 1, 0, 1:
            launch(FOLD, "slide_median", "i", upright)
        least, most = (_LEAST, _MEANS, _BACKGROUND), (_GREATEST, _MEANS, _PEAKS)
        self._slide(launch, (*least, GROUND_SLACK), (*most, GROUND_SLACK))
        launch(FOLD, "fold_pixels")

    def _find_background(self, launch: Launch) -> None:
        opening = _PAGE_OPENING if self._options.dark else _OPENING
        launch(BACKGROUND, "cell_means")
        self._slide(launch, (opening, _MEANS, _BACKGROUND, 1), (opening, _MEANS, _PEAKS, WIDE))
        if not self._options.rules.follows_field:
            launch(BACKGROUND, "settle_background", "i", self._options.dark)
            return
        launch(FIELD, "find_roughness")
        roughness = _OPENING, _ROUGHNESS, _OPENED_ROUGHNESS, 2
        self._slide(launch, roughness, (_GREATEST, _STEPS, _GREATEST_STEPS, WIDE))
        launch(FIELD, "settle_field")

    def _find_peaks(self, launch: Launch) -> None:
        if self._options.rules.follows_field:
            launch(FIELD, "find_haze", "i", 0)
        for number in range(2):
            launch(BACKGROUND, "find_peaks", "i", number)
        if self._options.rules.follows_field:
            launch(FIELD, "find_haze", "i", 1)

    def _slide(
        self, launch: Launch, first: Sequence[int], second: Sequence[int] = (0,) * 4
    ) -> None:
        """Launch one or two of the slides of kernels/prepare/slide.cuh."""
        passes = 4 if first[0] >= _OPENING else 2
        for number in range(1 if self._queue.is_host else passes):
            launch(SLIDE, "slide", f"{_SLIDE.codes * 2}i", *first, *second, number)

    def _take_grids(self, sheet: Sheet, recipe: Recipe) -> None:
        if not recipe.cell:
            return
        take, options = self._queue.arena.take, self._options
        across, down = -(-sheet.tile.width // recipe.cell), -(-sheet.tile.height // recipe.cell)
        grids = 1 + (_GREATEST_STEPS if options.rules.follows_field else _SPARE)
        sheet.grids = take(4 * (grids * across * down + 2 * _GRID_MARGIN)) + 4 * _GRID_MARGIN
        if not self._queue.is_host:  # Two slides at once, each with two overhanging grids.
            overhangs = [radii * recipe.reach * options.dark for radii in (1, WIDE)]
            sizes = [(across + 2 * min(o, across)) * (down + 2 * min(o, down)) for o in overhangs]
            sheet.scratch = take(4 * 2 * sum(sizes))

    def _launcher(
        self, recipes: Sequence[Recipe], wanted: Callable[[Recipe], bool] | None = None
    ) -> Launch:
        """Return a launcher for all sheets, or for those whose recipe is `wanted`."""
        tiles, described = [], []
        for sheet in self.sheets:
            tile, numbers = sheet.tile, _NO_RECIPE
            if recipes:
                if wanted and not wanted(recipes[tile.slot]):
                    continue
                numbers = _numbers_of(recipes[tile.slot])
            planes = tile.levels, tile.valid, sheet.depth, sheet.solids, sheet.grids, sheet.scratch
            tiles.append(tile)
            described.append(_SHEET.pack(*planes, *tile[3:], *numbers))
        return self._queue.over(tiles, described, _PIXELS_PER_BLOCK)
