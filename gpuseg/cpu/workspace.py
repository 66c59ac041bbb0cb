"""The host's part of a `Workspace`, whose stages are done at once."""

import time
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from gpuseg.compute.queue import LevelTile
from gpuseg.compute.slots import TALLY
from gpuseg.compute.workspace import Workspace
from gpuseg.cpu.pixels.decode import decoded
from gpuseg.cpu.pixels.draw import class_values
from gpuseg.cpu.queue import HostQueue, addressed, view
from gpuseg.method.planes import Drawing, Plane, Tile
from gpuseg.method.results import STAGES
from gpuseg.system.compiled import loops

# What a pass makes is kept for the next up to this size, and else made again. The size is reckoned
# as for a GPU; the host needs a quarter of it.
BUDGET = 1280 << 20
_KEPT_BYTES = 96 << 20  # Of scratch memory, between jobs.


def new_remover(*arguments: Any) -> Any:
    from gpuseg.cpu.objects.removal import ObjectRemover  # A plain run starts sooner.

    return ObjectRemover(*arguments)


class CpuWorkspace(Workspace):
    def __init__(self, queue: HostQueue | None = None) -> None:
        super().__init__(queue or HostQueue(), BUDGET, new_remover)
        self._start_clock()

    def labeller(self) -> Any:
        from gpuseg.cpu.objects.labeller import CpuLabeller

        return CpuLabeller()

    def _bring(self, planes: list[Plane], slots: Sequence[int]) -> list[Plane]:
        self._mark("")
        planes = [*map(decoded, planes)]
        self._mark("prepare")
        return [
            p.holding(addressed(p.pixels), None if p.roi is None else addressed(p.roi))
            for p in planes
        ]

    def _drop_full_masks(self) -> None:
        for index, tile in enumerate(self._tiles):
            if tile.valid and view(tile.valid, (tile.height * tile.pitch,), "b1").all():
                self._tiles[index] = tile._replace(valid=0)

    def _count(self, tiles: Sequence[LevelTile]) -> None:
        for tile in tiles:
            histogram = view(self._slots.tallies + tile.slot * TALLY.size, (256, 256), "i8")
            loops.count_pairs(*self._window(tile), histogram)

    def _room(self, output: Any, tile: Tile) -> int:
        return output.ctypes.data + tile.row * output.strides[0]

    def _draw(self, tiles: Sequence[LevelTile], drawing: Drawing) -> None:
        solutions = self._solutions()
        for tile in tiles:
            found = solutions[tile.slot]
            pairs = np.array([(cut.s, cut.t) for cut in found.cuts], np.int64)
            output = view(tile.labels, drawing.shape(tile.rows, tile.width), "u1")
            values = class_values(found, drawing)
            loops.draw_classes(*self._window(tile), pairs, values, drawing.packed, output)

    def _window(self, tile: LevelTile) -> tuple[Any, ...]:
        """Return the first arguments of the loops that are built on loops/pixels/window.h."""
        form = (tile.height, tile.width), "u1", (tile.pitch, 1)
        valid = view(tile.valid, *form) if tile.valid else None
        return view(tile.levels, *form), valid, tile.top, tile.rows, self._options.window

    def _start_clock(self) -> None:
        self._times, self._marked = dict.fromkeys(STAGES, 0.0), time.perf_counter()

    def _mark(self, stage: str) -> None:
        last, self._marked = self._marked, time.perf_counter()
        if stage:
            self._times[stage] += (self._marked - last) * 1e3

    def _timings(self) -> dict[str, float]:
        return self._times


class CpuBackend:
    name = "cpu"
    _idle: ClassVar[list[CpuWorkspace]] = []

    def __init__(self, description: str = "cpu") -> None:
        self.description = description

    def acquire(self) -> CpuWorkspace:
        try:
            workspace = self._idle.pop()
        except IndexError:
            return CpuWorkspace()
        workspace.budget = BUDGET
        return workspace

    def release(self, workspace: Any) -> None:
        workspace.trim(_KEPT_BYTES)
        self._idle.append(workspace)
