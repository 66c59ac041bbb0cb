"""The choice between worker processes and threads. Imports NumPy only once they are started."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from gpuseg.batch.file_result import FileResult
from gpuseg.batch.pipes import Frames
from gpuseg.batch.runners.budgets import STREAMS, job_count
from gpuseg.batch.settings import Settings, Task
from gpuseg.batch.weighing import is_surely_large
from gpuseg.method.checks import parse_device

if TYPE_CHECKING:
    from gpuseg.batch.file.steps import Models
    from gpuseg.batch.runners.processes.children import Child
    from gpuseg.batch.runners.processes.fork_server import ForkServer

_SLOW_TO_PLAN = 2000  # So many files, each of which is looked into.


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


class Workers(NamedTuple):
    """A run's worker processes. With only a fork server, it may start some later."""

    fork_server: "ForkServer | None" = None
    children: "Sequence[Child]" = ()


def head_start(paths: Sequence[str], settings: Settings) -> Workers | None:
    """Start CUDA and a fork server now, if planning the run will take as long as they do."""
    from gpuseg.batch.runners.processes import children

    is_slow = settings.options.volume or len(paths) >= _SLOW_TO_PLAN
    if not (paths and is_slow) or settings.objects:
        return None
    server = None
    if children.suits_processes([Task(paths[0], "", False)], settings, job_count(settings)):
        server = children.start_server(paths[0], settings, is_paged=False)
    if settings.device != "auto" or is_surely_large(paths, settings):
        start_device(settings)
    return Workers(server)


def start_workers(
    tasks: Sequence[Task] | Frames, settings: Settings, piped: bool, workers: Workers | None
) -> Workers:
    """Start what these `workers` lack: a fork server and processes if they suit, and the device."""
    from gpuseg.batch.runners.processes import children

    jobs, (server, started) = job_count(settings), workers or Workers()
    listed = [tasks.whole] if isinstance(tasks, Frames) else tasks
    are_many = children.are_many(listed, settings) and (settings.is_joined or not piped)
    is_paged = not are_many and any(children.may_have_many_pages(own, settings) for own in listed)
    is_wanted = are_many or is_paged or isinstance(tasks, Frames)
    if is_wanted and children.suits_processes(listed, settings, jobs):
        server = server or children.start_server(listed[0].input, settings, is_paged)
        if server and are_many and not started:
            started = children.start_children(server, min(jobs, len(listed)))
    elif server:
        server.release()
        server = None
    # Only now, since its thread would rule out a fork.
    start_device(settings, 1 if listed is tasks and len(listed) == 1 and not is_paged else STREAMS)
    return Workers(server, started)


def local_runner(
    tasks: Sequence[Task] | Frames,
    settings: Settings,
    models: "Models",
    *,
    piped: bool = False,
    workers: Workers | None = None,
) -> Runner:
    """Return a runner for this machine. With `piped`, the caller gets the masks to write."""
    fork_server, children = start_workers(tasks, settings, piped, workers)
    if fork_server and isinstance(tasks, Frames) and tasks.come_quickly():
        from gpuseg.batch.runners.processes.children import start_children

        children = start_children(fork_server, job_count(settings))
    if children:
        from gpuseg.batch.runners.processes.parent import ProcessRunner

        return ProcessRunner(children, tasks, settings, models, piped=piped)
    from gpuseg.batch.runners.threads import ThreadRunner

    return ThreadRunner(tasks, settings, models, piped=piped, fork_server=fork_server)


def start_device(settings: Settings, streams: int = STREAMS) -> None:
    """Start CUDA in the background, so that its start overlaps with NumPy's import."""
    kind, card = parse_device(settings.device)
    if kind != "cpu":
        from gpuseg.cuda.driver import start_early

        # CUDA makes eight queues unless told otherwise, and each takes time to make and to free.
        os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", str(streams))
        start_early(card)
