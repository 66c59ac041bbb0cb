"""The stages in order: find the range, prepare, count, search and draw."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.errors import DeviceMemoryError
from gpuseg.method import cells, pages, recipes
from gpuseg.method.notes import Code, Note
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Encoded, NotDecoded, Outputs, Plane, Tile, edge
from gpuseg.method.recipes import SURVEY_ROWS, Recipe, Statistics
from gpuseg.method.results import Solution, Summary, noting, summarise
from gpuseg.method.suspicion import is_suspect
from gpuseg.method.values import Pair
from gpuseg.pipeline import inspection
from gpuseg.pipeline.jobs import Job, Outcome, Shared, Unsummed
from gpuseg.pipeline.outcomes import amended, is_plain, outcome_of
from gpuseg.pipeline.strips import Banded, Passes, at_once, in_strips

_ALPHA_IS_IMAGE = Note(Code.ALPHA_IS_IMAGE, "one colour, so alpha is the image")
_SMALLEST_BUDGET = 1 << 20
_Result = TypeVar("_Result")


def run(workspace: Workspace, job: Job) -> Outcome:
    """Do one job now, in smaller strips if the device has less memory than it seemed to."""
    while True:
        try:
            start(workspace, [job])
            (outcome,) = finish(workspace, [job])
            if isinstance(outcome, NotDecoded):
                raise outcome
            return outcome.summed_up(job) if isinstance(outcome, Unsummed) else outcome
        except DeviceMemoryError:
            if not _shrink(workspace, job.footprint):
                raise


def _shrink(workspace: Workspace, refused: int) -> bool:
    """Halve the budget, or `refused` bytes if that is less. Return False if that is too little."""
    half = min(workspace.budget, refused) // 2
    workspace.budget = max(half, _SMALLEST_BUDGET)
    return half >= _SMALLEST_BUDGET


def start(workspace: Workspace, jobs: Sequence[Job]) -> None:
    """Queue several jobs that can join and fit the budget together, or one of any size."""
    for _ in starting(workspace, jobs):
        pass


def starting(workspace: Workspace, jobs: Sequence[Job]) -> Generator[None, None, None]:
    """Do as `start` does, but yield before each wait, so that other workspaces can be fed."""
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
    for slot, recipe in enumerate(settled):
        jobs[slot].recipe = recipe


def _drawn_strips(workspace: Workspace, job: Job) -> Iterator[np.ndarray]:
    """Draw a finished job's one plane in strips, without clean-up. This needs the workspace."""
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
    """Run every stage up to the search. Return each slot's recipe, if the options prepare."""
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
    """Survey the tiles and return their pixel types. Despeckling needs one more row of halo."""
    dtypes = []
    for step in passes(2 * SURVEY_ROWS + options.for_cells, SURVEY_ROWS):
        dtypes.append(step[0].plane.pixels.dtype)
        workspace.survey(step)
    return dtypes


def _without_extremes(
    workspace: Workspace, passes: Passes, options: Options, surveys: list[Statistics]
) -> list[Statistics]:
    """Survey again over narrower ranges, if extreme values have left the others too few levels."""
    suspects = [*map(cells.may_have_extremes, surveys)]
    if not any(suspects):
        return surveys
    for step in passes(1, 1):
        workspace.count_magnitudes(step)
    pairs = zip(suspects, workspace.statistics(), strict=True)
    workspace.limit_ranges(
        [cells.value_limit(found.magnitudes) if suspect else math.inf for suspect, found in pairs]
    )
    _survey(workspace, passes, options)
    return workspace.statistics()


def _find_recipes(
    workspace: Workspace, passes: Passes, options: Options, value_range: Pair | None
) -> Generator[None, None, list[Recipe]]:
    """Work out each slot's recipe. Only these stages make the host wait for the device."""
    dtypes = _survey(workspace, passes, options)
    yield
    surveys = workspace.statistics()
    integers = all(dtype.kind != "f" for dtype in dtypes)
    fits_fine_levels = integers and all(dtype.itemsize <= 2 for dtype in dtypes)
    if options.for_cells and value_range is None and not fits_fine_levels:
        surveys = _without_extremes(workspace, passes, options, surveys)
    rules = pages if options.for_pages else cells if options.for_cells else recipes
    drafts = [rules.draft(found, options, integers) for found in surveys]
    if options.clip == "off":
        return drafts
    for step in passes(*_margins(options, drafts)):
        workspace.flatten(step, drafts)
    yield
    pairs = zip(drafts, workspace.statistics(), strict=True)
    return [rules.with_stretch(draft, found, options) for draft, found in pairs]


def _margins(options: Options, settled: Sequence[Recipe]) -> tuple[int, int]:
    """Return the halo and unit of strips, which have one slot. The clean-up looks two rows up."""
    halo = max(options.window // 2, 2)
    return (halo + settled[0].halo, settled[0].cell or 1) if settled else (halo, 1)


def finish(workspace: Workspace, jobs: Sequence[Job]) -> list[Outcome | Unsummed | NotDecoded]:
    """Wait for started jobs and return their outcomes, which share each stage's time by area."""
    options = jobs[0].options
    with workspace:
        solutions, lost, timings, refused = workspace.finish()
        details = [*map(workspace.details, range(len(jobs)))] if options.trace else None
    whole_area = sum([job.area for job in jobs])
    timings_by_area = {whole_area: timings}
    outcomes: list[Outcome | Unsummed | NotDecoded] = []
    for slot, job in enumerate(jobs):
        solution = solutions[slot]
        if slot in refused:
            outcomes.append(NotDecoded())
            continue
        has_alpha = job.alpha_may_be_image and job.planes[0].alpha is not None
        if has_alpha and (colour := _one_colour(solution, options, job.recipe)) is not None:
            outcomes.append(_segment_alpha(workspace, job, colour))
            continue
        if (own := timings_by_area.get(job.area)) is None:
            share = job.area / whole_area
            own = timings_by_area[job.area] = {stage: ms * share for stage, ms in timings.items()}
        strips = _drawn_strips(workspace, job) if job.outputs[0].mask is None else None
        if not (strips or details) and is_plain(job, solution):
            outcomes.append(Unsummed(solution, own))
            continue
        outcome = outcome_of(
            workspace, job, solution, lost[slot] if options.cleans_up else None, own
        )
        outcomes.append(outcome._replace(details=details[slot] if details else None, strips=strips))
    return outcomes


def shared_threshold(
    workspace: Workspace,
    read_planes: Callable[[], Iterable[Plane]],
    options: Options,
    value_range: Pair | None,
) -> Shared:
    """Find one range, recipe and threshold for planes that are read again for each pass."""
    area, page_area, dtype = 0, 0, np.dtype(np.uint8)  # Of all planes, the last, and the widest.
    has_alpha = True

    def tiles() -> Iterator[Tile]:
        nonlocal area, page_area, dtype, has_alpha
        area = 0
        for plane in read_planes():
            area, page_area = area + plane.area, plane.area
            dtype = np.promote_types(dtype, plane.pixels.dtype)
            has_alpha &= plane.alpha is not None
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
    if has_alpha and (colour := _one_colour(solution, options, recipe)) is not None:
        return shared_threshold(
            workspace,
            lambda: (plane.as_alpha(colour) for plane in read_planes()),
            replace(options, alpha_colour=colour),
            value_range,
        )
    summary = summarise(solution, options, solution.pixels)
    summary = amended(summary, solution, options, recipe, page_area, None)
    if is_suspect(solution, summary, options, dtype):
        summary = inspection.warned(workspace, read_planes(), area, solution, summary, options)
    low, high = summary.range
    given_range = options.range if value_range == OWN_LEVELS or low == high else (low, high)
    given = replace(options, verify=False, threshold=summary.thresholds or None, range=given_range)
    return Shared(given, _noting_alpha(summary, options), recipe)


def _one_colour(solution: Solution, options: Options, recipe: Recipe | None) -> float | None:
    """Return the one value of all visible pixels, if alpha may draw the picture in its place."""
    if solution.levels != 1 or options.channel is not None or options.ignore is not None:
        return None
    return recipe.flat_value if recipe else edge((solution.low, solution.high), solution.lowest)


def _segment_alpha(workspace: Workspace, job: Job, colour: float) -> Outcome:
    planes = [plane.as_alpha(colour) for plane in job.planes]
    options = replace(job.options, alpha_colour=colour)
    outcome = run(workspace, replace(job, planes=planes, options=options, recipe=None))
    return outcome._replace(summary=_noting_alpha(outcome.summary, options))


def _noting_alpha(summary: Summary, options: Options) -> Summary:
    is_alpha = options.alpha_colour is not None and summary.status == "ok"
    return noting(summary, _ALPHA_IS_IMAGE) if is_alpha else summary
