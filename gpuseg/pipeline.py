"""The stages in order, over tiles: measure, quantise, count, search, label."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.errors import DeviceMemoryError, InputError
from gpuseg.options import Options, Pair
from gpuseg.planes import Drawing, Plane, Tile, edge, known_range, white
from gpuseg.results import Details, Solution, Summary, summarise

MAX_SIDE = 2**30  # Kernels count rows and columns in 32 bits.
_SMALLEST_BUDGET = 1 << 20


@dataclass(slots=True)
class Job:
    """Planes of one dtype that share a range and a threshold, and where their labels go."""

    planes: Sequence[Plane]
    outputs: Sequence[Any]
    options: Options
    drawing: Drawing
    alpha_may_be_image: bool = True

    def __post_init__(self) -> None:
        if max(self.planes[0].pixels.shape[:2]) > MAX_SIDE:
            raise InputError(f"a side of the image is longer than {MAX_SIDE} pixels")

    @property
    def area(self) -> int:
        return sum([plane.area for plane in self.planes])

    @property
    def value_range(self) -> Pair | None:
        return known_range(self.options, self.planes[0].pixels.dtype)

    @property
    def footprint(self) -> int:
        """The workspace bytes that it takes whole."""
        return self.area * _bytes_per_pixel(self.planes[0], self.options, self.value_range)

    def can_join(self, other: "Job") -> bool:
        """Whether the two can go through the same launches."""
        return (
            self.options is other.options
            and self.drawing == other.drawing
            and self.planes[0].pixels.dtype == other.planes[0].pixels.dtype
        )


class Outcome(NamedTuple):
    summary: Summary
    timings: dict[str, float]
    details: Details | None = None  # With `Options.trace`.


def run(workspace: Workspace, job: Job) -> Outcome:
    """Do one job now, in smaller strips if the device has less memory than it seemed to."""
    while True:
        try:
            start(workspace, [job])
            return finish(workspace, [job])[0]
        except DeviceMemoryError:
            workspace.budget = min(workspace.budget, job.footprint) // 2
            if workspace.budget < _SMALLEST_BUDGET:
                workspace.budget = _SMALLEST_BUDGET
                raise


def start(workspace: Workspace, jobs: Sequence[Job]) -> None:
    """Queue several jobs that can join and fit the budget together, or one of any size."""
    first = jobs[0]
    options, value_range = first.options, first.value_range
    with workspace:
        if first.footprint > workspace.budget:
            _stream(workspace, first)
            return
        workspace.begin(options, value_range, len(jobs))
        workspace.upload(
            [
                Tile(plane, 0, plane.pixels.shape[0], slot)
                for slot, job in enumerate(jobs)
                for plane in job.planes
            ]
        )
        if value_range is None:
            workspace.measure()
        workspace.quantise()
        workspace.count()
        workspace.search()
        workspace.label(first.drawing, [output for job in jobs for output in job.outputs])


def finish(workspace: Workspace, jobs: Sequence[Job]) -> list[Outcome]:
    """Wait for started jobs. They share the time of each stage by their areas."""
    with workspace:
        solutions, timings = workspace.finish()
        details = [
            Details(solution, workspace.histogram(slot).copy(), workspace.trace(slot))
            if jobs[0].options.trace
            else None
            for slot, solution in enumerate(solutions)
        ]
    areas = [job.area for job in jobs]
    outcomes = []
    for job, area, solution, detail in zip(jobs, areas, solutions, details, strict=True):
        if solution.levels == 1 and _has_only_alpha_left(job):
            outcomes.append(_segment_alpha(workspace, job, solution))
            continue
        share = area / sum(areas)
        own = timings if share == 1 else {stage: ms * share for stage, ms in timings.items()}
        outcomes.append(Outcome(summarise(solution, job.options, area), own, detail))
    return outcomes


def survey(
    workspace: Workspace,
    read_planes: Callable[[], Iterable[Plane]],
    options: Options,
    value_range: Pair | None,
) -> Solution:
    """Find one range and threshold for planes that are read once or twice and never all held."""
    with workspace:
        _search_strips(workspace, read_planes, options, value_range)
        return workspace.finish()[0][0]


def _stream(workspace: Workspace, job: Job) -> None:
    _search_strips(workspace, lambda: job.planes, job.options, job.value_range)
    for plane, output in zip(job.planes, job.outputs, strict=True):
        for row, tile in _strips(plane, job.options, job.value_range, workspace.budget):
            workspace.upload([tile])
            workspace.quantise()
            workspace.label(job.drawing, [output[row : row + tile.rows]])


def _search_strips(
    workspace: Workspace,
    read_planes: Callable[[], Iterable[Plane]],
    options: Options,
    value_range: Pair | None,
) -> None:
    def each_strip(*stages: Callable[[], None]) -> None:
        for plane in read_planes():
            for _, tile in _strips(plane, options, value_range, workspace.budget):
                workspace.upload([tile])
                for stage in stages:
                    stage()

    workspace.begin(options, value_range, 1)
    if value_range is None:
        each_strip(workspace.measure)
    each_strip(workspace.quantise, workspace.count)
    workspace.search()


def _strips(
    plane: Plane, options: Options, value_range: Pair | None, budget: int
) -> Iterator[tuple[int, Tile]]:
    """Tiles that fit the budget, as far as one row and its halo do, each with its first row."""
    height, width = plane.pixels.shape[:2]
    halo = max(options.window // 2, 1)
    row_bytes = max(1, width * _bytes_per_pixel(plane, options, value_range))
    step = max(1, budget // row_bytes - 2 * halo)
    for row in range(0, height, step):
        top = min(row, halo)
        yield row, Tile(plane.rows(row - top, row + step + halo), top, min(step, height - row), 0)


def _bytes_per_pixel(plane: Plane, options: Options, value_range: Pair | None) -> int:
    """Room for the upload, levels and validity, and labels; a device array needs no copies."""
    pixels = plane.pixels
    as_levels = plane.holds_levels(options, value_range)
    if isinstance(pixels, np.ndarray):
        sample_bytes = pixels.itemsize * (pixels.shape[2] if pixels.ndim == 3 else 1)
        return sample_bytes + (1 if as_levels else 4)
    return 0 if as_levels and pixels.strides[1] == 1 else 3


def _has_only_alpha_left(job: Job) -> bool:
    options = job.options
    return (
        job.alpha_may_be_image
        and job.planes[0].alpha is not None
        and options.channel is None
        and options.ignore is None
    )


def _segment_alpha(workspace: Workspace, job: Job, flat: Solution) -> Outcome:
    """All visible pixels are one colour, so alpha draws the picture: dark on white, or light on
    black."""
    dark = edge((flat.low, flat.high), flat.lowest) < white(job.planes[0].pixels.dtype) / 2
    planes = [
        replace(plane, channel=plane.alpha, alpha=None, inverted=dark) for plane in job.planes
    ]
    summary, timings, details = run(workspace, replace(job, planes=planes))
    if summary.status == "ok":
        notes = filter(None, ["one colour, so alpha is the image", summary.message])
        summary = replace(summary, message="; ".join(notes))
    return Outcome(summary, timings, details)
