"""The GPU's form of `gpuseg.compute.labeller.Labeller`. It launches kernels/objects/."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.compute import levels
from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import LevelStrip
from gpuseg.cuda.objects.components import COMPONENTS
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.objects import (
    EXTENTS,
    EXTREMES,
    INTENSITIES,
    LIMB_BITS,
    SHAPES,
    Place,
    Sums,
    label_runs,
)
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import Array, DeviceArray, Plane
from gpuseg.method.splitting import DISTANCE_BITS, FARTHEST, saddle_room

_BLOCK = Layout("Block", labels="P", depth="i", height="i", width="i", _="4x")
_PLACE = Layout("Place", z="i", y="i", depth="i", height="i")
_ROOTS = Layout("Roots", bits="P", word_starts="P", chunk_starts="P", chunks="i", _="4x")
_AXIS = Layout("Axis", size="i", length="i", stride="i")
_CHUNK_WORDS = 32
_SHARED = _BLOCK.checks + _PLACE.checks
_SHARED += constants(FARTHEST=FARTHEST, DISTANCE_BITS=DISTANCE_BITS, LIMB_BITS=LIMB_BITS)
_ROWS = {"Extent": EXTENTS, "Shape": SHAPES, "Extremes": EXTREMES, "Intensity": INTENSITIES}
for _name, _kind in _ROWS.items():
    _SHARED += constants(**{f"{_name}::ADDED": _kind.added, f"{_name}::FIELDS": sum(_kind)})

LABELS = Unit(
    "objects/labels",
    checks=_SHARED + COMPONENTS.checks + _ROOTS.checks + constants(CHUNK_WORDS=_CHUNK_WORDS),
)
DISTANCES = Unit("objects/distance_map", checks=_SHARED + _AXIS.checks)
SUMS = Unit("objects/sums", checks=_SHARED)

_THREADS, _SCAN_THREADS, _BLOCKS_PER_MULTIPROCESSOR = 256, 1024, 16
_PATCH_PIXELS = 32 * _THREADS
_BYTES_PER_PIXEL = 16  # Classes, labels, and a few channels.


@functools.cache
def intensities_unit(dtype: np.dtype) -> Unit:
    defines = f"SAMPLE={dtype.kind}{8 * dtype.itemsize}", "IGNORED=0"
    return Unit("objects/intensities", defines, _SHARED + levels.SOURCE.checks)


class CudaLabeller:
    def __init__(self, launch: CudaQueue, budget: int) -> None:
        self.slab_pixels = budget // _BYTES_PER_PIXEL
        self._launch, self._arena = launch, launch.arena
        self._promised: list[tuple[int, np.ndarray]] = []
        launch.device.load([LABELS, SUMS])

    def _run(self, unit: Unit, name: str, layout: str, *values: Any) -> None:
        most = self._launch.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        *outer, width = self._shape
        blocks = min(-(-math.prod(outer) * max(width, 32) // (4 * _THREADS)), most)
        self._launch(unit, name, (blocks, 1), _THREADS, layout, *values)

    def _on_card(self, array: Array) -> int:
        return self._launch.put(array) if isinstance(array, np.ndarray) else array.pointer

    def _zeros(self, size: int) -> int:
        return self._launch.clear(self._arena.take(size), size)

    @property
    def _block(self) -> tuple[int, ...]:
        return self._labels, *self._shape

    def label(self, classes: Array, background: int, gaps: bool = False, room: Any = None) -> int:
        self._launch.recycle()
        self._given, self._shape = classes, (1, *classes.shape)[-3:]
        self._size = size = math.prod(self._shape)
        self._classes = marks = self._on_card(classes)
        self._uploaded: dict[tuple[Any, ...], tuple[np.ndarray, DeviceArray]] = {}
        self._labels = room.pointer if isinstance(room, DeviceArray) else self._arena.take(4 * size)
        self._distance_map = 0
        if gaps:
            marks = self._arena.take(size)
            self._run(LABELS, "mark_gaps", "PPii", self._classes, marks, size, background)
        self._marks = marks, 0 if gaps else background
        plane = self._plane(self._labels)
        self._run(LABELS, "start_labels", COMPONENTS.codes, *plane)
        self._run(LABELS, "join_labels", COMPONENTS.codes + "ii", *plane, self._shape[1], not gaps)
        return self._number()

    def _plane(self, links: int) -> tuple[int, ...]:
        (marks, background), (depth, height, width) = self._marks, self._shape
        return marks, links, 0, width, depth * height, background, 0

    def _number(self) -> int:
        """Turn the links into labels."""
        chunks = -(-self._size // (32 * _CHUNK_WORDS))
        word_bytes, starts = 4 * chunks * _CHUNK_WORDS, self._zeros(4 * (chunks + 1))
        roots = self._zeros(word_bytes), self._arena.take(word_bytes), starts, chunks
        layout, both = COMPONENTS.codes + _ROOTS.codes, (*self._plane(self._labels), *roots)
        self._run(LABELS, "mark_roots", layout, *both)
        threads = min(_SCAN_THREADS, 32 * (chunks // 256 + 1))
        self._launch(LABELS, "start_chunks", (1, 1), threads, _ROOTS.codes, *roots)
        self._run(LABELS, "start_words", _ROOTS.codes, *roots)
        self._run(LABELS, "number_pixels", layout, *both)
        self._count = int(self._launch.fetch(starts + 4 * chunks, np.empty(1, np.uint32))[0])
        return self._count

    def layer(self, index: int) -> np.ndarray:
        layer = np.empty(self._given.shape[1:], np.int32).reshape(-1, self._shape[2])
        start = self._labels + index % self._given.shape[0] * layer.nbytes
        return label_runs(self._launch.fetch(start, layer))

    def runs(self) -> np.ndarray:
        rows = np.empty((self._size // self._shape[2], self._shape[2]), np.int32)
        return label_runs(self._launch.fetch(self._labels, rows))

    def _gather(self, kind: Sums, queue: Any) -> np.ndarray:
        """Call `queue` with a zeroed table's address; return the array that `fill_tables` fills."""
        table = kind.table(self._count)
        if self._count:
            queue(room := self._zeros(table.nbytes))
            self._promised.append((room, table))
        return table

    def fill_tables(self) -> None:
        while self._promised:
            self._launch.fetch(*self._promised.pop())

    def extents(self, place: Place) -> np.ndarray:
        layout = f"{_BLOCK.codes}P{_PLACE.codes}P"
        add = functools.partial(self._run, SUMS, "add_extents", layout, *self._block)
        return self._gather(EXTENTS, lambda table: add(table, *place, self._distance_map))

    def shapes(self, place: Place) -> np.ndarray:
        layout = f"{_BLOCK.codes}P{_PLACE.codes}"
        add = functools.partial(self._run, SUMS, "add_shapes", layout, *self._block)
        return self._gather(SHAPES, lambda table: add(table, *place))

    def extremes(self, planes: Sequence[Plane], options: Options) -> np.ndarray:
        add = self._over(planes, options)
        return self._gather(EXTREMES, lambda table: add("add_extremes", "P", table))

    def intensities(
        self, planes: Sequence[Plane], options: Options, rulers: np.ndarray
    ) -> np.ndarray:
        add = self._over(planes, options)
        return self._gather(
            INTENSITIES, lambda table: add("add_intensities", "PP", table, self._launch.put(rulers))
        )

    def _over(self, planes: Sequence[Plane], options: Options) -> Any:
        """Return a launcher of kernels that take these planes' sources first."""
        _, height, width = self._shape
        strips, described = [], []
        for z, plane in enumerate(planes):
            labels = self._labels + 4 * z * height * width
            strips.append(LevelStrip(labels, 0, 0, width, width, height, 0, height, 0))
            held = replace(plane, pixels=self._upload(plane.pixels), roi=None)
            described.append(levels.describe(held, strips[-1], options))
        over = self._launch.over(strips, described, _PATCH_PIXELS, _BLOCKS_PER_MULTIPROCESSOR)
        return functools.partial(over, intensities_unit(planes[0].pixels.dtype))

    def _upload(self, pixels: Array) -> DeviceArray:
        """Upload the pixels once for each block, however many channels and passes read them."""
        if isinstance(pixels, DeviceArray):
            return pixels
        key = pixels.ctypes.data, pixels.shape, pixels.strides
        if key not in self._uploaded:
            copy = DeviceArray(self._launch.put(pixels), pixels.shape, pixels.dtype)
            self._uploaded[key] = pixels, copy
        return self._uploaded[key][1]

    def find_distances(self, weights: Sequence[int]) -> None:
        self._distance_map, self._spare = (self._arena.take(4 * self._size) for _ in range(2))
        self._run(
            DISTANCES, "start_distances", _BLOCK.codes + "P", *self._block, self._distance_map
        )
        for axis in 2, 1, 0:
            if (length := self._shape[axis]) > 1:
                is_far = self._zeros(self._size // length + 3 & ~3)
                self._along(["spread_distances", "spread_far"], axis, "iP", weights[axis], is_far)
        self._run(DISTANCES, "take_roots", "Pi", self._distance_map, self._size)

    def _along(self, names: Sequence[str], axis: int, layout: str, *values: int) -> None:
        lines = self._size, self._shape[axis], math.prod(self._shape[axis + 1 :])
        maps = self._distance_map, self._spare
        for name in names:
            self._run(DISTANCES, name, f"PP{_AXIS.codes}{layout}", *maps, *lines, *values)
        self._spare, self._distance_map = maps

    def find_basins(self, blurs: Sequence[tuple[int, int]]) -> int:
        for axis, half in blurs:
            if self._shape[axis] > 1:
                self._along(["blur_distances"], axis, "i", half)
        plane, layout = self._plane(self._spare), f"{COMPONENTS.codes}{_BLOCK.codes}P"
        self._run(LABELS, "start_basins", COMPONENTS.codes, *plane)
        self._run(LABELS, "join_basins", layout, *plane, *self._block, self._distance_map)
        self._labels = self._spare
        return self._number()

    def saddles(self) -> np.ndarray:
        room = 1 << saddle_room(self._count, self._shape[0]).bit_length()
        while True:
            table = np.empty((room + 1, 2), np.uint64)
            where = self._distance_map, self._zeros(table.nbytes), room
            self._run(DISTANCES, "find_saddles", _BLOCK.codes + "PPQ", *self._block, *where)
            if not self._launch.fetch(where[1], table)[room, 0]:
                return table[table[:, 0] > 0]
            room *= 4

    def _look_up(self, numbers: np.ndarray, target: int) -> None:
        layout = _BLOCK.codes + "PP"
        self._run(LABELS, "renumber", layout, *self._block, self._launch.put(numbers), target)

    def renumber(self, numbers: np.ndarray) -> None:
        self._look_up(numbers, self._labels)
        self._count, self._distance_map = int(numbers.max()), 0

    def store(self, numbers: np.ndarray, target: Array) -> None:
        if isinstance(target, np.ndarray):
            self._look_up(numbers, self._labels)
            self._launch.fetch(self._labels, target)
        elif target.pointer != self._labels or numbers[-1] != self._count:
            self._look_up(numbers, target.pointer)
            self._launch.wait()

    def paint(self, chosen: np.ndarray, value: int) -> np.ndarray:
        counts = np.empty(MAX_CLASSES, np.int64)
        arrays = self._launch.put(chosen), self._classes, self._zeros(counts.nbytes)
        self._run(LABELS, "paint_labels", _BLOCK.codes + "PPPi", *self._block, *arrays, value)
        if isinstance(self._given, np.ndarray):
            cuda.memcpy_dtoh_async(self._given, self._classes, self._launch.stream)
        return self._launch.fetch(arrays[2], counts)
