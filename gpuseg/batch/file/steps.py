"""One scene's way from its pages to its mask and its record."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from gpuseg.batch.file.results import Results
from gpuseg.batch.file.sink import FileSink
from gpuseg.errors import InputError
from gpuseg.images.encoder import Kept
from gpuseg.method.notes import Code, Note, message
from gpuseg.pipeline import driver
from gpuseg.pipeline.device import Device, Room
from gpuseg.pipeline.driver import Model
from gpuseg.pipeline.scenes import Scene
from gpuseg.pipeline.sinks import room_for
from gpuseg.system.coroutines import Turn, wait_for

# By channel for `--share all`, by a DICOM slice's path, or by a page's file and index.
Models = dict[int | str | tuple[str, int], Model]


class Step(NamedTuple):
    model: Model
    scene: Scene
    sink: FileSink
    room: Room


def step_for(
    indices: Sequence[int], scene: Scene, models: Models, results: Results, device: Device
) -> Step:
    """Return a scene with all that it needs. One that must be read in order is read here."""
    source = results.source
    assert source
    path, channel = source.task.input, source.image.pages[indices[0]].channel or 0
    model = models.get((path, indices[0])) or models.get(channel) or models.get(path)
    model = model or Model(source.settings.options)
    sink = FileSink(source, indices, results.destination, results.pictures)
    room = room_for(scene, sink, device)
    if scene.pages[0].is_sequential:
        scene = driver.hold(scene, model.options, sink, room, device.codecs)
    return Step(model, scene, sink, room)


async def take_step(device: Device, results: Results, own: Step, turn: Turn) -> None:
    """Segment a scene and, in its turn, add its mask to the outputs and its record to `results`."""
    work = _segment_or_keep if results.settings.keeps_pages else _segment_scene
    await work(device, results, own, turn)


async def _segment_or_keep(device: Device, results: Results, own: Step, turn: Turn) -> None:
    """Segment a page for a PDF, unless it is digital, a picture or damaged, or would grow."""
    from gpuseg.batch.file.plates import Plate, unless_picture

    source, index, picture = results.source, own.sink.indices[0], None
    assert source
    try:
        with ExitStack() as stack:
            stack.enter_context(own.room)
            if reason := source.image.pages[index].kept:
                raise Kept(reason)
            scene = own.scene
            if source.settings.keep_pictures:
                hold = partial(driver.hold, scene, own.model.options, own.sink, own.room)
                scene = unless_picture(source, index, scene, hold)
            stack.pop_all()
        await _segment_scene(device, results, own._replace(scene=scene), turn)
        return
    except Kept as kept:
        note = Note(Code.KEPT, f"kept as it is, since {kept}")
        picture = kept.picture if isinstance(kept, Plate) else None
    except InputError as error:
        if not source.image.metadata.original:
            vars(error).setdefault("page", index)
            raise
        note = Note(Code.DAMAGED, f"kept as it is: {error}")
    encoded = results.destination.keep(index, picture)
    await wait_for(turn)
    results.destination.put(encoded)
    results.add_kept(index, note)


async def _segment_scene(device: Device, results: Results, own: Step, turn: Turn) -> None:
    try:
        with own.room:
            result = await driver.apply(own.model, own.scene, own.sink, device, own.room, turn)
            if result.summary.status == "error":
                raise InputError(message(result.summary.notes))
            results.add(own.sink, result, device.name)
    except Exception as error:
        if len(own.scene.shape) == 2:
            vars(error).setdefault("page", own.sink.indices[0])
        raise
