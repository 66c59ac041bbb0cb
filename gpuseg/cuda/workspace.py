"""The card's part of a `Workspace`, whose stages are queued on one CUDA stream."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute.queue import LevelStrip
from gpuseg.compute.workspace import Workspace
from gpuseg.cuda.objects import removal
from gpuseg.cuda.pixels import decode, draw, histogram
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.planes import Drawing, Plane, Strip
from gpuseg.method.preparation import Parameters, least_size, sure_slope
from gpuseg.method.results import STAGES

_BATCH_BYTES = 512 << 20


class CudaWorkspace(Workspace):
    queue: CudaQueue
    kept_bytes = 1 << 30

    def __init__(self, queue: CudaQueue, budget: int) -> None:
        super().__init__(queue, budget)
        self.sleep_while_waiting = False  # Spinning answers sooner, but takes a core.
        self._device, self._stream = queue.device, queue.stream
        self._events: list[Any] = []
        self._marks: list[str] = []
        with queue.device:
            self._wake_up = cuda.Event(cuda.event_flags.BLOCKING_SYNC)

    def __enter__(self) -> None:
        self._device.__enter__()

    def __exit__(self, *exception: Any) -> None:
        try:
            if exception[0] is not None:
                # Nothing may still be copying into buffers that the caller is about to drop.
                with contextlib.suppress(cuda.Error):
                    self._arena.free()
                self._drop_strips()
        finally:
            self._device.__exit__(*exception)

    def expect_batches(self, slots: int) -> None:
        """Take memory in a few large pieces, since growing means waiting for the card."""
        self._least_slots, self._arena.least_block = slots, min(self.budget // 4, _BATCH_BYTES)

    def draw(
        self, strips: Sequence[Strip], by_slot: Sequence[Parameters], drawing: Drawing | None
    ) -> None:
        self._downloads: list[tuple[int, np.ndarray]] = []
        super().draw(strips, by_slot, drawing)
        if self._downloads:
            for pointer, output in self._downloads:
                self.queue.download(pointer, output)
            self._downloads = []
            self._mark("download")

    def wait(self) -> None:
        if self.sleep_while_waiting:
            self._wake_up.record(self._stream)
            self._wake_up.synchronize()
        self.queue.wait()

    def labeller(self) -> Any:
        from gpuseg.cuda.objects.labeller import CudaLabeller

        return CudaLabeller(self.queue, self.budget)

    def _bring(self, planes: list[Plane], slots: Sequence[int]) -> list[Plane]:
        if all(plane.is_on_device for plane in planes):
            return planes
        flags = [self._slots.host_refused_address + 4 * slot for slot in slots]
        planes, launches = decode.upload(self.queue, planes, flags)
        self._mark("upload")
        for launch in launches:
            launch()
            self._mark("prepare")
        return planes

    def _drop_full_masks(self) -> None:
        """Do nothing, since finding the full masks would mean waiting for the card."""

    def _count(self, strips: Sequence[LevelStrip]) -> None:
        histogram.count(self.queue, strips, self._options.window, self._slots.histograms)

    def _room(self, output: Any, strip: Strip) -> int:
        if not isinstance(output, np.ndarray):
            return 0 if output is None else output.pointer + strip.row * output.strides[0]
        rows = output[strip.row : strip.row + strip.rows]
        self._downloads.append((pointer := self._arena.take(rows.nbytes), rows))
        return pointer

    def _draw(self, strips: Sequence[LevelStrip], drawing: Drawing) -> None:
        draw.draw(self.queue, strips, self._options, self._slots.solutions, drawing)

    def _remove_objects(
        self,
        strips: Sequence[Strip],
        drawn: Sequence[LevelStrip],
        by_slot: Sequence[Parameters],
        drawing: Drawing,
    ) -> None:
        options, whole = self._options, []
        for index, (strip, held) in enumerate(zip(strips, drawn, strict=True)):
            parameters = by_slot[strip.slot] if by_slot else None
            limits = least_size(parameters, options, held.width * held.rows), sure_slope(parameters)
            contrast = self._preparer.strips[index].contrast if options.min_edge else 0
            solids = self._preparer.strips[index].solids if parameters else 0
            outputs = [self._room(output, strip) for output in strip.outputs[:2]]
            whole.append(removal.Cleaned(held, contrast, solids, *limits, *outputs))
        removal.remove_objects(self.queue, whole, self._slots, options, drawing)

    def _start_clock(self) -> None:
        self._marks.clear()
        self._mark("")

    def _mark(self, stage: str) -> None:
        if (index := len(self._marks)) == len(self._events):
            self._events.append(cuda.Event())
        self._events[index].record(self._stream)
        self._marks.append(stage)

    def _timings(self) -> dict[str, float]:
        timings = dict.fromkeys(STAGES, 0.0)
        for index, stage in enumerate(self._marks):
            if stage:
                timings[stage] += self._events[index].time_since(self._events[index - 1])
        return timings
