"""The part of `gpuseg.segment()` that deals with objects, volumes and specimens."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg.api.arrays import entries
from gpuseg.backend import Workspace
from gpuseg.errors import UsageError
from gpuseg.method.measures import Columns, measurements
from gpuseg.method.objects import Channels
from gpuseg.method.options import Options
from gpuseg.method.planes import DeviceArray
from gpuseg.method.results import noting
from gpuseg.pipeline import census, specimen, stages
from gpuseg.pipeline.jobs import Job, Outcome


def run_with_objects(
    workspace: Workspace, job: Job, labels: Any, objects: Any, axes: str | None
) -> tuple[Outcome, Columns | None]:
    """`labels` is the whole of the job's masks, and `objects` has its shape or is None."""
    options, size = job.options, job.options.calibration
    sides = size and size.sides(options.volume)
    if options.volume:
        _check_volume(labels.shape, axes, options)
    if options.split:
        shape = labels.shape[-3 if options.volume else -2 :]
        census.check_splittable(shape, on_host=not isinstance(labels, DeviceArray))
    planes = specimen.confined(workspace, job.planes, options) if options.specimen else job.planes
    job = replace(job, planes=planes or job.planes, sides=sides)
    job.channels = [[] if options.channel is None else plane.colours() for plane in job.planes]
    if options.volume:
        outcome = _run_volumes(workspace, job, labels, objects)
    else:
        if objects is not None:
            pairs = zip(job.outputs, entries(objects, labels.ndim - 2), strict=True)
            job.outputs = [outputs._replace(objects=own) for outputs, own in pairs]
        outcome = stages.run(workspace, job)
    if planes is None:
        outcome = outcome._replace(summary=noting(outcome.summary, specimen.NO_OUTLINE))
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
    options, depth = job.options, labels.shape[-3]
    outcome = stages.run(workspace, replace(job, options=options.for_slices))
    if not options.finds_objects or outcome.summary.status == "error":
        return outcome
    started, found = time.perf_counter(), []
    firsts, volumes = range(0, len(job.planes), depth), entries(labels, labels.ndim - 3)
    numbered = [None] * len(volumes) if objects is None else entries(objects, labels.ndim - 3)
    for first, classes, own in zip(firsts, volumes, numbered, strict=True):

        def channels(span: slice, first: int = first) -> Channels:
            part = np.s_[first + span.start : first + span.stop]
            return census.named(job.planes[part], list(zip(*job.channels[part], strict=True)))

        body = census.Body(classes, job.drawing.values, channels, job.sides)
        found.append(census.take_census(workspace, body, options, own))
    outcome.timings["label"] += (time.perf_counter() - started) * 1e3
    solution = outcome.solution
    assert solution
    pixels = solution.pixels, solution.object_pixels(options)
    summary = census.after_census(outcome.summary, found, *pixels, options)
    return outcome._replace(summary=summary, found=found)
