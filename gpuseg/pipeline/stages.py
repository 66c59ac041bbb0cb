"""The stages in order: find the range, prepare, count, search and draw."""

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.compute.search import unpack
from gpuseg.errors import DeviceMemoryError
from gpuseg.method import cells, pages, preparation
from gpuseg.method.options import Options
from gpuseg.method.planes import DeviceArray, Drawing, Encoded, NotDecoded, Plane, Strip
from gpuseg.method.preparation import GATHERED_ROWS, Parameters, Statistics
from gpuseg.method.results import Details, Solution
from gpuseg.method.survey import Survey
from gpuseg.method.values import Pair
from gpuseg.pipeline.device import Steps, Work
from gpuseg.system.structs import struct

# Fine levels, contrasts, the ridges' pyramid, and grids of a quarter of the pixels at worst.
_PREPARING_BYTES = 18
_RULES: dict[str, Any] = {"pages": pages, "cells": cells}
_REMOVAL_BYTES = 13  # Classes, and each pixel's link, area and slope.


@struct(slots=True)
class Pass:
    """One pass over the pixels. Its strips need `halo` rows around them, and start on a `unit`."""

    stage: Callable[[Workspace, Sequence[Strip], Sequence[Parameters]], None]
    halo: int = 1
    unit: int = 1
    by_slot: Sequence[Parameters] = ()  # One for each slot, if the options prepare.


class Thin(Exception):
    """`--scale auto` has found thin strokes, so the work starts again with `Options.doubled`."""


_FIND_RANGE = Pass(Workspace.find_range)
_Passes = Generator[Pass, list[Statistics], Any]


def passes(
    options: Options,
    value_range: Pair | None,
    dtypes: Collection[np.dtype],
    given: Sequence[Parameters],
    surveys: Sequence[Survey | None],
) -> _Passes:
    """Yield the passes up to `count`. After one that `gathers`, send each slot's statistics."""
    if value_range is None:
        yield _FIND_RANGE
    if options.prepares and not given:
        given = yield from _find_parameters(options, dtypes, surveys)
    yield _with_margins(Workspace.count, options, given)


def gathers(step: Pass) -> bool:
    """Tell whether the host needs this pass's statistics, and so must wait for the device."""
    return step.stage is not Workspace.find_range and step.stage is not Workspace.count


def is_thin(step: Pass, slot: int, options: Options, page_area: int) -> bool:
    """Tell whether a slot's pages are to be doubled, as far as is known before this pass."""
    return options.may_double(page_area) and bool(step.by_slot) and step.by_slot[slot].thin


def _find_parameters(
    options: Options, dtypes: Collection[np.dtype], surveys: Sequence[Survey | None]
) -> _Passes:
    # Despeckling needs one more row of halo.
    gathering = Pass(
        Workspace.gather_statistics, 2 * GATHERED_ROWS + options.rules.surveys, GATHERED_ROWS
    )
    gathered = yield gathering
    integers = all(dtype.kind != "f" for dtype in dtypes)
    rules = _RULES.get(options.rules.module, preparation)
    drafts = [
        rules.draft(found, options, integers, *[survey] * options.rules.surveys)
        for found, survey in zip(gathered, surveys, strict=True)
    ]
    if options.clip == "off":
        return drafts
    flattened = yield _with_margins(Workspace.flatten, options, drafts)
    return [rules.with_stretch(*pair, options) for pair in zip(drafts, flattened, strict=True)]


def _with_margins(stage: Any, options: Options, settled: Sequence[Parameters]) -> Pass:
    halo = max(options.window // 2, 2)  # The clean-up looks two rows up.
    if not settled:
        return Pass(stage, halo)
    halo += settled[0].halo
    if options.factor > 1:  # Strips are cut before they are enlarged.
        halo = halo // options.factor + 2
    return Pass(stage, halo, settled[0].cell or 1, settled)


class Answer(NamedTuple):
    """What the device has found for some planes."""

    packed: bytes  # The solution. Whoever asked unpacks it, to spare the GPU's owner.
    parameters: Parameters | None
    lost: Any  # With clean-up: the pixels that it took from each class, and those `FILLED`.
    timings: dict[str, float]  # Each stage's milliseconds.
    details: Details | None  # With `Options.trace`.

    def solution(self, options: Options) -> Solution:
        return unpack(self.packed, options.classes)[0]


@struct(slots=True)
class Job(Work[Answer]):
    """Whole planes of one type that share their thresholds, and go through all stages at once."""

    strips: Sequence[Strip]
    options: Options
    value_range: Pair | None
    drawing: Drawing
    parameters: Parameters | None = None  # Found on the way, unless it is given.
    survey: Survey | None = None  # The rules for cells need it for that.
    page_area: int = field(init=False)
    area: int = field(init=False)
    footprint: int = field(init=False)

    def __post_init__(self) -> None:
        first = self.strips[0].plane
        self.page_area = first.area
        self.area = self.page_area * len(self.strips) * self.options.factor**2
        self.footprint = footprint(first, self.options, self.value_range) * len(self.strips)

    def can_join(self, other: "Job") -> bool:
        """Return whether the two jobs can share their kernel launches."""
        return (
            self.options is other.options
            and self.drawing == other.drawing
            and self.strips[0].plane.pixels.dtype == other.strips[0].plane.pixels.dtype
        )

    def steps(self, workspace: Workspace) -> Steps[Answer]:
        (answer,) = yield from together(workspace, [self])
        if isinstance(answer, Exception):
            raise answer
        return answer


def footprint(plane: Plane, options: Options, value_range: Pair | None) -> int:
    """Return the workspace's bytes for a plane's upload, levels, validity and labels."""
    pixels = plane.pixels
    as_levels = plane.holds_levels(options, value_range)
    each = _PREPARING_BYTES * options.prepares + _REMOVAL_BYTES * options.cleans_up
    if options.factor > 1:
        each = (each + 4) * options.factor**2 + 2
    if isinstance(pixels, DeviceArray):  # It needs no copy.
        return plane.area * (each + (0 if as_levels and pixels.strides[1] == 1 else 3))
    each += pixels.dtype.itemsize * (pixels.shape[2] if pixels.ndim == 3 else 1)
    scratch = pixels.scratch_bytes if isinstance(pixels, Encoded) else 0
    return plane.area * (each + (1 if as_levels else 4)) + scratch


def together(workspace: Workspace, jobs: Sequence[Job]) -> Steps[list[Answer | Exception]]:
    """Run jobs that can join, each in a slot of its own. They share each stage's time by area."""
    first, strips, given = jobs[0], [], [job.parameters for job in jobs if job.parameters]
    if first.footprint > workspace.budget:
        raise DeviceMemoryError("the image is too large to take whole")
    for slot, job in enumerate(jobs):
        for strip in job.strips:
            strip.slot = slot
            strips.append(strip)
    options, dtypes = first.options, (strips[0].plane.pixels.dtype,)
    given = given if len(given) == len(jobs) else []
    order = passes(options, first.value_range, dtypes, given, [job.survey for job in jobs])
    with workspace:
        workspace.begin(options, first.value_range, len(jobs))
        step, thin = next(order), [False] * len(jobs)
        while step.stage is not Workspace.count and not all(thin):
            step.stage(workspace, strips, step.by_slot)
            if gathers(step):
                yield
            step = order.send(workspace.statistics() if gathers(step) else [])
            thin = [is_thin(step, slot, options, job.page_area) for slot, job in enumerate(jobs)]
        if not all(thin):
            workspace.count(strips, step.by_slot)
            workspace.search()
            workspace.draw(strips, step.by_slot, first.drawing)
        yield
        timings, refused = workspace.finish()
        if all(thin):
            return [NotDecoded() if slot in refused else Thin() for slot in range(len(jobs))]
        solutions, lost = workspace.packed_solutions(), workspace.lost()
        details = [*map(workspace.details, range(len(jobs)))] if options.trace else None
    answers: list[Answer | Exception] = []
    by_area = {(whole_area := sum([job.area for job in jobs])): timings}
    for slot, job in enumerate(jobs):
        if (own := by_area.get(job.area)) is None:
            share = job.area / whole_area
            own = by_area[job.area] = {stage: ms * share for stage, ms in timings.items()}
        parameters = step.by_slot[slot] if step.by_slot else None
        found = solutions[slot], parameters, lost[slot] if lost else None, own
        answer = Thin() if thin[slot] else Answer(*found, details[slot] if details else None)
        answers.append(NotDecoded() if slot in refused else answer)
    return answers
