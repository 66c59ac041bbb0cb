"""One file's way from its header to its masks and records."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import field
from functools import partial
from typing import NamedTuple

from gpuseg.batch.file import costs
from gpuseg.batch.file.companion import Companion
from gpuseg.batch.file.destination import Destination
from gpuseg.batch.file.results import Results
from gpuseg.batch.file.sink import FileSink
from gpuseg.batch.file.skipping import find_skip
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.buffers import ByteBudget
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import DeviceError, DeviceMemoryError, InputError
from gpuseg.images.decoder import NoPicture
from gpuseg.images.encoder import Kept
from gpuseg.method.notes import Code, Note, message
from gpuseg.method.options import Options
from gpuseg.pipeline import driver
from gpuseg.pipeline.device import Device, Room
from gpuseg.pipeline.driver import Model
from gpuseg.pipeline.scenes import Page, Scene
from gpuseg.system.coroutines import Turn, wait_for
from gpuseg.system.privacy import Privacy
from gpuseg.system.structs import struct

Models = dict[int | str, Model]  # By channel for `--share all`, or by a DICOM slice's path.


@struct()
class RunContext:
    """What all files of a run share."""

    settings: Settings
    device: Device
    budget: ByteBudget
    models: Models
    readers: int = 1  # How often one file may be open.
    piped: bool = False
    privacy: Privacy = field(default_factory=Privacy)
    unfinished: set[Destination] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.region = Companion.shared_roi(self.settings)

    def abandon(self) -> None:
        """Remove what was written of the files that are under way."""
        for destination in list(self.unfinished):
            destination.abandon()


class _Step(NamedTuple):
    model: Model
    scene: Scene
    sink: FileSink
    room: Room


async def segment_file(task: Task, context: RunContext) -> FileResult:
    """Open a file, fit any thresholds that its scenes share, and segment and write each scene."""
    settings, device, results = context.settings, context.device, Results(task, context.settings)
    if task.passed_over:
        return results.blank("skipped", task.passed_over)
    try:
        with ExitStack() as stack:
            results.source = source = InputFile(task, settings, context.region, context.readers)
            stack.callback(source.close)
            source.select()
            destination = results.aim(Destination(source, context.privacy, piped=context.piped))
            if skip := find_skip(source, destination, results.origin):
                return results.skipped(skip)
            destination.claim()

            pages = source.pages()
            scenes = source.scenes(pages)
            at_once, cost = costs.admit(source, scenes, device, context.budget.limit)
            await context.budget.take(cost)
            stack.callback(context.budget.release, cost)

            may_share = len(scenes) > 1 and settings.share != "all" and not scenes[0].objects
            groups = source.groups() if may_share else ()
            groups = groups if len(groups) < len(scenes) else ()
            fitted: dict[int, Model] = {}
            if settings.options.tissue_range and not context.models:
                fitted = await _score_slide(pages, settings.options, device)
            if groups or not all(scene.is_read_whole for scene in scenes):
                from gpuseg.pipeline.keeping import keep

                kept = await keep([*pages.values()], device, settings.keeps_on_card)
                scenes = source.scenes(pages := dict(zip(pages, kept, strict=True)))
            for group in groups:
                own, size = [pages[at] for at in group], source.geometry.pixel_size(group[0])
                model = await driver.fit(own, settings.options, device, size)
                fitted |= dict.fromkeys(group, model)

            context.unfinished.add(destination)
            stack.callback(context.unfinished.discard, destination)
            stack.enter_context(destination)
            steps = _steps(source, scenes, fitted, context.models, results, device)
            work = _segment_or_keep if settings.keeps_pages else _segment_scene
            await device.each(partial(work, device, results), steps, at_once)
            return results.completed()
    except Exception as error:
        if isinstance(error, DeviceError) and not isinstance(error, DeviceMemoryError):
            raise
        if isinstance(error, NoPicture) and task.is_found and not results.source:
            return results.blank("skipped", Note(Code.CAUSE, str(error)))
        return results.failed(error)


async def _score_slide(
    pages: dict[int, Page], options: Options, device: Device
) -> dict[int, Model]:
    """Put a vast slide's score in the place of its page, and return a model with its glass."""
    from gpuseg.pipeline import inspection, slides

    if not slides.is_worth_scoring([*pages.values()], options, device.name):
        return {}
    ((index, page),) = pages.items()
    options = await inspection.with_glass([page], options, device)
    pages[index] = slides.ScoredPage(page, options)
    return {index: Model(options)}


def _steps(
    source: InputFile,
    scenes: Sequence[Scene],
    fitted: dict[int, Model],
    models: Models,
    results: Results,
    device: Device,
) -> Iterator[_Step]:
    """Yield each scene with all that it needs. Those that must be read in order are read here."""
    usual = models.get(source.task.input) or Model(source.settings.options)
    for indices, scene in zip(source.scene_indices(), scenes, strict=True):
        channel = source.image.pages[indices[0]].channel or 0
        model = fitted.get(indices[0]) or models.get(channel, usual)
        sink = FileSink(source, indices, results.destination, results.pictures)
        room = driver.room_for(scene, sink, device)
        if scene.pages[0].is_sequential:
            scene = driver.hold(scene, model.options, sink, room, device.codecs)
        yield _Step(model, scene, sink, room)


async def _segment_or_keep(device: Device, results: Results, own: _Step, turn: Turn) -> None:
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
    write = results.destination.keep(index, picture)
    await wait_for(turn)
    write()
    results.add_kept(index, note)


async def _segment_scene(device: Device, results: Results, own: _Step, turn: Turn) -> None:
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
