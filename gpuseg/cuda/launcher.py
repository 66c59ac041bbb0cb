"""Launching a kernel over a batch of tiles."""

from collections.abc import Sequence
from typing import Any

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import TILES_PER_LAUNCH, Device
from gpuseg.cuda.layouts import constants
from gpuseg.cuda.pixels.window import LevelTile
from gpuseg.method.options import MAX_CLASSES

BATCH_CHECKS = constants(TILES_PER_LAUNCH=TILES_PER_LAUNCH, MAX_CLASSES=MAX_CLASSES)
_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 8
_PIXELS_PER_BLOCK = 1024


class Launcher:
    """Runs kernels whose blocks share out each tile of a batch, as in kernels/prepare/sheet.cuh."""

    def __init__(
        self, device: Device, stream: Any, described: Sequence[bytes], tiles: Sequence[LevelTile]
    ) -> None:
        area = max([max(tile.width, 32) * tile.height for tile in tiles])
        self._device, self._stream = device, stream
        self._layout = f"{len(described[0]) * TILES_PER_LAUNCH}s"
        resident = device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        self._batches = []
        for first in range(0, len(described), TILES_PER_LAUNCH):
            batch = described[first : first + TILES_PER_LAUNCH]
            blocks = min(-(-area // _PIXELS_PER_BLOCK), -(-resident // len(batch)))
            self._batches.append(((blocks, len(batch)), b"".join(batch)))

    def __call__(self, unit: Unit, name: str, layout: str = "", *arguments: Any) -> None:
        kernel = self._device.kernel(unit, name, self._layout + layout)
        for grid, batch in self._batches:
            kernel.prepared_async_call(grid, (_THREADS, 1, 1), self._stream, batch, *arguments)
