"""Launches kernels/pixels/levels.cu."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import TILES_PER_LAUNCH, Device
from gpuseg.cuda.pixels.window import LevelTile
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane, white
from gpuseg.method.values import Pair

_SOURCE = struct.Struct("4Q5q2d6i")
_BATCH = f"{_SOURCE.size * TILES_PER_LAUNCH}s"
_THREADS = 256
_PIXELS_PER_BLOCK = 8 * _THREADS
_BLOCKS_PER_MULTIPROCESSOR = 10


def unit(dtype: np.dtype) -> Unit:
    return Unit("pixels/levels", (f"SAMPLE={dtype.kind}{8 * dtype.itemsize}",))


def describe(plane: Plane, target: LevelTile, options: Options) -> bytes:
    """The kernel's `Source` for a plane on the device whose levels go to `target`."""
    pixels, roi = plane.pixels, plane.roi
    channel = -1 if plane.channel is None else plane.channel
    return _SOURCE.pack(
        pixels.pointer,
        0 if roi is None else roi.pointer,
        target.levels,
        target.valid,
        *(*pixels.strides, 0)[:3],
        *((0, 0) if roi is None else roi.strides),
        plane.ignored_value(options),
        white(pixels.dtype) if plane.inverted else 0.0,
        target.width,
        target.height,
        target.pitch,
        target.slot,
        channel if pixels.ndim == 3 else 0,
        -1 if plane.alpha is None else plane.alpha,
    )


class Sources:
    """Planes of one dtype that need turning into levels."""

    def __init__(
        self, device: Device, stream: Any, dtype: np.dtype, described: Sequence[bytes], area: int
    ) -> None:
        self._device, self._stream, self._unit = device, stream, unit(dtype)
        self._described = described
        self._useful_blocks = -(-area // _PIXELS_PER_BLOCK)

    def measure(self, tallies: int) -> None:
        self._launch("measure", "P", tallies)

    def quantise(self, tallies: int, known_range: Pair) -> None:
        self._launch("quantise", "Pdd", tallies, *known_range)

    def refine(self, tallies: int, known_range: Pair, statistics: int, dark: bool) -> None:
        self._launch("refine", "PddPi", tallies, *known_range, statistics, int(dark))

    def _launch(self, name: str, layout: str, *arguments: float) -> None:
        kernel = self._device.kernel(self._unit, name, _BATCH + layout)
        resident = self._device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        for first in range(0, len(self._described), TILES_PER_LAUNCH):
            batch = self._described[first : first + TILES_PER_LAUNCH]
            grid = (min(self._useful_blocks, -(-resident // len(batch))), len(batch))
            kernel.prepared_async_call(
                grid, (_THREADS, 1, 1), self._stream, b"".join(batch), *arguments
            )
