"""Launches kernels/pixels/levels.cu and probe.cuh."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import LevelStrip, Queue
from gpuseg.compute.slots import CUTS, MEASURED_RANGE, RANGE, Slots, packed_cuts
from gpuseg.method.options import MAX_IGNORED, Options
from gpuseg.method.planes import Plane, white
from gpuseg.method.repairs.signs import SAMPLE_STEP
from gpuseg.method.values import Pair

SOURCE = Layout(
    "Source", pixels="P", roi="P", levels="P", valid="P", row_stride="q", column_stride="q",
    channel_stride="q", roi_row_stride="q", roi_column_stride="i", channel="i", white="d",
    width="i", height="i", pitch="i", top="i", rows="i", slot="i", alpha="h", kind="c", bytes="B",
    glass="5s", _="7x",
)  # fmt: skip
_IGNORED = Layout("Ignored", values=f"{MAX_IGNORED}d")
_LUMA, _BRIGHTEST = -1, -2  # These stand in place of a channel.
_MIXES = {"saturation": -3, "hematoxylin": -4, "dab": -5}
_LAYOUT = "P" + RANGE.codes
_PIXELS_PER_BLOCK = 2048
_BLOCKS_PER_MULTIPROCESSOR = 10


@functools.cache
def unit(dtype: np.dtype, ignored: int = 0) -> Unit:
    checks = SOURCE.checks + _IGNORED.checks + RANGE.checks + CUTS.checks
    defines = f"SAMPLE={dtype.kind}{8 * dtype.itemsize}", f"IGNORED={ignored}"
    return Unit("pixels/levels", defines, checks + constants(SAMPLE_STEP=SAMPLE_STEP))


def describe(plane: Plane, target: LevelStrip, options: Options) -> bytes:
    """Pack the kernel's `Source` for a plane on the device whose levels go to `target`."""
    pixels, roi = plane.pixels, plane.roi
    mixed = _BRIGHTEST if options.rules.surveys else _LUMA
    mixed = _MIXES[options.mix] if options.mix else mixed
    channel = mixed if plane.channel is None else plane.channel
    return SOURCE.pack(
        pixels.pointer,
        0 if roi is None else roi.pointer,
        target.levels,
        target.valid,
        *(*pixels.strides, 0)[:3],
        *((0, 0) if roi is None else roi.strides),
        channel if pixels.ndim == 3 else 0,
        white(pixels.dtype) if plane.inverted else 0.0,
        target.width,
        target.height,
        target.pitch,
        target.top,
        target.rows,
        target.slot,
        -1 if plane.alpha is None else plane.alpha,
        pixels.dtype.kind.encode(),
        pixels.dtype.itemsize,
        bytes(options.glass or ()),
    )


def launcher(
    queue: Queue, planes: Sequence[tuple[Plane, LevelStrip]], options: Options
) -> Callable[..., None]:
    """Return a launcher of kernels that take the strips and the ignored values first."""
    first, targets = planes[0][0], [target for _, target in planes]
    described = [describe(plane, target, options) for plane, target in planes]
    over = queue.over(targets, described, _PIXELS_PER_BLOCK, _BLOCKS_PER_MULTIPROCESSOR)
    ignored = first.ignored_values(options)
    kernels = unit(first.pixels.dtype, len(ignored) if len(ignored) < 2 else MAX_IGNORED)
    packed = _IGNORED.pack(*ignored, *[math.nan] * (MAX_IGNORED - len(ignored)))
    return lambda name, layout="", *values: over(
        kernels, name, _IGNORED.times(1) + layout, packed, *values
    )


class Sources:
    """Planes of one kind that need turning into levels."""

    def __init__(
        self,
        queue: Queue,
        planes: Sequence[tuple[Plane, LevelStrip]],
        options: Options,
        slots: Slots,
        known_range: Pair | None,
    ) -> None:
        self._queue, self._launch = queue, launcher(queue, planes, options)
        self._known = slots.histograms, *(known_range or MEASURED_RANGE)
        self._cuts = packed_cuts(options, known_range)

    def find_range(self) -> None:
        self._launch("find_range", _LAYOUT, *self._known)

    def sample_levels(self) -> None:
        self._launch("sample_levels", _LAYOUT, *self._known)

    def quantise(self) -> None:
        if self._cuts:
            cuts = self._queue.put(np.frombuffer(self._cuts, np.uint8))
            self._launch("quantise_at_cuts", _LAYOUT + "P", *self._known, cuts)
        else:
            self._launch("quantise", _LAYOUT, *self._known)

    def refine(self, statistics: int, dark: bool) -> None:
        self._launch("refine", _LAYOUT + "Pi", *self._known, statistics, dark)


def _alone(queue: Queue, plane: Plane, options: Options) -> Callable[..., None]:
    height, width = plane.pixels.shape[:2]
    # These kernels store no levels, and ask of `valid` only whether it is null.
    whole = LevelStrip(0, plane.may_leave_out(options), 0, 0, width, height, 0, height, 0)
    return launcher(queue, [(plane, whole)], options)


def values_at(queue: Queue, plane: Plane, options: Options, places: np.ndarray) -> np.ndarray:
    values = np.empty(places.shape[:-1])
    room = queue.arena.take(values.nbytes)
    _alone(queue, plane, options)("values_at", "PPi", queue.put(places), room, values.size)
    return queue.fetch(room, values)


def values_around(queue: Queue, plane: Plane, options: Options, value: float) -> Pair:
    from gpuseg.method.objects import unordered  # A plain run starts sooner.

    room = queue.clear(queue.arena.take(16), 16)
    _alone(queue, plane, options)("values_around", "Pd", room, value)
    keys = queue.fetch(room, np.empty(2, np.uint64))
    below, negated = np.where(keys, unordered(keys), -np.inf).tolist()
    return below, -negated
