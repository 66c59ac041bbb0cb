"""Cuts a segmented page or volume into slabs for a labeller, and takes those side by side."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.compute.labeller import Labeller
from gpuseg.cpu.objects.labeller import CpuLabeller
from gpuseg.method.objects import (
    MOST_SLAB_PIXELS,
    Channels,
    Place,
)
from gpuseg.method.options import Options
from gpuseg.method.planes import DeviceArray, Outputs, Plane
from gpuseg.method.values import PixelSize
from gpuseg.pipeline.scenes import ALL_ROWS, Page, read_each
from gpuseg.pipeline.seams import Pieces, Seams, Tables
from gpuseg.system import compiled
from gpuseg.system.limits import LIMITS

_SLAB_BYTES = 2, 6  # For a pixel's class and its share of the runs, and then with its label.
_Done = TypeVar("_Done")
Writes = Sequence[Callable[[], None]]  # They are called in the order of their slices.
Encode = Callable[[int, Outputs], Writes]  # It takes slices from this one on, on any thread.


class ClassImage(NamedTuple):
    """A segmented page or volume. Slabs are slices of its first axis."""

    outputs: Outputs  # Its mask is changed in place, or else must take each changed slab back.
    values: Sequence[int]  # What the mask holds for each class.
    pages: Sequence[Page]  # What is measured, if anything is.
    pixel_size: PixelSize | None
    leaves_out: bool
    radius: float = 0.0  # Of the objects, in pixels, if a survey has found it.

    @property
    def classes(self) -> Any:
        return self.outputs.mask

    def channels(self, span: slice, options: Options) -> Channels:
        """Key a slab's planes: '' for those segmented, and '_0', '_1', ... for each channel."""
        shape = self.classes.shape
        rows = ALL_ROWS if len(shape) == 3 else span

        def read(page: Page) -> list[Plane]:
            plane = page.read(rows)
            others = page.channels(plane, rows) if options.measures_channels else ()
            return [plane.for_options(options), *others]

        pages = self.pages[span] if len(shape) == 3 else self.pages
        is_whole = span.stop - span.start == shape[0]
        own, *others = zip(*(read_each(read, pages) if is_whole else map(read, pages)), strict=True)
        return {"": own} | {f"_{number}": planes for number, planes in enumerate(others)}


class Slab:
    """Some rows or slices, which are fetched when they are first needed."""

    def __init__(
        self, index: int, span: slice, image: ClassImage, options: Options, labeller: Labeller
    ) -> None:
        self.index, self.span, self.labeller = index, span, labeller
        self._image, self._options, shape = image, options, image.classes.shape
        is_page = len(shape) == 2
        self.place = (
            Place(0, span.start, 0, shape[0]) if is_page else Place(span.start, 0, *shape[:2])
        )
        self._classes: Any = None
        self._channels: Channels = {}

    def classes(self) -> Any:
        if self._classes is None:
            self._classes = self._image.classes[self.span]
        return self._classes

    def channels(self) -> Channels:
        self._channels = self._channels or self._image.channels(self.span, self._options)
        return self._channels

    def read(self) -> "Slab":
        self.channels()
        return self

    def label(self, gaps: bool = False, room: Any = None) -> int:
        background = self._image.values[self._options.background_class]
        return self.labeller.label(self.classes(), background, gaps, room)

    def extents_now(self) -> np.ndarray:
        table = self.labeller.extents(self.place)
        self.labeller.fill_tables()
        return table

    def layers(self) -> Iterator[np.ndarray]:
        return map(self.labeller.layer, range(self.span.stop - self.span.start))

    def pieces(self, count: int, tables: Tables) -> Pieces:
        first = self.labeller.layer(0) if self.span.start else None
        last = self.labeller.layer(-1) if self.span.stop < self._image.classes.shape[0] else None
        return Pieces(count, tables, first, last)


class Slabs:
    """The slabs of an image. Objects are split in one, which is then the `whole`."""

    def __init__(
        self,
        workspace: Workspace,
        image: ClassImage,
        options: Options,
        keeps_labels: bool,
        is_held: bool,
    ) -> None:
        self._shape = shape = image.classes.shape
        self._labeller = labeller = _labeller_for(workspace, image.classes, options)
        self._is_on_host = isinstance(labeller, CpuLabeller)
        most = min(labeller.slab_pixels, MOST_SLAB_PIXELS)
        if self._is_on_host:
            image = image._replace(pages=[page.for_measuring for page in image.pages])
            if not is_held or math.prod(shape) > most:
                most = min(most, LIMITS.labelled_pixels)
        self._image, self._options, self._keeps_labels = image, options, keeps_labels
        step = shape[0] if options.split else max(most // math.prod(shape[1:]), 1)
        self._spans = [slice(at, min(at + step, shape[0])) for at in range(0, shape[0], step)]
        self.whole = next(self._slabs()) if len(self._spans) == 1 else None

    def seams(self, corners: bool) -> Seams:
        return Seams(self._shape, len(self._spans), corners)

    def _slabs(self) -> Iterator[Slab]:
        for index, span in enumerate(self._spans):
            labeller = CpuLabeller() if self._is_on_host else self._labeller
            yield Slab(index, span, self._image, self._options, labeller)

    def each(
        self, work: Callable[[Slab], _Done], reads: bool = False
    ) -> Generator[_Done, None, None]:
        """Yield what `work` gives for each slab, in their order. It `reads` the pages, or not."""
        if self.whole or not self._is_on_host:
            yield from map(work, [self.whole] if self.whole else self._slabs())
            return
        from concurrent.futures import ThreadPoolExecutor

        from gpuseg.system.parallel import in_parallel

        first, is_in_order = (
            next(slabs := self._slabs()),
            reads and self._image.pages[0].is_sequential,
        )
        planes = chain(*first.channels().values()) if reads else ()
        size = sum({id(plane.pixels): plane.pixels.nbytes for plane in planes}.values())
        size += first.span.stop * math.prod(self._shape[1:]) * _SLAB_BYTES[self._keeps_labels]
        slabs = chain(iter([first]), map(Slab.read, slabs) if is_in_order else slabs)
        del first  # Or it would keep its pixels to the end.
        with ThreadPoolExecutor(compiled.threads, "gpuseg-label") as pool:
            yield from in_parallel(work, slabs, LIMITS.ahead_bytes // size, pool)


def _labeller_for(workspace: Workspace, classes: Any, options: Options) -> Labeller:
    """Return the workspace's labeller, or the CPU's if that is the better one.

    It is for a volume that is not held, and for splitting what the GPU cannot hold whole.
    """
    if isinstance(classes, DeviceArray):
        return workspace.labeller()
    if not options.split:
        return workspace.labeller() if isinstance(classes, np.ndarray) else CpuLabeller()
    labeller = workspace.labeller()
    return labeller if math.prod(classes.shape) <= labeller.slab_pixels else CpuLabeller()
