"""The one way from pixels to a result, for pages, stacks, volumes, vast images and arrays.

`fit` finds thresholds that several scenes are to share, and `apply` segments one scene.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuseg.errors import DeviceMemoryError
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, NotDecoded, Outputs, Strip, known_range
from gpuseg.method.preparation import Parameters
from gpuseg.method.results import Solution, Summary, noting
from gpuseg.method.survey import Survey
from gpuseg.method.values import PixelSize
from gpuseg.pipeline import inspection, repairing, summaries
from gpuseg.pipeline.device import Device, Room
from gpuseg.pipeline.finishing import finish_masks, take_labels
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, HeldPage, Page, Scene
from gpuseg.pipeline.sinks import SceneResult, Sink, by_page, new_outputs, written
from gpuseg.pipeline.stages import Answer, Job, Thin
from gpuseg.system.coroutines import Turn, wait_for
from gpuseg.system.structs import struct

if TYPE_CHECKING:
    from gpuseg.pipeline.parts import Parts


@struct(slots=True)
class Model:
    """How scenes are to be cut. One that is not fitted lets each scene find its own thresholds."""

    options: Options  # Once it is fitted, they give the range and the thresholds.
    summary: Summary | None = None
    parameters: Parameters | None = None
    is_plain: bool = False  # Its thresholds are only a means, so they are taken as they come.
    survey: Survey | None = None


async def fit(
    pages: Sequence[Page], options: Options, device: Device, size: PixelSize | None = None
) -> Model:
    """Find the range, the parameters and the thresholds that all these pages are to share."""
    from gpuseg.pipeline.parts import Parts

    if options.tissue_range and not options.glass:
        options = await inspection.with_glass(pages, options, device)
    model = await _surveyed(Model(options), pages, size, device)
    options = model.options
    parts = Parts(pages, own := options.for_slices, device)
    try:
        solution = (answer := await parts.search(None, model.survey)).solution(own)
    except Thin:
        return await fit(pages, options.doubled, device)
    summary = summaries.of_answer(answer, solution, own, solution.pixels, pages[-1].area)
    if other := await _revised(pages, answer, solution, summary, options, parts.has_alpha, device):
        return await fit(pages, other, device, size)
    is_flat = not (answer.parameters and answer.parameters.flat_value is None)
    if (
        summary.status == "constant" and is_flat and not options.is_noise
    ):  # Each scene says so itself.
        return Model(replace(options, alpha_colour=None))
    low, high = summary.range
    given_range = options.range if parts.value_range == OWN_LEVELS or low == high else (low, high)
    threshold = summary.thresholds or options.threshold
    given = replace(options, verify=False, threshold=threshold, range=given_range)
    return Model(replace(given, scale=own.factor), summary, answer.parameters, survey=model.survey)


async def _surveyed(
    model: Model, pages: Sequence[Page], size: PixelSize | None, device: Device
) -> Model:
    """Return the model with a survey of the pages' objects, if it needs one."""
    if model.survey or not (options := model.options).rules.surveys:
        return model
    from gpuseg.pipeline.surveying import surveyed

    diameter = options.diameter.typical(size) if options.diameter else 0.0
    options, survey = await surveyed(pages, options, diameter, device)
    return replace(model, options=options, survey=survey)


async def _revised(
    pages: Sequence[Page],
    answer: Answer,
    solution: Solution,
    summary: Summary,
    options: Options,
    has_alpha: bool,
    device: Device,
) -> Options | None:
    """Return the options for another search, if this one's result is not what was wanted."""
    if has_alpha and (
        other := await repairing.by_alpha(pages, solution, answer.parameters, options, device)
    ):
        return other
    return await repairing.revised(pages, solution, summary, options, device)


def hold(scene: Scene, options: Options, sink: Sink, room: Room, codecs: frozenset[str]) -> Scene:
    """Return the scene with its pages in memory, unless it is too large for that."""
    if scene.is_held or not scene.is_read_whole:
        return scene
    is_counted = options.measure or options.has_objects or options.may_take_labels
    is_looked_at = sink.needs_pixels or is_counted or options.tissue_range or options.rules.surveys
    codecs, held = NO_CODECS if is_looked_at else codecs, []
    for page in scene.pages:
        plane = page.read(ALL_ROWS, room.allocate, codecs)
        others = page.channels(plane, ALL_ROWS, room.allocate) if options.measures_channels else ()
        held.append(HeldPage(plane, others))
    return Scene(held, scene.shape, scene.pixel_size, scene, scene.objects, scene.parents)


async def apply(
    model: Model, scene: Scene, sink: Sink, device: Device, room: Room, turn: Turn = None
) -> SceneResult:
    """Segment a scene, find its objects, and hand its masks to the sink once `turn` has come.

    If the summary's status is "error", the sink gets nothing.
    """
    scene = hold(scene, model.options, sink, room, device.codecs)
    outputs = new_outputs(scene, model.options, sink, room)
    if scene.objects or model.options.may_take_labels:
        from gpuseg.pipeline import given

        if bodies := given.labels_of(scene, model.options):
            if not outputs:
                await wait_for(turn)
            result = take_labels(bodies, scene, model.options, outputs, sink)
            return await written(result, scene, sink, turn)
    if model.options.tissue_range and not model.options.glass:
        options = await inspection.with_glass(scene.pages, model.options, device)
        model = replace(model, options=options)
    while True:
        model = await _surveyed(model, scene.pages, scene.pixel_size, device)
        try:
            found = await _search(model, scene, outputs, sink, device, room)
        except Thin:
            model = replace(model, options=model.options.doubled)
            outputs = new_outputs(scene, model.options, sink, room)
            continue
        scene, answer, parts, has_alpha = found
        solution = answer.solution(own := (options := model.options).for_slices)
        summary = summaries.of_answer(answer, solution, own, scene.area, scene.pages[0].area)
        if model.summary or model.is_plain:
            break
        other = await _revised(scene.pages, answer, solution, summary, options, has_alpha, device)
        if not other:
            break
        model = Model(other)
    result = SceneResult(summary, solution, answer, outputs)
    if model.summary and model.summary.status == "error":
        result.summary = model.summary
    if result.summary.status == "error":
        return result

    if turn and not outputs:
        await wait_for(turn)
    if parts or options.finds_objects:
        await finish_masks(parts, scene, options, sink, device, result)

    summary = summaries.completed(result.summary, solution, result.objects, scene, options)
    if model.summary:
        summary = summaries.within(summary, model.summary)
    if options.ignore and not model.is_plain:
        result.unmatched = await inspection.unmatched(scene.pages, solution, own, device)
    result.summary = noting(summary, *(scene.stored or scene).notes)
    return await written(result, scene, sink, turn)


async def _search(
    model: Model, scene: Scene, outputs: Outputs | None, sink: Sink, device: Device, room: Room
) -> "tuple[Scene, Answer, Parts | None, bool]":
    """Search and draw in one job if the scene fits, or else only search, in parts.

    Return the scene as it is now held, the answer, any parts, and whether it has alpha.
    """
    options, answer, parts = model.options.for_slices, None, None
    if outputs and scene.is_held:
        strips = [
            Strip(page.read().for_options(options), 0, page.shape[0], 0, own)
            for page, own in zip(scene.pages, by_page(outputs), strict=True)
        ]
        value_range = known_range(options, strips[0].plane.pixels.dtype)
        job = Job(strips, options, value_range, sink.drawing, model.parameters, model.survey)
        try:
            answer = await device.run(job, room)
        except (NotDecoded, DeviceMemoryError):
            if any(own.plane.is_encoded for own in strips):  # Its reader must decode it after all.
                if not scene.stored:
                    raise NotDecoded from None
                scene = hold(scene.stored, model.options, sink, room, NO_CODECS)
                return await _search(model, scene, outputs, sink, device, room)
    if not answer:
        from gpuseg.pipeline.parts import Parts

        parts = Parts(scene.pages, options, device)
        answer = await parts.search(model.parameters, model.survey)
    return scene, answer, parts, parts.has_alpha if parts else strips[0].plane.alpha is not None
