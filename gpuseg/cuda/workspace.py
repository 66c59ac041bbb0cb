"""The stages of `gpuseg.backend.Workspace`, queued on one CUDA stream."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute import search
from gpuseg.compute.queue import Launch, LevelTile, aligned
from gpuseg.compute.slots import SOLUTION, TALLY, Slots
from gpuseg.cuda.device import Device
from gpuseg.cuda.objects import sieve
from gpuseg.cuda.objects.components import MOST_PIXELS
from gpuseg.cuda.pixels import decode, draw, histogram, levels
from gpuseg.cuda.pixels.window import CHUNK
from gpuseg.cuda.prepare.preparer import CudaPreparer
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane, Tile, threshold_range
from gpuseg.method.recipes import Recipe, Statistics, least_size, sure_slope
from gpuseg.method.results import STAGES, Details, Findings, Solution
from gpuseg.method.values import Pair

_BATCH_BYTES = 512 << 20


class CudaWorkspace:
    def __init__(self, device: Device, budget: int, strip_sieve: Any) -> None:
        self.budget, self._strip_sieve = budget, strip_sieve
        self.sleep_while_waiting = False  # Spinning answers sooner, but takes a core.
        self._device = device
        self._given: Sequence[Tile] | None = None
        self._slots: Any = None
        self._least_slots = 1
        self._request: tuple[Options, Pair | None, int] | None = None
        self._search: list[Launch] = []  # Kept, since most batches repeat the last one's request.
        self._preparer: Any = None
        self._events: list[Any] = []
        self._marks: list[str] = []
        with device:
            self._wake_up = cuda.Event(cuda.event_flags.BLOCKING_SYNC)
        self._launch = CudaQueue(device)
        self._stream, self._arena = self._launch.stream, self._launch.arena

    def __enter__(self) -> None:
        self._device.__enter__()

    def __exit__(self, *exception: Any) -> None:
        try:
            if exception[0] is not None:
                self._given = None
                # Nothing may still be copying into buffers that the caller is about to drop.
                with contextlib.suppress(cuda.Error):
                    self._arena.free()
        finally:
            self._device.__exit__(*exception)

    def expect_batches(self, slots: int) -> None:
        """Take memory in a few large pieces, since growing means waiting for the card."""
        self._least_slots, self._arena.least_block = slots, min(self.budget // 4, _BATCH_BYTES)

    def begin(self, options: Options, value_range: Pair | None, slots: int) -> None:
        if (request := (options, value_range, slots)) != self._request:
            self._request, self._search = request, []
        self._options, self._known_range, self._used = request
        if self._slots is None or self._slots.capacity < slots:
            capacity = max(self._least_slots, 1 << (slots - 1).bit_length())
            self._slots, self._least_slots = None, 1  # If that is too much, ask for less next.
            self._slots = Slots(self._launch, capacity)
        self._launch.clear(self._slots.tallies, slots * TALLY.size)
        for slot in range(slots):
            self._slots.host_refused[slot] = 0
        self._marks.clear()
        self._mark("")
        self._given = None
        if options.sifts:
            self._launch.clear(self._slots.lost, self._slots.host_lost[:slots].nbytes)
            self._on_host = self._strip_sieve(options, slots, self._store)
        if options.prepares:
            self._preparer = self._preparer or CudaPreparer(self._launch)
            self._preparer.begin(options, slots)

    def _take(self, tiles: Sequence[Tile]) -> None:
        """Bring these tiles to the card in place of the last, unless they are the very same."""
        if tiles is self._given:
            return
        if self._given is not None:
            self._mark("")  # Time spent waiting for the host to bring tiles belongs to no stage.
        self._launch.recycle()
        self._given, self._has_levels = tiles, False
        options, planes = self._options, [tile.plane for tile in tiles]
        if not all(plane.is_on_device for plane in planes):
            flags = [self._slots.host_refused_address + 4 * tile.slot for tile in tiles]
            planes, launches = decode.upload(self._launch, planes, flags)
            self._mark("upload")
            for launch in launches:
                launch()
                self._mark("prepare")
        self._tiles: list[LevelTile] = []
        converted = []
        for tile, plane in zip(tiles, planes, strict=True):
            pixels = plane.pixels
            height, width = pixels.shape[:2]
            place = width, height, tile.top, tile.rows, tile.slot
            if plane.holds_levels(options, self._known_range) and pixels.strides[1] == 1:
                self._tiles.append(LevelTile(pixels.pointer, 0, 0, pixels.strides[0], *place))
                continue
            pitch = aligned(width, CHUNK)
            valid = self._arena.take(pitch * height) if plane.may_leave_out(options) else 0
            self._tiles.append(LevelTile(self._arena.take(pitch * height), valid, 0, pitch, *place))
            converted.append((plane, self._tiles[-1]))
        self._sources: Any = None
        if converted:
            if options.prepares:
                converted = list(zip(planes, self._preparer.take(self._tiles), strict=True))
            self._sources = levels.Sources(
                self._launch, converted, options, self._slots, self._known_range
            )

    def find_range(self, tiles: Sequence[Tile]) -> None:
        self._take(tiles)
        self._sources.find_range()
        self._mark("prepare")

    def survey(self, tiles: Sequence[Tile]) -> None:
        self._take(tiles)
        self._sources.sample_levels()
        self._preparer.survey(self._sources)
        self._mark("prepare")

    def count_magnitudes(self, tiles: Sequence[Tile]) -> None:
        self._take(tiles)
        self._preparer.count_magnitudes(self._sources)
        self._mark("prepare")

    def limit_ranges(self, limits: Sequence[float]) -> None:
        self._preparer.limit_ranges(limits)

    def flatten(self, tiles: Sequence[Tile], recipes: Sequence[Recipe]) -> None:
        self._take(tiles)
        self._preparer.flatten(self._sources, recipes, tally=True)
        self._mark("prepare")

    def statistics(self) -> list[Statistics]:
        found = self._preparer.statistics()
        self._mark("")  # The time until the host came back for these belongs to no stage.
        return found

    def _levels_of(self, tiles: Sequence[Tile], recipes: Sequence[Recipe]) -> list[LevelTile]:
        self._take(tiles)
        if self._sources and not self._has_levels:
            if recipes:
                self._preparer.stretch(self._sources, recipes)
            else:
                self._sources.quantise()
            self._has_levels = True
            self._mark("prepare")
        return self._tiles

    def count(self, tiles: Sequence[Tile], recipes: Sequence[Recipe]) -> None:
        held, window = self._levels_of(tiles, recipes), self._options.window
        histogram.count(self._launch, held, window, self._slots.tallies)
        self._mark("histogram")

    def search(self) -> None:
        if not self._search:
            options, value_range = self._options, threshold_range(self._options, self._known_range)
            self._search = search.launches(
                self._launch, self._slots, self._used, options, value_range
            )
        for launch in self._search:
            launch()
        self._mark("search")

    def draw(self, tiles: Sequence[Tile], recipes: Sequence[Recipe], drawing: Drawing) -> None:
        held = self._levels_of(tiles, recipes)
        self._downloads: list[tuple[np.ndarray, int]] = []
        if self._options.sifts:
            self._sift(tiles, recipes, drawing)
        else:
            self._draw(held, drawing, [self._room(tile.outputs.mask, tile) for tile in tiles])
        self._mark("label")
        if self._downloads:
            for output, pointer in self._downloads:
                cuda.memcpy_dtoh_async(output, pointer, self._stream)
            self._downloads = []
            self._mark("download")

    def _room(self, output: Any, tile: Tile) -> int:
        """Where on the card a tile's rows of this output go; 0 if it is not wanted."""
        if not isinstance(output, np.ndarray):
            return 0 if output is None else output.pointer + tile.row * output.strides[0]
        rows = output[tile.row : tile.row + tile.rows]
        self._downloads.append((rows, pointer := self._arena.take(rows.nbytes)))
        return pointer

    def _draw(
        self, held: Sequence[LevelTile], drawing: Drawing, pointers: Sequence[int]
    ) -> list[LevelTile]:
        pairs = zip(held, pointers, strict=True)
        tiles = [LevelTile(tile.levels, tile.valid, pointer, *tile[3:]) for tile, pointer in pairs]
        draw.draw(self._launch, tiles, self._options, self._slots.solutions, drawing)
        return tiles

    def _sift(self, tiles: Sequence[Tile], recipes: Sequence[Recipe], drawing: Drawing) -> None:
        options, whole = self._options, []
        rooms = [self._arena.take(held.width * held.rows) for held in self._tiles]
        drawn = self._draw(self._tiles, Drawing.labels(options.classes), rooms)
        for index, (tile, held) in enumerate(zip(tiles, drawn, strict=True)):
            recipe = recipes[tile.slot] if recipes else None
            limits = least_size(recipe, options, tile.plane.area), sure_slope(recipe)
            depth = self._preparer.sheets[index].depth if options.min_edge else 0
            solids = self._preparer.sheets[index].solids if recipe else 0
            if tile.rows == tile.outputs.mask.shape[0] and tile.plane.area <= MOST_PIXELS:
                outputs = [self._room(output, tile) for output in tile.outputs[:2]]
                whole.append(sieve.Sifted(held, depth, solids, *limits, *outputs))
                continue
            classes = self._launch.fetch(held.labels, np.empty((held.rows, held.width), "u1"))
            depths = marks = None
            if depth:
                padded = self._launch.fetch(depth, np.empty((held.height, held.pitch), "u2"))
                depths = padded[:, : held.width]
            if solids:
                marks = self._launch.fetch(solids, np.empty((held.height, held.width), "u1"))
            found = self._solutions()[tile.slot]
            self._on_host.take(tile, classes, depths, marks, found, recipe, drawing)
        if whole:
            sieve.sift(self._launch, whole, self._slots, options, drawing)

    def _store(self, output: Any, rows: np.ndarray) -> None:
        if isinstance(output, np.ndarray):
            output[:] = rows
        else:
            self._launch.put(rows, output.pointer)
            self._launch.wait()

    def wait(self) -> None:
        if self.sleep_while_waiting:
            self._wake_up.record(self._stream)
            self._wake_up.synchronize()
        self._launch.wait()

    def _solutions(self) -> list[Solution]:
        self.wait()
        answers = self._slots.host_solutions[: self._used * SOLUTION.size]
        return search.unpack(answers, self._options.classes)

    def finish(self) -> Findings:
        self._given, lost = None, None
        if self._options.sifts:
            lost = self._slots.host_lost[: self._used]
            cuda.memcpy_dtoh_async(lost, self._slots.lost, self._stream)
        solutions = self._solutions()
        timings = dict.fromkeys(STAGES, 0.0)
        for index, stage in enumerate(self._marks):
            if stage:
                timings[stage] += self._events[index].time_since(self._events[index - 1])
        lost = None if lost is None else lost + self._on_host.lost
        refused = [slot for slot in range(self._used) if self._slots.host_refused[slot]]
        return Findings(solutions, lost, timings, refused)

    def details(self, slot: int) -> Details:
        counts = self._launch.fetch(
            self._slots.tallies + slot * TALLY.size, np.empty((256, 256), "i8")
        )
        found = self._solutions()[slot]
        trace = search.read_trace(self._launch, self._slots, slot, found, self._options)
        return Details(found, counts, trace)

    def labeller(self) -> Any:
        from gpuseg.cuda.objects.labeller import CudaLabeller

        return CudaLabeller(self._launch, self.budget)

    def values_at(self, plane: Plane, options: Options, places: np.ndarray) -> np.ndarray:
        return levels.values_at(self._launch, self._alone(plane), options, places)

    def values_around(self, plane: Plane, options: Options, value: float) -> Pair:
        return levels.values_around(self._launch, self._alone(plane), options, value)

    def _alone(self, plane: Plane) -> Plane:
        """The plane on the card, in place of all else."""
        self._launch.recycle()
        (plane,), launches = decode.upload(
            self._launch, [plane], [self._slots.host_refused_address]
        )
        for launch in launches:
            launch()
        return plane

    def trim(self, kept_bytes: int) -> None:
        """Give a large image's scratch memory back to the card."""
        if self._arena.taken > kept_bytes:
            with self:
                self._arena.free()

    def _mark(self, stage: str) -> None:
        """The time since the last mark belongs to `stage`."""
        if (index := len(self._marks)) == len(self._events):
            self._events.append(cuda.Event())
        self._events[index].record(self._stream)
        self._marks.append(stage)
