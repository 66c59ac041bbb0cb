"""The small pictures that outlive a page: its thumbnail, and what `--plot` draws."""

import io
import math
from typing import NamedTuple

import numpy as np
from PIL import Image, features

from gpuseg.method.objects import AREA, ObjectTable
from gpuseg.method.results import Details
from gpuseg.reports.doubts import doubt
from gpuseg.reports.pictures.views import PageView
from gpuseg.reports.records import Record

PLOT_SIDE = 900
BINS_PER_OCTAVE = 2
_LARGEST_SIDE, _SMALLEST_SIDE = 256, 48
_PIXELS_IN_ALL = 32_000_000  # Keeps the thumbnails of a report near 10 MB.
_DIM, _MOST_GAIN = 160, 6  # Fluorescence images are often too dark to judge as they are.
_DIVIDER_GREY = 150
_FORMAT = "webp" if features.check("webp") else "jpeg"


class Thumbnail(NamedTuple):
    """The input beside its mask, or above it if they are wide."""

    media_type: str
    data: bytes
    sizes: tuple[int, ...] = ()  # As `size_counts` gives them.


class PlotData(NamedTuple):
    record: Record
    pages: int
    picture: np.ndarray
    mask: np.ndarray
    details: Details
    surface: np.ndarray | None  # The score at [s, t]; None without a threshold.


def thumbnail_side(pages: int, record: Record) -> int:
    """Return a thumbnail's side: smaller as a report has more pages, and doubled if doubtful."""
    side = max(_SMALLEST_SIDE, math.isqrt(_PIXELS_IN_ALL // pages))
    return min(_LARGEST_SIDE, 2 * side if doubt(record) else side)


def size_counts(found: ObjectTable) -> tuple[int, ...]:
    """Count the objects by area, in BINS_PER_OCTAVE bins to each doubling from 1 pixel."""
    bins = (BINS_PER_OCTAVE * np.log2(found.extents[:, AREA])).astype(np.int64)
    return tuple(np.bincount(bins).tolist())


def thumbnail(view: PageView, side: int) -> Thumbnail:
    wide = view.width > 2 * view.height
    picture, mask = view.reduced(2 * side if wide else side)
    if (brightest := int(picture.max())) < _DIM:
        picture = (picture * min(_MOST_GAIN, _DIM / max(1, brightest))).astype(np.uint8)
    gap = max(1, side // 64)
    divider = np.full_like(mask[:gap] if wide else mask[:, :gap], _DIVIDER_GREY)
    pair = np.concatenate([picture, divider, mask], axis=0 if wide else 1)
    file = io.BytesIO()
    Image.fromarray(pair).save(file, _FORMAT, quality=60, method=1)
    return Thumbnail(f"image/{_FORMAT}", file.getvalue())
