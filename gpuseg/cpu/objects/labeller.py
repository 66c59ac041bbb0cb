"""The CPU's form of `gpuseg.compute.labeller.Labeller`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuseg.cpu.objects.runs import LABEL, Runs, object_bits, rows_of
from gpuseg.cpu.pixels.levels import grey_values
from gpuseg.method.objects import EXTREMES, INTENSITIES, Place, filled
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import Plane
from gpuseg.method.splitting import saddle_room
from gpuseg.system.compiled import loops


class CpuLabeller:
    slab_pixels = 1 << 24
    _distance_map: np.ndarray | None
    _terrain: tuple[Any, ...]  # A slice's height, the distances, and an image of its basins.

    def label(
        self, classes: np.ndarray, background: int, gaps: bool = False, room: Any = None
    ) -> int:
        self._classes, self._distance_map = classes, None
        bits = object_bits(rows_of(np.ascontiguousarray(classes)), background, gaps)
        self._runs = Runs.components(bits, (1, *classes.shape)[-3:], corners=not gaps)
        return self._runs.pieces

    def runs(self) -> np.ndarray:
        return self._runs.table

    def layer(self, index: int) -> np.ndarray:
        rows = math.prod(self._classes.shape[1:-1])
        return self._runs.within(index % len(self._classes) * rows, rows)

    def extents(self, place: Place) -> np.ndarray:
        return self._runs.extents(place, self._distance_map)

    def shapes(self, place: Place) -> np.ndarray:
        return self._runs.shapes(place)

    def extremes(self, planes: Sequence[Plane], options: Options) -> np.ndarray:
        sums = EXTREMES.table(self._runs.pieces)
        for each in self._slices(planes, options):
            loops.add_extremes(*each, sums)
        return sums

    def intensities(
        self, planes: Sequence[Plane], options: Options, rulers: np.ndarray
    ) -> np.ndarray:
        sums = INTENSITIES.table(self._runs.pieces)
        for each in self._slices(planes, options):
            loops.add_intensities(*each, rulers, sums)
        return sums

    def fill_tables(self) -> None:
        """Do nothing, since the CPU fills each table at once."""

    def _slices(
        self, planes: Sequence[Plane], options: Options
    ) -> Iterator[tuple[np.ndarray, int, np.ndarray]]:
        """Yield each slice's runs, its first row, and grey values of a type that the loops take."""
        height = self._runs.shape[1]
        for z, plane in enumerate(planes):
            yield self._runs.within(z * height, height), z * height, grey_values(plane, options)

    def find_distances(self, weights: Sequence[int]) -> None:
        self._distance_map = self._runs.distances(weights)

    def find_basins(self, blurs: Sequence[tuple[int, int]]) -> int:
        assert self._distance_map is not None
        runs, distance_map, shape = self._runs, self._distance_map, self._runs.shape
        for axis, half in blurs:
            if shape[axis] > 1:
                loops.blur_distances(
                    distance_map.reshape(math.prod(shape[:axis]), shape[axis], -1), half
                )
        self._terrain = (
            shape[1],
            rows_of(distance_map),
            rows_of(runs.draw(np.zeros(shape, np.int32))),
        )
        table = filled(loops.number_basins, runs.table, *self._terrain, room=3 * len(runs.table))
        self._runs = Runs(table, int(table[:, LABEL].max()), shape)
        return self._runs.pieces

    def saddles(self) -> np.ndarray:
        terrain, self._terrain = self._terrain, ()  # Merging needs the memory.
        runs, room = self._runs.table, saddle_room(self._runs.pieces, self._runs.shape[0])
        return filled(loops.find_saddles, runs, *terrain, room=room, columns=2, dtype=np.uint64)

    def renumber(self, numbers: np.ndarray) -> None:
        self._distance_map, self._runs = None, self._runs.renumbered(numbers)

    def store(self, numbers: np.ndarray, target: np.ndarray) -> None:
        self.renumber(numbers)
        target.fill(0)
        target[:] = self._runs.draw(np.ascontiguousarray(target))

    def paint(self, chosen: np.ndarray, value: int) -> np.ndarray:
        packed = np.ascontiguousarray(self._classes)
        counts = self._runs.paint(rows_of(packed), chosen[1:], value)
        self._classes[:] = packed
        return counts[:MAX_CLASSES]
