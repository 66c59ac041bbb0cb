"""The stages of `gpuseg.backend.Workspace`, queued on one CUDA stream."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.cuda.buffers import Arena, aligned
from gpuseg.cuda.device import Device
from gpuseg.cuda.objects.sieve import Sieve
from gpuseg.cuda.pixels import decode, draw, histogram, levels
from gpuseg.cuda.pixels.histogram import TALLY_BYTES
from gpuseg.cuda.pixels.window import CHUNK, LevelTile
from gpuseg.cuda.prepare.preparer import CudaPreparer
from gpuseg.cuda.search import heuristic, solution
from gpuseg.cuda.slots import SOLUTION_BYTES, Slots
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Tile, threshold_range
from gpuseg.method.recipes import Recipe, Statistics
from gpuseg.method.results import STAGES, Solution, Trace
from gpuseg.method.values import Pair


class CudaWorkspace:
    def __init__(self, device: Device, budget: int) -> None:
        self.budget = budget
        self.sleep_while_waiting = False  # Spinning answers sooner, but takes a core.
        self._device = device
        self._slots: Any = None
        self._preparer: Any = None
        self._events: list[Any] = []
        self._marks: list[str] = []
        with device:
            self._stream = cuda.Stream()
            self._wake_up = cuda.Event(cuda.event_flags.BLOCKING_SYNC)
        self._arena = Arena(self._stream)

    def __enter__(self) -> None:
        self._device.__enter__()

    def __exit__(self, *exception: Any) -> None:
        try:
            if exception[0] is not None:
                # Nothing may still be copying into buffers that the caller is about to drop.
                with contextlib.suppress(cuda.Error):
                    self._arena.free()
        finally:
            self._device.__exit__(*exception)

    def begin(self, options: Options, value_range: Pair | None, slots: int) -> None:
        self._options, self._known_range, self._used = options, value_range, slots
        if self._slots is None or self._slots.capacity < slots:
            self._slots = None
            self._slots = Slots(1 << (slots - 1).bit_length())
        cuda.memset_d32_async(self._slots.tallies, 0, slots * TALLY_BYTES // 4, self._stream)
        self._marks.clear()
        if options.prepares:
            self._preparer = self._preparer or CudaPreparer(self._device, self._stream, self._arena)
            self._preparer.begin(options, slots)

    def upload(self, tiles: Sequence[Tile]) -> None:
        self._arena.reset()
        self._tiles: list[LevelTile] = []
        self._sources: levels.Sources | None = None
        # Time spent waiting for the host to bring the tiles belongs to no stage.
        self._mark("")
        options, described, area = self._options, [], 0
        if options.prepares:
            self._preparer.sheets = []
        planes = [tile.plane for tile in tiles]
        if not all(plane.is_on_device for plane in planes):
            planes, launches = decode.upload(self._device, self._stream, self._arena, planes)
            self._mark("upload")
            for launch in launches:
                launch()
                self._mark("prepare")
        for tile, plane in zip(tiles, planes, strict=True):
            pixels = plane.pixels
            height, width = pixels.shape[:2]
            place = width, height, tile.top, tile.rows, tile.slot
            if plane.holds_levels(options, self._known_range) and pixels.strides[1] == 1:
                self._tiles.append(LevelTile(pixels.pointer, 0, 0, pixels.strides[0], *place))
                continue
            pitch = aligned(width, CHUNK)
            valid = self._arena.take(pitch * height) if plane.may_leave_out(options) else 0
            target = LevelTile(self._arena.take(pitch * height), valid, 0, pitch, *place)
            self._tiles.append(target)
            if options.prepares:
                target = target._replace(levels=self._preparer.add_sheet(target))
            described.append(levels.describe(plane, target, options))
            area = max(area, max(width, 32) * max(height, 8))
        if described:
            dtype = tiles[0].plane.pixels.dtype
            self._sources = levels.Sources(self._device, self._stream, dtype, described, area)

    def measure(self) -> None:
        if self._sources:
            self._sources.measure(self._slots.tallies)
            self._mark("prepare")

    def quantise(self) -> None:
        if self._sources:
            self._sources.quantise(
                self._slots.tallies, self._known_range or solution.MEASURED_RANGE
            )
            self._mark("prepare")

    def refine(self) -> None:
        assert self._sources
        known_range, statistics = (
            self._known_range or solution.MEASURED_RANGE,
            self._preparer.statistics_pointer,
        )
        self._sources.refine(self._slots.tallies, known_range, statistics, self._options.dark)
        self._mark("prepare")

    def survey(self) -> None:
        self._preparer.survey()
        self._mark("prepare")

    def statistics(self) -> list[Statistics]:
        return self._preparer.statistics()

    def level(self, recipes: Sequence[Recipe], tally: bool) -> None:
        self._preparer.level(recipes, tally)
        self._mark("prepare")

    def stretch(self, recipes: Sequence[Recipe]) -> None:
        self._preparer.stretch(recipes)
        self._mark("prepare")

    def count(self) -> None:
        window, tallies = self._options.window, self._slots.tallies
        histogram.count(self._device, self._stream, self._tiles, window, tallies)
        self._mark("histogram")

    def search(self) -> None:
        value_range = threshold_range(self._options, self._known_range)
        heuristic.search(
            self._device, self._stream, self._slots, self._used, self._options, value_range
        )
        self._mark("search")

    def label(self, drawing: Drawing, outputs: Sequence[Any]) -> None:
        pointers = self._room_for(outputs)
        self._draw(drawing, pointers)
        self._deliver(outputs, pointers)

    def label_and_sift(
        self, drawing: Drawing, outputs: Sequence[Any], least_sizes: Sequence[int]
    ) -> None:
        options, pointers = self._options, self._room_for(outputs)
        classes = [self._arena.take(tile.width * tile.height) for tile in self._tiles]
        tiles = self._draw(Drawing.labels(options.classes), classes)
        depths = [sheet.depth for sheet in self._preparer.sheets] if options.min_edge else []
        self._sieve = Sieve(self._device, self._stream, self._arena, tiles, options)
        self._sieve.sift(depths, least_sizes, self._slots.solutions, drawing, pointers)
        self._deliver(outputs, pointers)

    def _room_for(self, outputs: Sequence[Any]) -> list[int]:
        take = self._arena.take
        return [
            take(each.nbytes) if isinstance(each, np.ndarray) else each.pointer for each in outputs
        ]

    def _draw(self, drawing: Drawing, pointers: Sequence[int]) -> list[LevelTile]:
        pairs = zip(self._tiles, pointers, strict=True)
        tiles = [LevelTile(tile.levels, tile.valid, pointer, *tile[3:]) for tile, pointer in pairs]
        draw.draw(self._device, self._stream, tiles, self._options, self._slots.solutions, drawing)
        return tiles

    def _deliver(self, outputs: Sequence[Any], pointers: Sequence[int]) -> None:
        self._mark("label")
        if isinstance(outputs[0], np.ndarray):
            for output, pointer in zip(outputs, pointers, strict=True):
                cuda.memcpy_dtoh_async(output, pointer, self._stream)
            self._mark("download")

    def lost(self) -> np.ndarray:
        return self._sieve.lost(self._used)

    def depths(self, index: int) -> np.ndarray:
        tile, _, pointer = self._preparer.sheets[index]
        depths = np.empty((tile.height, tile.pitch), np.uint16)
        cuda.memcpy_dtoh_async(depths, pointer, self._stream)
        self._stream.synchronize()
        return depths[:, : tile.width]

    def store(self, rows: np.ndarray, output: Any) -> None:
        if isinstance(output, np.ndarray):
            output[:] = rows
        else:
            cuda.memcpy_htod_async(output.pointer, rows, self._stream)

    def solutions(self) -> list[Solution]:
        if self.sleep_while_waiting:
            self._wake_up.record(self._stream)
            self._wake_up.synchronize()
        else:
            self._stream.synchronize()
        answers = self._slots.host_solutions[: self._used * SOLUTION_BYTES]
        return solution.unpack(answers, self._options.classes)

    def finish(self) -> tuple[list[Solution], dict[str, float]]:
        solutions = self.solutions()
        timings = dict.fromkeys(STAGES, 0.0)
        for index, stage in enumerate(self._marks):
            if stage:
                timings[stage] += self._events[index].time_since(self._events[index - 1])
        return solutions, timings

    def histogram(self, slot: int) -> np.ndarray:
        counts = np.empty((256, 256), np.int64)
        cuda.memcpy_dtoh(counts, self._slots.tallies + slot * TALLY_BYTES)
        return counts

    def trace(self, slot: int) -> Trace | None:
        return heuristic.read_trace(self._slots, slot, self._options)

    def trim(self, kept_bytes: int) -> None:
        """Give a large image's scratch memory back to the card."""
        if self._arena.taken > kept_bytes:
            with self:
                self._arena.free()

    def _mark(self, stage: str) -> None:
        """The time since the last mark belongs to `stage`."""
        if len(self._marks) == len(self._events):
            self._events.append(cuda.Event())
        self._events[len(self._marks)].record(self._stream)
        self._marks.append(stage)
