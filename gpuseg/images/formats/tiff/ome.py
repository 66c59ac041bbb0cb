"""Reads from OME-XML which image, time, slice and channel each TIFF directory holds.

tifffile gives zeros for missing planes, opens every file of a set, and drops XML in Latin-1.
"""

import functools
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gpuseg.errors import InputError
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.stacks import positive_number
from gpuseg.images.metadata import MICROMETRE, Series
from gpuseg.images.source import Source
from gpuseg.system.text import decode_text


class Arrangement(NamedTuple):
    series: tuple[Series, ...]
    pages: list[tuple[int, int | None]]
    """Each page has its place among the stored pages, and its channel. They go series by series."""
    warnings: list[str]


class _Place(NamedTuple):
    image: int
    plane: int  # In the image's own order of dimensions.
    T: int
    Z: int
    C: int


class _Model:
    """Holds the XML's images, and their blocks of planes by the file that holds them."""

    def __init__(self, xml: bytes) -> None:
        self.root = ElementTree.fromstring(decode_text(xml))
        self.images = [one for one in self.root.iterfind("{*}Image") if one.findall("{*}Pixels")]
        self.blocks: dict[str | None, list[tuple[int, Element]]] = {}
        self.file_named: dict[str | None, str] = {}
        self.files_of: list[set[str | None]] = []
        for number, image in enumerate(self.images):
            self.files_of.append(set())
            implied = [] if image.findall("{*}Pixels/{*}MetadataOnly") else [Element("TiffData")]
            for block in image.findall("{*}Pixels/{*}TiffData") or implied:
                file = None
                for uuid in block.iterfind("{*}UUID"):
                    self.file_named[uuid.get("FileName")] = file = (uuid.text or "").strip()
                self.blocks.setdefault(file, []).append((number, block))
                self.files_of[-1].add(file)


def arrange_ome(
    path: str,
    description: bytes,
    page_directories: Sequence[int],
    directory_count: int,
    has_samples: bool,
) -> Arrangement:
    """Put the stored pages into the series and order that the XML gives them.

    `page_directories` numbers each page's directory; pages that share one are its channels.
    `has_samples` says whether the first directory has several for a pixel.
    Planes that the XML places in other files are left to those files.
    """
    model, warnings = _Model(description), []
    files = [file for file in model.blocks if file is not None]
    this_file = files[0] if len(files) == 1 else model.root.get("UUID")
    this_file = this_file or model.file_named.get(os.path.basename(path))
    own: set[str | None] = {None, this_file}
    for pointer in model.root.iterfind("{*}BinaryOnly"):
        name = pointer.get("MetadataFile", "")
        if (master := _sibling_model(path, name)) and this_file and this_file in master.blocks:
            model, own = master, {this_file}
        else:
            warnings.append(
                f"its channel and voxel size are unknown: put the {name[:100]} "
                "that it was saved with in the same folder"
            )
    places = dict(_directory_places(model, own, directory_count, has_samples, warnings))
    page_places = []
    for directory, group in itertools.groupby(page_directories):
        count = len(list(group))
        place = places.get(directory, _Place(len(model.images), directory, directory, 0, 0))
        page_places += [place._replace(C=place.C * count + sample) for sample in range(count)]

    order = sorted(range(len(page_places)), key=page_places.__getitem__)
    all_series = []
    channels: list[int | None] = []
    for number, members in itertools.groupby(sorted(page_places), lambda place: place.image):
        run = list(members)
        series = _arrange(run)
        has_channels = any(place.C for place in run)
        if number < len(model.images):
            image = model.images[number]
            series = _calibrate(series, image, sorted({place.C for place in run}))
            has_channels |= len(image.findall("{*}Pixels/{*}Channel")) > 1
        all_series.append(series)
        channels += [place.C if has_channels else None for place in run]
    return Arrangement(tuple(all_series), list(zip(order, channels, strict=True)), warnings)


def _sibling_model(path: str, name: str) -> _Model | None:
    """Read the named file's XML, but only from the same folder, whatever the name may say."""
    sibling = os.path.join(os.path.dirname(path), os.path.basename(name.replace("\\", "/")))
    if not (path and os.path.isfile(sibling)):
        return None
    status = os.stat(sibling)
    return _read_model(sibling, status.st_ino, status.st_mtime_ns)


@functools.lru_cache(maxsize=2)
def _read_model(path: str, *version: int) -> _Model | None:
    """Read a file's XML and keep it, since each of a set's many files points to that long text."""
    try:
        source = Source.open(path)
        if source.head[:4] in tags.DIALECTS:
            return _Model(tags.Directory(source).text(tags.DESCRIPTION))
        return _Model(source.read(0, source.size)) if b"OME" in source.head else None
    except (OSError, ValueError, ElementTree.ParseError):
        return None


def _directory_places(
    model: _Model,
    own: set[str | None],
    directory_count: int,
    has_samples: bool,
    warnings: list[str],
) -> Iterator[tuple[int, _Place]]:
    following = 0
    blocks = [block for file in sorted(own, key=str) for block in model.blocks.get(file, ())]
    for number, members in itertools.groupby(sorted(blocks, key=itemgetter(0)), itemgetter(0)):
        pixels = model.images[number].findall("{*}Pixels")[0]
        axes = pixels.get("DimensionOrder", "XYCZT")[2:]
        if sorted(axes) != ["C", "T", "Z"]:
            raise ValueError("its OME-XML has no valid dimension order")
        sizes = {axis: max(1, int(pixels.get(f"Size{axis}", 1))) for axis in axes}
        channels = pixels.findall("{*}Channel")
        # One channel that stands for several is a pixel's samples, even if it does not say so.
        implied = sizes["C"] if len(channels) <= 1 and has_samples else 1
        samples = int(channels[0].get("SamplesPerPixel", implied)) if channels else implied
        sizes["C"] = max(1, sizes["C"] // max(1, samples))
        strides = {axis: math.prod(sizes[a] for a in axes[: axes.index(axis)]) for axis in axes}
        total, planes = math.prod(sizes.values()), set()
        for _, block in members:
            start = sum(int(block.get(f"First{axis}", 0)) * strides[axis] for axis in axes)
            first = int(block.get("IFD", following))
            usual = 1 if "IFD" in block.attrib else min(total, directory_count - first)
            count = int(block.get("PlaneCount", block.get("NumPlanes", usual)))
            following = first + count
            if first < 0 or following > directory_count:
                raise _short()
            for plane in range(start, start + count):
                planes.add(plane)
                indices = (plane // strides[axis] % sizes[axis] for axis in "TZC")
                yield first + plane - start, _Place(number, plane, *indices)
        if len(planes) < total and model.files_of[number] <= own:
            if max(planes, default=-1) == len(planes) - 1:
                raise _short()
            # A channel may be taken at only some times, which leaves gaps but loses nothing.
            warnings.append(f"its OME-XML places only {len(planes)} of an image's {total} planes")


def _short() -> InputError:
    return InputError("the file holds fewer planes than its OME-XML lists; copy or export it again")


def _arrange(run: list[_Place]) -> Series:
    """Find the axes along which these pages form a full grid, or else give one unknown axis."""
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
    sizes = [positive_number(pixels.get(f"PhysicalSize{axis}")) for axis in "XYZ"]
    x, y, z = (
        pixels.get(f"PhysicalSize{axis}Unit", MICROMETRE) if size else None
        for axis, size in zip("XYZ", sizes, strict=True)
    )
    names = [channel.get("Name", "") for channel in pixels.iterfind("{*}Channel")]
    is_named = any(names) and len(channels) == series.size("C") and channels[-1] < len(names)
    return replace(
        series,
        voxel_size=(sizes[0], sizes[1], sizes[2]),
        units=(x, y, z),
        frame_interval=positive_number(pixels.get("TimeIncrement")),
        time_unit=pixels.get("TimeIncrementUnit"),
        name=image.get("Name"),
        channel_names=tuple(names[channel] for channel in channels) if is_named else (),
    )
