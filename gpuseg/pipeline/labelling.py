"""Finds, drops and measures the objects of one page or volume, slab by slab.

A first pass numbers and measures the objects. A second does what must wait for their numbers, if
anything: it drops objects, draws labels, and sums values that need their object's own ruler. What
is one slab is labelled only once.
"""

import math
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.cpu.objects.relations import beside, mark_cut
from gpuseg.cpu.objects.runs import ROW, Runs
from gpuseg.method.objects import (
    AREA,
    EXTENTS,
    EXTREMES,
    INTENSITIES,
    ON_FRAME,
    SHAPES,
    SHORT_RULER,
    ObjectTable,
    has_short_values,
    rulers,
    to_own_rulers,
)
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import Outputs
from gpuseg.method.slices import PlacedMoments, SliceSums, slice_sums
from gpuseg.pipeline.seams import Pieces, Tables
from gpuseg.pipeline.sizing import Sizing
from gpuseg.pipeline.slabs import ClassImage, Encode, Slab, Slabs, Writes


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
        self._workspace, self._image, self._options = workspace, image, options
        self._keeps_labels, self._encode = keeps_labels, encode
        self._shape = shape = image.classes.shape
        self._sizing = Sizing(image, options)
        self._slabs = Slabs(workspace, image, options, keeps_labels, is_held=not encode)
        self._whole = self._slabs.whole
        # Clean-up has dropped a page's small objects, but splitting makes new ones.
        self._least = options.least_voxels if len(shape) == 3 or options.split else 0
        self._unsummed: set[str] = set()  # The channels whose sums are left to the second pass.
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
            self._sizing.likely_step,
            np.concatenate(self._runs) if options.needs_runs else None,
        )

    def _fill_holes(self) -> int:
        def find(slab: Slab) -> Pieces:
            count = slab.label(gaps=True, room=self._whole and self._image.outputs.objects)
            return slab.pieces(count, {(EXTENTS, ""): slab.extents_now()})

        def fill(slab: Slab) -> int:
            if not (chosen := is_hole[seams.strands[slab.index]]).any():
                return 0
            if not self._whole:
                slab.label(gaps=True)
            filled = slab.labeller.paint(chosen, self._image.values[self._options.hole_class])
            if self._encode:
                self._image.classes[slab.span] = slab.classes()
            return int(filled.sum())

        seams = self._slabs.seams(corners=False)
        with closing(self._slabs.each(find)) as found:
            for pieces in found:
                seams.add(pieces)
        gaps = seams.join()
        is_hole = np.append(False, seams.tables[EXTENTS, ""][:, ON_FRAME] == 0)[gaps]
        with closing(self._slabs.each(fill)) as counts:
            return sum(counts)

    def _first_pass(self, encode: Encode | None) -> None:
        self._seams = self._slabs.seams(corners=True)
        with closing(self._slabs.each(partial(self._find, encode), self._options.measure)) as found:
            for pieces, writes in found:
                self._seams.add(pieces)
                for write in writes:
                    write()

    def _find(self, encode: Encode | None, slab: Slab) -> tuple[Pieces, Writes]:
        labeller, options = slab.labeller, self._options
        count = slab.label(room=self._whole and self._image.outputs.objects)
        if options.split and count:
            count = self._sizing.split(slab)
        tables: Tables = {(EXTENTS, ""): labeller.extents(slab.place)}
        channels = slab.channels() if options.measure else {}
        if channels:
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

    def _mark_cut(self, slab: Slab, extents: np.ndarray) -> None:
        def on_host(classes: Any) -> np.ndarray:
            if isinstance(classes, np.ndarray):
                return classes
            return self._workspace.queue.fetch(classes.pointer, np.empty(classes.shape, np.uint8))

        around = [
            own if own is None else on_host(own) for own in beside(self._image.classes, slab.span)
        ]
        mark_cut(slab.labeller.runs(), 0, on_host(slab.classes()), around, extents)

    def _number_objects(self) -> int:
        """Leave a row in the tables for each object. Return the area of the too small ones."""
        components, tables = self._seams.join(), self._seams.tables
        extents = tables[EXTENTS, ""]
        is_small = (extents[:, AREA] < self._least) | self._sizing.thin
        is_cut = (extents[:, ON_FRAME] > 0) & bool(self._options.exclude_edges)
        kept = ~(is_small | is_cut | self._sizing.are_other_sizes(extents[:, AREA]))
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
        with closing(
            self._slabs.each(partial(self._finish, encode), bool(self._unsummed))
        ) as finished:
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
        self, encode: Encode | None, slab: Slab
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

    def _kept_runs(self, slab: Slab, numbers: np.ndarray) -> np.ndarray:
        table = Runs(slab.labeller.runs().copy(), 0, ()).renumbered(numbers).table
        table[:, ROW] += slab.span.start * math.prod(self._shape[1:-1])
        return table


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
