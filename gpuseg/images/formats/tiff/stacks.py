"""Reads the axes that ImageJ and tifffile write into a TIFF's description.

Importing tifffile costs more than reading a small stack, and it takes a short one for a plain TIFF.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.imagej_values import shown_values
from gpuseg.images.formats.tiff.tags import Directory
from gpuseg.images.metadata import Series
from gpuseg.system.text import decode_text

_IMAGEJ_AXES = {"C": "channels", "Z": "slices", "T": "frames"}
_IMAGEJ_ORIGIN = ("xorigin", "yorigin", "zorigin", "inverty")


@dataclass(frozen=True)
class Declared:
    """Holds what the first directory says of the whole file."""

    kind: Literal["imagej", "ome", "array"] | None = None
    series: Series | None = None
    has_channels: bool = False
    """The samples of a pixel are channels, whatever the directory calls them."""
    run: int = 1
    """So many planes lie one after another, if the file has only one directory."""
    values: np.ndarray | None = None
    """This table gives the value that each stored bit pattern stands for."""
    may_be_slices: bool = False
    """tifffile stores an array of three or four slices as colour, unless it is told the axes."""


def positive_number(text: str | None) -> float | None:
    try:
        number = abs(float(text or ""))
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def declared_stack(first: Directory, description: bytes) -> Declared:
    if description.startswith((b"ImageJ=", b"SCIFIO=")):
        return _imagej(first, description)
    if description.rstrip().endswith(b"OME>"):
        return Declared("ome")
    if description.startswith(b"<?xml") and b"<OME " in description and b"OME>" not in description:
        raise ValueError("its OME-XML is cut short")
    if description.startswith(b'{"shape":'):
        return _shaped(first, description)
    if tags.METAMORPH_PLANES in first.entries:
        return Declared(run=first.entries[tags.METAMORPH_PLANES][2])
    by_tifffile = first.text(tags.SOFTWARE).startswith(b"tifffile")
    return Declared(may_be_slices=by_tifffile)


def _imagej(first: Directory, description: bytes) -> Declared:
    text = decode_text(description)
    text = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda escape: chr(int(escape[1], 16)), text)
    fields = dict(line.strip().partition("=")[::2] for line in text.splitlines())
    order = fields.get("order", "").upper()
    axes = order[::-1] if sorted(order) == ["C", "T", "Z"] else "TZC"
    sizes = {axis: int(positive_number(fields.get(_IMAGEJ_AXES[axis])) or 1) for axis in axes}
    images = int(positive_number(fields.get("images")) or 1)

    samples = first.value(tags.SAMPLES_PER_PIXEL, 1)
    has_channels = False
    if samples > 1 and samples == sizes["C"]:
        # Bio-Formats counts a pixel's samples as channels, even those of an RGB picture.
        has_channels = first.value(tags.PLANAR_CONFIGURATION) == 2
        if has_channels or first.value(tags.PHOTOMETRIC) < 2:
            sizes["C"] = sizes.pop("C")  # Last, as the fastest axis.
        elif images == sizes["Z"] * sizes["T"]:
            sizes["C"] = 1
    if math.prod(sizes.values()) == 1:
        sizes["Z"] = images

    x, y = first.value(tags.X_RESOLUTION), first.value(tags.Y_RESOLUTION)
    if first.orientation() > 4:
        x, y = y, x
    unit = fields.get("unit") or None
    if unit == "um" and first.value(tags.RESOLUTION_UNIT) == 3:
        x, y = x / 1e4, y / 1e4  # ImageJ then takes them for pixels per centimetre
    calibrated = x > 0 and y > 0 and (unit is not None or (x, y) != (1, 1))
    spacing = positive_number(fields.get("spacing"))
    series = Series(
        voxel_size=(1 / x, 1 / y, spacing) if calibrated else (None, None, spacing),
        units=(unit, fields.get("yunit") or unit, fields.get("zunit") or unit),
        origin=tuple((name, fields[name]) for name in _IMAGEJ_ORIGIN if name in fields),
        frame_interval=positive_number(fields.get("finterval")),
        time_unit=fields.get("tunit"),
    ).along(sizes.items())
    values = shown_values(first, fields) if "cf" in fields else None
    return Declared("imagej", series, has_channels, series.page_count, values)


def _shaped(first: Directory, description: bytes) -> Declared:
    """Read tifffile's note of an array's shape."""
    if description.count(b",") < 2:
        return Declared()
    import json

    try:
        fields = json.loads(description)
        shape = [int(size) for size in fields["shape"]]
    except (ValueError, TypeError, OverflowError):
        return Declared()
    axes = str(fields.get("axes", "")).upper()
    if len(axes) != len(shape) or not re.fullmatch("[A-Z]+", axes):
        axes = "Q" * len(shape)
    samples = first.value(tags.SAMPLES_PER_PIXEL, 1)
    sizes = list(zip(axes, shape, strict=True))
    letter = "S"
    if samples > 1 and len(sizes) > 2:
        letter, _ = sizes.pop(-3 if first.value(tags.PLANAR_CONFIGURATION) == 2 else -1)
    if [size for _, size in sizes[-2:]] != [first.value(tags.HEIGHT), first.value(tags.WIDTH)]:
        return Declared()
    series = Series("".join(axis for axis, _ in sizes[:-2]), tuple(size for _, size in sizes[:-2]))
    run = series.page_count if fields.get("truncated") else 1
    # A last axis called C is just the usual name for a picture's colours.
    has_channels = letter not in "SQ" and not axes.endswith("C")
    if has_channels:
        series = replace(series, axes=series.axes + letter, shape=(*series.shape, samples))
    return Declared("array", series, has_channels, run, may_be_slices=letter == "Q")
