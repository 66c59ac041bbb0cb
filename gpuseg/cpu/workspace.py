"""The stages of `gpuseg.backend.Workspace`, run at once on the CPU."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.compute import search
from gpuseg.compute.slots import SOLUTION, TALLY, Slots
from gpuseg.cpu.bands import bands
from gpuseg.cpu.objects.sieve import Sieve
from gpuseg.cpu.pixels import probe
from gpuseg.cpu.pixels.decode import decoded
from gpuseg.cpu.pixels.draw import class_values, draw_classes
from gpuseg.cpu.pixels.histogram import count_pairs
from gpuseg.cpu.pixels.levels import Converter, Extremes, contiguous_rows, grey_values, quantiser
from gpuseg.cpu.queue import HostQueue
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Drawing, Plane, Tile
from gpuseg.method.recipes import Recipe, Statistics
from gpuseg.method.results import STAGES, Details, Findings
from gpuseg.method.values import Pair
from gpuseg.system import compiled

# What a pass makes is kept for the next up to this size, and else made again. The size is reckoned
# as for a GPU; the compiled loops need a quarter of it.
BUDGET = (1280 if compiled.loops else 192) << 20


_KEPT = threading.local()


class _Levels(NamedTuple):
    tile: Tile
    levels: np.ndarray
    valid: np.ndarray | None


class CpuWorkspace:
    budget = BUDGET
    _given: Sequence[Tile] | None = None
    _levels: list[_Levels]

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass

    def begin(self, options: Options, value_range: Pair | None, slots: int) -> None:
        self._options = options
        self._known_range = value_range
        self._extremes = [Extremes() for _ in range(slots)]
        self._histograms = np.zeros((slots, 256, 256), np.int64)
        self._sampled, self._matched = np.zeros((slots, 256), np.int64), [0] * slots
        self._timings = dict.fromkeys(STAGES, 0.0)
        self._preparer: Any = None
        if options.prepares:
            from gpuseg.cpu.prepare.preparer import CpuPreparer  # A plain run starts sooner.

            self._preparer = CpuPreparer(options, slots, self._range)
        self._sieve = Sieve(options, slots, np.copyto)
        self._take(())

    def _take(self, tiles: Sequence[Tile]) -> Sequence[Tile]:
        """The tiles, decoded. Other tiles than the last call's drop what was made of those."""
        if tiles is not self._given:
            self._given, self._levels = tiles, []
            self._tiles = [replace(tile, plane=decoded(tile.plane)) for tile in tiles]
            if self._preparer:
                self._preparer.take(self._tiles)
        return self._tiles

    def find_range(self, tiles: Sequence[Tile]) -> None:
        with self._timed("prepare"):
            for tile in self._take(tiles):
                for start, stop in bands(tile.top, tile.rows, tile.plane.pixels.shape[1]):
                    grey, valid = grey_values(tile.plane.rows(start, stop + 1), self._options)
                    self._extremes[tile.slot].add(grey, valid)

    def survey(self, tiles: Sequence[Tile]) -> None:
        with self._timed("prepare"):
            for tile in self._take(tiles):
                quantise = quantiser(self._range(tile.slot))
                self._sampled[tile.slot] += probe.sample_levels(tile, self._options, quantise)
            self._preparer.survey()

    def count_magnitudes(self, tiles: Sequence[Tile]) -> None:
        with self._timed("prepare"):
            self._take(tiles)
            self._preparer.count_magnitudes()

    def limit_ranges(self, limits: Sequence[float]) -> None:
        self._preparer.limit_ranges(limits)

    def flatten(self, tiles: Sequence[Tile], recipes: Sequence[Recipe]) -> None:
        with self._timed("prepare"):
            self._take(tiles)
            self._preparer.flatten(recipes, tally=True)

    def statistics(self) -> list[Statistics]:
        return self._preparer.statistics()

    def _levels_of(self, tiles: Sequence[Tile], recipes: Sequence[Recipe]) -> list[_Levels]:
        with self._timed("prepare"):
            tiles = self._take(tiles)
            if not self._levels and recipes:
                self._levels = [_Levels(*each) for each in self._preparer.stretch(recipes)]
            elif not self._levels:
                slots = {tile.slot for tile in tiles}
                quantisers = {slot: quantiser(self._range(slot)) for slot in slots}
                self._levels = [self._quantise(tile, quantisers[tile.slot]) for tile in tiles]
        return self._levels

    def _quantise(self, tile: Tile, quantise: Converter) -> _Levels:
        plane, options = tile.plane, self._options
        if plane.holds_levels(options, self._known_range):
            return _Levels(tile, contiguous_rows(plane.pixels), None)
        height, width = plane.pixels.shape[:2]
        levels = np.empty((height, width), np.uint8)
        valid = np.empty((height, width), bool) if plane.may_leave_out(options) else None
        for start, stop in bands(0, height, width):
            grey, counted = grey_values(plane.rows(start, stop), options)
            if self._known_range == OWN_LEVELS and grey.dtype == np.uint8:
                levels[start:stop] = grey
            else:
                quantise(grey, levels[start:stop])
            if valid is not None:
                valid[start:stop] = counted
                levels[start:stop] *= valid[start:stop]
        return _Levels(tile, levels, None if valid is None or valid.all() else valid)

    def count(self, tiles: Sequence[Tile], recipes: Sequence[Recipe]) -> None:
        window = self._options.window
        for tile, levels, valid in self._levels_of(tiles, recipes):
            with self._timed("histogram"):
                if self._options.ignore:
                    known = self._matched[tile.slot]
                    self._matched[tile.slot] = probe.find_ignored(tile.plane, self._options, known)
                count_pairs(levels, valid, tile.top, tile.rows, window, self._histograms[tile.slot])

    def search(self) -> None:
        with self._timed("search"):
            queue, options = HostQueue(), self._options
            slots = _KEPT.slots = getattr(_KEPT, "slots", None) or Slots(queue, 1)
            self._solutions, self._traces = [], []
            for slot, histogram in enumerate(self._histograms):
                queue.put(histogram, slots.tallies)
                rest = np.concatenate([[0] * 4, self._sampled[slot], [self._matched[slot]]])
                queue.put(rest, slots.tallies + TALLY.size - rest.nbytes)
                known = OWN_LEVELS if self._preparer else self._range(slot)
                for launch in search.launches(queue, slots, 1, options, known):
                    launch()
                (found,) = search.unpack(slots.host_solutions[: SOLUTION.size], options.classes)
                self._solutions.append(found._replace(low=known[0], high=known[1]))
                self._traces.append(search.read_trace(queue, slots, 0, found, options))

    def draw(self, tiles: Sequence[Tile], recipes: Sequence[Recipe], drawing: Drawing) -> None:
        for index, held in enumerate(self._levels_of(tiles, recipes)):
            with self._timed("label"):
                tile = held.tile
                if self._options.sifts:
                    self._sift(index, recipes[tile.slot] if recipes else None, drawing)
                else:
                    self._draw(held, drawing, tile.outputs.mask[tile.row :])

    def _sift(self, index: int, recipe: Recipe | None, drawing: Drawing) -> None:
        """Hands the classes of this tile to the sieve, which draws them."""
        held, options = self._levels[index], self._options
        tile = held.tile
        classes = np.empty((tile.rows, held.levels.shape[1]), np.uint8)
        self._draw(held, Drawing.labels(options.classes), classes)
        depth = self._preparer.sheets[index].depth if options.min_edge else None
        marks = self._preparer.sheets[index].solids if recipe and recipe.has_solids else None
        self._sieve.take(tile, classes, depth, marks, self._solutions[tile.slot], recipe, drawing)

    def _draw(self, held: _Levels, drawing: Drawing, output: np.ndarray) -> None:
        (tile, levels, valid), solution = held, self._solutions[held.tile.slot]
        pairs = np.array([(cut.s, cut.t) for cut in solution.cuts], np.int64)
        source = levels, valid, tile.top, tile.rows, self._options.window
        draw_classes(*source, pairs, class_values(solution, drawing), drawing.packed, output)

    def finish(self) -> Findings:
        self._take(())
        return Findings(self._solutions, self._sieve.lost, self._timings)

    def details(self, slot: int) -> Details:
        return Details(self._solutions[slot], self._histograms[slot], self._traces[slot])

    def labeller(self) -> Any:
        from gpuseg.cpu.objects.labeller import CpuLabeller

        return CpuLabeller()

    def values_at(self, plane: Plane, options: Options, places: np.ndarray) -> np.ndarray:
        return probe.values_at(decoded(plane), options, places)

    def values_around(self, plane: Plane, options: Options, value: float) -> Pair:
        return probe.values_around(decoded(plane), options, value)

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
        self.description = description if compiled.loops else f"{description}; {compiled.MISSING}"

    def acquire(self) -> CpuWorkspace:
        return CpuWorkspace()

    def release(self, workspace: Any) -> None:
        pass
