"""Launches kernels/pixels/levels.cu."""

import functools
from collections.abc import Sequence

import numpy as np

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.launcher import Launcher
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
_LAYOUT = "P" + RANGE.codes
_PIXELS_PER_BLOCK = 2048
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
        launch: Launcher,
        planes: Sequence[tuple[Plane, LevelTile]],
        options: Options,
        slots: Slots,
        known_range: Pair | None,
    ) -> None:
        described = [_describe(plane, target, options) for plane, target in planes]
        targets = [target for _, target in planes]
        self._launch = launch.over(
            targets, described, _PIXELS_PER_BLOCK, _BLOCKS_PER_MULTIPROCESSOR
        )
        self._unit = unit(planes[0][0].pixels.dtype)
        self._known = slots.tallies, *(known_range or MEASURED_RANGE)

    def find_range(self) -> None:
        self._launch(self._unit, "find_range", _LAYOUT, *self._known)

    def quantise(self) -> None:
        self._launch(self._unit, "quantise", _LAYOUT, *self._known)

    def refine(self, statistics: int, dark: bool) -> None:
        self._launch(self._unit, "refine", _LAYOUT + "Pi", *self._known, statistics, dark)
