"""Takes pages that are too many or too large for one job through the stages, a part at a time.

A part is a slab of whole pages, or a strip of one. Each pass adds up its parts' integer sums, so
they may run side by side, and how the pages are cut changes no result.
"""

import threading
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.compute.sums import Known, Sums
from gpuseg.errors import DeviceMemoryError
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Outputs, Strip, known_range
from gpuseg.method.preparation import Parameters
from gpuseg.method.results import FILLED
from gpuseg.method.survey import Survey
from gpuseg.method.values import Pair
from gpuseg.pipeline import stages
from gpuseg.pipeline.cutting import Part, each_part
from gpuseg.pipeline.device import Call, Device, Room, Steps, Work
from gpuseg.pipeline.scenes import Page, spans
from gpuseg.pipeline.stages import Answer, Pass
from gpuseg.system.coroutines import InTurn, Turn, wait_for

_SMALLEST_BUDGET = 1 << 20


@dataclass(slots=True)
class _Request:
    """What every job of one pass is told."""

    options: Options
    value_range: Pair | None
    known: Known
    step: Pass

    def begin(self, workspace: Workspace) -> None:
        workspace.begin(self.options, self.value_range, 1)
        workspace.resume(self.known)


@dataclass(slots=True)
class _Sum(Work[dict[str, float]]):
    request: _Request
    strips: Sequence[Strip]
    sums: Sums

    def steps(self, workspace: Workspace) -> Steps[dict[str, float]]:
        with workspace:
            self.request.begin(workspace)
            self.request.step.stage(workspace, self.strips, self.request.step.by_slot)
            workspace.download(self.sums)
            yield
            return workspace.finish()[0]


@dataclass(slots=True)
class _Search(Work[Answer]):
    request: _Request
    sums: Sums

    def steps(self, workspace: Workspace) -> Steps[Answer]:
        with workspace:
            self.request.begin(workspace)
            workspace.upload(self.sums)
            workspace.search()
            yield
            timings, _ = workspace.finish()
            details = workspace.details(0) if self.request.options.trace else None
            (packed,) = workspace.packed_solutions()
        return Answer(packed, next(iter(self.request.step.by_slot), None), None, timings, details)


@dataclass(slots=True)
class _Draw(Work[tuple[dict[str, float], Any]]):
    request: _Request
    strips: Sequence[Strip]
    drawing: Drawing | None  # With None, a strip is drawn for the host to clean up.

    def steps(self, workspace: Workspace) -> Steps[tuple[dict[str, float], Any]]:
        with workspace:
            self.request.begin(workspace)
            workspace.draw(self.strips, self.request.step.by_slot, self.drawing)
            yield
            return workspace.finish()[0], sum(workspace.lost())


class Parts:
    """Pages that share their thresholds. Call `search`, and then perhaps `draw`."""

    def __init__(self, pages: Sequence[Page], options: Options, device: Device) -> None:
        self._pages, self._options, self._device = pages, options, device
        self._dtypes = {page.dtype for page in pages}
        known = {known_range(options, dtype) for dtype in self._dtypes}
        self.value_range = known.pop() if len(known) == 1 else None
        self.has_alpha = True  # Whether all pages have.
        self._timings, self._adding = list[dict[str, float]](), threading.Lock()

    async def search(self, parameters: Parameters | None, survey: Survey | None = None) -> Answer:
        """Run every stage up to the search. Any `parameters` that are not given are found."""
        options, self._sums = self._options, Sums.zeros(self._options)
        self._budget: int = await self._device.run(Call(attrgetter("budget")))
        order = stages.passes(
            options, self.value_range, self._dtypes, [parameters] if parameters else (), [survey]
        )
        step = next(order)
        while True:
            if stages.is_thin(step, 0, options, max(page.area for page in self._pages)):
                raise stages.Thin
            self._request = _Request(options, self.value_range, self._sums.known(), step)
            await self._each(self._add_part)
            if step.stage is Workspace.count:
                break
            step = order.send([self._sums.gathered()] if stages.gathers(step) else [])
        self._answer = await self._device.run(_Search(self._request, self._sums))
        self._request.known = self._request.known._replace(solution=self._answer.packed)
        self._timings.append(self._answer.timings)
        return self._timed_answer()

    def _timed_answer(self) -> Answer:
        total = Counter[str]()
        for timings in self._timings:
            total.update(timings)
        return self._answer._replace(timings=dict(total))

    async def _add_part(self, part: Part, turn: Turn) -> None:
        with part.room:
            if strips := list(self._read(part).values()):
                has_counts = self._request.step.stage is Workspace.count
                sums = Sums.empty(self._options, part.room.allocate, has_counts)
                await self._within_budget(strips, partial(self._add, part.room, sums))

    async def _add(self, room: Room, sums: Sums, strips: Sequence[Strip]) -> None:
        self._timings.append(await self._device.run(_Sum(self._request, strips, sums), room))
        with self._adding:
            self._sums.add(sums)

    async def draw(
        self,
        drawing: Drawing,
        outputs: Sequence[Outputs] | None,
        take: Callable[[int, Strip], Callable[[], None]],
    ) -> Answer:
        """Draw the pages into `outputs`, or else `take` each, and call what that gives in turn."""
        self._drawing, self._outputs, self._take = drawing, outputs, take
        self._lost = [np.zeros(FILLED + 1, np.int64)]
        await self._each(self._draw_part, drawing)
        lost = sum(self._lost) if self._options.cleans_up else None
        return self._timed_answer()._replace(lost=lost)

    async def _draw_part(self, part: Part, turn: Turn) -> None:
        with part.room:
            strips = self._read(part)
            for number, strip in strips.items():
                if self._outputs:
                    strip.outputs = self._outputs[number]
                else:
                    shape = self._drawing.shape(*self._enlarged(strip.rows, strip))
                    strip.outputs, strip.row = Outputs(part.room.allocate(shape, "u1")), 0
            await self._within_budget(list(strips.values()), partial(self._draw, part.room, turn))
            writes = [] if self._outputs else [self._take(*own) for own in strips.items()]
            await wait_for(turn)
            for write in writes:
                write()

    async def _draw(self, room: Room, turn: Turn, strips: Sequence[Strip]) -> None:
        rows = strips[0].rows * self._options.factor
        if self._options.cleans_up and rows < strips[0].outputs.mask.shape[0]:
            timings, lost = await self._clean_strip(strips[0], turn)
        else:
            timings, lost = await self._device.run(
                _Draw(self._request, strips, self._drawing), room
            )
        self._lost.append(lost)
        self._timings.append(timings)

    async def _clean_strip(self, strip: Strip, turn: Turn) -> tuple[dict[str, float], Any]:
        """Draw a strip's classes, and hand them to the host, since objects cross strips."""
        from gpuseg.cpu.objects.removal import ObjectRemover

        options, parameters = self._options, self._answer.parameters
        shape = self._enlarged(strip.plane.pixels.shape[0], strip)
        with self._device.room() as room:
            own = Outputs(
                room.allocate(self._enlarged(strip.rows, strip), "u1"),
                contrasts=room.allocate(shape, "u2") if options.min_edge else None,
                solids=room.allocate(shape, "u1") if parameters and parameters.has_solids else None,
            )
            work = _Draw(self._request, [replace(strip, outputs=own, row=0)], None)
            timings, _ = await self._device.run(work, room)
            await wait_for(turn)
            if strip.row == 0:
                self._remover = ObjectRemover(options, strip.outputs, self._store)
            self._remover.add(strip := strip.enlarged(options.factor), own)
        if strip.row + strip.rows < strip.outputs.mask.shape[0]:
            return timings, 0
        return timings, self._remover.finish(
            self._answer.solution(options), parameters, self._drawing
        )

    def _enlarged(self, rows: int, strip: Strip) -> tuple[int, int]:
        """Return the shape that so many of a strip's rows have in the outputs."""
        return rows * self._options.factor, strip.plane.pixels.shape[1] * self._options.factor

    def _store(self, output: Any, rows: np.ndarray) -> None:
        if isinstance(output, np.ndarray):
            output[:] = rows
        else:
            self._device.run_here(lambda workspace: workspace.store(output, rows))

    async def _each(self, call: InTurn[Part], drawing: Drawing | None = None) -> None:
        step = self._request.step
        await each_part(call, self._pages, self._device, step.halo, step.unit, drawing)

    def _read(self, part: Part) -> dict[int, Strip]:
        for strip in (strips := part.read()).values():
            self.has_alpha &= strip.plane.alpha is not None
            strip.plane = strip.plane.for_options(self._options)
        return strips

    async def _within_budget(
        self, strips: list[Strip], run: Callable[[Sequence[Strip]], Awaitable[None]]
    ) -> None:
        """Run the strips, in smaller pieces if the device has less memory than they take."""
        waiting = deque(self._cut(strips, budget := self._budget))
        while waiting:
            try:
                await run(waiting[0])
                waiting.popleft()
            except DeviceMemoryError:
                if (budget := min(budget, self._footprint(waiting[0])) // 2) < _SMALLEST_BUDGET:
                    raise
                self._budget = min(self._budget, budget)  # Parts that fail together halve it once.
                waiting = deque(piece for each in waiting for piece in self._cut(each, budget))

    def _footprint(self, strips: Sequence[Strip]) -> int:
        return sum(
            stages.footprint(strip.plane, self._options, self.value_range) for strip in strips
        )

    def _cut(self, strips: list[Strip], budget: int) -> Iterator[list[Strip]]:
        if self._footprint(strips) <= budget:
            yield strips
            return
        step, budget = self._request.step, budget * 2 // 3  # Clean-up holds whole planes besides.
        for strip in strips:
            fitting = budget * strip.plane.pixels.shape[0] // max(self._footprint([strip]), 1)
            for rows, halo in spans(strip.rows, fitting, step.halo, step.unit):
                start = strip.top + rows.start
                top, height = min(start, halo), rows.stop - rows.start
                plane = strip.plane.rows(slice(start - top, start + height + halo))
                yield [Strip(plane, top, height, 0, strip.outputs, strip.row + rows.start)]
