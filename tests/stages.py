"""Drives a back end below the public interface, to see its histograms and force its budget."""

import types
from typing import NamedTuple

import numpy as np

from gpuseg import backend
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane
from gpuseg.method.results import Solution, Summary, Trace
from gpuseg.pipeline import driver, stages
from gpuseg.pipeline.device import DirectDevice, Room
from gpuseg.pipeline.scenes import HeldPage, Scene
from gpuseg.pipeline.sinks import Sink
from gpuseg.system import compiled
from gpuseg.system.coroutines import run_now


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


class _Watched(DirectDevice):
    """Hands its caller each job that fits, and keeps the details of a search in parts."""

    @types.coroutine
    def run(self, work, room=None):
        if isinstance(work, stages.Job) and work.footprint <= self.workspace.budget:
            return (yield work)
        found = run_now(work.steps(self.workspace))
        is_answer = isinstance(found, stages.Answer)
        return found._replace(details=self.details(0)) if is_answer else found

    def details(self, slot):
        with self.workspace:
            return self.workspace.details(slot)


def run_batch(device, pictures, drawing=None, budget=None, **keywords):
    """Segments each picture by itself. Their jobs share launches."""
    options = Options(**keywords)
    sink = Sink(drawing or Drawing.labels(options.classes), marks_dropped=options.cleans_up)
    room = Room(lambda shape, dtype: np.full(shape, 77, dtype))
    with _Watched(backend.choose(device, options.window)) as watched:
        watched.workspace.budget = budget or watched.workspace.budget
        runs = {}
        for each in pictures:
            page = HeldPage(each if isinstance(each, Plane) else Plane(each))
            scene = Scene([page], page.shape[:2])
            runs[driver.apply(driver.Model(options), scene, sink, watched, room)] = None
        answers = dict(runs)
        while answers:
            jobs = {}
            for own, answer in answers.items():
                try:
                    jobs[own] = (own.throw if isinstance(answer, stages.Thin) else own.send)(answer)
                except StopIteration as end:
                    runs[own] = end.value
            found = jobs and run_now(stages.together(watched.workspace, list(jobs.values())))
            answers = {}
            for slot, (own, answer) in enumerate(zip(jobs, found, strict=True)):
                if isinstance(answer, stages.Thin):
                    answers[own] = answer
                elif isinstance(answer, Exception):
                    raise answer
                else:
                    answers[own] = answer._replace(details=watched.details(slot))
    return [
        Staged(
            (details := result.answer.details).histogram,
            result.summary,
            result.outputs.mask,
            details.trace,
            result.outputs.dropped,
            details.solution,
        )
        for result in runs.values()
    ]


def run(device, picture, **keywords):
    return run_batch(device, [picture], **keywords)[0]


def assert_same(found, expected):
    np.testing.assert_array_equal(found.histogram, expected.histogram)
    assert found.summary == expected.summary
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_equal(found.trace, expected.trace)
    np.testing.assert_equal(found.dropped, expected.dropped)
