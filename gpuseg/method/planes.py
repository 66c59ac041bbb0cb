"""What the back ends work on: planes of pixels, cut into strips with halos."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.method.options import CHANNEL_NAMES, COLOURS, STAINS, Options
from gpuseg.method.values import Pair
from gpuseg.system.structs import frozen, struct

LEFT_OUT = 255
# Over this range the edge above level i is i itself, so 8-bit values are their own levels.
OWN_LEVELS = (-1.0, 255.0)


class DeviceArray:
    """A strided view of a device's memory, with as much of NumPy's interface as tiling needs."""

    __slots__ = ("_owner", "dtype", "pointer", "shape", "strides")

    def __init__(
        self,
        pointer: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
        strides: tuple[int, ...] | None = None,
        owner: object = None,
    ) -> None:
        if strides is None:
            step, strides = dtype.itemsize, ()
            for length in reversed(shape):
                strides = (step, *strides)
                step *= length
        self.pointer = pointer
        self.shape = shape
        self.dtype = dtype
        self.strides = strides
        self._owner = owner

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: int | slice) -> "DeviceArray":
        """Return a view of one entry, or of consecutive entries, along the first axis."""
        if isinstance(index, slice):
            start, stop, _ = index.indices(self.shape[0])
            shape, strides = (stop - start, *self.shape[1:]), self.strides
        else:
            start, shape, strides = index, self.shape[1:], self.strides[1:]
        return DeviceArray(self.pointer + start * self.strides[0], shape, self.dtype, strides, self)

    def transpose(self, axes: list[int]) -> "DeviceArray":
        shape = tuple(self.shape[axis] for axis in axes)
        strides = tuple(self.strides[axis] for axis in axes)
        return DeviceArray(self.pointer, shape, self.dtype, strides, self)


Array = np.ndarray | DeviceArray


CODECS = frozenset({"png", "jpeg", "lzw"})  # The GPU has them all.


class NotDecoded(Exception):
    """A workspace has refused an encoded plane, so its reader must decode it."""


@struct(slots=True)
class Encoded:
    """Pixels of this `shape` and `dtype`, left encoded because a workspace decodes them sooner."""

    codec: str  # One of CODECS.
    data: np.ndarray  # C-contiguous bytes, arranged as the codec wants them.
    shape: tuple[int, ...]
    dtype: np.dtype
    plan: Any = None  # One of images/plans.py. The kernels may refuse a plane that has one.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def scratch_bytes(self) -> int:
        """Return the bytes that decoding needs on the card, apart from the pixels."""
        return self.data.nbytes + (sum(self.plan.scratch[:-1]) if self.plan else 0)


@struct(slots=True)
class Plane:
    """One 2D picture, and how to get a grey value from each of its pixels."""

    pixels: Any  # An Array, or Encoded, of shape (height, width) or (height, width, channels).
    channel: int | None = None  # Of several channels: this one, or else the grey of three.
    alpha: int | None = None  # The channel that is 0 where a pixel is left out.
    roi: Any = None  # One byte for each pixel, which is 0 where that is left out.
    inverted: bool = False  # Take `white(dtype)` less the value.

    @property
    def area(self) -> int:
        return self.pixels.shape[0] * self.pixels.shape[1]

    @property
    def is_on_device(self) -> bool:
        return isinstance(self.pixels, DeviceArray) and not isinstance(self.roi, np.ndarray)

    @property
    def is_encoded(self) -> bool:
        return isinstance(self.pixels, Encoded)

    @property
    def blends(self) -> bool:
        return self.pixels.ndim == 3 and self.channel is None

    def holding(self, pixels: Any, roi: Any) -> "Plane":
        """Copy the plane with these arrays. `dataclasses.replace` is too slow for small files."""
        return Plane(pixels, self.channel, self.alpha, roi, self.inverted)

    def rows(self, rows: slice) -> "Plane":
        return self.holding(self.pixels[rows], None if self.roi is None else self.roi[rows])

    def colours(self) -> list["Plane"]:
        """Return a plane for each channel but alpha, or none unless there are several."""
        count = self.pixels.shape[2] if self.pixels.ndim == 3 else 0
        planes = [Plane(self.pixels, channel) for channel in range(count) if channel != self.alpha]
        return planes if len(planes) > 1 else []

    def for_options(self, options: Options) -> "Plane":
        """Return the plane or, once alpha is found to be the image, that as a viewer shows it."""
        if options.mix in STAINS and self.blends and self.pixels.dtype.char not in "BH":
            raise InputError(f"{options.mix} needs unsigned 8 or 16 bits, not {self.pixels.dtype}")
        if options.is_alpha_unused:
            return Plane(self.pixels, self.channel, None, self.roi)
        if (colour := options.alpha_colour) is None:
            return self
        is_dark = colour < white(self.pixels.dtype) / 2  # Dark on white, or else light on black.
        return Plane(self.pixels, self.alpha, None, self.roi, is_dark)

    def may_leave_out(self, options: Options) -> bool:
        return (
            self.alpha is not None
            or self.roi is not None
            or bool(options.ignored)
            or self.pixels.dtype.kind == "f"
        )

    def holds_levels(self, options: Options, value_range: Pair | None) -> bool:
        """Tell whether the pixels can serve as levels just as they are."""
        return (
            value_range == OWN_LEVELS
            and self.pixels.ndim == 2
            and self.pixels.dtype.char == "B"
            and not options.prepares
            and not self.may_leave_out(options)
            and not (options.range and exact_cuts(options, value_range))
        )

    def ignored_values(self, options: Options) -> tuple[float, ...]:
        """Return `ignored` at the pixels' precision, so that 0.1 matches a float32 0.1."""
        if not options.ignored or self.pixels.dtype.kind != "f":
            return options.ignored
        with np.errstate(over="ignore"):
            rounded = [self.pixels.dtype.type(value) for value in options.ignored]
        # A blend of colours has more digits than they have, and a value that long means it.
        return tuple(
            value if self.blends and float(str(near)) != value else float(near)
            for value, near in zip(options.ignored, rounded, strict=True)
        )

    @property
    def grey_type(self) -> Any:
        """Return the type that has just the precision of the grey values."""
        return (
            self.pixels.dtype.type if self.pixels.dtype.kind == "f" and not self.blends else float
        )


def spell(grey: float, grey_type: Any) -> str:
    """Return the shortest text that matches this grey value when given to `ignore`."""
    return str(grey_type(grey + 0)).removesuffix(".0")


class Outputs(NamedTuple):
    """Where a plane's results go: C-contiguous arrays, on the host or the card, or None."""

    mask: Any = None  # As the `Drawing` says.
    dropped: Any = None  # Packed bits, set where clean-up removed a pixel. Only with clean-up.
    objects: Any = None  # An int32 for each pixel: its object's number. Only if they are found.
    contrasts: Any = None  # These two let the host clean up a strip, and include its halo.
    solids: Any = None


@struct(slots=True)
class Strip:
    """Full-width rows of a plane. Those before `top` and after the next `rows` are its halo."""

    plane: Plane
    top: int
    rows: int
    slot: int  # Strips of one slot add into one range and one histogram.
    outputs: Outputs  # Of the whole plane,
    row: int = 0  # in which its own rows start here.

    def enlarged(self, scale: int) -> "Strip":
        """Return the strip with its rows counted as in outputs that are `scale` times as large."""
        top, rows, row = scale * self.top, scale * self.rows, scale * self.row
        return Strip(self.plane, top, rows, self.slot, self.outputs, row)


@frozen()
class Drawing:
    """How labels are stored: a byte each, or packed eight to a byte, first pixel highest."""

    values: tuple[int, ...]  # One for each class. Only two classes, as 0 and 1, can be packed.
    left_out: int
    packed: bool = False
    mean: bool = False  # In place of `values`, each class's mean level, rounded.

    @staticmethod
    @functools.cache
    def labels(classes: int, invert: bool = False, left_out: int = LEFT_OUT) -> "Drawing":
        """Return a drawing that stores each class's number, which is also its palette index."""
        return Drawing(tuple(range(classes))[:: -1 if invert else 1], left_out)

    @staticmethod
    def greys(classes: int, invert: bool = False, left_out: int = 0) -> "Drawing":
        """Return a drawing whose classes are evenly spaced from black to white."""
        gaps = classes - 1
        values = tuple((255 * index + gaps // 2) // gaps for index in range(classes))
        return Drawing(values[:: -1 if invert else 1], left_out)

    @staticmethod
    def means(left_out: int = 0) -> "Drawing":
        return Drawing((), left_out, mean=True)

    def shape(self, height: int, width: int) -> tuple[int, int]:
        return height, (width + 7) // 8 if self.packed else width


def channel_index(channel: int | str, channels: int) -> int | None:
    """Return the index of the channel that the user means, or None for one of `MIXES`."""
    if isinstance(channel, str):
        if channel not in CHANNEL_NAMES:
            raise unknown_channel(channel, ())
        if channels < 3:
            raise InputError(f"the image is not in colour, so it has no {channel}")
        return COLOURS.index(channel) if channel in COLOURS else None
    if channel >= channels:
        raise InputError(f"there is no channel {channel}: the image has {channels}, counted from 0")
    return channel


def unknown_channel(wanted: str, names: Sequence[str]) -> InputError:
    """Return the error for a name that an image, whose channels have these `names`, lacks."""
    known = ", ".join(dict.fromkeys(names or CHANNEL_NAMES))
    return InputError(f"there is no channel named {wanted}: give a number, or one of {known}")


def white(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def known_range(options: Options, dtype: np.dtype) -> Pair | None:
    """Return the range that is cut into levels, or None if it has to be measured."""
    if options.range is not None:
        return options.range
    return options.tissue_range or (OWN_LEVELS if dtype.char == "B" else None)


def threshold_range(options: Options, value_range: Pair | None) -> Pair | None:
    """Return the range that thresholds refer to. A prepared image has levels of its own."""
    return OWN_LEVELS if options.prepares else value_range


def edge(value_range: Pair, level: Any) -> Any:
    """Return the largest value that falls in a level, or in each of an array of levels."""
    low, high = value_range
    return low + (high - low) * ((level + 1) / 256)


def given_thresholds(options: Options, value_range: Pair | None) -> tuple[Pair, ...] | None:
    """Return the user's thresholds, ready to be turned into levels like any other value."""
    if options.threshold is None or value_range != OWN_LEVELS or exact_cuts(options, value_range):
        return options.threshold
    return tuple(
        (-math.inf, -math.inf) if min(grey, mean) < 0 else (math.floor(grey), math.floor(mean))
        for grey, mean in options.threshold
    )


def exact_cuts(options: Options, value_range: Pair | None) -> list[float]:
    """Return the user's thresholds in order, if edges must move for them to be met exactly."""
    if options.threshold is None or options.prepares:
        return []
    if value_range == OWN_LEVELS and options.range is None:
        return []
    values = sorted({value for pair in options.threshold for value in pair})
    if value_range and set(values) <= _edges(value_range, 255 + (options.window > 1)):
        return []
    return values


@functools.lru_cache(maxsize=4)
def _edges(value_range: Pair, count: int) -> set[float]:
    return {edge(value_range, level) for level in range(count)}


def constant_cut(options: Options, value_range: Pair | None) -> int:
    """Return the level above which an image of only one level goes to the top class."""
    if options.dark:
        return -1
    is_known = (options.object is None and value_range == OWN_LEVELS) or options.tissue_range
    return 127 if is_known else 255
