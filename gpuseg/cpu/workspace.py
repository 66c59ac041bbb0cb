"""The stages of `gpuseg.backend.Workspace`, run at once in NumPy, strip by strip."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuseg.cpu.bands import bands
from gpuseg.cpu.objects.sieve import Sieve
from gpuseg.cpu.pixels.draw import draw_labels, redraw
from gpuseg.cpu.pixels.histogram import count_pairs
from gpuseg.cpu.pixels.levels import Extremes, Quantiser, grey_values
from gpuseg.cpu.pixels.window import window_means
from gpuseg.cpu.prepare.preparer import CpuPreparer
from gpuseg.cpu.search.solution import conclude
from gpuseg.images.encoded import decoded
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import OWN_LEVELS, Drawing, Encoded, Tile
from gpuseg.method.recipes import Recipe, Statistics
from gpuseg.method.results import STAGES, Solution, Trace
from gpuseg.method.values import Pair

# Levels, validity and means are kept between the passes up to this size, and else made again.
BUDGET = 192 << 20


@dataclass
class _Levels:
    tile: Tile
    levels: np.ndarray
    valid: np.ndarray | None
    means: dict[int, np.ndarray] = field(default_factory=dict)

    def bands(self, window: int) -> Iterator[tuple[int, np.ndarray, np.ndarray, Any]]:
        """For each strip of the tile's own rows: its first row, levels, means and validity."""
        tile = self.tile
        for start, stop in bands(tile.top, tile.rows, self.levels.shape[1], at_least=window):
            if start not in self.means:
                self.means[start] = window_means(self.levels, self.valid, start, stop, window)
            valid = None if self.valid is None else self.valid[start:stop]
            yield start - tile.top, self.levels[start:stop], self.means[start], valid


class CpuWorkspace:
    budget = BUDGET

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def begin(self, options: Options, value_range: Pair | None, slots: int) -> None:
        self._options = options
        self._known_range = value_range
        self._extremes = [Extremes() for _ in range(slots)]
        self._histograms = np.zeros((slots, 256, 256), np.int64)
        self._timings = dict.fromkeys(STAGES, 0.0)
        self._preparer: Any = CpuPreparer(options, slots, self._range) if options.prepares else None

    def upload(self, tiles: Sequence[Tile]) -> None:
        if any(isinstance(tile.plane.pixels, Encoded) for tile in tiles):
            with self._timed("prepare"):
                tiles = [replace(tile, plane=decoded(tile.plane)) for tile in tiles]
        self._tiles = tiles
        self._levels: list[_Levels] = []
        if self._preparer:
            self._preparer.sheets = []

    def measure(self) -> None:
        with self._timed("prepare"):
            for tile in self._tiles:
                for start, stop in bands(tile.top, tile.rows, tile.plane.pixels.shape[1]):
                    grey, valid = grey_values(tile.plane.rows(start, stop + 1), self._options)
                    self._extremes[tile.slot].add(grey, valid)

    def quantise(self) -> None:
        with self._timed("prepare"):
            slots = {tile.slot for tile in self._tiles}
            quantisers = {slot: Quantiser(self._range(slot)) for slot in slots}
            self._levels = [self._quantise(tile, quantisers[tile.slot]) for tile in self._tiles]

    def _quantise(self, tile: Tile, quantiser: Quantiser) -> _Levels:
        plane, options = tile.plane, self._options
        if plane.holds_levels(options, self._known_range):
            return _Levels(tile, plane.pixels, None)
        height, width = plane.pixels.shape[:2]
        levels = np.empty((height, width), np.uint8)
        valid = np.empty((height, width), bool) if plane.may_leave_out(options) else None
        for start, stop in bands(0, height, width):
            grey, counts = grey_values(plane.rows(start, stop), options)
            levels[start:stop] = quantiser(grey)
            if valid is not None:
                valid[start:stop] = counts
                levels[start:stop] *= valid[start:stop]
        return _Levels(tile, levels, None if valid is None or valid.all() else valid)

    def refine(self) -> None:
        with self._timed("prepare"):
            self._preparer.refine(self._tiles)

    def survey(self) -> None:
        with self._timed("prepare"):
            self._preparer.survey()

    def statistics(self) -> list[Statistics]:
        return self._preparer.statistics()

    def level(self, recipes: Sequence[Recipe], tally: bool) -> None:
        with self._timed("prepare"):
            self._preparer.level(recipes, tally)

    def stretch(self, recipes: Sequence[Recipe]) -> None:
        with self._timed("prepare"):
            self._levels = [_Levels(*prepared) for prepared in self._preparer.stretch(recipes)]

    def count(self) -> None:
        with self._timed("histogram"):
            for held in self._levels:
                for _, levels, means, valid in held.bands(self._options.window):
                    self._histograms[held.tile.slot] += count_pairs(levels, means, valid)

    def search(self) -> None:
        with self._timed("search"):
            answers = [
                conclude(
                    histogram, OWN_LEVELS if self._preparer else self._range(slot), self._options
                )
                for slot, histogram in enumerate(self._histograms)
            ]
            self._solutions = [solution for solution, _ in answers]
            self._traces = [trace for _, trace in answers]

    def label(self, drawing: Drawing, outputs: Sequence[Any]) -> None:
        with self._timed("label"):
            for held, output in zip(self._levels, outputs, strict=True):
                solution = self._solutions[held.tile.slot]
                for row, levels, means, valid in held.bands(self._options.window):
                    drawn = draw_labels(levels, means, valid, solution, drawing)
                    output[row : row + len(drawn)] = drawn

    def label_and_sift(
        self, drawing: Drawing, outputs: Sequence[Any], least_sizes: Sequence[int]
    ) -> None:
        options = self._options
        planes = [np.empty(held.levels.shape, np.uint8) for held in self._levels]
        self.label(Drawing.labels(options.classes), planes)
        self._lost = np.zeros((len(least_sizes), MAX_CLASSES), np.int64)
        with self._timed("label"):
            for index, (labels, output) in enumerate(zip(planes, outputs, strict=True)):
                slot = self._tiles[index].slot
                sieve = Sieve(labels, options.background_class)
                sieve.add(0, len(labels), self.depths(index) if options.min_edge else None, 0)
                self._lost[slot] += sieve.sift(least_sizes[slot], options.min_edge)
                for start, rows in redraw(labels, self._solutions[slot], drawing):
                    output[start : start + len(rows)] = rows

    def lost(self) -> np.ndarray:
        return self._lost

    def depths(self, index: int) -> np.ndarray:
        return self._preparer.sheets[index].depth

    def solutions(self) -> list[Solution]:
        return self._solutions

    def store(self, rows: np.ndarray, output: Any) -> None:
        output[:] = rows

    def finish(self) -> tuple[list[Solution], dict[str, float]]:
        self.upload(())
        return self._solutions, self._timings

    def histogram(self, slot: int) -> np.ndarray:
        return self._histograms[slot]

    def trace(self, slot: int) -> Trace | None:
        return self._traces[slot]

    def _range(self, slot: int) -> Pair:
        return self._known_range or self._extremes[slot].range()

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._timings[stage] += (time.perf_counter() - start) * 1e3


class CpuBackend:
    name = "cpu"

    def __init__(self, description: str = "cpu") -> None:
        self.description = description

    def acquire(self) -> CpuWorkspace:
        return CpuWorkspace()

    def release(self, workspace: Any) -> None:
        pass
