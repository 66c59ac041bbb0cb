"""A CZI's scenes, each put together from its tiles at one level of its pyramid."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.formats.czi.subblocks import Subblock, SubblockReader, read_directory
from gpuseg.images.metadata import MICROMETRE, PageInfo, Series
from gpuseg.images.scenes import Place, Scene, SceneDecoder, calibration, check_page_count, length
from gpuseg.method.planes import white
from gpuseg.system.parallel import in_parallel

_LEVEL_STEP = 1.4  # Levels shrink by 2 or 3, give or take the rounding of a small tile.
_DIMENSIONS = "Metadata/Information/Image/Dimensions/"


class CziDecoder(SceneDecoder):
    format_name = "CZI"
    picks_level = is_thread_safe = True

    def find_scenes(self) -> list[Scene]:
        xml, blocks = read_directory(self.source)
        self._reader = SubblockReader(self.source)
        self._xml = ElementTree.fromstring(xml.rstrip(b"\0") or b"<none/>")
        by_scene = defaultdict[int, list[Subblock]](list)
        for block in blocks:
            self.source.require(block.offset + 1)
            by_scene[block.scene].append(block)
        return [self._scene(number, by_scene[number]) for number in sorted(by_scene)]

    def _scene(self, number: int, blocks: list[Subblock]) -> Scene:
        levels = _levels(blocks)
        mosaic = _Mosaic(levels[: self.part.level + 1][-1], levels[0])
        if missing := math.prod(mosaic.shape) - len(mosaic.planes):
            self.warnings.append(f"{missing} planes were never taken, and are left out")
        steps = {
            distance.get("Id"): length(distance.findtext("Value")) or 0
            for distance in self._xml.iterfind("Metadata/Scaling/Items/Distance")
        }
        sizes = [steps.get(axis, 0) * mosaic.shrinking.get(axis, 1) for axis in "XYZ"]
        channels = self._xml.findall(_DIMENSIONS + "Channels/Channel")
        names = [channel.get("Name", "") for channel in channels]
        present = mosaic.places.get("C", [0])
        scene = self._xml.find(f"{_DIMENSIONS}S/Scenes/Scene[@Index='{number}']")
        interval = self._xml.findtext(_DIMENSIONS + "T/Positions/Interval/Increment")
        series = Series(
            "".join(axis if axis in "TZC" else "P" for axis in mosaic.places),
            mosaic.shape,
            **calibration(sizes, MICROMETRE, 1e6),
            frame_interval=length(interval),
            name=None if scene is None else scene.get("Name"),
            channel_names=tuple(names[at] for at in present if 0 <= at < len(names)),
        )
        return Scene(series, mosaic.page, mosaic, len(levels))

    def read_page(self, stored: Any, place: Place, rows: range, room: np.ndarray) -> np.ndarray:
        stored.draw(self._reader, place, rows, np.atleast_3d(room))
        return room


def _levels(blocks: Iterable[Subblock]) -> list[list[Subblock]]:
    def shrinking(block: Subblock) -> float:
        axis = max("XY", key=block.stored.__getitem__)
        return block.size[axis] / block.stored[axis]

    levels: list[list[Subblock]] = []
    for block in sorted(blocks, key=shrinking):
        if not levels or shrinking(block) > _LEVEL_STEP * shrinking(levels[-1][0]):
            levels.append([])
        levels[-1].append(block)
    return levels


class _Box(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


class _Mosaic:
    """A scene's tiles. What none covers is transparent, so that it cannot decide the threshold."""

    def __init__(self, blocks: Sequence[Subblock], full_size: Sequence[Subblock]) -> None:
        largest = max(blocks, key=lambda block: block.stored["X"] * block.stored["Y"])
        self.shrinking = {axis: largest.size[axis] / largest.stored[axis] for axis in "YX"}
        self._origin = {axis: min(block.start[axis] for block in full_size) for axis in "YX"}
        ends = {axis: max(b.start[axis] + b.size[axis] for b in full_size) for axis in "YX"}
        height, width = (max(1, self._scaled(axis, ends[axis])) for axis in "YX")
        axes = sorted(largest.start.keys() - {"Y", "X"}, key=lambda axis: ("TZC".find(axis), axis))
        check_page_count(sum(math.prod(block.stored[axis] for axis in axes) for block in blocks))
        self.planes = defaultdict[tuple[int, ...], list[Subblock]](list)
        for block in sorted(blocks, key=lambda block: block.tile):
            spans = (range(block.start[a], block.start[a] + block.stored[a]) for a in axes)
            for key in itertools.product(*spans):
                self.planes[key].append(block)
        self.places = {a: sorted({key[at] for key in self.planes}) for at, a in enumerate(axes)}
        self.shape = tuple(map(len, self.places.values()))
        if len({block.samples for block in blocks}) > 1:
            raise InputError("a scene has both colour and grey channels; export them apart")
        self._colours = min(largest.samples, 3)  # ZEN's fourth sample means nothing.
        dtype = np.result_type(*{block.dtype for block in blocks})
        self.page = PageInfo(width, height, dtype, self._colours)
        layouts = {frozenset(map(self._box, tiles)) for tiles in self.planes.values()}
        is_whole = len(self.planes) == math.prod(self.shape) and all(map(self._covers, layouts))
        if not is_whole:
            self.page = replace(self.page, samples=self._colours + 1)
        if len(blocks) > len(self.planes):
            self.page = replace(self.page, strip_rows=largest.stored["Y"], is_tiled=True)

    def _scaled(self, axis: str, position: int) -> int:
        return math.floor((position - self._origin[axis]) / self.shrinking[axis] + 1e-6)

    def _box(self, block: Subblock) -> _Box:
        top, left = (self._scaled(axis, block.start[axis]) for axis in "YX")
        return _Box(top, top + block.stored["Y"], left, left + block.stored["X"])

    def _covers(self, boxes: frozenset[_Box]) -> bool:
        """Tell whether tiles cover the page. Gaps start only at the top or just below a tile."""
        for row in {0, *(box.bottom for box in boxes if 0 < box.bottom < self.page.height)}:
            reach = 0
            for left, right in sorted(box[2:] for box in boxes if box.top <= row < box.bottom):
                reach = max(reach, right) if left <= reach else reach
            if reach < self.page.width:
                return False
        return True

    def draw(self, reader: SubblockReader, place: Place, rows: range, pixels: np.ndarray) -> None:
        """Fill `pixels` with these rows of a plane."""
        key = {axis: self.places[axis][at] for axis, at in zip(self.places, place, strict=True)}

        def cut(block: Subblock) -> tuple[np.ndarray, np.ndarray]:
            """Return the part of a tile that is shown, and its area in `pixels`."""
            box = self._box(block)
            top, bottom = max(box.top, rows.start), min(box.bottom, rows.stop)
            left, right = max(box.left, 0), min(box.right, self.page.width)
            within = {axis: key[axis] - block.start[axis] for axis in key} | {
                "Y": slice(top - box.top, bottom - box.top),
                "X": slice(left - box.left, right - box.left),
            }
            is_shared = bottom - top < min(box.bottom, self.page.height) - max(box.top, 0)
            tile = reader.read(block, is_shared)[tuple(within[axis] for axis in block.stored)]
            if [axis for axis in block.stored if axis in "YX"] == ["X", "Y"]:
                tile = tile.swapaxes(0, 1)
            return tile, pixels[top - rows.start :, left:][: tile.shape[0], : tile.shape[1]]

        if self.page.samples > self._colours:
            pixels[...] = 0
        blocks = self.planes.get(tuple(key.values()), [])
        blocks = [own for own in blocks if self._is_in(own, rows)]
        each: Any = in_parallel if len(blocks) > 1 else map
        for tile, area in each(cut, blocks):
            _paste(tile[..., : self._colours], area)

    def _is_in(self, block: Subblock, rows: range) -> bool:
        top, bottom, left, right = self._box(block)
        return top < rows.stop and bottom > rows.start and left < self.page.width and right > 0


def _paste(tile: np.ndarray, area: np.ndarray) -> None:
    """Copy a tile, and make it opaque if the area has alpha. NumPy is slow along a short axis."""
    colours, size = tile.shape[2], area.itemsize
    if area.shape[2] == 2 and area.dtype.kind == "u":  # A pixel is then one word.
        words = area.view(f"<u{2 * size}")
        np.add(tile, words.dtype.type(int(white(area.dtype)) << 8 * size), out=words)
        return
    for colour in range(colours):
        area[..., colour] = tile[..., colour]
    area[..., colours:] = white(area.dtype)
