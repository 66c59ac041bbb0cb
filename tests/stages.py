"""Drives a back end below the public interface, to see its histograms and force its budget."""

from typing import NamedTuple

import numpy as np

from gpuseg import backend
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane
from gpuseg.method.results import Summary, Trace
from gpuseg.pipeline import stages


class Staged(NamedTuple):
    histogram: np.ndarray
    summary: Summary
    labels: np.ndarray
    trace: Trace | None


def run_batch(device, pictures, drawing=None, budget=None, **keywords):
    options = Options(**keywords)
    drawing = drawing or Drawing.labels(options.classes)
    planes = [each if isinstance(each, Plane) else Plane(each) for each in pictures]
    outputs = [np.full(drawing.shape(*plane.pixels.shape[:2]), 77, np.uint8) for plane in planes]
    jobs = [stages.Job([p], [o], options, drawing) for p, o in zip(planes, outputs, strict=True)]
    chosen = backend.choose(device, options.window)
    workspace = chosen.acquire()
    workspace.budget = budget or workspace.budget
    try:
        stages.start(workspace, jobs)
        outcomes = stages.finish(workspace, jobs)
        with workspace:
            return [
                Staged(
                    workspace.histogram(slot), outcome.summary, outputs[slot], workspace.trace(slot)
                )
                for slot, outcome in enumerate(outcomes)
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
