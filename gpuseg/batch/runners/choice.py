"""The choice between worker processes and threads. Imports NumPy only once they are started."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, Self, cast

from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.budgets import STREAMS, job_count
from gpuseg.batch.settings import Settings, Task
from gpuseg.method.checks import parse_device

if TYPE_CHECKING:
    from gpuseg.batch.file.job import Models
    from gpuseg.batch.runners.processes.children import Child


class Runner(Protocol):
    """What runs the tasks. It works from the start of its `with` block to the end."""

    jobs: int

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    def describe_device(self) -> str:
        """Wait until the device is open and describe it. Raise if it cannot be opened."""

    def __iter__(self) -> Iterator[FileResult]:
        """Yield each task's result, in the tasks' order. End early after `interrupt`."""

    def interrupt(self) -> None:
        """Begin nothing more. A signal handler or another thread may call this."""

    def stop(self) -> list[FileResult]:
        """End the work, and return in order the results that still waited for their turn."""


def every_result(runner: Runner) -> Iterator[FileResult]:
    """Yield a result for each finished file, even if the run is interrupted or fails."""
    try:
        yield from runner
    except Exception:
        yield from runner.stop()
        raise
    yield from runner.stop()


def start_workers(tasks: Iterable[Task], settings: Settings, *, piped: bool) -> "list[Child]":
    """Start worker processes if the run suits them, and then the device."""
    jobs, children = job_count(settings), []
    if isinstance(tasks, Sequence) and len(tasks) > 1 and (settings.is_joined or not piped):
        from gpuseg.batch.runners.processes.children import start_children, suits_processes

        if suits_processes(tasks, settings, jobs):
            children = start_children(min(jobs, len(tasks)), tasks[0], settings)
    # Only now, since its thread would rule out a fork.
    start_device(settings, 1 if isinstance(tasks, Sequence) and len(tasks) == 1 else STREAMS)
    return children


def local_runner(
    tasks: Iterable[Task],
    settings: Settings,
    models: "Models",
    *,
    piped: bool = False,
    children: "list[Child] | None" = None,
) -> Runner:
    """Return a runner for this machine. With `piped`, the caller gets the masks to write."""
    if children is None:
        children = start_workers(tasks, settings, piped=piped)
    if children:
        from gpuseg.batch.runners.processes.parent import ProcessRunner

        return ProcessRunner(children, cast(Sequence[Task], tasks), settings, models)
    from gpuseg.batch.runners.threads import ThreadRunner

    return ThreadRunner(tasks, settings, models, piped=piped)


def start_device(settings: Settings, streams: int = STREAMS) -> None:
    """Start CUDA in the background, so that its start overlaps with NumPy's import."""
    kind, card = parse_device(settings.device)
    if kind != "cpu":
        from gpuseg.cuda.driver import start_early

        # CUDA makes eight queues unless told otherwise, and each takes time to make and to free.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(streams))
        start_early(card)
