"""Finds, parts, drops and measures the objects of one page or volume, slab by slab.

A first pass numbers and measures the objects. A second does what must wait for their numbers, if
anything: it drops objects, draws labels, and sums values that need their object's own ruler. What
is one slab is labelled only once. The CPU takes slabs side by side.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.compute.labeller import Labeller
from gpuseg.cpu.objects.labeller import CpuLabeller
from gpuseg.cpu.objects.relations import beside, mark_cut
from gpuseg.cpu.objects.runs import ROW, Runs
from gpuseg.errors import InputError
from gpuseg.method import splitting
from gpuseg.method.objects import (
    AREA,
    EXTENTS,
    EXTREMES,
    INTENSITIES,
    MOST_SLAB_PIXELS,
    ON_FRAME,
    SHAPES,
    SHORT_RULER,
    Channels,
    ObjectTable,
    Place,
    has_short_values,
    rulers,
    to_own_rulers,
)
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import DeviceArray, Outputs, Plane
from gpuseg.method.slices import PlacedMoments, SliceSums, likely_step, slice_sums
from gpuseg.method.values import PixelSize
from gpuseg.pipeline.scenes import ALL_ROWS, Page, read_each
from gpuseg.pipeline.seams import Pieces, Seams, Tables
from gpuseg.system import compiled
from gpuseg.system.limits import LIMITS
from gpuseg.system.machine import available_memory

_ALWAYS_SPLITS = 1 << 22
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


class _Slab:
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

    def read(self) -> "_Slab":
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


class Labelling:
    """The passes over an image. Use it inside `with workspace`.

    An image that is not held has `encode`, which is given each slab once it is final.
    """

    def __init__(
        self,
        workspace: Workspace,
        image: ClassImage,
        options: Options,
        keeps_labels: bool,
        encode: Encode | None = None,
    ) -> None:
        self._shape = shape = image.classes.shape
        if options.split:
            check_splittable(shape, on_host=not isinstance(image.classes, DeviceArray))
        self._workspace = workspace
        self._labeller = labeller = _labeller_for(workspace, image.classes, options)
        self._is_on_host = isinstance(labeller, CpuLabeller)
        most = min(labeller.slab_pixels, MOST_SLAB_PIXELS)
        if self._is_on_host:
            image = image._replace(pages=[page.for_measuring for page in image.pages])
            if encode or math.prod(shape) > most:
                most = min(most, LIMITS.labelled_pixels)
        self._image, self._options = image, options
        self._keeps_labels, self._encode = keeps_labels, encode
        step = shape[0] if options.split else max(most // math.prod(shape[1:]), 1)
        self._spans = [slice(at, min(at + step, shape[0])) for at in range(0, shape[0], step)]
        self._whole = next(self._slabs()) if len(self._spans) == 1 else None
        # Clean-up has dropped a page's small objects, but splitting makes new ones.
        self._least = options.least_voxels if len(shape) == 3 or options.split else 0
        self._thin: Any = False  # Whether each object is too thin, once they are split.
        self._unsummed: set[str] = set()  # The channels whose sums are left to the second pass.
        self._likely_step: float | None = None
        self._placed: PlacedMoments | None = None
        self._runs: list[np.ndarray] = []

    def run(self) -> ObjectTable:
        options = self._options
        filled = self._fill_holes() if len(self._shape) == 3 and options.fill_holes else 0
        drops = self._least or options.exclude_edges or options.sorts_by_size
        may_change = drops or options.split or self._keeps_labels
        self._first_pass(None if may_change else self._encode)
        too_small, tables = self._number_objects(), self._seams.tables
        size = self._image.pixel_size
        if size and size.corners and options.volume and options.measure:
            self._placed = PlacedMoments(size.corners, len(tables[EXTENTS, ""]))
        removed = self._second_pass(self._encode if may_change else None)[list(self._image.values)]
        names = [name for kind, name in tables if kind == EXTREMES]
        values = {name: (tables[EXTREMES, name], tables[INTENSITIES, name]) for name in names}
        shapes = tables.get((SHAPES, ""))
        placed = self._placed.table if self._placed else None
        return ObjectTable(
            tables[EXTENTS, ""],
            removed,
            too_small,
            filled,
            shapes,
            values,
            placed,
            self._likely_step,
            np.concatenate(self._runs) if options.needs_runs else None,
        )

    def _slabs(self) -> Iterator[_Slab]:
        for index, span in enumerate(self._spans):
            labeller = CpuLabeller() if self._is_on_host else self._labeller
            yield _Slab(index, span, self._image, self._options, labeller)

    def _each(
        self, work: Callable[[_Slab], _Done], reads: bool = False
    ) -> Generator[_Done, None, None]:
        """Yield what `work` gives for each slab, in their order. It `reads` the pages, or not."""
        if self._whole or not self._is_on_host:
            yield from map(work, [self._whole] if self._whole else self._slabs())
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
        slabs = chain(iter([first]), map(_Slab.read, slabs) if is_in_order else slabs)
        del first  # Or it would keep its pixels to the end.
        with ThreadPoolExecutor(compiled.threads, "gpuseg-label") as pool:
            yield from in_parallel(work, slabs, LIMITS.ahead_bytes // size, pool)

    def _fill_holes(self) -> int:
        def find(slab: _Slab) -> Pieces:
            count = slab.label(gaps=True, room=self._whole and self._image.outputs.objects)
            return slab.pieces(count, {(EXTENTS, ""): slab.extents_now()})

        def fill(slab: _Slab) -> int:
            if not (chosen := is_hole[seams.strands[slab.index]]).any():
                return 0
            if not self._whole:
                slab.label(gaps=True)
            filled = slab.labeller.paint(chosen, self._image.values[self._options.hole_class])
            if self._encode:
                self._image.classes[slab.span] = slab.classes()
            return int(filled.sum())

        seams = Seams(self._shape, len(self._spans), corners=False)
        with closing(self._each(find)) as found:
            for pieces in found:
                seams.add(pieces)
        gaps = seams.join()
        is_hole = np.append(False, seams.tables[EXTENTS, ""][:, ON_FRAME] == 0)[gaps]
        with closing(self._each(fill)) as counts:
            return sum(counts)

    def _first_pass(self, encode: Encode | None) -> None:
        self._seams = Seams(self._shape, len(self._spans), corners=True)
        with closing(self._each(partial(self._find, encode), self._options.measure)) as found:
            for pieces, writes in found:
                self._seams.add(pieces)
                for write in writes:
                    write()

    def _find(self, encode: Encode | None, slab: _Slab) -> tuple[Pieces, Writes]:
        labeller, options = slab.labeller, self._options
        count = slab.label(room=self._whole and self._image.outputs.objects)
        if options.split and count:
            count = self._split(slab)
        tables: Tables = {(EXTENTS, ""): labeller.extents(slab.place)}
        channels = slab.channels() if options.measure else {}
        if channels or (options.rules.seeks_particles and np.any(self._thin)):
            tables[SHAPES, ""] = labeller.shapes(slab.place)
        for name, planes in channels.items():
            tables[EXTREMES, name] = labeller.extremes(planes, options)
        labeller.fill_tables()
        if self._image.leaves_out and count and (options.measure or options.exclude_edges):
            self._mark_cut(slab, tables[EXTENTS, ""])
        for name, planes in channels.items():
            if self._whole:
                own = rulers(tables[EXTREMES, name])
            elif all(map(has_short_values, planes)):
                own = np.full((count, 2), SHORT_RULER)
            else:
                self._unsummed.add(name)
                continue
            tables[INTENSITIES, name] = labeller.intensities(planes, options, own)
        labeller.fill_tables()
        writes = encode(slab.span.start, Outputs(slab.classes())) if encode else ()
        return slab.pieces(count, tables), writes

    def _mark_cut(self, slab: _Slab, extents: np.ndarray) -> None:
        def on_host(classes: Any) -> np.ndarray:
            if isinstance(classes, np.ndarray):
                return classes
            return self._workspace.queue.fetch(classes.pointer, np.empty(classes.shape, np.uint8))

        around = [
            own if own is None else on_host(own) for own in beside(self._image.classes, slab.span)
        ]
        mark_cut(slab.labeller.runs(), 0, on_host(slab.classes()), around, extents)

    def _split(self, slab: _Slab) -> int:
        labeller, is_volume, options = slab.labeller, len(self._shape) > 2, self._options
        size = self._image.pixel_size
        if is_volume and not (size and size.z):
            self._likely_step = likely_step(slab.layers(), *self._shape[1:])
        weights = splitting.weights_for(self._sides())
        known = options.diameter.typical(size) / 2 if options.diameter else self._image.radius
        given = splitting.in_map_units(known * min(weights[1:]) / splitting.STEP)
        labeller.find_distances(weights)
        radius = given or splitting.radius_of(slab.extents_now())
        labeller.find_basins(splitting.blurs(radius, weights))
        basins, saddles = slab.extents_now(), labeller.saddles()
        radius = given or splitting.radius_of(basins)  # A clump is thicker than its parts.
        objects = splitting.merge(
            basins, saddles, radius, weights, is_volume, options.rules.surveys
        )
        if options.rules.surveys and options.min_size == "auto" and not options.sorts_by_size:
            self._thin = splitting.are_thin(objects, basins, radius, options.rules.seeks_nuclei)
        labeller.renumber(objects)
        return int(objects.max())

    def _sides(self) -> tuple[float, ...]:
        """Return a pixel's or a voxel's sides, as far as they are known or likely."""
        size, is_volume = self._image.pixel_size, len(self._shape) > 2
        y, x = (size.y, size.x) if size else (1.0, 1.0)
        z = (size and size.z) or (self._likely_step or 1) * math.sqrt(y * x)
        return (z, y, x) if is_volume else (y, x)

    def _has_other_size(self, areas: np.ndarray) -> Any:
        """Tell of each object whether its equivalent diameter is outside a pair that was given."""
        if not (self._options.diameter and self._options.sorts_by_size):
            return False
        least, most = self._options.diameter.in_pixels(self._image.pixel_size)
        sides = self._sides()
        each = math.prod(sides) / min(sides[-2:]) ** len(sides) * 2 * len(sides) / math.pi
        diameters = (areas * each) ** (1 / len(sides))
        return (diameters < least) | (diameters > most)

    def _number_objects(self) -> int:
        """Leave a row in the tables for each object. Return the area of the too small ones."""
        components, tables = self._seams.join(), self._seams.tables
        extents = tables[EXTENTS, ""]
        if self._options.rules.seeks_particles and len(self._shape) == 2 and np.any(self._thin):
            self._thin &= ~splitting.are_small_discs(
                extents[:, AREA], tables[SHAPES, ""], self._image.radius
            )
        is_small = (extents[:, AREA] < self._least) | self._thin
        is_cut = (extents[:, ON_FRAME] > 0) & bool(self._options.exclude_edges)
        kept = ~(is_small | is_cut | self._has_other_size(extents[:, AREA]))
        too_small, numbers = int(extents[is_small, AREA].sum()), np.append(0, kept.cumsum() * kept)
        self._seams.renumber(numbers)
        self._numbers = numbers[components]
        for name in [name for kind, name in tables if kind == EXTREMES and not self._whole]:
            if name in self._unsummed or not to_own_rulers(
                extents, tables[EXTREMES, name], tables[INTENSITIES, name]
            ):
                self._unsummed.add(name)
                tables[INTENSITIES, name] = INTENSITIES.table(len(extents))
        return too_small

    @property
    def _needs_labels(self) -> bool:
        return bool(
            self._keeps_labels or self._unsummed or self._placed or self._options.needs_runs
        )

    def _second_pass(self, encode: Encode | None) -> np.ndarray:
        """Return how many pixels of each class were dropped."""
        removed, tables = np.zeros(MAX_CLASSES, np.int64), self._seams.tables
        if not (encode or self._needs_labels) and self._numbers[1:].all():
            return removed
        with closing(self._each(partial(self._finish, encode), bool(self._unsummed))) as finished:
            for numbers, sums, slices, runs, lost, writes in finished:
                removed += lost
                self._runs += runs
                for own in slices:
                    assert self._placed
                    self._placed.add(*own)
                for name, rows in sums.items():
                    INTENSITIES.move(rows, numbers[1:], tables[INTENSITIES, name])
                for write in writes:
                    write()
        return removed

    def _finish(
        self, encode: Encode | None, slab: _Slab
    ) -> tuple[np.ndarray, dict[str, np.ndarray], list[SliceSums], Any, Any, Writes]:
        labeller, options, tables = slab.labeller, self._options, self._seams.tables
        numbers = self._numbers[self._seams.strands[slab.index]]
        is_dropped, sums, lost, labels = np.append(False, numbers[1:] == 0), {}, 0, None
        if not self._whole and (self._needs_labels or is_dropped.any()):
            slab.label()
        layers = slab.layers() if self._placed else ()
        slices = [slice_sums(runs, numbers, self._shape[1]) for runs in layers]
        kept = [self._kept_runs(slab, numbers)] if options.needs_runs else []
        for name in self._unsummed if numbers.any() else ():
            own = rulers(tables[EXTREMES, name].take(numbers[1:] - 1, axis=0))
            own[is_dropped[1:]] = 0
            sums[name] = labeller.intensities(slab.channels()[name], options, own)
        labeller.fill_tables()
        if is_dropped.any():
            lost = labeller.paint(is_dropped, self._image.values[options.background_class])
        if self._keeps_labels:
            held = self._image.outputs.objects
            labels = np.empty(slab.classes().shape, np.int32) if held is None else held[slab.span]
            labeller.store(numbers.astype(np.int32), labels)
        writes = encode(slab.span.start, Outputs(slab.classes(), None, labels)) if encode else ()
        return numbers, sums, slices, kept, lost, writes

    def _kept_runs(self, slab: _Slab, numbers: np.ndarray) -> np.ndarray:
        table = Runs(slab.labeller.runs().copy(), 0, ()).renumbered(numbers).table
        table[:, ROW] += slab.span.start * math.prod(self._shape[1:-1])
        return table


def check_splittable(
    shape: Sequence[int], held_bytes: int = 0, on_host: bool = True, option: str = "--split"
) -> None:
    """Raise if the image is too large for a distance map, with `held_bytes` more for each pixel."""
    most, cause = MOST_SLAB_PIXELS, "its limit"
    if on_host and math.prod(shape) > _ALWAYS_SPLITS:
        memory = available_memory()
        if (fitting := memory // (splitting.BYTES_PER_PIXEL + held_bytes)) < most:
            most, cause = fitting, f"the {memory / 1e9:.1f} GB of free memory"
    if math.prod(shape) > most:
        whole, parts = ("volume", "slices") if len(shape) == 3 else ("page", "rows")
        remedy = "crop or bin it" + ", or count with --no-split" * (option == "--split")
        raise InputError(
            f"{option} needs the whole {whole} at once, but only {most // math.prod(shape[1:]):,} "
            f"of its {shape[0]:,} {parts} fit {cause}: {remedy}"
        )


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


def label_objects(image: ClassImage, options: Options, workspace: Workspace) -> ObjectTable:
    """Find the objects of an image whose outputs are held whole."""
    mask, dropped, labels = image.outputs[:3]
    before = None if dropped is None else mask.copy()
    with workspace:
        found = Labelling(workspace, image, options, labels is not None).run()
    if before is not None:
        dropped[:] |= np.packbits(mask != before, axis=-1)
    return found


def label_in_slabs(
    image: ClassImage, options: Options, keeps_labels: bool, encode: Encode, workspace: Workspace
) -> ObjectTable:
    """Find the objects of a volume that is not held, and write each slab once it is final."""
    with workspace:
        return Labelling(workspace, image, options, keeps_labels, encode).run()
