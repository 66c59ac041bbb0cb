"""What comes of a scene: its result, the arrays for its masks, and the sink that takes those."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Outputs
from gpuseg.method.results import Solution, Summary
from gpuseg.method.unmatched import Unmatched
from gpuseg.pipeline.device import Device, Room
from gpuseg.pipeline.scenes import Page, Scene, entries
from gpuseg.pipeline.stages import Answer
from gpuseg.system.coroutines import Turn, wait_for
from gpuseg.system.structs import struct

if TYPE_CHECKING:
    from gpuseg.method.objects import ObjectTable

Write = Callable[[], None]
_ALIGNMENT = 64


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


def room_for(scene: Scene, sink: Sink, device: Device) -> Room:
    """Return room for the scene's pixels, if it is read whole, and for its outputs."""
    first, count = scene.pages[0], len(scene.pages)
    height, width = sink.drawing.shape(*first.shape[:2])
    outputs = count * (height * width + (4 * first.area + _ALIGNMENT) * sink.keeps_labels)
    pixels = first.nbytes + height if scene.is_read_whole else 0  # A PNG's rows have a byte more.
    return device.room(pixels, outputs + (count - 1) * (pixels + _ALIGNMENT))


def new_outputs(scene: Scene, options: Options, sink: Sink, room: Room) -> Outputs | None:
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


def by_page(outputs: Outputs, axes: int = 2) -> list[Outputs]:
    """Split a scene's outputs into those of its pages or, with 3 `axes`, of its volumes."""
    if not (outer := outputs.mask.ndim - axes):
        return [outputs]
    masks = entries(outputs.mask, outer)
    others = ([None] * len(masks) if a is None else entries(a, outer) for a in outputs[1:3])
    return [*map(Outputs, masks, *others)]


async def written(result: SceneResult, scene: Scene, sink: Sink, turn: Turn) -> SceneResult:
    if result.outputs and sink.writes:
        writes = encode_pages(sink, scene, result, 0, result.outputs)
        await wait_for(turn)
        for write in writes:
            write()
    return result


def encode_pages(
    sink: Sink, scene: Scene, result: SceneResult, first: int, outputs: Outputs
) -> list[Write]:
    """Have the sink encode these outputs of the scene's pages, from number `first` on."""
    if outputs.mask.ndim == 2:
        return [sink.encode(first, scene.pages[first], outputs, result)]
    from gpuseg.system.parallel import in_parallel

    def encode(numbered: tuple[int, Outputs]) -> Write:
        return sink.encode(numbered[0], scene.pages[numbered[0]], numbered[1], result)

    return [*in_parallel(encode, enumerate(by_page(outputs), first))]
