"""The host's part of a `Workspace`, whose stages are done at once."""

import time
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from gpuseg.compute.queue import LevelStrip
from gpuseg.compute.slots import HISTOGRAM
from gpuseg.compute.workspace import Workspace
from gpuseg.cpu.pixels.decode import decoded
from gpuseg.cpu.pixels.draw import class_values
from gpuseg.cpu.queue import HostQueue, addressed, view
from gpuseg.method.planes import Drawing, Outputs, Plane, Strip
from gpuseg.method.preparation import Parameters
from gpuseg.method.results import FILLED, STAGES
from gpuseg.system.compiled import loops
from gpuseg.system.limits import LIMITS


class CpuWorkspace(Workspace):
    kept_bytes = 192 << 20  # Enough to prepare a page of 20 million pixels.

    def __init__(self, queue: HostQueue | None = None) -> None:
        super().__init__(queue or HostQueue(), LIMITS.host_job_bytes)
        self._start_clock()

    def labeller(self) -> Any:
        from gpuseg.cpu.objects.labeller import CpuLabeller

        return CpuLabeller()

    def levels(self) -> np.ndarray:
        """Return a copy of the levels of the last job's first strip."""
        return self._window(self._strips[0])[0].copy()

    def _bring(self, planes: list[Plane], slots: Sequence[int]) -> list[Plane]:
        self._mark("")
        planes = [
            p.holding(
                addressed(self._along_rows(p.pixels)), None if p.roi is None else addressed(p.roi)
            )
            for p in map(decoded, planes)
        ]
        self._mark("prepare")
        return planes

    def _along_rows(self, pixels: np.ndarray) -> np.ndarray:
        """Return bytes that are stored by columns as a copy in rows, and others as they are."""
        by_columns = pixels.ndim == 2 and abs(pixels.strides[0]) == 1 and min(pixels.shape) >= 64
        if not by_columns or pixels.dtype.char != "B":
            return pixels
        copy, down = view(self._arena.take(pixels.size), pixels.shape, "u1"), pixels.strides[0]
        loops.transpose(pixels[::down].T, copy[::down])
        return copy

    def _drop_full_masks(self) -> None:
        for index, strip in enumerate(self._strips):
            if strip.valid and view(strip.valid, (strip.height * strip.pitch,), "b1").all():
                self._strips[index] = strip._replace(valid=0)

    def _count(self, strips: Sequence[LevelStrip]) -> None:
        for strip in strips:
            histogram = view(self._slots.histograms + strip.slot * HISTOGRAM.size, (256, 256), "i8")
            loops.count_pairs(*self._window(strip), histogram)

    def _room(self, output: Any, strip: Strip) -> int:
        return output.ctypes.data + strip.row * output.strides[0]

    def _draw(self, strips: Sequence[LevelStrip], drawing: Drawing) -> None:
        solutions = self.solutions()
        for strip in strips:
            found = solutions[strip.slot]
            pairs = np.array([(cut.s, cut.t) for cut in found.cuts], np.int64)
            output = view(strip.labels, drawing.shape(strip.rows, strip.width), "u1")
            values = class_values(found, drawing)
            loops.draw_classes(*self._window(strip), pairs, values, drawing.packed, output)

    def _remove_objects(
        self,
        strips: Sequence[Strip],
        drawn: Sequence[LevelStrip],
        by_slot: Sequence[Parameters],
        drawing: Drawing,
    ) -> None:
        from gpuseg.cpu.objects.removal import ObjectRemover  # A plain run starts sooner.

        solutions, lost = self.solutions(), view(self._slots.lost, (self._used, FILLED + 1), "i8")
        for index, (strip, held) in enumerate(zip(strips, drawn, strict=True)):
            classes = view(held.labels, (held.rows, held.width), "u1")
            remover = ObjectRemover(self._options, strip.outputs, np.copyto)
            remover.add(strip, Outputs(classes, None, None, *self._for_clean_up(index)))
            parameters = by_slot[strip.slot] if by_slot else None
            lost[strip.slot] += remover.finish(solutions[strip.slot], parameters, drawing)

    def _window(self, strip: LevelStrip) -> tuple[Any, ...]:
        """Return the first arguments of the loops that are built on loops/pixels/window.h."""
        form = (strip.height, strip.width), "u1", (strip.pitch, 1)
        valid = view(strip.valid, *form) if strip.valid else None
        return view(strip.levels, *form), valid, strip.top, strip.rows, self._options.window

    def _start_clock(self) -> None:
        self._times, self._marked = dict.fromkeys(STAGES, 0.0), time.perf_counter()

    def _mark(self, stage: str) -> None:
        last, self._marked = self._marked, time.perf_counter()
        if stage:
            self._times[stage] += (self._marked - last) * 1e3

    def _timings(self) -> dict[str, float]:
        return self._times


class CpuBackend:
    name, new_host_labels = "cpu", np.empty
    _idle: ClassVar[list[CpuWorkspace]] = []

    def __init__(self, description: str = "cpu") -> None:
        self.description = description

    def acquire(self) -> CpuWorkspace:
        try:
            workspace = self._idle.pop()
        except IndexError:
            return CpuWorkspace()
        workspace.budget = LIMITS.host_job_bytes
        return workspace

    def release(self, workspace: Any) -> None:
        self._idle.append(workspace)
