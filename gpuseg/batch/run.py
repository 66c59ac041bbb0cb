"""A whole run of `gpuseg segment`: tasks in, and masks, a report and messages out."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, TYPE_CHECKING

from gpuseg.batch import pipes, weighing
from gpuseg.batch.digest import mask_digest
from gpuseg.batch.naming import joins
from gpuseg.batch.runners.budgets import job_count
from gpuseg.batch.runners.choice import (
    Runner,
    Workers,
    every_result,
    local_runner,
    start_device,
    start_workers,
)
from gpuseg.batch.settings import STDIO, Settings, Task
from gpuseg.images.formats import is_dicom
from gpuseg.reports.console import Console
from gpuseg.system import collector, interrupts
from gpuseg.system.atomic import atomic_write, output_error
from gpuseg.system.privacy import Privacy
from gpuseg.system.special import is_special

if TYPE_CHECKING:
    from gpuseg.batch.file.steps import Models


def run_tasks(
    tasks: Sequence[Task],
    settings: Settings,
    *,
    report: str | None,
    table: str | None,
    pores: str | None,
    part: tuple[int, int] | None,
    scheduler: str | None,
    verbosity: int,
    started: float,
    workers: Workers | None = None,
) -> int:
    """Segment the tasks, write any report, table and plot, and return how many inputs failed."""
    pipe = next(
        (task.target for task in tasks[:1] if not task.chosen and is_special(task.target)), None
    )
    if is_joined := joins(tasks, settings):
        pipe = tasks[0].target  # Masks come back in their turn, just as for a pipe.
        settings = replace(settings, is_joined=not is_special(pipe))
    in_frames = len(tasks) == 1 and not part and pipes.arrives_in_frames(tasks[0], settings)
    if not in_frames:
        if any(task.input == STDIO for task in tasks[:1]):
            start_device(settings)  # There is much to do before the runner starts.
        tasks = list(pipes.spool_pipes(tasks, settings))
    if settings.jobs and not scheduler and (jobs := job_count(settings)) < settings.jobs:
        logging.getLogger("gpuseg").warning("gpuseg: there is memory for only --jobs %d", jobs)
    plotted, recorder = None, None
    with ExitStack() as stack:
        settings = stack.enter_context(pipes.spool_region(settings))
        fitted = tasks if settings.share == "all" and not settings.objects else ()
        if settings.shares_along_z and len(tasks) > 1:
            fitted = [task for task in tasks if is_dicom(task.input) and not task.passed_over]
        if settings.objects and settings.device == "auto":  # There is nothing for a GPU to do.
            settings = replace(settings, device="cpu")
        if part:
            tasks = _shard(tasks, *part)
        reason = ""
        if settings.device == "auto" and not scheduler:
            reason = weighing.reason_for_cpu(max(fitted, tasks, key=len), in_frames, settings)
            settings = replace(settings, device="cpu") if reason else settings
        if fitted:  # They get ready meanwhile.
            workers = start_workers(() if scheduler else tasks, settings, pipe is not None, workers)
        models = _fit_all(fitted, settings) if fitted else {}
        files = None if in_frames else len(tasks)
        if report and report.lower().endswith(".html"):
            settings = replace(settings, thumbnails=max(1, len(tasks)))
        digest = mask_digest(settings, models)
        settings = replace(settings, digest=digest, is_recorded=bool(report or table or pores))
        if table and not is_special(table):
            settings = replace(settings, seals_rows=True)
        if pores and not is_special(pores):
            settings = replace(settings, seals_pores=True)
        if settings.is_recorded:
            from gpuseg.batch.recording import Recorder

            # Before any mask is written, so that a killed run is known to have had these files.
            recorder = Recorder(report, table, pores, tasks, files, settings, stack)
            if settings.skip_existing and not pipe:
                tasks = [*map(recorder.with_earlier_rows, tasks)]

        runner: Runner
        if scheduler:
            from gpuseg.batch.runners.cluster import ClusterRunner

            runner = ClusterRunner(scheduler, tasks, settings, models)
        else:
            queued = pipes.Frames(tasks[0]) if in_frames else tasks
            runner = local_runner(queued, settings, models, piped=pipe is not None, workers=workers)
        stack.enter_context(runner)
        runner.describe_device()  # Without its device, a run writes nothing.
        collector.resume()
        # In a pipe, a mask is finished only once it is passed on, which may never end.
        may_stall = pipe is not None and is_special(pipe)
        if not may_stall:
            stack.enter_context(interrupts.deferred(runner.interrupt))
        take = recorder.add if recorder else lambda finished: None
        if recorder:
            recorder.start(stack)
        sink = None
        if pipe and is_joined:
            from gpuseg.batch.joining import joined_pdf

            gates = Privacy().gates(settings.sources(tasks), pipe)
            take = stack.enter_context(joined_pdf(pipe, settings, gates, take))
        elif pipe:
            sink = stack.enter_context(_sink(pipe))
        has_pores = settings.options.volume and settings.options.object == "dark"
        console = Console(files, verbosity, started, has_pores=has_pores)
        stack.push(console.close)
        if settings.options.diameter:  # So that 1,5um cannot pass for 1.5.
            console.announce(f"diameter: {settings.options.diameter}")
        for finished in runner if may_stall else every_result(runner):
            if finished.mask and sink:
                _pass_on(finished.mask, sink)
            take(finished)
            console.add(finished.records, finished.traceback)
            if settings.plot and plotted is None and finished.pictures:
                plotted = finished.pictures.plot
        interrupts.check()
    if settings.plot and plotted:
        collector.pause()  # For matplotlib's import.
        from gpuseg.reports.pictures.plot import write_plot

        write_plot(settings.plot, plotted, Privacy().gates(settings.sources(tasks), settings.plot))
        collector.resume()
    console.summarise(reason or runner.describe_device(), runner.jobs)
    return console.failures


def _shard(tasks: Sequence[Task], index: int, count: int) -> list[Task]:
    """Return one shard's tasks. Only an input's name decides, so added files move no others."""
    import hashlib

    def number(task: Task) -> int:
        key = task.share_key.replace(os.sep, "/")  # Every system deals the same shares.
        return int.from_bytes(hashlib.sha256(os.fsencode(key)).digest()[:8])

    return [task for task in tasks if number(task) % count == index % count]


def _fit_all(tasks: Sequence[Task], settings: Settings) -> "Models":
    from gpuseg.batch.sharing import fit_all

    collector.resume()
    return fit_all(tasks, settings)


@contextmanager
def _sink(path: str) -> Iterator[IO[bytes]]:
    if path == STDIO:
        yield sys.stdout.buffer
    else:
        with atomic_write(path) as file:
            yield file


def _pass_on(mask: IO[bytes], sink: IO[bytes]) -> None:
    try:
        with mask:
            mask.seek(0)
            while data := mask.read(1 << 20):
                sink.write(data)
        sink.flush()
    except OSError as error:
        raise output_error(error, "the mask") from error
