"""The stages in order: find the range, prepare, count, search and draw."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.errors import DeviceMemoryError, InputError
from gpuseg.method import fields, pages, recipes
from gpuseg.method.options import Options
from gpuseg.method.planes import (
    LEFT_OUT,
    Drawing,
    Encoded,
    NotDecoded,
    Outputs,
    Plane,
    Tile,
    edge,
    known_range,
    white,
)
from gpuseg.method.recipes import SURVEY_ROWS, Recipe, Statistics
from gpuseg.method.remedies import Unmatched
from gpuseg.method.results import (
    FILLED,
    Details,
    Solution,
    Summary,
    dropped_note,
    noting,
    summarise,
)
from gpuseg.method.suspicion import is_suspect
from gpuseg.method.values import Pair
from gpuseg.pipeline import inspection
from gpuseg.pipeline.strips import Banded, Passes, at_once, bytes_per_pixel, in_strips

if TYPE_CHECKING:
    from gpuseg.method.objects import Found

MAX_SIDE = 2**30  # Kernels count rows and columns in 32 bits.
_SMALLEST_BUDGET = 1 << 20
_Result = TypeVar("_Result")


@dataclass(slots=True)
class Job:
    """Planes of one dtype and shape that share their thresholds, and where their labels go."""

    planes: Sequence[Plane]
    outputs: Sequence[Outputs]
    options: Options
    drawing: Drawing
    alpha_may_be_image: bool = True
    recipe: Recipe | None = None  # Found on the way, unless it is given.
    is_alpha: bool = False  # Its grey values are those of the alpha channel.
    # If objects are found, `drawing` must give class numbers, and these two may be needed.
    channels: Sequence[Sequence[Plane]] = ()  # For each plane, all of its image's, to be measured.
    sides: Sequence[float] | None = None  # Of a pixel.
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
        self.footprint = self.area * bytes_per_pixel(first, self.options, self.value_range)
        if isinstance(first.pixels, Encoded):
            self.footprint += first.pixels.scratch_bytes * len(self.planes)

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
    unmatched: Unmatched | None = None  # With `Options.ignore`. Another page may yet match.
    solution: Solution | None = None  # Only if the mask holds class numbers, to redraw it by.
    found: "Sequence[Found]" = ()  # Each plane's objects, if they are found.
    strips: Iterator[np.ndarray] | None = None  # Draws the mask, if the job has no room for it.


def run(workspace: Workspace, job: Job) -> Outcome:
    """Do one job now, in smaller strips if the device has less memory than it seemed to."""
    while True:
        try:
            start(workspace, [job])
            (outcome,) = finish(workspace, [job])
            if isinstance(outcome, NotDecoded):
                raise outcome
            return outcome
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
    _without_pauses(starting(workspace, jobs))


def starting(workspace: Workspace, jobs: Sequence[Job]) -> Generator[None, None, None]:
    """`start`, which pauses wherever it is about to wait, so that other workspaces can be fed."""
    first = jobs[0]
    options, value_range = first.options, first.value_range
    tiles = [
        Tile(plane, 0, plane.pixels.shape[0], slot, outputs)
        for slot, job in enumerate(jobs)
        for plane, outputs in zip(job.planes, job.outputs, strict=True)
    ]
    passes = at_once(tiles)
    if first.footprint > workspace.budget or isinstance(first.planes[0].pixels, Banded):
        if any(isinstance(tile.plane.pixels, Encoded) for tile in tiles):
            raise NotDecoded  # An encoded strip would need all that is above it.
        passes = in_strips(lambda: tiles, workspace.budget, options, value_range)
    given = [job.recipe for job in jobs if job.recipe]
    with workspace:
        settled = yield from _search(workspace, passes, options, value_range, len(jobs), given)
        if first.outputs[0].mask is not None:
            for step in passes(*_margins(options, settled)):
                workspace.draw(step, settled, first.drawing)
    for job, recipe in zip(jobs, settled, strict=False):
        job.recipe = recipe


def _drawn_strips(workspace: Workspace, job: Job) -> Iterator[np.ndarray]:
    """The last pass of a finished job of one plane, with no clean-up. It needs the workspace."""
    (plane,), settled = job.planes, [job.recipe] if job.recipe else []
    whole = Tile(plane, 0, plane.pixels.shape[0], 0, Outputs())
    passes = in_strips(lambda: [whole], workspace.budget, job.options, job.value_range)
    for (tile,) in passes(*_margins(job.options, settled)):
        rows = np.empty(job.drawing.shape(tile.rows, plane.pixels.shape[1]), np.uint8)
        with workspace:
            workspace.draw([replace(tile, outputs=Outputs(rows), row=0)], settled, job.drawing)
            workspace.finish()
        yield rows


def _without_pauses(steps: Generator[None, None, _Result]) -> _Result:
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def _search(
    workspace: Workspace,
    passes: Passes,
    options: Options,
    value_range: Pair | None,
    slots: int,
    given: Sequence[Recipe] = (),
) -> Generator[None, None, Sequence[Recipe]]:
    """Every stage up to the thresholds. Returns each slot's recipe, if the options prepare."""
    workspace.begin(options, value_range, slots)
    if value_range is None:
        for step in passes(1, 1):
            workspace.find_range(step)
    settled = given
    if options.prepares and len(given) < slots:
        settled = yield from _find_recipes(workspace, passes, options, value_range)
    for step in passes(*_margins(options, settled)):
        workspace.count(step, settled)
    workspace.search()
    return settled


def _survey(workspace: Workspace, passes: Passes, options: Options) -> list[np.dtype]:
    """Returns the types of the pixels. Despeckling looks one row further."""
    dtypes = []
    for step in passes(2 * SURVEY_ROWS + options.for_cells, SURVEY_ROWS):
        dtypes.append(step[0].plane.pixels.dtype)
        workspace.survey(step)
    return dtypes


def _without_extremes(
    workspace: Workspace, passes: Passes, options: Options, surveys: list[Statistics]
) -> list[Statistics]:
    """Survey again over narrower ranges, if extreme values have left the others too few levels."""
    suspects = [*map(fields.may_have_extremes, surveys)]
    if not any(suspects):
        return surveys
    for step in passes(1, 1):
        workspace.count_magnitudes(step)
    pairs = zip(suspects, workspace.statistics(), strict=True)
    workspace.limit_ranges(
        [fields.value_limit(found.magnitudes) if suspect else math.inf for suspect, found in pairs]
    )
    _survey(workspace, passes, options)
    return workspace.statistics()


def _find_recipes(
    workspace: Workspace, passes: Passes, options: Options, value_range: Pair | None
) -> Generator[None, None, list[Recipe]]:
    """The only stages after which the host waits for the device."""
    dtypes = _survey(workspace, passes, options)
    yield
    surveys = workspace.statistics()
    integers = all(dtype.kind != "f" for dtype in dtypes)
    fits_fine_levels = integers and all(dtype.itemsize <= 2 for dtype in dtypes)
    if options.for_cells and value_range is None and not fits_fine_levels:
        surveys = _without_extremes(workspace, passes, options, surveys)
    rules = pages if options.for_pages else fields if options.for_cells else recipes
    drafts = [rules.draft(found, options, integers) for found in surveys]
    if options.clip == "off":
        return drafts
    for step in passes(*_margins(options, drafts)):
        workspace.flatten(step, drafts)
    yield
    pairs = zip(drafts, workspace.statistics(), strict=True)
    return [rules.with_stretch(draft, found, options) for draft, found in pairs]


def _margins(options: Options, settled: Sequence[Recipe]) -> tuple[int, int]:
    """The halo and the unit of strips, which have only one slot. The sieve looks two rows up."""
    halo = max(options.window // 2, 2)
    return (halo + settled[0].halo, settled[0].cell or 1) if settled else (halo, 1)


def finish(workspace: Workspace, jobs: Sequence[Job]) -> list[Outcome | NotDecoded]:
    """Wait for started jobs. They share the time of each stage by their areas."""
    options = jobs[0].options
    with workspace:
        solutions, lost, timings, refused = workspace.finish()
        details = [workspace.details(slot) if options.trace else None for slot in range(len(jobs))]
    whole_area, outcomes = sum([job.area for job in jobs]), list[Outcome | NotDecoded]()
    for slot, (job, solution) in enumerate(zip(jobs, solutions, strict=True)):
        if slot in refused:
            outcomes.append(NotDecoded())
            continue
        if solution.levels == 1 and (colour := _colour_behind_alpha(job, solution)) is not None:
            outcomes.append(_segment_alpha(workspace, job, colour))
            continue
        share = job.area / whole_area
        own = timings if share == 1 else {stage: ms * share for stage, ms in timings.items()}
        summary = summarise(solution, options, job.area)
        if options.prepares or options.sifts:
            removed = lost[slot] if options.sifts else None
            summary = _amend(summary, solution, options, job.recipe, job.planes[0].area, removed)
        planes, unmatched, found = job.planes, None, list[Any]()
        if options.finds_objects and summary.status != "error":
            started = time.perf_counter()
            summary, found = _with_objects(workspace, job, summary, solution)
            own = {**own, "label": own["label"] + (time.perf_counter() - started) * 1e3}
        if summary.dropped:
            summary = noting(summary, dropped_note(summary.dropped, options))
        if job.recipe and job.recipe.negative and summary.status == "ok":
            summary = noting(summary, pages.NEGATIVE_NOTE)
        if not job.is_alpha and is_suspect(solution, summary, options, planes[0].pixels.dtype):
            summary = inspection.warned(workspace, planes, job.area, solution, summary, options)
        elif not solution.pixels and planes[0].alpha is not None and job.alpha_may_be_image:
            summary = inspection.warned_of_alpha(workspace, planes, summary, options)
        if options.ignore:
            unmatched = inspection.unmatched(workspace, planes, solution, options)
        kept = solution if job.drawing.left_out == LEFT_OUT else None
        strips = _drawn_strips(workspace, job) if job.outputs[0].mask is None else None
        outcomes.append(Outcome(summary, own, details[slot], unmatched, kept, found, strips))
    return outcomes


def _with_objects(
    workspace: Workspace, job: Job, summary: Summary, solution: Solution
) -> "tuple[Summary, list[Found]]":
    from gpuseg.pipeline import census

    options, found = job.options, []
    for index, (plane, outputs) in enumerate(zip(job.planes, job.outputs, strict=True)):
        measured = census.named(
            [plane], [[each] for each in job.channels[index]] if job.channels else []
        )
        body = census.Body(
            outputs.mask, job.drawing.values, partial(census.rows_of, measured), job.sides
        )
        before = None if outputs.dropped is None else outputs.mask.copy()
        found.append(census.take_census(workspace, body, options, outputs.objects))
        if before is not None:
            outputs.dropped[:] |= np.packbits(outputs.mask != before, axis=1)
    thresholded = solution.object_pixels(options)
    return census.after_census(summary, found, solution.pixels, thresholded, options), found


def shared_threshold(
    workspace: Workspace,
    read_planes: Callable[[], Iterable[Plane]],
    options: Options,
    value_range: Pair | None,
) -> tuple[Summary, Recipe | None]:
    """Find one range, recipe and threshold for planes that are read again for each pass."""
    area, page_area, dtype = 0, 0, np.dtype(np.uint8)  # Of all planes, the last, and the widest.

    def tiles() -> Iterator[Tile]:
        nonlocal area, page_area, dtype
        area = 0
        for plane in read_planes():
            area, page_area = area + plane.area, plane.area
            dtype = np.promote_types(dtype, plane.pixels.dtype)
            yield Tile(plane, 0, plane.pixels.shape[0], 0, Outputs())

    while True:
        passes = in_strips(tiles, workspace.budget, options, value_range)
        try:
            with workspace:
                settled = _without_pauses(_search(workspace, passes, options, value_range, 1))
                recipe = settled[0] if settled else None
                (solution,) = workspace.finish().solutions
            break
        except DeviceMemoryError:
            if not _shrink(workspace, workspace.budget):
                raise
    summary = summarise(solution, options, solution.pixels)
    summary = _amend(summary, solution, options, recipe, page_area, None)
    if is_suspect(solution, summary, options, dtype):
        summary = inspection.warned(workspace, read_planes(), area, solution, summary, options)
    return summary, recipe


def _amend(
    summary: Summary,
    solution: Solution,
    options: Options,
    recipe: Recipe | None,
    page_area: int,
    lost: Any,
) -> Summary:
    """Add what preparation found, and move what the sieve dropped to the background's share."""
    changes: dict[str, Any] = {"preparation": recipes.describe(recipe, options, page_area)}
    if recipe:
        changes["range"] = recipe.range
        if summary.status == "constant" and recipe.flat_value is None and solution.pixels:
            changes["message"] = summary.message.replace("only one level", "nothing stands out")
    if lost is not None and lost.any():
        counts = np.array(solution.class_pixels())
        solids, holes = lost[options.background_class], lost[FILLED]
        removed = int(lost[:FILLED].sum() - solids)
        changes["dropped"] = removed / max(solution.object_pixels(options), 1)
        counts -= lost[: options.classes]
        counts[options.background_class] += removed - holes
        counts[0] += solids
        counts[options.hole_class] += holes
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
    outcome = run(workspace, replace(job, planes=planes, recipe=None, is_alpha=True))
    if outcome.summary.status != "ok":
        return outcome
    return outcome._replace(summary=noting(outcome.summary, "one colour, so alpha is the image"))
