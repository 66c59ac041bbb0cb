"""From what the device found to what is said of a scene: its shares, preparation and notes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuseg.method import preparation
from gpuseg.method.notes import Code, Note, in_order
from gpuseg.method.options import Options
from gpuseg.method.results import FILLED, Solution, Summary, dropped_notes, noting, summarise
from gpuseg.pipeline.scenes import Scene
from gpuseg.pipeline.stages import Answer

if TYPE_CHECKING:
    from gpuseg.method.objects import ObjectTable

ONE_SLICE = "the volume has only one slice: if its pages are slices, say so with --axes ZYX"
NO_STEP = "the z step is unknown, so sizes are in voxels only: give --pixel-size X,Y,Z"
_LIKELY_STEP = (
    "the z step is unknown, so --split took {:g} times a pixel's side, from the objects' shapes: "
    "--pixel-size X,Y,Z sets it"
)
_ALPHA_IS_IMAGE = Note(Code.ALPHA_IS_IMAGE, "one colour, so alpha is the image")
_ALPHA_IS_UNUSED = Note(Code.ALPHA_IS_IMAGE, "every pixel is transparent, so alpha is ignored")
_NEGATIVE = Note(Code.NEGATIVE, "a negative, so its light marks became the ink")
_DARK = Note(Code.NEGATIVE, "the objects are dark, and are drawn white")
_STAINED = Note(Code.NEGATIVE, "it looks like H&E, so its haematoxylin was taken")
_TWO_SIZES = (
    "objects are taken to be {:.0f} pixels wide, but {:.0f} is nearly as likely: --diameter sets it"
)
_NOTHING_STANDS_OUT = Note(Code.CONSTANT, "nothing stands out, so no threshold")
_OF_THE_WHOLE = "min_size", "fill_holes", "split", "exclude_edges"  # Not of each slice.


def of_answer(
    answer: Answer, solution: Solution, options: Options, area: int, page_area: int
) -> Summary:
    """Sum up an answer for `area` pixels, with what preparation found and clean-up dropped."""
    area, page_area = area * options.factor**2, page_area * options.factor**2
    parameters, lost, summary = answer.parameters, answer.lost, summarise(solution, options, area)
    if options.alpha_colour is not None and summary.status == "ok":
        summary = noting(summary, _ALPHA_IS_IMAGE)
    if options.is_alpha_unused:
        summary = noting(summary, _ALPHA_IS_UNUSED)
    if not (options.prepares or options.cleans_up):
        return summary
    changes: dict[str, Any] = {"preparation": preparation.describe(parameters, options, page_area)}
    if parameters:
        changes["range"] = parameters.range
        changes["left_out"] = summary.left_out // options.factor**2
        if summary.status == "constant" and parameters.flat_value is None and solution.pixels:
            others = (note for note in summary.notes if note.code != Code.CONSTANT)
            changes["notes"] = in_order(_NOTHING_STANDS_OUT, *others)
        elif summary.status == "ok":
            changes["notes"] = in_order(*_findings(parameters, options), *summary.notes)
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


def _findings(parameters: preparation.Parameters, options: Options) -> Iterator[Note]:
    if options.stain:
        yield _STAINED
    elif parameters.negative:
        yield _DARK if options.rules.surveys else _NEGATIVE
    if parameters.rival:
        yield Note(Code.TWO_SIZES, _TWO_SIZES.format(2 * parameters.size, parameters.rival))


def completed(
    summary: Summary,
    solution: Solution,
    found: "Sequence[ObjectTable]",
    scene: Scene,
    options: Options,
) -> Summary:
    """Add what was done to whole objects, and any doubts about a volume."""
    if options.finds_objects or options.volume:
        summary = _with_objects(summary, solution, found, options)
    return with_doubts(summary, found, scene, options)


def with_doubts(
    summary: Summary, found: "Sequence[ObjectTable]", scene: Scene, options: Options
) -> Summary:
    if options.volume:
        size = scene.pixel_size
        if scene.shape[-3] == 1:
            summary = noting(summary, Note(Code.VOLUME, ONE_SLICE))
        elif steps := [each.likely_step for each in found if each.likely_step]:
            summary = noting(summary, *(Note(Code.VOLUME, _LIKELY_STEP.format(s)) for s in steps))
        elif size and not size.z and (options.measure or options.pore_sizes):
            summary = noting(summary, Note(Code.VOLUME, NO_STEP))
    return noting(summary, *dropped_notes(summary.dropped, options)) if summary.dropped else summary


def _with_objects(
    summary: Summary, solution: Solution, found: "Sequence[ObjectTable]", options: Options
) -> Summary:
    described = None
    if options.describes_preparation:
        given = options.preparation
        described = {**(summary.preparation or given), **{key: given[key] for key in _OF_THE_WHOLE}}
        if options.min_size != "auto":
            described["min_size_pixels"] = options.min_size
    summary = replace(summary, preparation=described)
    removed, filled = sum(each.removed for each in found), sum(each.filled for each in found)
    if not (np.any(removed) or filled):
        return summary
    counts = np.rint(np.multiply(summary.fractions, solution.pixels)) - removed
    counts[options.background_class] += np.sum(removed) - filled
    counts[options.hole_class] += filled
    too_small = sum(each.too_small for each in found) / max(solution.object_pixels(options), 1)
    fractions = tuple((counts / solution.pixels).tolist())
    return replace(summary, fractions=fractions, dropped=min(summary.dropped + too_small, 1.0))


def within(own: Summary, shared: Summary) -> Summary:
    """Return a scene's summary, with what the search for its shared thresholds found."""
    is_blank = shared.status == "constant"
    kept = (note for note in own.notes if not (is_blank and note.code == Code.CONSTANT))
    notes = in_order(*shared.notes, *kept)
    return replace(own, notes=notes, evaluations=shared.evaluations, gap=shared.gap)
