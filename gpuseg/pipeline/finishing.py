"""What follows a scene's search: drawing its parts, and finding its objects."""

import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import Outputs, Strip
from gpuseg.method.results import STAGES, Solution, summarise
from gpuseg.pipeline import summaries
from gpuseg.pipeline.device import Call, Device
from gpuseg.pipeline.scenes import HeldPage, Scene
from gpuseg.pipeline.sinks import (
    SceneResult,
    Sink,
    Write,
    by_page,
    encode_pages,
)
from gpuseg.pipeline.stages import Answer

if TYPE_CHECKING:
    from gpuseg.method.objects import ObjectTable
    from gpuseg.pipeline.given import Labels
    from gpuseg.pipeline.parts import Parts


def take_labels(
    bodies: "Sequence[Labels]", scene: Scene, options: Options, outputs: Outputs | None, sink: Sink
) -> SceneResult:
    """Measure and draw the objects that label images give."""
    from gpuseg.pipeline import given

    started, solution = time.perf_counter(), Solution.empty()
    answer = Answer(b"", None, None, dict.fromkeys(STAGES, 0.0), None)
    result = SceneResult(summarise(solution, options, 0), solution, answer, outputs)
    held = by_page(outputs, 2 + options.volume) if outputs else None
    encode = partial(encode_pages, sink, scene, result)
    drawing = given.Painter(sink.drawing.values, sink.keeps_labels, encode)
    result.objects, result.summary = given.measured(bodies, scene, options, held, drawing)
    answer.timings["label"] = (time.perf_counter() - started) * 1e3
    return result


async def finish_masks(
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
            result.answer = await parts.draw(sink.drawing, outputs and by_page(outputs), take)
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

    started, found, encode = time.perf_counter(), [], partial(encode_pages, sink, scene, result)
    depth, values = scene.shape[-3] if options.volume else 1, sink.drawing.values
    bodies = by_page(result.outputs, 2 + options.volume) if result.outputs else [Outputs(spool)]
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
