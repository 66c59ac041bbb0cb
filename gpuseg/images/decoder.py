"""What the reader of each format provides, and the steps that they share."""

import functools
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.formats import PADDED_BYTES, starts_an_image
from gpuseg.images.metadata import NO_METADATA, Metadata, PageInfo, page_starts
from gpuseg.images.size_check import check_size
from gpuseg.images.source import Source

Allocate = Callable[[tuple[int, ...], np.dtype], np.ndarray]

UINT8: np.dtype = np.dtype(np.uint8)
UINT16: np.dtype = np.dtype(np.uint16)
FLOAT32: np.dtype = np.dtype(np.float32)

_STRIP_BYTES = 4 << 20
_STRIPS_HELD = 4  # Of a page that goes through by rows.
_MOST_KNOWN = 16
_known: dict[Hashable, dict[str, Any]] = {}  # What decoders made of the latest headers.

# With no handler, these libraries' remarks on harmless oddities would go to standard error.
for _library in ("imagecodecs", "tifffile", "PIL"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Part(NamedTuple):
    """What is wanted of a file that holds several scenes or sizes."""

    series: int | None = None
    level: int = 0
    dpi: float | None = None
    """For pages that are drawn, not stored."""
    scans_only: bool = False
    """A PDF's pages are wanted as their scans alone, for masks that will replace those."""


class Request(NamedTuple):
    """What is wanted of a page."""

    allocate: Allocate = np.empty
    keep_colour: bool = False
    codecs: frozenset[str] = frozenset()
    """What these can decode later may be left encoded."""
    rows: slice = slice(None)
    """Only a page that has `strip_rows` is asked for fewer than all."""


class Jpeg(NamedTuple):
    """A page that is stored as a grey or RGB JPEG of 8 bits."""

    data: bytes | bytearray
    size: tuple[int, int]  # As stored.
    samples: int
    orientation: int


WHOLE = Part()


class NoPicture(InputError):
    """A sound file of an image format that holds something else, such as a DICOM report."""


class Decoder(ABC):
    """Reads one file or folder. Any exception that it raises is reported as that input's fault."""

    format_name: str
    pages: Sequence[PageInfo]
    metadata: Metadata = NO_METADATA
    software = b""
    warnings: Sequence[str] = ()
    """Doubts about how the file is meant, each with its remedy and without a semicolon."""
    plane_axes = ""
    """How a plane is stored, if not as its pages are: "SYX" for colours one after another, "YXC"
    for channels that are pages but lie side by side, "YXS" for a last axis even of one sample."""
    may_be_planes = False
    """Its colours are stored as tifffile stores any three or four planes, unless told otherwise."""
    picks_series = picks_level = False
    """Whether `read_header` heeds those fields of `part`."""
    is_sequential = False
    """Pages share their decoding, so several readers would each repeat it."""
    is_thread_safe = False
    """Several threads may read at once."""
    is_light = False
    """It is thread-safe, and holds so little that one may be kept for each slice of a volume."""
    reads_reduced = False
    """`read_reduced` is much quicker than `read`."""

    def __init__(self, source: Source, max_pixels: int, part: Part = WHOLE) -> None:
        self.source = source
        self.max_pixels = max_pixels
        self.part = part
        self.read_header()

    @abstractmethod
    def read_header(self) -> None:
        """Set `pages`, each made by `admit`, and whatever metadata the file has."""

    @abstractmethod
    def read(self, index: int, request: Request) -> Any:
        """Return a page's upright pixels, or an `Encoded` if the request allows one."""

    def as_jpeg(self, index: int) -> Jpeg | None:
        """Return the page's stored bytes, if they are a JPEG that any viewer can show."""
        return None

    def is_compressed(self) -> bool:
        """Tell whether the pixels take more room than the file does."""
        return self.source.size < sum(page.nbytes for page in self.pages)

    def read_reduced(self, index: int, side: int) -> np.ndarray:
        """Return a page in colour, perhaps reduced until its longer side is as short as `side`."""
        return self.read(index, Request(keep_colour=True))

    def check_unchanged(self) -> None:
        """Raise if the file changed. This follows each read, so no mask mixes two versions."""
        self.source.check_unchanged()

    def close(self) -> None:
        self.source.close()

    def recall(self, likeness: Hashable) -> bool:
        """Take over what was made of a header of this likeness, and tell whether there is one.

        The slices of a volume are alike, and reading a header takes longer than their pixels do.
        """
        if known := _known.get((type(self), self.max_pixels, self.part, likeness)):
            vars(self).update(known, source=self.source)
        return bool(known)

    def remember(self, likeness: Hashable) -> None:
        """Keep the attributes for `recall`. None of them may read the file later."""
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        _known[type(self), self.max_pixels, self.part, likeness] = vars(self) | {"source": None}

    def pick_series(self) -> slice:
        """Keep only the series that `part` asks for, and return which of the pages it had."""
        number, all_series, span = self.part.series, self.metadata.series, slice(None)
        check_choice("series", number or 0, len(all_series) or 1)
        if number is not None and len(all_series) > 1:
            span = slice(*page_starts(all_series)[number : number + 2])
            self.pages = self.pages[span]
            self.metadata = replace(self.metadata, series=(all_series[number],))
        return span

    def refuse_more_images(self, end: int) -> None:
        """Raise if another image starts at `end`. Other bytes are ignored, as in viewers."""
        if starts_an_image(self.source.read_up_to(end, PADDED_BYTES)):
            raise more_images()

    def admit(
        self,
        width: int,
        height: int,
        dtype: np.dtype,
        samples: int = 1,
        orientation: int = 1,
        *,
        strip_rows: int = 0,
        is_tiled: bool = False,
    ) -> PageInfo:
        """Check a page of this stored size against the limits, and describe it upright."""
        if orientation > 4:
            width, height, strip_rows = height, width, 0
        held = min(_STRIPS_HELD * strip_rows or height, height)
        check_size(width, height, width * held * samples * dtype.itemsize, self.max_pixels)
        return PageInfo(width, height, dtype, samples, strip_rows=strip_rows, is_tiled=is_tiled)


def check_choice(what: str, number: int, count: int) -> None:
    """Raise if the file lacks the series or level that `--series` or `--level` asks for."""
    if number >= count:
        raise InputError(f"there is no {what} {number}: it has {count}, counted from 0")


def too_few_planes(found: int, declared: int) -> InputError:
    return InputError(f"the file holds {found} of its {declared} planes; copy or export it again")


def more_images() -> InputError:
    return InputError(
        "it holds several images, one after another; save each as a file, or pipe "
        "PNG, JPEG, BMP or Netpbm frames to `gpuseg segment -`"
    )


def pixel_shape(height: int, width: int, samples: int) -> tuple[int, ...]:
    return (height, width) if samples == 1 else (height, width, samples)


@functools.cache
def working_dtype(stored: np.dtype) -> np.dtype:
    if stored.kind == "b":
        return UINT8
    return FLOAT32 if stored.char == "e" else np.dtype(f"{stored.kind}{stored.itemsize}")


def read_raw(
    source: Source, offset: int, shape: tuple[int, ...], stored: np.dtype, allocate: Allocate
) -> np.ndarray:
    """Read uncompressed samples from the file straight into the page's array."""
    if stored.char == "e":
        halves = np.empty(shape, stored)
        source.read_into(offset, halves)
        return halves.astype(FLOAT32)
    pixels = allocate(shape, working_dtype(stored))
    source.read_into(offset, pixels)
    if not stored.isnative:
        # A cast swaps several times faster than byteswap(); in one dimension it needs no copy.
        flat = pixels.reshape(-1)
        flat[:] = flat.view(stored)
    return pixels


def read_interleaved(
    source: Source,
    offset: int,
    shape: tuple[int, int],
    stored: np.dtype,
    plane_count: int,
    wanted: Sequence[int],
) -> np.ndarray:
    """Read the `wanted` planes of an array whose fastest axis is the plane, a strip at a time."""
    pixel_count, stride = math.prod(shape), plane_count * stored.itemsize
    planes = np.empty((len(wanted), pixel_count), working_dtype(stored))
    step = max(1, _STRIP_BYTES // stride)
    for start in range(0, pixel_count, step):
        data = source.read(offset + start * stride, min(step, pixel_count - start) * stride)
        strip = np.frombuffer(data, stored).reshape(-1, plane_count)
        planes[:, start : start + step] = strip[:, wanted].T
    return planes.reshape(-1, *shape)
