"""Objects that a label image gives: they keep their numbers, and need no threshold."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.cpu.objects.relations import beside, mark_cut, spans_of
from gpuseg.cpu.objects.runs import LABEL, ROW, Runs, rows_of
from gpuseg.method.notes import Code, Note
from gpuseg.method.objects import AREA, ON_FRAME, ObjectTable, Place, label_runs
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import LEFT_OUT, Outputs
from gpuseg.method.results import Summary, left_out_notes
from gpuseg.method.slices import PlacedMoments, slice_sums
from gpuseg.pipeline import summaries
from gpuseg.pipeline.relating import read_runs, related, values_in
from gpuseg.pipeline.scenes import Page, Scene, strips_of
from gpuseg.pipeline.slabs import Encode
from gpuseg.system.compiled import loops
from gpuseg.system.spooled import SpooledVolume

_FEWEST_LABELS = 5
_SAMPLED_ROWS = 16
_OWN_LABELS = Note(Code.REPAIR, "it is a label image, so its objects keep their numbers")


class Labels(NamedTuple):
    """A page's or a volume's runs, labelled from 1, and the number that each label stands for."""

    runs: Runs
    names: np.ndarray


class Painter(NamedTuple):
    """How masks are drawn, and what takes those that are not held."""

    values: Sequence[int]
    keeps_labels: bool
    encode: Encode


def labels_of(scene: Scene, options: Options) -> list[Labels]:
    """Return the labels of each page or volume: those given, or else the scene's own, if any."""
    if not (scene.objects or (scene.is_held and _may_be_labels(scene.pages))):
        return []
    shape = (1, *scene.shape[-2 - options.volume :])[-3:]
    pages, found = scene.objects or scene.pages, []
    for first in range(0, len(pages), shape[0]):
        table = read_runs(pages[first : first + shape[0]])
        names, labels = np.unique(table[:, LABEL], return_inverse=True)
        table[:, LABEL] = labels + 1
        found.append(Labels(Runs(table, len(names), shape), names.astype(np.int64)))
    has_enough = max(len(own.names) for own in found) >= _FEWEST_LABELS
    is_wanted = scene.objects or (has_enough and all(_is_labelled(own.runs) for own in found))
    return found if is_wanted else []


def _may_be_labels(pages: Sequence[Page]) -> bool:
    """Tell, mostly from a few rows, whether these are whole numbers in flat patches on 0."""
    planes = [page.read() for page in pages]
    pixels = planes[len(planes) // 2].pixels
    if not (isinstance(pixels, np.ndarray) and pixels.ndim == 2 and pixels.dtype.kind in "iu"):
        return False
    rows = pixels[:: -(-len(pixels) // _SAMPLED_ROWS)]
    if rows.all() or 2 * np.count_nonzero(np.diff(rows)) > rows.size:
        return False
    return all(own.pixels.min() >= 0 and own.pixels.max() < 2**31 for own in planes)


def _is_labelled(runs: Runs) -> bool:
    """Tell whether each label is one piece, and smaller than the background."""
    areas = runs.extents(Place(0, 0, 0, 0))[:, AREA]
    is_on_zero = math.prod(runs.shape) - int(areas.sum()) > areas.max(initial=0)
    return is_on_zero and loops.count_pieces(runs.table, runs.shape[1]) == runs.pieces


def measured(
    bodies: Sequence[Labels],
    scene: Scene,
    options: Options,
    held: Sequence[Outputs] | None,
    painter: Painter,
) -> tuple[list[ObjectTable], Summary]:
    """Measure and draw each page's or volume's objects, into its `held` outputs if it has any."""
    found, left_out, depth = [], 0, len(scene.pages) // len(bodies)
    for number, labels in enumerate(bodies):
        own = np.s_[number * depth : (number + 1) * depth]
        with closing(SpooledVolume(scene.shape)) as spool:
            outputs = held[number] if held else Outputs(spool)
            background = painter.values[options.background_class]
            labels, count = _confined(labels, scene.pages[own], outputs.mask, background)
            found.append(_measured(labels, scene, own, outputs, count > 0, options, painter))
        left_out += count
    counted, area = scene.area - left_out, sum(int(own.extents[:, AREA].sum()) for own in found)
    shares = (counted - area) / max(counted, 1), area / max(counted, 1)
    notes = *[_OWN_LABELS] * (not options.has_objects), *left_out_notes(left_out, scene.area)
    described = options.preparation if options.describes_preparation else None
    fractions, shown = shares[::-1] if options.dark else shares, _range(scene.pages[depth // 2])
    summary = Summary("ok", notes, (), 0.0, 0.0, fractions, shown, 0, None, described, left_out)
    return found, summaries.with_doubts(summary, found, scene, options)


def _range(page: Page) -> tuple[float, float]:
    """Return the values between which a picture of the page is drawn."""
    if page.dtype == np.uint8:
        return 0, 255
    pixels = page.read(next(strips_of(page))[0]).pixels[::4, ::4]
    finite = pixels[np.isfinite(pixels)] if pixels.dtype.kind == "f" else pixels
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 1)


def _confined(
    labels: Labels, pages: Sequence[Page], classes: Any, background: int
) -> tuple[Labels, int]:
    """Clear the classes, and cut the objects to the pages' regions. Count what that leaves out."""
    (runs, names), tables, left_out = labels, [], 0
    for z, page in enumerate(pages):
        own = np.full(page.shape[:2], background, np.uint8)
        for rows, _ in strips_of(page):
            top, roi = z * len(own) + rows.start, page.read(rows).roi
            if roi is None:
                tables.append(runs.within(top, len(own[rows])))
                continue
            own[rows][roi == 0] = LEFT_OUT
            left_out += roi.size - np.count_nonzero(roi)
            tables.append(
                label_runs(runs.draw(np.zeros(roi.shape, np.int32), top) * (roi != 0), top)
            )
        classes[np.s_[z : z + 1] if len(classes.shape) == 3 else np.s_[:]] = own[None]
    return Labels(runs._replace(table=np.concatenate(tables)), names), int(left_out)


def _measured(
    labels: Labels,
    scene: Scene,
    own: slice,
    outputs: Outputs,
    leaves_out: bool,
    options: Options,
    painter: Painter,
) -> ObjectTable:
    (runs, names), classes, size = labels, outputs.mask, scene.pixel_size
    (depth, height, _), layer_rows = runs.shape, math.prod(classes.shape[1:-1])
    extents = runs.extents(place := Place(0, 0, depth * options.volume, height))
    for span in spans_of(classes.shape) if leaves_out else ():
        table = runs.within(top := span.start * layer_rows, (span.stop - span.start) * layer_rows)
        mark_cut(table, top, classes[span], beside(classes, span), extents)
    kept = extents[:, AREA] >= max(options.least_voxels, 1)
    kept &= ~((extents[:, ON_FRAME] > 0) & bool(options.exclude_edges))
    runs, names = runs.renumbered(np.append(0, kept.cumsum() * kept)), names[kept]
    _draw(Labels(runs, names), outputs, painter.values[options.hole_class], painter)
    values = values_in(runs, scene.pages[own], options) if options.measure else {}
    removed = np.zeros(MAX_CLASSES, np.int64)
    found = ObjectTable(
        extents[kept], removed, 0, 0, runs.shapes(place), values, runs=runs.table, names=names
    )
    if size and size.corners and options.volume:
        moments, numbers = PlacedMoments(size.corners, runs.pieces), np.arange(runs.pieces + 1)
        for z in range(depth):
            moments.add(*slice_sums(runs.within(z * height, height), numbers, height))
        found = replace(found, placed=moments.table)
    return related(found, scene, own, classes, painter.values, options)


def _draw(labels: Labels, outputs: Outputs, value: int, painter: Painter) -> None:
    """Paint the objects into the cleared classes, slab by slab. Write what is not held."""
    (runs, names), classes = labels, outputs.mask
    everything, layer_rows = np.ones(runs.pieces, bool), math.prod(classes.shape[1:-1])
    for span in spans_of(classes.shape):
        block, top, drawn = classes[span], span.start * layer_rows, None
        part = runs._replace(table=runs.within(top, len(block) * layer_rows).copy())
        part.table[:, ROW] -= top
        part.paint(rows_of(block), everything, value)
        if painter.keeps_labels:
            drawn = part.renumbered(np.append(0, names)).draw(np.zeros(block.shape, np.int32))
        if not isinstance(classes, np.ndarray):
            classes[span] = block
            for write in painter.encode(span.start, Outputs(block, None, drawn)):
                write()
        elif drawn is not None:
            outputs.objects[span] = drawn
