"""`gpuseg.backend.Labeller` on the CPU."""

from collections.abc import Iterator, Sequence

import numpy as np

from gpuseg.cpu.objects import labels, relief, sums
from gpuseg.cpu.objects.sieve import mark_objects
from gpuseg.cpu.pixels.levels import grey_values
from gpuseg.method.objects import EXTENTS, EXTREMES, INTENSITIES, SHAPES, Place
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import Plane
from gpuseg.method.splitting import saddle_room
from gpuseg.system import compiled


class CpuLabeller:
    block_pixels = 1 << (24 if compiled.loops else 19)
    _relief: np.ndarray | None

    def label(
        self,
        classes: np.ndarray,
        background: int,
        gaps: bool = False,
        room: np.ndarray | None = None,
    ) -> int:
        self._shape, self._relief = classes.shape, None
        self._classes = classes.reshape(-1, *classes.shape[-2:])
        is_object, width = np.empty(self._classes.shape, bool), classes.shape[-1]
        mark_objects(classes.reshape(-1, width), background, is_object.reshape(-1, width))
        room = np.empty(classes.shape, np.int32) if room is None else room
        self._labels = room.reshape(is_object.shape)
        wanted = ~is_object if gaps else is_object
        self._count = labels.number_components(wanted, not gaps, self._labels)
        return self._count

    def layer(self, index: int) -> np.ndarray:
        return self._labels.reshape(self._shape)[index].copy()

    def extents(self, place: Place) -> np.ndarray:
        table = EXTENTS.table(self._count)
        sums.add_extents(self._labels, np.array(place, np.int32), self._relief, table)
        return table

    def shapes(self, place: Place) -> np.ndarray:
        sums.add_shapes(self._labels, np.array(place, np.int32), table := SHAPES.table(self._count))
        return table

    def extremes(self, planes: Sequence[Plane], options: Options) -> np.ndarray:
        table = EXTREMES.table(self._count)
        for own, grey in self._slices(planes, options):
            sums.add_extremes(own, grey, table)
        return table

    def intensities(
        self, planes: Sequence[Plane], options: Options, rulers: np.ndarray
    ) -> np.ndarray:
        table = INTENSITIES.table(self._count)
        for own, grey in self._slices(planes, options):
            sums.add_intensities(own, grey, rulers, table)
        return table

    def fill_tables(self) -> None:
        """They are full from the start."""

    def _slices(
        self, planes: Sequence[Plane], options: Options
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for own, plane in zip(self._labels, planes, strict=True):
            grey = grey_values(plane, options)[0]
            yield own, grey if grey.dtype.char in "BH" else grey.astype(np.float64, copy=False)

    def find_distances(self, weights: Sequence[int]) -> None:
        self._relief = relief.distances(self._labels > 0, weights)

    def find_basins(self, blurs: Sequence[tuple[int, int]]) -> int:
        assert self._relief is not None
        for axis, half in blurs:
            relief.blur_relief(relief.along(self._relief, axis), half)
        basins = np.zeros(self._labels.shape, np.int32)
        self._count = labels.number_basins(self._labels, self._relief, basins)
        self._labels = basins
        return self._count

    def saddles(self) -> np.ndarray:
        assert self._relief is not None
        room = saddle_room(self._count, len(self._labels))
        while True:
            table = np.empty((room, 2), np.uint64)
            if (room := relief.find_saddles(self._labels, self._relief, table)) <= len(table):
                return table[:room]

    def renumber(self, numbers: np.ndarray) -> None:
        labels.look_up_labels(self._labels, numbers, self._labels)
        self._count, self._relief = int(numbers.max()), None

    def store(self, numbers: np.ndarray, target: np.ndarray) -> None:
        # Only a lone block is labelled in its target, and its numbers change only by skipping.
        is_stored = self._labels.ctypes.data == target.ctypes.data and numbers[-1] == self._count
        if not is_stored:
            labels.look_up_labels(self._labels, numbers, target.reshape(self._labels.shape))

    def paint(self, chosen: np.ndarray, value: int) -> np.ndarray:
        counts = np.zeros(MAX_CLASSES, np.int64)
        labels.paint_labels(self._labels, chosen, value, self._classes, counts)
        return counts
