"""`--volume`: one worker takes a file's volumes through all their passes, a slab at a time.

A survey finds the threshold. Slices are then drawn into a temporary file, from which labelling
takes its blocks. So only `--split` holds a volume whole.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuseg.batch.file.job import FileJob, RunContext
from gpuseg.batch.file.slabs import HELD_BYTES, SliceReader
from gpuseg.batch.pipes import open_for_threads
from gpuseg.batch.sharing import survey_channels
from gpuseg.batch.slices import doubts_about_order
from gpuseg.errors import InputError, OutputError
from gpuseg.method import splitting
from gpuseg.method.notes import Code, Note, message
from gpuseg.method.planes import Drawing, Outputs
from gpuseg.method.remedies import unmatched_notes
from gpuseg.method.results import Solution, Summary, noting
from gpuseg.pipeline import labelling, stages
from gpuseg.pipeline.jobs import Job, Outcome, Shared
from gpuseg.pipeline.volumes import sum_up
from gpuseg.system.spooled import SpooledVolume

_SLAB_PIXELS, _MOST_SLAB_SLICES = 1 << 23, 256
_SLAB_BYTES_PER_PIXEL = 20


class VolumeRun(FileJob):
    _is_abandoned = False
    _middle: Any = None  # The view of the slice that stands for a volume in a report.

    def abandon(self) -> None:
        self._is_abandoned = True
        super().abandon()

    def _start(self, context: RunContext) -> tuple[int, Any]:
        options, pages = context.settings.options, self._pages
        self._volumes = self._geometry.volumes(self._indices)
        most = 0
        for volume in self._volumes:
            first = pages[volume[0]]
            kind = first.width, first.height, first.dtype
            if any((pages[at].width, pages[at].height, pages[at].dtype) != kind for at in volume):
                raise InputError("its pages differ in size or type, so they are no volume")
            shape, area = (len(volume), first.height, first.width), first.height * first.width
            if options.split:
                voxel_bytes = first.nbytes // area * len(self._geometry.channels(volume[0]))
                labelling.check_splittable(shape, voxel_bytes * options.measure)
                most = max(most, math.prod(shape) * (splitting.BYTES_PER_PIXEL + voxel_bytes))
            most = max(most, max(_SLAB_PIXELS, area) * _SLAB_BYTES_PER_PIXEL)
        self._places = {index: place for place, index in enumerate(self._indices)}
        return most + HELD_BYTES, partial(self._run, most + HELD_BYTES)

    def _record_indices(self) -> Sequence[int]:
        if not self._pages:
            return [0]
        return [volume[0] for volume in self._geometry.volumes(self._indices)]

    def _run(self, cost: int) -> None:
        context = self._context
        try:
            with ExitStack() as stack:
                backend = context.engine.backend()
                self._device, self._workspace = backend.name, backend.acquire()
                stack.callback(backend.release, self._workspace)
                self._source = self._image
                if not self._task.slices:
                    self._source = stack.enter_context(
                        open_for_threads(self._task, context.settings)
                    )
                for group in self._groups():
                    self._run_group(group)
            self._records.sort(key=lambda record: record["page"])
        except Exception as error:
            self._fail(error)
        finally:
            context.budget.release(cost)
        self._end(self._records)

    def _groups(self) -> list[list[range]]:
        """Group the volumes that share a threshold."""
        if self._context.settings.share == "page":
            return [[volume] for volume in self._volumes]
        by_channel: dict[int | None, list[range]] = {}
        for volume in self._volumes:
            by_channel.setdefault(self._pages[volume[0]].channel, []).append(volume)
        return list(by_channel.values())

    def _run_group(self, volumes: list[range]) -> None:
        context, settings = self._context, self._context.settings
        indices = [index for volume in volumes for index in volume]
        self._started, self._timings = time.perf_counter(), defaultdict[str, float](float)
        with ExitStack() as stack:
            holds_blocks = self._image.is_sequential or (settings.axes and not self._task.slices)
            threads = 1 if holds_blocks else context.jobs
            self._slices = SliceReader(
                self._source,
                self._geometry,
                indices,
                context.reader,
                settings.options,
                threads,
                stack,
            )
            shared = context.shared
            if settings.share != "all":
                survey = partial(stages.shared_threshold, self._workspace)
                pages, options = [self._pages[at] for at in indices], settings.options.for_slices
                shared = survey_channels(
                    survey, options, pages, lambda _: self._slices.planes(indices)
                )
                self._lap("histogram")
            for volume in volumes:
                self._run_volume(volume, shared.get(self._pages[volume[0]].channel or 0))

    def _lap(self, stage: str) -> None:
        """Add the time since the last lap to `stage`, including the reading that overlaps it."""
        now = time.perf_counter()
        self._timings[stage] += (now - self._started) * 1e3
        self._started = now

    def _run_volume(self, volume: range, shared: Shared | None) -> None:
        options, first = self._context.settings.options, self._pages[volume[0]]
        if shared and shared.summary.status == "error":
            raise InputError(message(shared.summary.notes))
        shape, size = (len(volume), first.height, first.width), self._geometry.pixel_size(volume[0])
        with closing(SpooledVolume(shape)) as classes:
            outcomes = list(self._draw(volume, classes, shared))
            solutions = [outcome.solution for outcome in outcomes if outcome.solution]
            summary, solution = self._of_the_slices(outcomes, solutions, shared), _added(solutions)
            self._lap("label")
            found = None
            if options.finds_objects:
                sides = size and size.sides(is_volume=True)
                measured = partial(self._slices.channels, volume)
                image = labelling.ClassImage(
                    classes, range(options.classes), measured, sides, _SLAB_PIXELS
                )
                with self._workspace:
                    taken = labelling.Labelling(self._workspace, image, options)
                    self._lap("label")
                    for block in taken.blocks(partial(self._room, shape)):
                        self._write(volume, *block, summary, solution)
                found = taken.found()
            else:
                for span in _slabs(shape):
                    self._write(volume, span, classes[span], None, summary, solution)
        summary = sum_up(summary, solution, [found] if found else [], len(volume), size, options)
        unmatched = [each.unmatched for each in outcomes if each.unmatched is not None]
        notes = [*self._slices.scene.notes(volume[0]), *unmatched_notes(unmatched)]
        if self._task.slices and not self._image.metadata.place:
            doubts = doubts_about_order(self._task.slices)
            notes += [Note(Code.SLICE_ORDER, text) for text in doubts]
        summary = noting(summary, *notes)
        self._lap("encode")
        record = self._add_record(
            volume[0], summary, self._timings, self._device, found, len(volume)
        )
        self._timings.clear()
        if self._pictures and self._middle:
            self._pictures.keep(self._middle, record, None, found)

    def _draw(
        self, volume: range, classes: SpooledVolume, shared: Shared | None
    ) -> Iterator[Outcome]:
        options = self._context.settings.options.for_slices
        planes, drawing = self._slices.planes(volume), Drawing.labels(options.classes)
        for span in _slabs(classes.shape):
            self._check_wanted()
            block = np.empty((span.stop - span.start, *classes.shape[1:]), np.uint8)
            own, outputs = [next(planes) for _ in block], [Outputs(each) for each in block]
            job = shared and shared.job(own, outputs, drawing)
            yield stages.run(self._workspace, job or Job(own, outputs, options, drawing))
            classes[span] = block

    def _of_the_slices(
        self, slabs: Sequence[Outcome], solutions: Sequence[Solution], shared: Shared | None
    ) -> Summary:
        options, parts = self._context.settings.options, [slab.summary for slab in slabs]
        counted = np.array([each.pixels for each in solutions])
        objects = np.array([each.object_pixels(options) for each in solutions])
        fractions = np.array([part.fractions for part in parts])
        counts = np.rint(fractions * counted[:, None]).sum(axis=0)
        dropped = np.rint([part.dropped for part in parts] * objects).sum()
        whole = shared.summary if shared else parts[int(counted.argmax())]
        return replace(
            whole,
            fractions=tuple((counts / max(counted.sum(), 1)).tolist()),
            left_out=sum(part.left_out for part in parts),
            dropped=float(dropped / max(objects.sum(), 1)),
        )

    def _room(self, shape: tuple[int, ...], span: slice) -> np.ndarray | None:
        if not self._keeps_labels:
            return None
        return np.empty((span.stop - span.start, *shape[1:]), np.int32)

    def _write(
        self,
        volume: range,
        span: slice,
        classes: np.ndarray,
        labels: np.ndarray | None,
        summary: Summary,
        solution: Solution,
    ) -> None:
        destination, pictures, middle = self._destination, self._pictures, volume[len(volume) // 2]
        assert destination
        shown = [at for at in volume[span] if self._context.settings.overlay or at == middle]
        planes = self._slices.planes(shown)
        for place, index in enumerate(volume[span]):
            self._check_wanted()
            outputs = Outputs(classes[place], None, None if labels is None else labels[place])
            outputs, view = destination.drawn(outputs, solution), None
            if pictures and index in shown:
                view = pictures.view(next(planes), outputs, summary, self._image, destination)
                self._middle = view if index == middle else self._middle
            destination.write(self._places[index], outputs, view)

    def _check_wanted(self) -> None:
        if self._is_abandoned:
            raise OutputError("abandoned")


def _slabs(shape: tuple[int, ...]) -> list[slice]:
    step = min(max(_SLAB_PIXELS // (shape[1] * shape[2]), 1), _MOST_SLAB_SLICES)
    return [slice(at, min(at + step, shape[0])) for at in range(0, shape[0], step)]


def _added(slabs: Sequence[Solution]) -> Solution:
    """Add up the slabs' solutions. Only the classes' sizes and means hold for the whole."""
    cuts = tuple(
        own[0]._replace(pixels=sum(cut.pixels for cut in own), grey=sum(cut.grey for cut in own))
        for own in zip(*(slab.cuts for slab in slabs), strict=True)
    )
    pixels, grey = sum(slab.pixels for slab in slabs), sum(slab.grey for slab in slabs)
    return slabs[0]._replace(pixels=pixels, grey=grey, cuts=cuts)
