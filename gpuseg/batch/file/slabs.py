"""Reads a volume's slices for each of its passes: side by side, and once only if they are few."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from typing import TypeVar

from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.file.scene import Read, Scene
from gpuseg.errors import InputError
from gpuseg.images.geometry import Geometry
from gpuseg.images.reader import ImageFile
from gpuseg.method.objects import Channels
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.pipeline import labelling
from gpuseg.system.parallel import map_ahead

HELD_BYTES = 32 << 20  # Of slices that are kept, or else that are read ahead.
_Item = TypeVar("_Item")


class SliceReader:
    """A reader of the slices that share a threshold. `image` must allow several threads."""

    def __init__(
        self,
        image: ImageFile,
        geometry: Geometry,
        indices: Sequence[int],
        reader: PlaneReader,
        options: Options,
        threads: int,
        stack: ExitStack,
    ) -> None:
        self._image, self._geometry, self._reader = image, geometry, reader
        page = image.pages[indices[0]]
        self._ahead = max(1, min(threads, HELD_BYTES // page.nbytes))
        self._pool = ThreadPoolExecutor(self._ahead, "gpuseg-read")
        stack.callback(self._pool.shutdown, cancel_futures=True)
        self._read: Read = partial(_read_slice, reader, image)
        if len(indices) * page.nbytes <= HELD_BYTES:
            self._read = cache(self._read)
        self.scene = Scene(image, indices, options, self._read, self._each)

    def planes(self, indices: Sequence[int]) -> Iterator[Plane]:
        return self._each(self.scene.read, indices)

    def channels(self, volume: range, span: slice) -> Channels:
        own, others = zip(*self._each(self._with_channels, volume[span]), strict=True)
        return labelling.named(own, list(zip(*others, strict=True)))

    def _with_channels(self, index: int) -> tuple[Plane, list[Plane]]:
        plane = self._read(index)
        return plane, self._reader.channels(self._image, self._geometry, index, plane)

    def _each(self, read: Callable[[int], _Item], indices: Sequence[int]) -> Iterator[_Item]:
        return map_ahead(self._pool, read, indices, self._ahead)


def _read_slice(reader: PlaneReader, image: ImageFile, index: int) -> Plane:
    try:
        return reader.read(image, index)
    except InputError as error:
        raise InputError(f"page {index}: {error}") from error
