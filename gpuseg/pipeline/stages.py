"""The stages in order, over tiles: measure, quantise or prepare, count, search, label."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.errors import DeviceMemoryError, InputError
from gpuseg.images.encoded import decoded
from gpuseg.method import recipes
from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane, Tile, edge, known_range, white
from gpuseg.method.recipes import Recipe
from gpuseg.method.results import Details, Solution, Summary, summarise
from gpuseg.method.values import Pair
from gpuseg.pipeline import tiling
from gpuseg.pipeline.strips import Streamer

MAX_SIDE = 2**30  # Kernels count rows and columns in 32 bits.
_SMALLEST_BUDGET = 1 << 20


@dataclass(slots=True)
class Job:
    """Planes of one dtype and shape that share their thresholds, and where their labels go."""

    planes: Sequence[Plane]
    outputs: Sequence[Any]
    options: Options
    drawing: Drawing
    alpha_may_be_image: bool = True
    recipe: Recipe | None = None  # Found on the way, unless it is given.
    lost: Any = None  # Found on the way: the pixels of each class that the sieve dropped.
    area: int = field(init=False)
    value_range: Pair | None = field(init=False)
    footprint: int = field(init=False)  # The workspace bytes that it takes whole.

    def __post_init__(self) -> None:
        first = self.planes[0]
        height, width = first.pixels.shape[:2]
        if height > MAX_SIDE or width > MAX_SIDE:
            raise InputError(f"a side of the image is longer than {MAX_SIDE} pixels")
        self.area = height * width * len(self.planes)
        self.value_range = known_range(self.options, first.pixels.dtype)
        self.footprint = self.area * tiling.bytes_per_pixel(first, self.options, self.value_range)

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
            if not _shrink(workspace, job.footprint):
                raise


def _shrink(workspace: Workspace, refused: int) -> bool:
    """Halve the budget, from `refused` bytes if that is less. False if it cannot go so low."""
    half = min(workspace.budget, refused) // 2
    workspace.budget = max(half, _SMALLEST_BUDGET)
    return half >= _SMALLEST_BUDGET


def start(workspace: Workspace, jobs: Sequence[Job]) -> None:
    """Queue several jobs that can join and fit the budget together, or one of any size."""
    first = jobs[0]
    options, value_range = first.options, first.value_range
    with workspace:
        if first.footprint > workspace.budget:
            planes = [decoded(plane) for plane in first.planes]  # A strip needs all above it.
            streamer = Streamer(workspace, lambda: planes, options, value_range, first.recipe)
            streamer.search()
            first.recipe, first.lost = streamer.recipe, streamer.label(first.drawing, first.outputs)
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
        if options.prepares:
            _prepare(workspace, jobs)
        else:
            workspace.quantise()
        workspace.count()
        workspace.search()
        outputs = [output for job in jobs for output in job.outputs]
        if options.sifts:
            least_sizes = [recipes.least_size(job.recipe, options) for job in jobs]
            workspace.label_and_sift(first.drawing, outputs, least_sizes)
        else:
            workspace.label(first.drawing, outputs)


def _prepare(workspace: Workspace, jobs: Sequence[Job]) -> None:
    """Unless the jobs bring their recipes, this waits for the device twice."""
    options = jobs[0].options
    settled = [job.recipe for job in jobs if job.recipe]
    workspace.refine()
    if len(settled) == len(jobs):
        workspace.level(settled, tally=False)
    else:
        workspace.survey()
        integers = jobs[0].planes[0].pixels.dtype.kind != "f"
        settled = [recipes.draft(found, options, integers) for found in workspace.statistics()]
        workspace.level(settled, tally=options.clip != "off")
        if options.clip != "off":
            pairs = zip(settled, workspace.statistics(), strict=True)
            settled = [recipes.with_stretch(draft, found.depths, options) for draft, found in pairs]
    workspace.stretch(settled)
    for job, recipe in zip(jobs, settled, strict=True):
        job.recipe = recipe


def finish(workspace: Workspace, jobs: Sequence[Job]) -> list[Outcome]:
    """Wait for started jobs. They share the time of each stage by their areas."""
    options = jobs[0].options
    details: list[Details | None] = [None] * len(jobs)
    with workspace:
        solutions, timings = workspace.finish()
        if options.sifts and jobs[0].lost is None:
            for job, lost in zip(jobs, workspace.lost(), strict=True):
                job.lost = lost
        if options.trace:
            details = [
                Details(solution, workspace.histogram(slot).copy(), workspace.trace(slot))
                for slot, solution in enumerate(solutions)
            ]
    areas = [job.area for job in jobs]
    outcomes = []
    for job, area, solution, detail in zip(jobs, areas, solutions, details, strict=True):
        if solution.levels == 1 and (colour := _colour_behind_alpha(job, solution)) is not None:
            outcomes.append(_segment_alpha(workspace, job, colour))
            continue
        share = area / sum(areas)
        own = timings if share == 1 else {stage: ms * share for stage, ms in timings.items()}
        summary = summarise(solution, options, area)
        if options.prepares or options.sifts:
            summary = _amend(summary, solution, options, job.recipe, job.lost)
        outcomes.append(Outcome(summary, own, detail))
    return outcomes


def survey(
    workspace: Workspace,
    read_planes: Callable[[], Iterable[Plane]],
    options: Options,
    value_range: Pair | None,
) -> tuple[Summary, Recipe | None]:
    """Find one range, recipe and threshold for planes that are read again for each pass."""
    while True:
        streamer = Streamer(workspace, read_planes, options, value_range)
        try:
            with workspace:
                streamer.search()
                solution = workspace.finish()[0][0]
            break
        except DeviceMemoryError:
            if not _shrink(workspace, workspace.budget):
                raise
    summary = summarise(solution, options, solution.pixels)
    return _amend(summary, solution, options, streamer.recipe, None), streamer.recipe


def _amend(
    summary: Summary, solution: Solution, options: Options, recipe: Recipe | None, lost: Any
) -> Summary:
    """Add what preparation found, and move what the sieve dropped to the background's share."""
    changes: dict[str, Any] = {"preparation": recipes.describe(recipe, options)}
    if recipe:
        changes["range"] = recipe.range
        if summary.status == "constant" and recipe.flat_value is None and solution.pixels:
            changes["message"] = summary.message.replace("only one level", "nothing stands out")
    if lost is not None and lost.any():
        counts = np.diff([0, *(cut.pixels for cut in solution.cuts), solution.pixels])
        counts -= lost[: options.classes]
        counts[options.background_class] += lost.sum()
        changes["fractions"] = tuple((counts / solution.pixels).tolist())
    return replace(summary, **changes)


def _colour_behind_alpha(job: Job, flat: Solution) -> float | None:
    """The one value of all visible pixels, if alpha is to draw the picture in its place."""
    options = job.options
    chosen = options.channel is not None or options.ignore is not None
    if chosen or not job.alpha_may_be_image or job.planes[0].alpha is None:
        return None
    return job.recipe.flat_value if job.recipe else edge((flat.low, flat.high), flat.lowest)


def _segment_alpha(workspace: Workspace, job: Job, colour: float) -> Outcome:
    """As a viewer would show it: dark on white, or light on black."""
    dark = colour < white(job.planes[0].pixels.dtype) / 2
    planes = [
        replace(plane, channel=plane.alpha, alpha=None, inverted=dark) for plane in job.planes
    ]
    summary, timings, details = run(workspace, replace(job, planes=planes, recipe=None, lost=None))
    if summary.status == "ok":
        notes = filter(None, ["one colour, so alpha is the image", summary.message])
        summary = replace(summary, message="; ".join(notes))
    return Outcome(summary, timings, details)
