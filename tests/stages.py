"""Drives a back end below the public interface, to see its histograms and force its budget."""

from typing import NamedTuple

import numpy as np

from gpuseg import backend
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Outputs, Plane
from gpuseg.method.results import Solution, Summary, Trace
from gpuseg.pipeline import stages
from gpuseg.pipeline.jobs import Job, Unsummed
from gpuseg.system import compiled


class Staged(NamedTuple):
    histogram: np.ndarray
    summary: Summary
    labels: np.ndarray
    trace: Trace | None
    dropped: np.ndarray | None
    solution: Solution


def every_way(device):
    """On the CPU, takes each instruction set in turn, with one thread and with several."""
    if device != "cpu":
        yield
        return
    threads = compiled.threads
    try:
        for index in range(compiled.INSTRUCTIONS.index(compiled.instructions) + 1):
            compiled.loops.use_instructions(index)
            compiled.use_threads((5, 1, 3)[index])
            yield
    finally:
        compiled.loops.use_instructions(len(compiled.INSTRUCTIONS) - 1)
        compiled.use_threads(threads)


def run_batch(device, pictures, drawing=None, budget=None, **keywords):
    options = Options(**keywords)
    drawing = drawing or Drawing.labels(options.classes)
    planes = [each if isinstance(each, Plane) else Plane(each) for each in pictures]
    shapes = [plane.pixels.shape[:2] for plane in planes]
    outputs = [
        Outputs(
            np.full(drawing.shape(height, width), 77, np.uint8),
            np.full((height, -(-width // 8)), 77, np.uint8) if options.cleans_up else None,
        )
        for height, width in shapes
    ]
    jobs = [Job([p], [o], options, drawing) for p, o in zip(planes, outputs, strict=True)]
    chosen = backend.choose(device, options.window)
    workspace = chosen.acquire()
    workspace.budget = budget or workspace.budget
    try:
        stages.start(workspace, jobs)
        outcomes = [
            found.summed_up(job) if isinstance(found, Unsummed) else found
            for job, found in zip(jobs, stages.finish(workspace, jobs), strict=True)
        ]
        with workspace:
            details = map(workspace.details, range(len(jobs)))
            return [
                Staged(
                    detail.histogram,
                    outcome.summary,
                    output.mask,
                    detail.trace,
                    output.dropped,
                    detail.solution,
                )
                for detail, outcome, output in zip(details, outcomes, outputs, strict=True)
            ]
    finally:
        chosen.release(workspace)


def run(device, picture, **keywords):
    return run_batch(device, [picture], **keywords)[0]


def assert_same(found, expected):
    np.testing.assert_array_equal(found.histogram, expected.histogram)
    assert found.summary == expected.summary
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_equal(found.trace, expected.trace)
    np.testing.assert_equal(found.dropped, expected.dropped)
