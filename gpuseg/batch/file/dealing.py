"""Deals out one file's pages to worker processes, since threads would queue for the GIL.

Each worker opens the file, and segments and encodes its pages. The run writes them in order.
"""

import functools
import io
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from gpuseg.batch.file import costs
from gpuseg.batch.file.context import InProcesses, RunContext
from gpuseg.batch.file.destination import Destination, EncodedPage
from gpuseg.batch.file.pages import pages_of, scenes_of
from gpuseg.batch.file.results import Results
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.file.steps import Models, step_for, take_step
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.settings import Task
from gpuseg.images.encoder import Mask
from gpuseg.pipeline.scenes import Scene


def may_deal(source: InputFile, scenes: Sequence[Scene], destination: Destination) -> bool:
    """Tell whether its pages can be read in any order, and their masks are small once encoded."""
    task, settings, options = source.task, source.settings, source.settings.options
    is_file = len(task.files) == 1 and source.image.version and not source.image.is_sequential
    is_paged = not (options.volume or any(scene.pages[0].by_rows for scene in scenes))
    is_encoded = destination.format in ("tif", "pdf") or destination.page_names
    is_small = is_encoded and not (options.draws_objects or settings.plot)
    return bool(is_file and is_paged and is_small)


def deal_pages(results: Results, models: Models, in_processes: InProcesses) -> FileResult:
    """Have worker processes segment the pages, and write and record each in its turn."""
    source, destination = results.source, results.destination
    assert source
    whole = source.task._replace(version=source.image.version, recorded=None)
    tasks = [whole._replace(page=index) for index in source.indices]
    with closing(in_processes(tasks, models)) as pages:
        for page in pages:
            if not page.outputs:  # It has failed, and so has the file.
                destination.abandon()
                return page
            destination.put(page.outputs)
            results.add_page(page)
    return results.completed()


class _Relay(Destination):
    """A worker's stand-in for the file's destination. It encodes pages, and creates no file."""

    def __init__(self, source: InputFile, context: RunContext) -> None:
        super().__init__(source, context.privacy, piped=True)
        self.claim()
        self.finished: dict[int, EncodedPage] = {}

    def put(self, page: EncodedPage) -> None:
        assert isinstance(page.mask, Mask)
        overlay = page.overlay and _detached(page.overlay)
        self.finished[page.number] = page._replace(mask=_detached(page.mask), overlay=overlay)

    def _new_file(self, name: str) -> AbstractContextManager[BinaryIO]:
        return io.BytesIO()


def _detached(mask: Mask) -> Mask:
    """Return a mask that outlasts its room. Once it is encoded, its rows need only their shape."""
    if mask.rows is None:
        return mask
    return replace(mask, rows=np.empty(mask.rows.shape, []) if mask.coded else mask.rows[:].copy())


class PageWorker:
    """A worker process's part in the dealing. All its tasks are pages of one file."""

    def __init__(self, context: RunContext) -> None:
        self._context = context

    async def segment(self, task: Task) -> FileResult:
        self._task, context, device = task, self._context, self._context.device
        results = Results(task, context.settings)
        try:
            results.source, relay, scenes = self._opened
            results.aim(relay)
            assert task.page is not None
            scene = scenes[task.page]
            _, cost = costs.admit(results.source, [scene], device, context.budget.limit)
            await context.budget.take(cost)
            try:
                step = step_for([task.page], scene, context.models, results, device)
                await take_step(device, results, step, None)
            finally:
                context.budget.release(cost)
            return results.of_page(relay.finished.pop(task.page))
        except Exception as error:
            return results.failed(error)

    @functools.cached_property
    def _opened(self) -> tuple[InputFile, _Relay, dict[int, Scene]]:
        context = self._context
        # With one reader, pages would count as sequential. One thread never needs a second.
        source = InputFile(self._task, context.settings, context.region, readers=2)
        source.select()
        scenes = dict(zip(source.indices, scenes_of(source, pages_of(source)), strict=True))
        return source, _Relay(source, context), scenes
