"""Queueing kernels and copies on one stream."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pycuda.driver as cuda

from gpuseg.cuda.buffers import Arena
from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import TILES_PER_LAUNCH, Device
from gpuseg.cuda.pixels.window import LevelTile

_THREADS = 256
Launch = Callable[..., None]  # Queues one kernel with its arguments, each time that it is called.


class Launcher:
    """A stream and its scratch memory. A `layout` gives parameters in the codes of `struct`."""

    def __init__(self, device: Device) -> None:
        self.device = device
        with device:
            self.stream = cuda.Stream()
        self.arena = Arena(self.stream)

    def __call__(
        self, unit: Unit, name: str, grid: tuple[int, int], threads: int, layout: str, *values: Any
    ) -> None:
        kernel = self.device.kernel(unit, name, layout)
        kernel.prepared_async_call(grid, (threads, 1, 1), self.stream, *values)

    def bound(
        self, unit: Unit, name: str, grid: tuple[int, int], threads: int, layout: str, *values: Any
    ) -> Launch:
        """The same launch, for later."""
        queue = self.device.kernel(unit, name, layout).prepared_async_call
        return functools.partial(queue, grid, (threads, 1, 1), self.stream, *values)

    def over(
        self,
        tiles: Sequence[LevelTile],
        described: Sequence[bytes],
        pixels_per_block: int = 1024,
        blocks_per_multiprocessor: int = 8,
    ) -> Callable[..., None]:
        """Launches kernels that take a `Batch` first, and whose blocks share out each tile."""
        area = max([max(tile.width, 32) * max(tile.height, 8) for tile in tiles])
        resident = self.device.multiprocessors * blocks_per_multiprocessor
        batch_layout, batches = f"{len(described[0]) * TILES_PER_LAUNCH}s", []
        for first in range(0, len(described), TILES_PER_LAUNCH):
            batch = described[first : first + TILES_PER_LAUNCH]
            blocks = min(-(-area // pixels_per_block), -(-resident // len(batch)))
            batches.append(((blocks, len(batch)), b"".join(batch)))

        def launch(unit: Unit, name: str, layout: str = "", *values: Any) -> None:
            for grid, batch in batches:
                self(unit, name, grid, _THREADS, batch_layout + layout, batch, *values)

        return launch

    def clear(self, pointer: int, size: int) -> int:
        cuda.memset_d32_async(pointer, 0, size // 4, self.stream)
        return pointer

    def fetch(self, pointer: int, array: np.ndarray) -> np.ndarray:
        """Waits for all that is queued."""
        cuda.memcpy_dtoh_async(array, pointer, self.stream)
        self.arena.wait()
        return array
