"""What a driver needs of a device: memory, copies and launches, done in the order of asking."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.compute.layouts import Unit

STRIPS_PER_LAUNCH = 32
_THREADS = 256
_ALIGNMENT = 256
Launch = Callable[..., None]  # Queues a kernel each time that it is called.


def aligned(size: int, alignment: int = _ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


class LevelStrip(NamedTuple):
    """`Strip` in kernels/pixels/window.cuh."""

    levels: int
    valid: int
    labels: int
    pitch: int
    width: int
    height: int
    top: int
    rows: int
    slot: int


class Queue(ABC):
    """A CUDA stream, or the host, which does each thing at once.

    Memory is known by its address. A `layout` gives a kernel's parameters in the codes of `struct`.
    """

    is_host: bool
    multiprocessors: int
    row_alignment: int  # In pixels, for the planes that stages make.

    def __init__(self) -> None:
        self.arena = Arena(self)

    @abstractmethod
    def __call__(
        self, unit: Unit, name: str, grid: tuple[int, int], threads: int, layout: str, *values: Any
    ) -> None:
        """Queue a kernel. The host takes the same grid as the card, but picks its own threads."""

    @abstractmethod
    def bound(
        self,
        unit: Unit,
        name: str,
        grid: tuple[int, int],
        threads: int,
        layout: str,
        *values: Any,
        shared: int = 0,
    ) -> Launch:
        """Return a launch to call later, with `shared` bytes of dynamic shared memory."""

    @property
    def most_shared(self) -> int:
        """Return the most bytes of shared memory that `bound` may be asked for."""
        return 0

    @abstractmethod
    def load(self, units: Sequence[Unit]) -> None:
        """Make these kernels ready side by side, which is quicker than at their first launches."""

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """Return memory whose `int` is its address. It lasts until it is dropped or `free`d."""

    def allocate_sparse(self, size: int) -> Any:
        """Allocate memory that is sized for the worst case, so that little of it may be used."""
        return self.allocate(size)

    @abstractmethod
    def allocate_shared(self, size: int) -> np.ndarray:
        """Return host memory that kernels can reach at the same address."""

    @abstractmethod
    def clear(self, pointer: int, size: int) -> int:
        """Set whole words to 0, and return `pointer`."""

    @abstractmethod
    def upload(self, pointer: int, array: np.ndarray) -> None:
        """Queue a copy of a C-contiguous array, which must not change until a `wait`."""

    @abstractmethod
    def download(self, pointer: int, array: np.ndarray) -> None:
        """Queue a copy into a C-contiguous array."""

    @abstractmethod
    def wait(self) -> None:
        """Return when all that is queued is done."""

    def put(self, array: np.ndarray, pointer: int = 0) -> int:
        """Queue a copy to `pointer`, or to new room in the arena, and return where it goes."""
        pointer = pointer or self.arena.take(array.nbytes)
        self.upload(pointer, np.ascontiguousarray(array))
        return pointer

    def fetch(self, pointer: int, array: np.ndarray) -> np.ndarray:
        """Fill the array once all that is queued is done, and return it."""
        self.download(pointer, array)
        self.wait()
        return array

    def read(self, pointer: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        """Wait, and return the array at `pointer`, valid only until that memory changes."""
        return self.fetch(pointer, np.empty(shape, dtype))

    def recycle(self) -> None:
        """Take back all of the arena."""
        self.arena.reset()

    def over(
        self,
        strips: Sequence[LevelStrip],
        described: Sequence[bytes],
        pixels_per_block: int = 1024,
        blocks_per_multiprocessor: int = 8,
    ) -> Launch:
        """Return a launcher of kernels that take a `Batch` first, and share out each strip."""
        area = max([max(strip.width, 32) * max(strip.height, 8) for strip in strips], default=0)
        resident = self.multiprocessors * blocks_per_multiprocessor
        batches = []
        for first in range(0, len(described), STRIPS_PER_LAUNCH):
            batch = described[first : first + STRIPS_PER_LAUNCH]
            blocks = min(-(-area // pixels_per_block), -(-resident // len(batch)))
            batch_layout = f"{len(batch[0]) * STRIPS_PER_LAUNCH}s"
            batches.append(((blocks, len(batch)), batch_layout, b"".join(batch)))

        def launch(unit: Unit, name: str, layout: str = "", *values: Any) -> None:
            for grid, batch_layout, batch in batches:
                self(unit, name, grid, _THREADS, batch_layout + layout, batch, *values)

        return launch


class Arena:
    """Scratch memory, handed out in order and taken back all at once.

    Fresh memory costs more than a small image does, on either device, so it is kept and reused.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = weakref.proxy(queue)  # Without a cycle, memory goes with its workspace.
        self._blocks: list[Any] = []
        self._next = self._end = 0
        self._taken = self.most_taken = self._wanted = self.least_block = 0

    def take(self, size: int) -> int:
        size = aligned(size)
        if self._next + size > self._end:
            block_size = max(size, self._wanted, self.least_block)
            self._wanted = self.least_block = 0  # If that is too much, the next try asks for less.
            self._blocks.append(self._queue.allocate(block_size))
            self._next = int(self._blocks[-1])
            self._end = self._next + block_size
        self._next += size
        self._taken += size
        self.most_taken = max(self.most_taken, self._taken)
        return self._next - size

    def reset(self) -> None:
        """Take all memory back. Queued work keeps its data, since later work runs after it."""
        if len(self._blocks) > 1:
            taken = self._taken
            self.free()
            self._wanted = taken + taken // 4  # One block, with room for a larger next batch.
        elif self._blocks:
            self._next = int(self._blocks[0])
        self._taken = 0

    def free(self) -> None:
        self._queue.wait()
        while self._blocks:
            self._blocks.pop().free()
        self._next = self._end = self._taken = self.most_taken = self._wanted = 0
