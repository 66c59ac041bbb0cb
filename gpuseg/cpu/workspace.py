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
from gpuseg.method.planes import Drawing, Outputs, Plane, Tile
from gpuseg.method.recipes import Recipe
from gpuseg.method.results import FILLED, STAGES
from gpuseg.system.compiled import loops
from gpuseg.system.limits import LIMITS


class CpuWorkspace(Workspace):
    kept_bytes = 96 << 20

    def __init__(self, queue: HostQueue | None = None) -> None:
        super().__init__(queue or HostQueue(), LIMITS.host_job_bytes)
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
        solutions = self.solutions()
        for tile in tiles:
            found = solutions[tile.slot]
            pairs = np.array([(cut.s, cut.t) for cut in found.cuts], np.int64)
            output = view(tile.labels, drawing.shape(tile.rows, tile.width), "u1")
            values = class_values(found, drawing)
            loops.draw_classes(*self._window(tile), pairs, values, drawing.packed, output)

    def _remove_objects(
        self,
        tiles: Sequence[Tile],
        drawn: Sequence[LevelTile],
        recipes: Sequence[Recipe],
        drawing: Drawing,
    ) -> None:
        from gpuseg.cpu.objects.removal import ObjectRemover  # A plain run starts sooner.

        solutions, lost = self.solutions(), view(self._slots.lost, (self._used, FILLED + 1), "i8")
        for index, (tile, held) in enumerate(zip(tiles, drawn, strict=True)):
            classes = view(held.labels, (held.rows, held.width), "u1")
            remover = ObjectRemover(self._options, tile.outputs, np.copyto)
            remover.add(tile, Outputs(classes, None, None, *self._for_clean_up(index)))
            recipe = recipes[tile.slot] if recipes else None
            lost[tile.slot] += remover.finish(solutions[tile.slot], recipe, drawing)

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
        workspace.budget = LIMITS.host_job_bytes
        return workspace

    def release(self, workspace: Any) -> None:
        self._idle.append(workspace)
