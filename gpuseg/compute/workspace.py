"""The stages of a job, on either device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuseg.compute import levels, search
from gpuseg.compute.queue import Launch, LevelStrip, Queue, aligned
from gpuseg.compute.slots import HISTOGRAM, SOLUTION, Slots
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane, Strip, threshold_range
from gpuseg.method.preparation import Parameters, Statistics
from gpuseg.method.results import Details, Solution
from gpuseg.method.values import Pair

if TYPE_CHECKING:
    from gpuseg.compute.labeller import Labeller
    from gpuseg.compute.sums import Known, Sums


class Workspace(ABC):
    """One queue of stages with its own buffers, used by one thread at a time inside `with`.

    Each stage takes strips of one dtype, and first makes whatever it needs of them. That is kept
    for as long as the stages get the very same sequence. A stage may only be queued when its call
    returns, so inputs and outputs must stay untouched until `finish`.

    Each device adds the abstract methods at the end, where their algorithms differ.
    """

    kept_bytes: int  # Of scratch memory, between jobs.

    def __init__(self, queue: Queue, budget: int) -> None:
        self.budget = budget  # Bytes for the strips of one call and all that is made from them.
        self.queue, self._arena = queue, queue.arena
        self._given: Sequence[Strip] | None = None
        self._planes: list[Plane] = []  # As kernels read them. They keep their memory alive.
        self._slots: Any = None
        self._least_slots = 1
        self._request: tuple[Options, Pair | None, int] | None = None
        self._search: list[Launch] = []  # Kept, since most batches repeat the last one's request.
        self._preparer: Any = None

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: Any) -> None:
        if exception[0] is not None:
            self._drop_strips()

    def begin(self, options: Options, value_range: Pair | None, slots: int) -> None:
        """Clear `slots` slots. Without a `value_range`, each one's must be found."""
        if (request := (options, value_range, slots)) != self._request:
            self._request, self._search = request, []
        self._options, self._known_range, self._used = request
        if self._slots is None or self._slots.capacity < slots:
            capacity = max(self._least_slots, 1 << (slots - 1).bit_length())
            self._slots, self._least_slots = None, 1  # If that is too much, ask for less next.
            self._slots = Slots(self.queue, capacity)
        self.queue.clear(self._slots.histograms, slots * HISTOGRAM.size)
        for slot in range(slots):
            self._slots.host_refused[slot] = 0
        self._start_clock()
        self._given = None
        if options.cleans_up:
            self.queue.clear(self._slots.lost, self._slots.host_lost[:slots].nbytes)
        if options.prepares:
            from gpuseg.compute.preparer import Preparer  # A plain run starts sooner.

            self._preparer = self._preparer or Preparer(self.queue)
            self._preparer.begin(options, slots, self._slots.capacity)

    def resume(self, known: "Known") -> None:
        """Give the first slot what earlier jobs have found of the same image."""
        slots, put = self._slots, self.queue.put
        if known.extremes:
            lowest = slots.histograms + HISTOGRAM.offsets["lowest"]
            put(np.frombuffer(known.extremes, np.uint8), lowest)
        if known.solution:
            slots.host_solutions[: SOLUTION.size] = known.solution
            put(np.frombuffer(known.solution, np.uint8), slots.solutions)

    def upload(self, sums: "Sums") -> None:
        """Replace the first slot's histogram."""
        self.queue.put(sums.histogram, self._slots.histograms)

    def download(self, sums: "Sums") -> None:
        """Queue a copy of the first slot's histogram and statistics."""
        end = self._slots.histograms + HISTOGRAM.size
        self.queue.download(end - sums.histogram.nbytes, sums.histogram)
        if self._options.prepares:
            self.queue.download(self._preparer.statistics, sums.statistics)

    def find_range(self, strips: Sequence[Strip], by_slot: Sequence[Parameters] = ()) -> None:
        """Widen each slot's range to take in these strips' values."""
        self._take(strips)
        self._sources.find_range()
        self._mark("prepare")

    def gather_statistics(
        self, strips: Sequence[Strip], by_slot: Sequence[Parameters] = ()
    ) -> None:
        """Add the fine levels into the slots' statistics, and count a sample of the levels."""
        self._refine(strips)
        self._sources.sample_levels()
        self._preparer.gather_statistics()
        self._mark("prepare")

    def flatten(self, strips: Sequence[Strip], by_slot: Sequence[Parameters]) -> None:
        """Find the contrasts by each slot's parameters, and add them into the slots' statistics."""
        self._enlarge(strips)
        self._preparer.flatten(by_slot, counts=True)
        self._mark("prepare")

    def statistics(self) -> list[Statistics]:
        """Wait for the queue, and return each slot's statistics."""
        found = self._preparer.read_statistics()
        self._mark("")  # The time until the host came back for these belongs to no stage.
        return found

    def count(self, strips: Sequence[Strip], by_slot: Sequence[Parameters]) -> None:
        """Add the levels into the slots' histograms. Only preparation needs `by_slot`."""
        self._count(self._levels_of(strips, by_slot))
        self._mark("histogram")

    def search(self) -> None:
        """Settle every slot's thresholds."""
        if not self._search:
            options, value_range = self._options, threshold_range(self._options, self._known_range)
            self._search = search.launches(
                self.queue, self._slots, self._used, options, value_range
            )
        for launch in self._search:
            launch()
        self._mark("search")

    def draw(
        self, strips: Sequence[Strip], by_slot: Sequence[Parameters], drawing: Drawing | None
    ) -> None:
        """Write the outputs, after any clean-up, which needs whole planes.

        Without a `drawing`, write what the host needs to clean up a strip itself.
        """
        held, classes = self._levels_of(strips, by_slot), Drawing.labels(self._options.classes)
        if self._scale > 1:
            strips = [strip.enlarged(self._scale) for strip in strips]
        if drawing and self._options.cleans_up:
            drawn = [each._replace(labels=self._room_for_classes(each)) for each in held]
            self._draw(drawn, classes)
            self._remove_objects(strips, drawn, by_slot, drawing)
        else:
            drawn = [
                LevelStrip(
                    each.levels, each.valid, self._room(strip.outputs.mask, strip), *each[3:]
                )
                for each, strip in zip(held, strips, strict=True)
            ]
            self._draw(drawn, drawing or classes)
        for index, strip in () if drawing else enumerate(strips):
            for output, found in zip(strip.outputs[3:], self._for_clean_up(index), strict=True):
                if output is not None:
                    output[:] = found
        self._mark("label")

    def finish(self) -> tuple[dict[str, float], list[int]]:
        """Wait for all that is queued. Return the stages' times, and the slots not decoded."""
        if self._options.cleans_up:
            self.queue.download(self._slots.lost, self._slots.host_lost[: self._used])
        self.wait()
        self._drop_strips()
        refused = self._slots.host_refused
        return self._timings(), [slot for slot in range(self._used) if refused[slot]]

    def solutions(self) -> list[Solution]:
        """Return each slot's solution, after `finish`."""
        answers = self._slots.host_solutions[: self._used * SOLUTION.size]
        return search.unpack(answers, self._options.classes)

    def packed_solutions(self) -> list[bytes]:
        """Return each slot's solution as `search.unpack` and `resume` take it."""
        answers, size = self._slots.host_solutions, SOLUTION.size
        return [answers[at : at + size].tobytes() for at in range(0, self._used * size, size)]

    def lost(self) -> list[np.ndarray]:
        """Return for each slot what clean-up took from each class, or [] if there was none."""
        return [*self._slots.host_lost[: self._used].copy()] if self._options.cleans_up else []

    def details(self, slot: int) -> Details:
        """Return a slot's histogram and the course of its search, after `finish`."""
        queue, found = self.queue, self.solutions()[slot]
        counts = queue.fetch(
            self._slots.histograms + slot * HISTOGRAM.size, np.empty((256, 256), "i8")
        )
        trace = search.read_trace(queue, self._slots, slot, found, self._options)
        return Details(found, counts, trace)

    def values_at(self, plane: Plane, options: Options, places: np.ndarray) -> np.ndarray:
        """Return greys at int32 `[..., (row, column)]`, NaN if left out. Call it between jobs."""
        return levels.values_at(self.queue, self._alone(plane), options, places)

    def values_around(self, plane: Plane, options: Options, value: float) -> Pair:
        """Return the nearest counted values below `value` and at or above it, or infinities.

        Call it only between jobs.
        """
        return levels.values_around(self.queue, self._alone(plane), options, value)

    def wait(self) -> None:
        self.queue.wait()

    def store(self, output: Any, rows: np.ndarray) -> None:
        """Copy rows from the host into an array on the device. Call it between jobs."""
        with self:
            self.queue.put(rows, output.pointer)
            self.queue.wait()

    def trim(self) -> None:
        """Free the scratch memory if a large image has grown it beyond `kept_bytes`."""
        if self._arena.most_taken > self.kept_bytes:
            with self:
                self._arena.free()

    def _drop_strips(self) -> None:
        self._given, self._planes = None, []

    def _take(self, strips: Sequence[Strip]) -> None:
        """Bring these strips to the device in place of the last, unless they are the very same."""
        if strips is self._given:
            return
        if self._given is not None:
            self._mark("")  # Time spent waiting for the host to bring strips belongs to no stage.
        self.queue.recycle()
        self._given, self._is_refined, self._has_levels, self._scale = strips, False, False, 1
        options, take = self._options, self._arena.take
        self._planes = self._bring(
            [strip.plane for strip in strips], [strip.slot for strip in strips]
        )
        self._strips: list[LevelStrip] = []
        converted = []
        for strip, plane in zip(strips, self._planes, strict=True):
            pixels = plane.pixels
            height, width = pixels.shape[:2]
            place = width, height, strip.top, strip.rows, strip.slot
            if plane.holds_levels(options, self._known_range) and pixels.strides[1] == 1:
                self._strips.append(LevelStrip(pixels.pointer, 0, 0, pixels.strides[0], *place))
                continue
            pitch = aligned(width, self.queue.row_alignment)
            valid = take(pitch * height) if plane.may_leave_out(options) else 0
            room = take(pitch * height * (2 if options.prepares else 1))
            self._strips.append(LevelStrip(room, valid, 0, pitch, *place))
            converted.append((plane, self._strips[-1]))
        self._sources: Any = None
        if converted:
            if options.prepares:
                converted = list(zip(self._planes, self._preparer.take(self._strips), strict=True))
            self._sources = levels.Sources(
                self.queue, converted, options, self._slots, self._known_range
            )

    def _refine(self, strips: Sequence[Strip]) -> None:
        self._take(strips)
        if not self._is_refined:
            self._sources.refine(self._preparer.statistics, self._options.dark)
            self._drop_full_masks()
            self._preparer.accept(self._strips)
            self._is_refined = True

    def _enlarge(self, strips: Sequence[Strip]) -> None:
        """Make the fine levels at the mask's size. Only the first statistics need the input's."""
        self._refine(strips)
        if self._scale != self._options.factor:
            self._scale = self._options.factor
            self._strips = self._preparer.enlarge(self._scale)

    def _levels_of(
        self, strips: Sequence[Strip], by_slot: Sequence[Parameters]
    ) -> list[LevelStrip]:
        self._take(strips)
        if self._sources and not self._has_levels:
            if by_slot:
                self._enlarge(strips)
                self._preparer.stretch(by_slot)
            else:
                self._sources.quantise()
                self._drop_full_masks()
            self._has_levels = True
            self._mark("prepare")
        return self._strips

    def _room_for_classes(self, strip: LevelStrip) -> int:
        if self._options.prepares:  # The levels took only half the room of the fine ones.
            return strip.levels + strip.pitch * strip.height
        return self._arena.take(strip.width * strip.rows)

    def _for_clean_up(self, index: int) -> tuple[Any, Any]:
        """Wait, and return a strip's contrasts and marks of solids, each None if not needed."""
        read, held, contrasts, marks = self.queue.read, self._strips[index], None, None
        if self._options.min_edge:
            padded = read(self._preparer.strips[index].contrast, (held.height, held.pitch), "u2")
            contrasts = padded[:, : held.width]
        if self._options.prepares and (solids := self._preparer.strips[index].solids):
            marks = read(solids, (held.height, held.width), "u1")
        return contrasts, marks

    def _alone(self, plane: Plane) -> Plane:
        """Bring one plane to the device in place of all that was there, and return it."""
        self._slots = self._slots or Slots(self.queue, 1)  # A decoder needs one for its verdict.
        self.queue.recycle()
        return self._bring([plane], [0])[0]

    @abstractmethod
    def labeller(self) -> "Labeller":
        """Return a labeller, to be used between this workspace's jobs."""

    @abstractmethod
    def _bring(self, planes: list[Plane], slots: Sequence[int]) -> list[Plane]:
        """Return the planes decoded, with arrays that kernels can read."""

    @abstractmethod
    def _drop_full_masks(self) -> None:
        """Take `valid` from the strips in which every pixel counts, if that is cheap to know."""

    @abstractmethod
    def _count(self, strips: Sequence[LevelStrip]) -> None:
        """Add the strips' levels and window means into the slots' histograms."""

    @abstractmethod
    def _room(self, output: Any, strip: Strip) -> int:
        """Return where kernels are to write a strip's rows of this output."""

    @abstractmethod
    def _draw(self, strips: Sequence[LevelStrip], drawing: Drawing) -> None:
        """Draw each pixel's class into the strips' `labels`."""

    @abstractmethod
    def _remove_objects(
        self,
        strips: Sequence[Strip],
        drawn: Sequence[LevelStrip],
        by_slot: Sequence[Parameters],
        drawing: Drawing,
    ) -> None:
        """Clean up the classes that lie in the `labels` of `drawn`, and write the outputs."""

    @abstractmethod
    def _start_clock(self) -> None:
        """Start timing afresh, forgetting all earlier marks."""

    @abstractmethod
    def _mark(self, stage: str) -> None:
        """Give the time since the last mark to `stage`, or to none if that is empty."""

    @abstractmethod
    def _timings(self) -> dict[str, float]:
        """Return each stage's milliseconds, once the queue is done."""
