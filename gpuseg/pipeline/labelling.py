"""Finds, parts, drops and measures the objects of one page or volume, slab by slab.

A first pass numbers the objects, and a second measures and draws them. What is one slab is
labelled only once.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.compute.labeller import Labeller
from gpuseg.errors import InputError
from gpuseg.method import splitting
from gpuseg.method.objects import (
    AREA,
    EXTENTS,
    EXTREMES,
    INTENSITIES,
    MOST_SLAB_PIXELS,
    NEIGHBOURS,
    ON_FRAME,
    SHAPES,
    Channels,
    ObjectTable,
    Place,
    Sums,
    rulers,
)
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import DeviceArray, Outputs, Plane
from gpuseg.pipeline.scenes import ALL_ROWS, Page, read_each
from gpuseg.pipeline.seams import Seams
from gpuseg.system.limits import LIMITS
from gpuseg.system.machine import available_memory

_ALWAYS_SPLITS = 1 << 22


class ClassImage(NamedTuple):
    """A segmented page or volume. Slabs are slices of its first axis."""

    outputs: Outputs  # Its mask is changed in place, or else must take each changed slab back.
    values: Sequence[int]  # What the mask holds for each class.
    pages: Sequence[Page]  # What is measured, if anything is.
    sides: Sequence[float] | None  # Of a pixel, along each axis.

    @property
    def classes(self) -> Any:
        return self.outputs.mask

    def channels(self, span: slice, options: Options) -> Channels:
        """Key a slab's planes: '' for those segmented, and '_0', '_1', ... for each channel."""
        is_volume = len(self.classes.shape) == 3
        rows = ALL_ROWS if is_volume else span

        def read(page: Page) -> list[Plane]:
            plane = page.read(rows)
            others = page.channels(plane, rows) if options.measures_channels else ()
            return [plane.for_options(options), *others]

        pages = self.pages[span] if is_volume else self.pages
        own, *others = zip(*read_each(read, pages), strict=True)
        return {"": own} | {f"_{number}": planes for number, planes in enumerate(others)}


class Labelling:
    """The two passes over an image. Making one runs the first. Use it inside `with workspace`."""

    def __init__(
        self, workspace: Workspace, image: ClassImage, options: Options, slab_pixels: int
    ) -> None:
        if options.split:
            check_splittable(
                image.classes.shape, on_host=not isinstance(image.classes, DeviceArray)
            )
        self._image, self._options = image, options
        self._shape = shape = image.classes.shape
        self._background = image.values[options.background_class]
        self._labeller = labeller = _labeller_for(workspace, image.classes, options)
        most = min(labeller.slab_pixels, slab_pixels) // math.prod(shape[1:])
        step = shape[0] if options.split else max(most, 1)
        self._spans = [slice(at, min(at + step, shape[0])) for at in range(0, shape[0], step)]
        self._room = image.outputs.objects if len(self._spans) == 1 else None
        self._filled = self._fill_holes() if len(shape) == 3 and options.fill_holes else 0
        self._least = options.least_voxels if len(shape) == 3 else 0
        self._number_objects()

    def _place(self, span: slice) -> Place:
        if len(self._shape) == 2:
            return Place(0, span.start, 0, self._shape[0])
        return Place(span.start, 0, *self._shape[:2])

    def _first_pass(self, gaps: bool = False) -> Iterator[slice]:
        """Label each slab in turn, note its seams, and yield its span."""
        labeller, self._seams = self._labeller, Seams(corners=not gaps)
        for span in self._spans:
            self._held = self._image.classes[span]
            count = labeller.label(self._held, self._background, gaps, self._room)
            if self._options.split and count and not gaps:
                count = self._split()
            first = labeller.layer(0) if span.start else None
            last = labeller.layer(-1) if span.stop < self._shape[0] else None
            self._seams.add(count, first, last)
            yield span

    def _second_pass(self, gaps: bool = False) -> Iterator[tuple[int, slice]]:
        for index, span in enumerate(self._spans):
            if len(self._spans) > 1:
                self._held = self._image.classes[span]
                self._labeller.label(self._held, self._background, gaps)
            yield index, span

    def _by_number(self, kind: Sums, parts: list[np.ndarray], numbers: np.ndarray) -> np.ndarray:
        """Merge the slabs' tables of pieces into one, with a row for each of `numbers` but 0."""
        if len(parts) == 1:
            return _rows(parts[0], numbers[1:] > 0)
        table = kind.table(int(numbers.max()))
        for index, part in enumerate(parts):
            kind.fold(table, self._seams.of_slab(index, numbers)[1:], part)
        return table

    def _extents_now(self, span: slice) -> np.ndarray:
        table = self._labeller.extents(self._place(span))
        self._labeller.fill_tables()
        return table

    def _fill_holes(self) -> int:
        parts = [self._extents_now(span) for span in self._first_pass(gaps=True)]
        gaps = self._seams.components()
        is_hole = np.append(False, self._by_number(EXTENTS, parts, gaps)[:, ON_FRAME] == 0)[gaps]
        filled, value = 0, self._image.values[self._options.hole_class]
        for index, span in self._second_pass(gaps=True) if is_hole.any() else ():
            filled += int(self._labeller.paint(self._seams.of_slab(index, is_hole), value).sum())
            if not isinstance(self._image.classes, np.ndarray | DeviceArray):
                self._image.classes[span] = self._held
        return filled

    def _split(self) -> int:
        labeller, (span,), is_volume = self._labeller, self._spans, len(self._shape) > 2
        weights = splitting.weights_for(self._image.sides)
        labeller.find_distances(weights)
        radius = splitting.radius_of(self._extents_now(span))
        labeller.find_basins(splitting.blurs(radius, weights))
        basins, saddles = self._extents_now(span), labeller.saddles()
        radius = splitting.radius_of(basins)  # A clump is thicker than its parts.
        objects = splitting.merge(basins, saddles, radius, weights, is_volume)
        labeller.renumber(objects)
        if self._options.rules.drops_split_specks and self._options.min_size == "auto":
            self._least = splitting.speck_area(radius, weights, is_volume)
        return int(objects.max())

    def _number_objects(self) -> None:
        labeller, options = self._labeller, self._options
        extents: list[np.ndarray] = []
        extremes: dict[str, list[np.ndarray]] = {}
        for span in self._first_pass():
            extents.append(labeller.extents(self._place(span)))
            self._channels = self._image.channels(span, self._options) if options.measure else {}
            for name, planes in self._channels.items():
                extremes.setdefault(name, []).append(labeller.extremes(planes, options))
            labeller.fill_tables()
        components = self._seams.components()
        table = self._by_number(EXTENTS, extents, components)
        is_small = table[:, AREA] < self._least
        kept = ~is_small & ~((table[:, ON_FRAME] > 0) & bool(options.exclude_edges))
        self._too_small = int(table[is_small, AREA].sum())
        self._extents, self.count = _rows(table, kept), int(kept.sum())
        self._numbers = np.append(0, kept.cumsum() * kept)[components]
        self._extremes = {
            name: self._by_number(EXTREMES, parts, self._numbers)
            for name, parts in extremes.items()
        }

    def slabs(self, room: Callable[[slice], Any]) -> Iterator[tuple[slice, Any, Any]]:
        """Run the second pass, and yield each slab's span, classes and labels.

        The labels go into the int32 array that `room` gives, or are None if it gives none.
        """
        labeller, options = self._labeller, self._options
        self._removed = np.zeros(MAX_CLASSES, np.int64)
        self._tables: dict[str | None, np.ndarray] = {}
        for index, span in self._second_pass():
            numbers = self._seams.of_slab(index, self._numbers)
            if options.measure:
                self._measure(span, numbers[1:])
            if not numbers[1:].all():
                is_dropped = np.append(False, numbers[1:] == 0)
                self._removed += labeller.paint(is_dropped, self._background)
            if (labels := room(span)) is not None:
                labeller.store(numbers.astype(np.int32), labels)
            yield span, self._held, labels

    def _measure(self, span: slice, numbers: np.ndarray) -> None:
        labeller, is_whole = self._labeller, len(self._spans) == 1
        parts: dict[str | None, np.ndarray] = {None: labeller.shapes(self._place(span))}
        for name, planes in (
            self._channels if is_whole else self._image.channels(span, self._options)
        ).items():
            own = np.zeros((len(numbers), 2))
            if self.count:
                own = rulers(self._extremes[name].take(numbers - 1, axis=0))
                own[numbers == 0] = 0
            parts[name] = labeller.intensities(planes, self._options, own)
        labeller.fill_tables()
        for key, part in parts.items():
            kind = SHAPES if key is None else INTENSITIES
            if is_whole:
                self._tables[key] = _rows(part, numbers > 0)
                continue
            if key not in self._tables:
                self._tables[key] = kind.table(self.count)
            kind.fold(self._tables[key], numbers, part)

    def found(self) -> ObjectTable:
        """Return the table of the objects. Call it only after `slabs` has ended."""
        shapes = self._tables.get(None)
        for column, pieces in enumerate([self._seams.sides, self._seams.diagonals]):
            if pieces and shapes is not None:
                pairs = np.bincount(self._numbers[np.concatenate(pieces)], minlength=self.count + 1)
                shapes[:, NEIGHBOURS][:, column] += pairs[1:].astype(np.uint64)
        values = {name: (own, self._tables[name]) for name, own in self._extremes.items()}
        removed = self._removed[list(self._image.values)]
        return ObjectTable(self._extents, removed, self._too_small, self._filled, shapes, values)


def _rows(table: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return table if kept.all() else table[kept]


def check_splittable(shape: Sequence[int], held_bytes: int = 0, on_host: bool = True) -> None:
    """Raise if the image is too large to split whole, with `held_bytes` more for each pixel."""
    most, cause = MOST_SLAB_PIXELS, "its limit"
    if on_host and math.prod(shape) > _ALWAYS_SPLITS:
        memory = available_memory()
        if (fitting := memory // (splitting.BYTES_PER_PIXEL + held_bytes)) < most:
            most, cause = fitting, f"the {memory / 1e9:.1f} GB of free memory"
    if math.prod(shape) > most:
        whole, parts = ("volume", "slices") if len(shape) == 3 else ("page", "rows")
        raise InputError(
            f"--split needs the whole {whole} at once, but only {most // math.prod(shape[1:]):,} "
            f"of its {shape[0]:,} {parts} fit {cause}: crop or bin it, or count with --no-split"
        )


def _labeller_for(workspace: Workspace, classes: Any, options: Options) -> Labeller:
    """Return the workspace's labeller, or the CPU's to split what the GPU cannot hold whole."""
    labeller = workspace.labeller()
    fits = not options.split or math.prod(classes.shape) <= labeller.slab_pixels
    if fits or isinstance(classes, DeviceArray):
        return labeller
    from gpuseg.cpu.objects.labeller import CpuLabeller

    return CpuLabeller()


def label_objects(image: ClassImage, options: Options, workspace: Workspace) -> ObjectTable:
    """Find the objects of an image whose outputs are held whole."""
    mask, dropped, labels = image.outputs[:3]
    before = None if dropped is None else mask.copy()
    with workspace:
        labelling = Labelling(workspace, image, options, MOST_SLAB_PIXELS)
        for _ in labelling.slabs(lambda span: None if labels is None else labels[span]):
            pass
    if before is not None:
        dropped[:] |= np.packbits(mask != before, axis=-1)
    return labelling.found()


def label_in_slabs(
    image: ClassImage,
    options: Options,
    keeps_labels: bool,
    write: Callable[[slice, Outputs], None],
    workspace: Workspace,
) -> ObjectTable:
    """Find the objects of a volume that is not held, and `write` each slab once it is labelled."""

    def room(span: slice) -> np.ndarray | None:
        shape = span.stop - span.start, *image.classes.shape[1:]
        return np.empty(shape, np.int32) if keeps_labels else None

    with workspace:
        labelling = Labelling(workspace, image, options, LIMITS.labelled_pixels)
        for span, classes, labels in labelling.slabs(room):
            write(span, Outputs(classes, None, labels))
    return labelling.found()
