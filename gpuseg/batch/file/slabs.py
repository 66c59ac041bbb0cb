"""Reads a volume's slices for each of its passes: side by side, and once only if they are few."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from gpuseg.batch.file.pages import PlaneReader
from gpuseg.cpu.objects.outline import Outline
from gpuseg.cpu.workspace import CpuWorkspace
from gpuseg.errors import InputError
from gpuseg.images.geometry import Geometry
from gpuseg.images.reader import ImageFile
from gpuseg.method.objects import Channels
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.pipeline import census, specimen
from gpuseg.system.parallel import map_ahead

HELD_BYTES = 32 << 20  # Of slices that are kept, or else that are read ahead.
_Read = TypeVar("_Read")


class SliceReader:
    """For the pages that share a threshold. Several threads must be able to read `image`."""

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
        self._keeps = len(indices) * page.nbytes <= HELD_BYTES
        self._kept: dict[int, Plane] = {}
        self._outlines: dict[int, Outline] = {}
        self.surround = None
        if options.specimen:
            chosen = [
                indices[at] for at in specimen.sampled(len(indices), page.width * page.height)
            ]
            planes = list(self._each(self._read, chosen))
            self.surround = specimen.find_surround(CpuWorkspace(), planes, options)

    def planes(self, indices: Sequence[int]) -> Iterator[Plane]:
        return self._each(self._confined, indices)

    def channels(self, volume: range, span: slice) -> Channels:
        own, others = zip(*self._each(self._with_channels, volume[span]), strict=True)
        return census.named(own, list(zip(*others, strict=True)))

    def _read(self, index: int) -> Plane:
        if index in self._kept:
            return self._kept[index]
        try:
            plane = self._reader.read(self._image, index)
        except InputError as error:
            raise InputError(f"page {index}: {error}") from error
        if self._keeps:
            self._kept[index] = plane
        return plane

    def _confined(self, index: int) -> Plane:
        plane = self._read(index)
        if not self.surround:
            return plane
        if index not in self._outlines:
            self._outlines[index] = self.surround.outline(CpuWorkspace(), plane)
        return specimen.within(CpuWorkspace(), plane, self._outlines[index])

    def _with_channels(self, index: int) -> tuple[Plane, list[Plane]]:
        plane = self._read(index)
        return plane, self._reader.channels(self._image, self._geometry, index, plane)

    def _each(self, read: Callable[[int], _Read], indices: Sequence[int]) -> Iterator[_Read]:
        return map_ahead(self._pool, read, indices, self._ahead)
