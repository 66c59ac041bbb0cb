"""OME-XML: which image, time, slice and channel each TIFF directory holds.

tifffile gives zeros for missing planes, opens every file of a set, and drops XML in Latin-1.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gpuseg.errors import InputError
from gpuseg.images.formats.tiff.stacks import positive_number
from gpuseg.images.metadata import Series

_MICROMETRE = "\N{MICRO SIGN}m"
_METRES = {"m": 1, "cm": 1e-2, "mm": 1e-3, _MICROMETRE: 1e-6, "um": 1e-6, "nm": 1e-9, "Å": 1e-10}


class _Place(NamedTuple):
    image: int
    T: int
    Z: int
    C: int


def ome_series(
    description: bytes, page_directories: Sequence[int], directory_count: int
) -> tuple[tuple[Series, ...], list[int | None]]:
    """The series in this file, and each page's channel.

    `page_directories` numbers each page's directory; pages that share one are its channels.
    Planes that the XML places in other files are left to those files.
    """
    try:
        root = ElementTree.fromstring(description)
    except ElementTree.ParseError:
        root = ElementTree.fromstring(description.decode("latin-1"))  # some writers' µ
    images = [image for image in root.iterfind("{*}Image") if image.findall("{*}Pixels")]
    places = dict(_directory_places(root, images, directory_count))
    page_places = []
    for directory, group in itertools.groupby(page_directories):
        count = len(list(group))
        place = places.get(directory, _Place(-1, directory, 0, 0))
        page_places += [place._replace(C=place.C * count + sample) for sample in range(count)]

    all_series = []
    channels: list[int | None] = []
    for number, members in itertools.groupby(page_places, lambda place: place.image):
        run = list(members)
        series = _arrange(run)
        has_channels = any(place.C for place in run)
        if number >= 0:
            series = _calibrate(series, images[number], sorted({place.C for place in run}))
            has_channels |= len(images[number].findall("{*}Pixels/{*}Channel")) > 1
        all_series.append(series)
        channels += [place.C if has_channels else None for place in run]
    return tuple(all_series), channels


def _directory_places(
    root: Element, images: list[Element], directory_count: int
) -> Iterator[tuple[int, _Place]]:
    files = {uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    this_file = files.pop() if len(files) == 1 else root.get("UUID")
    following = 0
    for number, image in enumerate(images):
        pixels = image.findall("{*}Pixels")[0]
        axes = pixels.get("DimensionOrder", "XYCZT")[2:]
        if sorted(axes) != ["C", "T", "Z"]:
            raise ValueError("its OME-XML has no valid dimension order")
        sizes = {axis: max(1, int(pixels.get(f"Size{axis}", 1))) for axis in axes}
        channel = pixels.find("{*}Channel")
        samples = 1 if channel is None else max(1, int(channel.get("SamplesPerPixel", 1)))
        sizes["C"] = max(1, sizes["C"] // samples)
        strides = {axis: math.prod(sizes[a] for a in axes[: axes.index(axis)]) for axis in axes}
        total = math.prod(sizes.values())
        for block in pixels.findall("{*}TiffData") or [Element("TiffData")]:
            if block.findtext("{*}UUID", this_file) != this_file:
                continue
            start = sum(int(block.get(f"First{axis}", 0)) * strides[axis] for axis in axes)
            first = int(block.get("IFD", following))
            usual = 1 if "IFD" in block.attrib else min(total, directory_count - first)
            count = int(block.get("PlaneCount", block.get("NumPlanes", usual)))
            following = first + count
            if first < 0 or following > directory_count:
                raise InputError(
                    "the file holds fewer planes than its OME-XML lists; copy or export it again"
                )
            for step in range(count):
                indices = ((start + step) // strides[axis] % sizes[axis] for axis in "TZC")
                yield first + step, _Place(number, *indices)


def _arrange(run: list[_Place]) -> Series:
    """The axes along which these pages form a full grid; one unknown axis if there are none."""
    values = {axis: sorted({getattr(place, axis) for place in run}) for axis in "TZC"}
    varying = [axis for axis in "TZC" if len(values[axis]) > 1]
    if math.prod(map(len, values.values())) == len(run):
        for axes in itertools.permutations(varying):
            grid = itertools.product(*(values[axis] for axis in axes))
            if list(grid) == [tuple(getattr(place, axis) for axis in axes) for place in run]:
                return Series("".join(axes), tuple(len(values[axis]) for axis in axes))
    return Series("Q", (len(run),))


def _calibrate(series: Series, image: Element, channels: list[int]) -> Series:
    pixels = image.findall("{*}Pixels")[0]
    unit = None
    sizes = []
    for axis in "XYZ":
        size = positive_number(pixels.get(f"PhysicalSize{axis}"))
        if size:
            own_unit = pixels.get(f"PhysicalSize{axis}Unit", _MICROMETRE)
            unit = unit or own_unit
            if own_unit != unit:
                known = own_unit in _METRES and unit in _METRES
                size = size * _METRES[own_unit] / _METRES[unit] if known else None
        sizes.append(size)
    names = [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")]
    is_named = any(names) and len(channels) == series.size("C") and channels[-1] < len(names)
    return replace(
        series,
        voxel_size=(sizes[0], sizes[1], sizes[2]),
        unit=unit,
        frame_interval=positive_number(pixels.get("TimeIncrement")),
        time_unit=pixels.get("TimeIncrementUnit"),
        name=image.get("Name"),
        channel_names=tuple(names[channel] for channel in channels) if is_named else (),
    )
