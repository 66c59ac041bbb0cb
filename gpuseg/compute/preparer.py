"""Launches the stages of kernels/prepare/, which turn fine levels into the levels of a mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import Launch, LevelStrip, Queue, aligned
from gpuseg.method.options import Options
from gpuseg.method.preparation import (
    CONTRAST_BITS,
    EDGE_BINS,
    EDGE_SHIFT,
    FAINTEST_EDGE,
    FULL,
    GAMMA_STEPS,
    GROUND_REACH,
    GROUND_SLACK,
    MOST_FINE_REACH,
    MOST_REACH,
    OCTAVES,
    RIDGE_BITS,
    WIDE,
    Parameters,
    Statistics,
    bin_floors,
    gamma_tables,
    has_fine_grid,
    highest_ground,
    quiet_percent,
)

_NUMBERS = (
    *("cell", "reach", "darkest_paper", "typical", "low", "high"),
    *("paper", "strong_edge", "ink_edge", "lift"),
)
_FROM_PARAMETERS = dict.fromkeys(_NUMBERS, "i")
_FROM_PARAMETERS |= dict.fromkeys(("blur", "quarters", "rim", "peak_reach"), "B")
_FROM_PARAMETERS |= dict.fromkeys(("negative", "mixed", "spotless", "bold"), "?")
_numbers_of, _NO_PARAMETERS = attrgetter(*_FROM_PARAMETERS), (0,) * len(_FROM_PARAMETERS)
_PIXELS_PER_BLOCK = 2048
_FINE_STRIP = Layout(
    "FineStrip", fine="P", valid="P", contrast="P", solids="P", grids="P", scratch="P", pitch="i",
    width="i", height="i", top="i", rows="i", slot="i", **_FROM_PARAMETERS,
)  # fmt: skip
_ENLARGEMENT = Layout(
    "Enlargement", fine="P", valid="P", large_fine="P", large_valid="P", pitch="i", large_pitch="i",
    width="i", height="i",
)  # fmt: skip
_RIDGE_BINS = len(bin_floors(RIDGE_BITS))
STATISTICS = Layout(
    "Statistics", low="d", high="d", lowest_from_full="q", highest="q", light="q",
    light_squares="q", noise=f"{_RIDGE_BINS}q", ridges=f"{OCTAVES * 2 * _RIDGE_BINS}q",
    contrasts=f"{len(bin_floors(CONTRAST_BITS))}q", pixels="q",
    valleys=f"{OCTAVES * 2 * _RIDGE_BINS}q", dark_cells="q", edges=f"{3 * EDGE_BINS}q",
    grain=f"{EDGE_BINS}q",
)  # fmt: skip
_RECORD = np.dtype(list(STATISTICS.fields.items()))
_CHECKS = _FINE_STRIP.checks + STATISTICS.checks + constants(WIDE=WIDE, GAMMA_STEPS=GAMMA_STEPS)
_CHECKS += constants(EDGE_SHIFT=EDGE_SHIFT, FAINTEST_EDGE=FAINTEST_EDGE)
_CHECKS += constants(MOST_REACH=MOST_REACH, MOST_FINE_REACH=MOST_FINE_REACH)
_GRID_MARGIN = 2 * MOST_REACH
_MEANS, _BACKGROUND, _PEAKS, _SPARE = range(4)
_RANGES, _EDGES = _MEANS, _SPARE
_LEAST, _GREATEST, _OPENING, _PAGE_OPENING = range(4)
_TO_PEAK = -1
_SLIDE = Layout("Slide", kind="i", source="i", target="i", radii="i")
_CHECKS += constants(GROUND_REACH=GROUND_REACH, GRID_MARGIN=_GRID_MARGIN)
_CHECKS += constants(MEANS=_MEANS, BACKGROUND=_BACKGROUND, PEAKS=_PEAKS, SPARE=_SPARE)
_CHECKS += constants(RANGES=_RANGES, EDGES=_EDGES)
_OWN_CHECKS = {
    "slide": _SLIDE.checks
    + constants(TO_PEAK=_TO_PEAK)
    + constants(LEAST=_LEAST, GREATEST=_GREATEST, OPENING=_OPENING, PAGE_OPENING=_PAGE_OPENING),
}
UNITS = DESPECKLE, GATHER, SLIDE, FOLD, BACKGROUND, CONTRAST, EDGES = [
    Unit(f"prepare/{stem}", checks=_CHECKS + _OWN_CHECKS.get(stem, ""))
    for stem in ("despeckle", "gather", "slide", "fold", "background", "contrast", "edges")
]
ENLARGE = Unit("prepare/enlarge", checks=_ENLARGEMENT.checks)  # Few runs need it loaded.


@dataclass(slots=True)
class FineStrip:
    """A strip and its memory. Its fine levels lie where its levels will, in twice the room."""

    layout: LevelStrip
    contrast: int
    solids: int = 0
    grids: int = 0
    scratch: int = 0


def unpack_statistics(slots: np.ndarray) -> list[Statistics]:
    """Return each slot's statistics, whose histograms are views of these bytes."""
    found = []
    for slot in slots.view(_RECORD):
        low, high, from_full, *rest = slot.item()
        flat = Statistics((low, high), FULL - from_full, *rest)
        ridges, valleys = (each.reshape(OCTAVES, 2, -1) for each in (flat.ridges, flat.valleys))
        found.append(flat._replace(ridges=ridges, valleys=valleys, edges=flat.edges.reshape(3, -1)))
    return found


class Preparer:
    def __init__(self, queue: Queue) -> None:
        queue.load(UNITS)
        self._queue, self._capacity = queue, 0
        self._table = queue.allocate(2 * GAMMA_STEPS)
        self._table_sent: object = None
        self.strips: list[FineStrip] = []

    def begin(self, options: Options, slots: int, capacity: int) -> None:
        self._options, self._slots = options, slots
        if capacity > self._capacity:
            self._host = self._queue.allocate_shared(capacity * STATISTICS.size)
            self._memory, self._capacity = self._queue.allocate(self._host.nbytes), capacity
        self.statistics = self._queue.clear(int(self._memory), slots * STATISTICS.size)
        if self._table_sent is not (table := gamma_tables(options)):
            self._queue.put(table, int(self._table))
            self._table_sent = table

    def take(self, layouts: Sequence[LevelStrip]) -> list[LevelStrip]:
        """Replace the strips. Return the layouts, with `levels` where the fine levels are to go."""
        self.strips = [
            FineStrip(t, self._queue.arena.take(2 * t.pitch * t.height)) for t in layouts
        ]
        self._is_flat = False
        # Until they are despeckled, they wait in the contrasts' room.
        speckled = self._options.rules.surveys
        return [s.layout._replace(levels=s.contrast) if speckled else s.layout for s in self.strips]

    def accept(self, layouts: Sequence[LevelStrip]) -> None:
        """Adopt these layouts, which now hold fine levels, and despeckle them if the rules say."""
        for strip, layout in zip(self.strips, layouts, strict=True):
            strip.layout = layout
        if self._options.rules.surveys:
            self._launcher(())(DESPECKLE, "despeckle")

    def gather_statistics(self) -> None:
        launch, options = self._launcher(()), self._options
        launch(GATHER, "sum_pixels", "P", self.statistics)
        if options.rules.surveys:  # Its size comes from trials.
            return
        launch(GATHER, "halve_blocks")
        rules = highest_ground(options), options.rules.reads_ink
        launch(GATHER, "count_ridges", "Pii", self.statistics, *rules)

    def read_statistics(self) -> list[Statistics]:
        """Wait, and return each slot's statistics, which stay valid until the next call."""
        host = self._host[: self._slots * STATISTICS.size]
        return unpack_statistics(self._queue.fetch(self.statistics, host))

    def enlarge(self, scale: int) -> list[LevelStrip]:
        """Make the strips `scale` times as large, and return their new layouts."""
        take, layouts, described = self._queue.arena.take, [], []
        for small in (strip.layout for strip in self.strips):
            width, height, top, rows = (scale * length for length in small[4:8])
            pitch = aligned(width, self._queue.row_alignment)
            planes = take(2 * pitch * height), small.valid and take(pitch * height)
            layouts.append(LevelStrip(*planes, 0, pitch, width, height, top, rows, small.slot))
            sizes = small.pitch, pitch, small.width, small.height
            described.append(_ENLARGEMENT.pack(small.levels, small.valid, *planes, *sizes))
        self._queue.over(layouts, described, _PIXELS_PER_BLOCK)(ENLARGE, "enlarge", "i", scale)
        self.take(layouts)
        return layouts

    def flatten(self, by_slot: Sequence[Parameters], counts: bool) -> None:
        options, self._is_flat = self._options, True
        for strip in self.strips:
            self._take_grids(strip, by_slot[strip.layout.slot])
        self._fold(self._launcher(by_slot, lambda parameters: parameters.mixed))
        gridded = self._launcher(by_slot, lambda parameters: parameters.cell > 0)
        self._find_background(gridded)
        if options.local_contrast:
            self._find_peaks(self._launcher(by_slot, lambda r: r.cell > 0 and not r.spotless))
        launch = self._launcher(by_slot)
        launch(CONTRAST, "find_contrasts", "i", options.divides)
        if counts:
            # Cells need only two medians. On a fine grid, even those must not depend on a flip.
            samples = (
                options.rules.surveys and options.clip == "auto" and not options.rules.fine_grid
            )
            launch(CONTRAST, "count_contrasts", "Pi", self.statistics, samples)
        if options.rules.reads_ink:
            gridded(EDGES, "cell_ranges")
            self._slide(gridded, (_GREATEST, _RANGES, _EDGES, 1))
            if counts:
                gridded(EDGES, "count_edges", "P", self.statistics)

    def stretch(self, by_slot: Sequence[Parameters]) -> None:
        if not self._is_flat:
            self.flatten(by_slot, counts=False)
        for strip in self.strips:
            layout, parameters = strip.layout, by_slot[strip.layout.slot]
            if parameters.has_solids and parameters.cell == 2:
                strip.solids = strip.grids  # The ranges are done with, and take just as much room.
            elif parameters.has_solids:
                strip.solids = self._queue.arena.take(layout.width * layout.height)
        self._launcher(by_slot, lambda parameters: parameters.has_solids)(EDGES, "mark_solids")
        rules = bool(self._options.local_contrast), quiet_percent(self._options)
        self._launcher(by_slot)(CONTRAST, "stretch", "Pii", int(self._table), *rules)

    def _fold(self, launch: Launch) -> None:
        launch(BACKGROUND, "cell_means", "i", _MEANS)
        for upright in 0, 1, 0, 1:
            launch(FOLD, "slide_median", "i", upright)
        least, most = (_LEAST, _MEANS, _BACKGROUND), (_GREATEST, _MEANS, _PEAKS)
        self._slide(launch, (*least, GROUND_SLACK), (*most, GROUND_SLACK))
        launch(FOLD, "fold_pixels")

    def _find_background(self, launch: Launch) -> None:
        opening = _PAGE_OPENING if self._options.divides else _OPENING
        is_fine = has_fine_grid(self._options)
        launch(BACKGROUND, "cell_means", "i", _SPARE if is_fine else _MEANS)
        if is_fine:
            launch(BACKGROUND, "average_cells", "iii", _SPARE, _MEANS, 4)
        self._slide(launch, (opening, _MEANS, _BACKGROUND, 1), (opening, _MEANS, _PEAKS, WIDE))
        if is_page := self._options.dark and self._options.rules.reads_ink:
            launch(BACKGROUND, "find_texture")
        launch(BACKGROUND, "settle_background", "ii", self._options.divides, is_page)

    def _find_peaks(self, launch: Launch) -> None:
        if has_fine_grid(self._options):
            self._slide(launch, (_GREATEST, _PEAKS, _MEANS, _TO_PEAK))
        else:
            launch(BACKGROUND, "widen_cells", "ii", _PEAKS, _MEANS)
        # A peak lies about a quarter above its cell's mean.
        launch(BACKGROUND, "average_cells", "iii", _MEANS, _PEAKS, 5)

    def _slide(
        self, launch: Launch, first: Sequence[int], second: Sequence[int] = (0,) * 4
    ) -> None:
        """Launch one or two of the slides of kernels/prepare/slide.cuh."""
        passes = 4 if first[0] >= _OPENING else 2
        for number in range(1 if self._queue.is_host else passes):
            launch(SLIDE, "slide", f"{_SLIDE.codes * 2}i", *first, *second, number)

    def _take_grids(self, strip: FineStrip, parameters: Parameters) -> None:
        if not parameters.cell:
            return
        take, options = self._queue.arena.take, self._options
        across, down = (
            -(-strip.layout.width // parameters.cell),
            -(-strip.layout.height // parameters.cell),
        )
        grids = 1 + _SPARE
        strip.grids = take(4 * (grids * across * down + 2 * _GRID_MARGIN)) + 4 * _GRID_MARGIN
        if not self._queue.is_host:  # Two slides at once, each with two overhanging grids.
            overhangs = [radii * parameters.reach * options.divides for radii in (1, WIDE)]
            sizes = [(across + 2 * min(o, across)) * (down + 2 * min(o, down)) for o in overhangs]
            strip.scratch = take(4 * 2 * sum(sizes))

    def _launcher(
        self, by_slot: Sequence[Parameters], wanted: Callable[[Parameters], bool] | None = None
    ) -> Launch:
        """Return a launcher for all strips, or for those whose parameters are `wanted`."""
        layouts, described = [], []
        for strip in self.strips:
            layout, numbers = strip.layout, _NO_PARAMETERS
            if by_slot:
                if wanted and not wanted(by_slot[layout.slot]):
                    continue
                numbers = _numbers_of(by_slot[layout.slot])
            planes = (
                layout.levels,
                layout.valid,
                strip.contrast,
                strip.solids,
                strip.grids,
                strip.scratch,
            )
            layouts.append(layout)
            described.append(_FINE_STRIP.pack(*planes, *layout[3:], *numbers))
        return self._queue.over(layouts, described, _PIXELS_PER_BLOCK)
