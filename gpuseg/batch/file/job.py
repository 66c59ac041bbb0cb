"""One file's way from its header to its masks and records."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from gpuseg.batch.file import costs
from gpuseg.batch.file.context import RunContext
from gpuseg.batch.file.destination import Destination
from gpuseg.batch.file.pages import groups_of, pages_of, scenes_of
from gpuseg.batch.file.results import Results
from gpuseg.batch.file.skipping import find_skip
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.file.steps import Models, step_for, take_step
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.settings import Task
from gpuseg.method.options import Options
from gpuseg.pipeline import driver
from gpuseg.pipeline.device import Device
from gpuseg.pipeline.driver import Model
from gpuseg.pipeline.scenes import Page, Scene
from gpuseg.system.limits import LIMITS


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

            pages = pages_of(source)
            scenes = scenes_of(source, pages)
            at_once, cost = costs.admit(source, scenes, device, context.budget.limit)
            processes = context.processes if len(scenes) >= LIMITS.process_pages else None
            if processes:
                from gpuseg.batch.file import dealing

                processes = processes if dealing.may_deal(source, scenes, destination) else None
            cost = context.budget.limit if processes else cost  # They take all cores.
            await context.budget.take(cost)
            stack.callback(context.budget.release, cost)
            in_processes = processes and stack.enter_context(processes())
            scenes, models = await _fitted(source, pages, scenes, context)

            context.unfinished.add(destination)
            stack.callback(context.unfinished.discard, destination)
            stack.enter_context(destination)
            if in_processes:
                del scenes  # They may hold the pages.
                return dealing.deal_pages(results, models, in_processes)
            each = zip(source.scene_indices, scenes, strict=True)
            steps = (step_for(*own, models, results, device) for own in each)
            await device.each(partial(take_step, device, results), steps, at_once)
            return results.completed()
    except Exception as error:
        return results.failed(error)


async def _fitted(
    source: InputFile, pages: dict[int, Page], scenes: Sequence[Scene], context: RunContext
) -> tuple[Sequence[Scene], Models]:
    """Fit each group of pages that share. Return the scenes, whose pages may now be kept, too."""
    settings, device, path = context.settings, context.device, source.task.input
    may_share = len(scenes) > 1 and settings.share != "all" and not scenes[0].objects
    groups = groups_of(source) if may_share else ()
    groups = groups if len(groups) < len(scenes) else ()
    fitted: dict[int, Model] = {}
    if settings.options.tissue_range and not context.models:
        fitted = await _score_slide(pages, settings.options, device)
    if groups or not all(scene.is_read_whole for scene in scenes):
        from gpuseg.pipeline.keeping import keep

        kept = await keep([*pages.values()], device, settings.keeps_on_card)
        scenes = scenes_of(source, pages := dict(zip(pages, kept, strict=True)))
    for group in groups:
        own, size = [pages[at] for at in group], source.geometry.pixel_size(group[0])
        fitted |= dict.fromkeys(group, await driver.fit(own, settings.options, device, size))
    own_models: Models = {(path, index): model for index, model in fitted.items()}
    return scenes, context.models | own_models if fitted else context.models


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
