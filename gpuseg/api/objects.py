"""The part of `gpuseg.segment()` that deals with objects, volumes and specimens."""

import itertools
import time
from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg.api.arrays import entries
from gpuseg.backend import Workspace
from gpuseg.errors import UsageError
from gpuseg.method.measures import Columns, measurements
from gpuseg.method.notes import Notes
from gpuseg.method.objects import Channels
from gpuseg.method.options import Options
from gpuseg.method.planes import DeviceArray
from gpuseg.method.results import noting
from gpuseg.pipeline import labelling, specimen, stages, volumes
from gpuseg.pipeline.jobs import Job, Outcome


def run_with_objects(
    workspace: Workspace, job: Job, labels: Any, objects: Any, axes: str | None
) -> tuple[Outcome, Columns | None]:
    """Run a job, and return its outcome and any measurements.

    `labels` is all the job's masks as one array, and `objects` has its shape or is None.
    """
    options, size = job.options, job.options.calibration
    sides = size and size.sides(options.volume)
    if options.volume:
        _check_volume(labels.shape, axes, options)
    if options.split:
        shape = labels.shape[-3 if options.volume else -2 :]
        labelling.check_splittable(shape, on_host=not isinstance(labels, DeviceArray))
    job, notes = replace(job, sides=sides), Notes()
    if options.specimen:
        sample = specimen.sampled(job.planes, job.planes[0].area)
        found = specimen.Specimen(lambda: workspace, sample, options)
        job = replace(job, planes=[*itertools.starmap(found.confine, enumerate(job.planes))])
        notes = found.notes
    job.channels = [[] if options.channel is None else plane.colours() for plane in job.planes]
    if options.volume:
        outcome = _run_volumes(workspace, job, labels, objects)
    else:
        if objects is not None:
            pairs = zip(job.outputs, entries(objects, labels.ndim - 2), strict=True)
            job.outputs = [outputs._replace(objects=own) for outputs, own in pairs]
        outcome = stages.run(workspace, job)
    if outcome.summary.status != "error":
        outcome = outcome._replace(summary=noting(outcome.summary, *notes))
    if not (options.measure and outcome.found):
        return outcome, None
    tables = [
        measurements(each, options.volume, sides, size and size.unit) for each in outcome.found
    ]
    if labels.ndim == 2 + options.volume:
        return outcome, tables[0]
    firsts = np.arange(0, len(job.planes), len(job.planes) // len(tables))
    pages = {"page": firsts.repeat([len(table["object"]) for table in tables])}
    return outcome, pages | {name: np.concatenate([t[name] for t in tables]) for name in tables[0]}


def _check_volume(shape: tuple[int, ...], axes: str | None, options: Options) -> None:
    stacked = [axis for axis in (axes or "Z").upper() if axis not in "YXCS"]
    if len(shape) < 3 or stacked[-1] == "T" or "Z" in stacked[:-1]:
        raise UsageError("volume needs a Z axis, after any others that count pages, as in TZYX")
    if options.calibration and not options.calibration.z:
        raise UsageError("a volume's pixel_size needs X, Y and Z")


def _run_volumes(workspace: Workspace, job: Job, labels: Any, objects: Any) -> Outcome:
    options, depth, outer = job.options, labels.shape[-3], labels.ndim - 3
    outcome = stages.run(workspace, replace(job, options=options.for_slices))
    if outcome.summary.status == "error":
        return outcome
    started, found = time.perf_counter(), []
    numbered = None if objects is None else entries(objects, outer)
    for number, classes in enumerate(entries(labels, outer) if options.finds_objects else ()):

        def channels(span: slice, first: int = number * depth) -> Channels:
            part = np.s_[first + span.start : first + span.stop]
            return labelling.named(job.planes[part], list(zip(*job.channels[part], strict=True)))

        image = labelling.ClassImage(classes, job.drawing.values, channels, job.sides)
        found.append(
            labelling.label_objects(workspace, image, options, numbered and numbered[number])
        )
    outcome.timings["label"] += (time.perf_counter() - started) * 1e3
    assert outcome.solution
    size = options.calibration
    summary = volumes.sum_up(outcome.summary, outcome.solution, found, depth, size, options)
    return outcome._replace(summary=summary, found=found)
