"""The pages of one file that share their thresholds, each within its specimen."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from gpuseg.images.reader import ImageFile
from gpuseg.method.notes import Notes
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane

if TYPE_CHECKING:
    from gpuseg.pipeline.specimen import Specimen

Read = Callable[[int], Plane]


class Scene:
    """Pages, with a specimen found for each channel, size and type. Threads may share one.

    `each` is like `map`, and may read side by side.
    """

    def __init__(
        self,
        image: ImageFile,
        indices: Sequence[int],
        options: Options,
        read: Read,
        each: Callable[[Read, Sequence[int]], Iterable[Plane]] = map,
    ) -> None:
        self._read = read
        self._specimens: dict[int, Specimen] = {}
        if not options.specimen:
            return
        from gpuseg.cpu.workspace import CpuWorkspace
        from gpuseg.pipeline import specimen

        if len(indices) == 1:
            self._read = functools.cache(read)
        alike: dict[tuple[object, ...], list[int]] = {}
        for index in indices:
            page = image.pages[index]
            kind = page.channel, page.width, page.height, page.samples, page.dtype
            alike.setdefault(kind, []).append(index)
        for own in alike.values():
            page = image.pages[own[0]]
            sample = each(self._read, specimen.sampled(own, page.width * page.height))
            found = specimen.Specimen(CpuWorkspace, list(sample), options)
            self._specimens |= dict.fromkeys(own, found)

    def read(self, index: int) -> Plane:
        return self.confine(index, self._read(index))

    def confine(self, index: int, plane: Plane) -> Plane:
        return self._specimens[index].confine(index, plane) if self._specimens else plane

    def notes(self, index: int) -> Notes:
        return self._specimens[index].notes if self._specimens else ()
