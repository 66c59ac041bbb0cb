"""The one way from pixels to a result, for pages, stacks, volumes, vast images and arrays.

`fit` finds thresholds that several scenes are to share, and `apply` segments one scene.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from gpuseg.errors import DeviceMemoryError
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Drawing, NotDecoded, Outputs, Strip, known_range
from gpuseg.method.preparation import Parameters
from gpuseg.method.results import STAGES, Solution, Summary, noting, summarise
from gpuseg.method.survey import Survey
from gpuseg.method.unmatched import Unmatched
from gpuseg.method.values import PixelSize
from gpuseg.pipeline import inspection, repairing, summaries
from gpuseg.pipeline.device import Call, Device, Room
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, HeldPage, Page, Scene, entries
from gpuseg.pipeline.stages import Answer, Job, Thin
from gpuseg.system.coroutines import Turn, wait_for
from gpuseg.system.structs import struct

if TYPE_CHECKING:
    from gpuseg.method.objects import ObjectTable
    from gpuseg.pipeline.given import Labels
    from gpuseg.pipeline.parts import Parts

Write = Callable[[], None]
_ALIGNMENT = 64


@struct(slots=True)
class Model:
    """How scenes are to be cut. One that is not fitted lets each scene find its own thresholds."""

    options: Options  # Once it is fitted, they give the range and the thresholds.
    summary: Summary | None = None
    parameters: Parameters | None = None
    is_plain: bool = False  # Its thresholds are only a means, so they are taken as they come.
    survey: Survey | None = None


@struct(slots=True)
class SceneResult:
    """All that was found of a scene. A sink sees it before its summary is complete."""

    summary: Summary
    solution: Solution
    answer: Answer
    outputs: Outputs | None  # Those of the whole scene, unless they went to the sink in parts.
    objects: "Sequence[ObjectTable]" = ()  # A table for each page or volume, if they are found.
    unmatched: Unmatched | None = None  # With `Options.ignore`. Another scene may yet match.

    @property
    def scale(self) -> int:
        return self.answer.parameters.scale if self.answer.parameters else 1


@struct()
class Sink:
    """Where a scene's masks go. This one only leaves them in the result."""

    drawing: Drawing  # It must give class numbers if objects are found.
    keeps_labels: bool = False
    marks_dropped: bool = False
    needs_pixels: bool = False
    writes: ClassVar[bool] = False

    def encode(self, number: int, page: Page, outputs: Outputs, result: SceneResult) -> Write:
        """Take a page's outputs, on any thread, and return what to call in the page's turn.

        The outputs last only until that call returns.
        """
        return lambda: None

    def write_strip(self, rows: np.ndarray) -> None:
        """Take the next rows of the mask of a page that goes by rows, to keep."""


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


def room_for(scene: Scene, sink: Sink, device: Device) -> Room:
    """Return room for the scene's pixels, if it is read whole, and for its outputs."""
    first, count = scene.pages[0], len(scene.pages)
    height, width = sink.drawing.shape(*first.shape[:2])
    outputs = count * (height * width + (4 * first.area + _ALIGNMENT) * sink.keeps_labels)
    pixels = first.nbytes + height if scene.is_read_whole else 0  # A PNG's rows have a byte more.
    return device.room(pixels, outputs + (count - 1) * (pixels + _ALIGNMENT))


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
    outputs = _new_outputs(scene, model.options, sink, room)
    if scene.objects or model.options.may_take_labels:
        from gpuseg.pipeline import given

        if bodies := given.labels_of(scene, model.options):
            if not outputs:
                await wait_for(turn)
            result = _take_labels(bodies, scene, model.options, outputs, sink)
            return await _written(result, scene, sink, turn)
    if model.options.tissue_range and not model.options.glass:
        options = await inspection.with_glass(scene.pages, model.options, device)
        model = replace(model, options=options)
    while True:
        model = await _surveyed(model, scene.pages, scene.pixel_size, device)
        try:
            found = await _search(model, scene, outputs, sink, device, room)
        except Thin:
            model = replace(model, options=model.options.doubled)
            outputs = _new_outputs(scene, model.options, sink, room)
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
        await _finish_masks(parts, scene, options, sink, device, result)

    summary = summaries.completed(result.summary, solution, result.objects, scene, options)
    if model.summary:
        summary = summaries.within(summary, model.summary)
    if options.ignore and not model.is_plain:
        result.unmatched = await inspection.unmatched(scene.pages, solution, own, device)
    result.summary = noting(summary, *(scene.stored or scene).notes)
    return await _written(result, scene, sink, turn)


async def _written(result: SceneResult, scene: Scene, sink: Sink, turn: Turn) -> SceneResult:
    if result.outputs and sink.writes:
        writes = _encode(sink, scene, result, 0, result.outputs)
        await wait_for(turn)
        for write in writes:
            write()
    return result


def _take_labels(
    bodies: "Sequence[Labels]", scene: Scene, options: Options, outputs: Outputs | None, sink: Sink
) -> SceneResult:
    """Measure and draw the objects that label images give."""
    from gpuseg.pipeline import given

    started, solution = time.perf_counter(), Solution.empty()
    answer = Answer(b"", None, None, dict.fromkeys(STAGES, 0.0), None)
    result = SceneResult(summarise(solution, options, 0), solution, answer, outputs)
    held = _by_page(outputs, 2 + options.volume) if outputs else None
    encode = partial(_encode, sink, scene, result)
    drawing = given.Painter(sink.drawing.values, sink.keeps_labels, encode)
    result.objects, result.summary = given.measured(bodies, scene, options, held, drawing)
    answer.timings["label"] = (time.perf_counter() - started) * 1e3
    return result


def _encode(
    sink: Sink, scene: Scene, result: SceneResult, first: int, outputs: Outputs
) -> list[Write]:
    """Have the sink encode these outputs of the scene's pages, from number `first` on."""
    if outputs.mask.ndim == 2:
        return [sink.encode(first, scene.pages[first], outputs, result)]
    from gpuseg.system.parallel import in_parallel

    def encode(numbered: tuple[int, Outputs]) -> Write:
        return sink.encode(numbered[0], scene.pages[numbered[0]], numbered[1], result)

    return [*in_parallel(encode, enumerate(_by_page(outputs), first))]


def _new_outputs(scene: Scene, options: Options, sink: Sink, room: Room) -> Outputs | None:
    """Return arrays for all of the scene, or None if it goes to the sink in parts."""
    is_one_page = len(scene.shape) == 2
    if not (scene.is_held or (is_one_page and options.looks_at_objects)):
        return None
    outer, (height, width) = scene.shape[:-2], (options.factor * n for n in scene.shape[-2:])
    return Outputs(
        room.allocate(outer + sink.drawing.shape(height, width), np.uint8),
        room.allocate((*outer, height, -(-width // 8)), np.uint8) if sink.marks_dropped else None,
        room.allocate(scene.shape, np.int32) if sink.keeps_labels else None,
    )


def _by_page(outputs: Outputs, axes: int = 2) -> list[Outputs]:
    """Split a scene's outputs into those of its pages or, with 3 `axes`, of its volumes."""
    if not (outer := outputs.mask.ndim - axes):
        return [outputs]
    masks = entries(outputs.mask, outer)
    others = ([None] * len(masks) if a is None else entries(a, outer) for a in outputs[1:3])
    return [*map(Outputs, masks, *others)]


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
            for page, own in zip(scene.pages, _by_page(outputs), strict=True)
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


async def _finish_masks(
    parts: "Parts | None",
    scene: Scene,
    options: Options,
    sink: Sink,
    device: Device,
    result: SceneResult,
) -> None:
    """Draw what is in parts, and find any objects. Outputs that are not held go to the sink."""
    from gpuseg.system.spooled import SpooledVolume

    outputs, areas = result.outputs, (scene.area, scene.pages[0].area)
    spool = SpooledVolume(scene.shape) if options.finds_objects and not outputs else None
    with closing(spool) if spool else nullcontext():
        if parts:
            take = partial(_pass_on, sink, spool, scene, result)
            result.answer = await parts.draw(sink.drawing, outputs and _by_page(outputs), take)
            result.summary = summaries.of_answer(
                result.answer, result.solution, options.for_slices, *areas
            )
        if options.finds_objects:
            result.objects = await _find_objects(scene, spool, options, sink, device, result)


def _pass_on(
    sink: Sink, spool: Any, scene: Scene, result: SceneResult, number: int, strip: Strip
) -> Write:
    if spool:
        spool.put(number, strip.outputs.mask)
        return lambda: None
    if scene.pages[number].by_rows:
        return partial(sink.write_strip, strip.outputs.mask.copy())
    return sink.encode(number, HeldPage(strip.plane), strip.outputs, result)


async def _find_objects(
    scene: Scene, spool: Any, options: Options, sink: Sink, device: Device, result: SceneResult
) -> "list[ObjectTable]":
    """Label each page or volume. If its outputs are not held, write them as they are labelled."""
    from gpuseg.pipeline import labelling, slabs

    started, found, encode = time.perf_counter(), [], partial(_encode, sink, scene, result)
    depth, values = scene.shape[-3] if options.volume else 1, sink.drawing.values
    bodies = _by_page(result.outputs, 2 + options.volume) if result.outputs else [Outputs(spool)]
    parameters = result.answer.parameters
    radius = parameters.size if parameters and options.rules.surveys else 0.0
    for number, outputs in enumerate(bodies):
        own = np.s_[number * depth : (number + 1) * depth]
        pages, leaves_out = scene.pages[own] if options.measure else (), result.summary.left_out > 0
        image = slabs.ClassImage(outputs, values, pages, scene.pixel_size, leaves_out, radius)
        if result.outputs:
            label = partial(labelling.label_objects, image, options)
        else:
            label = partial(labelling.label_in_slabs, image, options, sink.keeps_labels, encode)
        # Only splitting is worth the wait for the one thread that feeds the GPU.
        is_sent = scene.is_held and options.split
        table = await device.run(Call(label)) if is_sent else device.run_here(label)
        if options.needs_runs:
            from gpuseg.pipeline.relating import related

            table = related(table, scene, own, outputs.mask, values, options)
        found.append(table)
    timings = result.answer.timings
    ms = timings["label"] + (time.perf_counter() - started) * 1e3
    result.answer = result.answer._replace(timings={**timings, "label": ms})
    return found
