"""From a job's thresholds to what is said of it: shares, objects, notes and warnings."""

import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.method import recipes
from gpuseg.method.notes import Code, Note, in_order
from gpuseg.method.options import Options
from gpuseg.method.recipes import Recipe
from gpuseg.method.results import FILLED, Solution, Summary, dropped_notes, noting, summarise
from gpuseg.method.suspicion import is_suspect, is_usual
from gpuseg.pipeline import inspection
from gpuseg.pipeline.jobs import Job, Outcome

if TYPE_CHECKING:
    from gpuseg.method.objects import ObjectTable

_NEGATIVE = Note(Code.NEGATIVE, "a negative, so its light marks became the ink")
_NOTHING_STANDS_OUT = Note(Code.CONSTANT, "nothing stands out, so no threshold")


def is_plain(job: Job, solution: Solution) -> bool:
    """Return whether `outcome_of` would add nothing to the solution's summary."""
    options = job.options
    if options.prepares or options.cleans_up or options.finds_objects or options.ignore:
        return False
    return is_usual(solution, min(solution.class_pixels()) / max(solution.pixels, 1))


def outcome_of(
    workspace: Workspace, job: Job, solution: Solution, lost: Any, timings: dict[str, float]
) -> Outcome:
    """Sum up a job, with objects and warnings. `lost` is what any clean-up took of each class."""
    options = job.options
    summary = summarise(solution, options, job.area)
    if options.prepares or options.cleans_up:
        summary = amended(summary, solution, options, job.recipe, job.planes[0].area, lost)
    planes, unmatched, found = job.planes, None, list[Any]()
    if options.finds_objects and summary.status != "error":
        started = time.perf_counter()
        summary, found = _with_objects(workspace, job, summary, solution)
        timings = {**timings, "label": timings["label"] + (time.perf_counter() - started) * 1e3}
    if summary.dropped:
        summary = noting(summary, *dropped_notes(summary.dropped, options))
    if is_suspect(solution, summary, options, planes[0].pixels.dtype):
        summary = inspection.warned(workspace, planes, job.area, solution, summary, options)
    elif not solution.pixels and planes[0].alpha is not None and job.alpha_may_be_image:
        summary = inspection.warned_of_alpha(workspace, planes, summary, options)
    if options.ignore:
        unmatched = inspection.unmatched(workspace, planes, solution, options)
    return Outcome(summary, timings, unmatched=unmatched, solution=job.kept(solution), found=found)


def _with_objects(
    workspace: Workspace, job: Job, summary: Summary, solution: Solution
) -> "tuple[Summary, list[ObjectTable]]":
    from gpuseg.pipeline import labelling

    options, found = job.options, []
    for index, (plane, outputs) in enumerate(zip(job.planes, job.outputs, strict=True)):
        measured = labelling.named(
            [plane], [[each] for each in job.channels[index]] if job.channels else []
        )
        image = labelling.ClassImage(
            outputs.mask, job.drawing.values, partial(labelling.rows_of, measured), job.sides
        )
        before = None if outputs.dropped is None else outputs.mask.copy()
        found.append(labelling.label_objects(workspace, image, options, outputs.objects))
        if before is not None:
            outputs.dropped[:] |= np.packbits(outputs.mask != before, axis=1)
    return labelling.with_objects(summary, found, solution, options), found


def amended(
    summary: Summary,
    solution: Solution,
    options: Options,
    recipe: Recipe | None,
    page_area: int,
    lost: Any,
) -> Summary:
    """Add what preparation found, and move what the clean-up dropped to the background's share."""
    changes: dict[str, Any] = {"preparation": recipes.describe(recipe, options, page_area)}
    if recipe:
        changes["range"] = recipe.range
        if summary.status == "constant" and recipe.flat_value is None and solution.pixels:
            others = (note for note in summary.notes if note.code != Code.CONSTANT)
            changes["notes"] = in_order(_NOTHING_STANDS_OUT, *others)
        elif summary.status == "ok" and recipe.negative:
            changes["notes"] = in_order(_NEGATIVE, *summary.notes)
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
