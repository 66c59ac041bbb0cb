"""Launches kernels/pixels/levels.cu."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import TILES_PER_LAUNCH, Device
from gpuseg.cuda.layouts import Layout
from gpuseg.cuda.pixels.window import LevelTile
from gpuseg.cuda.slots import MEASURED_RANGE, RANGE, Slots
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane, white
from gpuseg.method.values import Pair

_SOURCE = Layout(
    "Source", pixels="P", roi="P", levels="P", valid="P", row_stride="q", column_stride="q",
    channel_stride="q", roi_row_stride="q", roi_column_stride="q", ignored="d", white="d",
    width="i", height="i", pitch="i", slot="i", channel="i", alpha="i",
)  # fmt: skip
_BATCH = _SOURCE.times(TILES_PER_LAUNCH) + "P" + RANGE.codes
_THREADS = 256
_PIXELS_PER_BLOCK = 8 * _THREADS
_BLOCKS_PER_MULTIPROCESSOR = 10


@functools.cache
def unit(dtype: np.dtype) -> Unit:
    return Unit(
        "pixels/levels",
        (f"SAMPLE={dtype.kind}{8 * dtype.itemsize}",),
        _SOURCE.checks + RANGE.checks,
    )


def _describe(plane: Plane, target: LevelTile, options: Options) -> bytes:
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
        self,
        device: Device,
        stream: Any,
        planes: Sequence[tuple[Plane, LevelTile]],
        options: Options,
        slots: Slots,
        known_range: Pair | None,
    ) -> None:
        self._device, self._stream, self._unit = device, stream, unit(planes[0][0].pixels.dtype)
        self._described = [_describe(plane, target, options) for plane, target in planes]
        self._common = slots.tallies, *(known_range or MEASURED_RANGE)
        area = max([max(target.width, 32) * max(target.height, 8) for _, target in planes])
        self._useful_blocks = -(-area // _PIXELS_PER_BLOCK)

    def find_range(self) -> None:
        self._launch("find_range")

    def quantise(self) -> None:
        self._launch("quantise")

    def refine(self, statistics: int, dark: bool) -> None:
        self._launch("refine", "Pi", statistics, dark)

    def _launch(self, name: str, layout: str = "", *arguments: int) -> None:
        kernel = self._device.kernel(self._unit, name, _BATCH + layout)
        resident = self._device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
        for first in range(0, len(self._described), TILES_PER_LAUNCH):
            batch = self._described[first : first + TILES_PER_LAUNCH]
            grid = (min(self._useful_blocks, -(-resident // len(batch))), len(batch))
            kernel.prepared_async_call(
                grid, (_THREADS, 1, 1), self._stream, b"".join(batch), *self._common, *arguments
            )
