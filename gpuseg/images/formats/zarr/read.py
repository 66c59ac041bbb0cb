"""The pages of a Zarr folder."""

import math
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from gpuseg.errors import InputError
from gpuseg.images.formats.zarr import ngff
from gpuseg.images.formats.zarr.chunks import read_block
from gpuseg.images.metadata import PageInfo
from gpuseg.images.scenes import Place, Scene, SceneDecoder
from gpuseg.images.size_check import check_memory
from gpuseg.images.source import changed
from gpuseg.system.limits import LIMITS

warnings.filterwarnings("ignore", module="zarr")

# Chunks need not be stored, so a header of a few bytes can ask for any amount of work.
_MOST_PAGES = 100_000
_MOST_TINY_CHUNKS, _TINY_CHUNK_VALUES = 10_000, 1024


class ZarrDecoder(SceneDecoder):
    format_name = "Zarr"
    picks_level = True

    def find_scenes(self) -> list[Scene]:
        if not os.path.isdir(self.source.path):
            raise InputError("a Zarr is a folder, and this is a file")
        self._held: tuple[Any, np.ndarray] | None = None
        self._last: tuple[Any, Any] = None, None  # The page read last, and its channel.
        self._mixes_channels = False
        self._version = _version(self.source.path)
        # A store of its own, so that no name is taken for an address.
        root = zarr.open(zarr.storage.LocalStore(self.source.path, read_only=True), mode="r")
        if isinstance(creator := root.attrs.get("_creator"), dict):
            words = (str(creator[name]) for name in ngff.CREATOR_FIELDS if name in creator)
            self.software = " ".join(words).encode(errors="replace")
        if isinstance(root, zarr.Array):
            if root.ndim < 2:
                raise InputError(f"an array of shape {root.shape} is not an image")
            image = ngff.bare_image(root)
            self.plane_axes = "YXS" if image.letters.endswith("YXS") else ""
            return [self._scene(image)]
        scenes = []
        for path in ngff.image_paths(root):
            image = ngff.multiscale_image(ngff.member(root, path), self.part.level)
            name = path if "/" in path else image.series.name  # A plate's row, column and field.
            scenes.append(self._scene(image._replace(series=replace(image.series, name=name))))
        return scenes

    def _scene(self, image: ngff.Image) -> Scene:
        array, letters, series, levels = image
        size = dict(zip(letters, array.shape, strict=True))
        check_memory(math.prod(array.chunks) * array.dtype.itemsize)
        outer = [at for at, letter in enumerate(letters) if letter not in "YXS"]
        self.is_sequential |= any(min(array.chunks[at], array.shape[at]) > 1 for at in outer)
        axes, shape = "".join(letters[at] for at in outer), tuple(array.shape[at] for at in outer)
        _check_work(array, math.prod(shape))
        page = PageInfo(size["X"], size["Y"], array.dtype, size.get("S", 1))
        page = replace(page, strip_rows=array.chunks[letters.index("Y")], is_tiled=True)
        return Scene(replace(series, axes=axes, shape=shape), page, (array, letters, outer), levels)

    def read_page(self, stored: Any, place: Place, rows: range, room: np.ndarray) -> np.ndarray:
        """Read a page's rows. A chunk may span many pages, so keep as many of those as fit."""
        array, letters, outer = stored
        spans = [slice(rows.start, rows.stop) if axis == "Y" else slice(None) for axis in letters]
        within: list[int | slice] = [slice(None)] * array.ndim
        is_whole = len(rows) == array.shape[letters.index("Y")]
        spare = LIMITS.block_bytes // room.nbytes if is_whole else 0
        places = dict(zip(outer[::-1], place[::-1], strict=True))
        channel = places.pop(channels := letters.find("C"), None)
        (before, other), self._last = self._last, ((id(array), places), channel)
        self._mixes_channels |= self.is_sequential and before == self._last[0] and other != channel
        depths = [*map(min, array.chunks, array.shape)]
        if channel is not None and self._mixes_channels:  # Then a block needs them all.
            depths[channels], order = array.shape[channels], [channels, *places]
        else:
            order = outer[::-1]
        for axis in order:
            at, depth = place[outer.index(axis)], depths[axis]
            count = max(1, min(depth, spare))
            spare //= count
            within[axis] = offset = at % depth % count
            first, chunk_end = at - offset, at - at % depth + depth
            spans[axis] = slice(first, min(first + count, chunk_end))
        kept = [letter for letter in letters if letter in "YXS"]
        key, root = (id(array), spans), Path(self.source.path)
        shape = [len(range(size)[span]) for size, span in zip(array.shape, spans, strict=True)]
        if math.prod(shape) == room.size and kept == [*"YXS"[: len(kept)]]:
            read_block(root, array, spans, room.reshape(shape))
            return room
        if not self._held or self._held[0] != key:
            self._held = None  # Frees it before the next is read.
            read_block(root, array, spans, block := np.empty(shape, array.dtype))
            self._held = key, block
        return self._held[1][tuple(within)].transpose([kept.index(a) for a in "YXS" if a in kept])

    def check_unchanged(self) -> None:
        if _version(self.source.path) != self._version:
            raise changed()

    def close(self) -> None:
        self._held = None
        super().close()


def _check_work(array: Any, pages: int) -> None:
    if pages > _MOST_PAGES:
        raise InputError(f"an array of it has {pages:,} pages, and the limit is {_MOST_PAGES:,}")
    values = math.prod(map(min, array.chunks, array.shape))
    if 0 < values < _TINY_CHUNK_VALUES and math.prod(array.shape) > _MOST_TINY_CHUNKS * values:
        raise InputError(
            f"it has over {_MOST_TINY_CHUNKS:,} chunks of under {_TINY_CHUNK_VALUES:,} values, "
            "which is the limit; save it with larger chunks"
        )


def _version(path: str) -> list[tuple[int, int]]:
    """Return the metadata files' inodes and times, to see a rewrite. Chunks are too many."""
    names = (os.path.join(path, name) for name in (".zattrs", ".zarray", "zarr.json"))
    found = map(os.stat, filter(os.path.exists, names))
    return [(status.st_ino, status.st_mtime_ns) for status in found]
