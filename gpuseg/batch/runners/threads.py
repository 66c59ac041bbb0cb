"""Runs files, stacks and pipes in worker threads, and gives their results in order.

A feeder thread admits files. No worker waits for another, so decoding, the device's stages and
encoding all overlap. Three bounds hold memory flat however many files there are: files open, bytes
in flight, and results awaiting their turn.
"""

import functools
import itertools
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Self

from gpuseg.batch.file.context import InProcesses, RunContext
from gpuseg.batch.file.job import segment_file
from gpuseg.batch.file.steps import Models
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.budgets import (
    FILE_DESCRIPTORS,
    RESULTS_AHEAD,
    byte_budget,
    job_count,
    start_thread,
)
from gpuseg.batch.runners.buffers import ByteBudget
from gpuseg.batch.runners.pool import ThreadDevice
from gpuseg.batch.settings import Settings, Task
from gpuseg.system import interrupts
from gpuseg.system.machine import descriptor_room

if TYPE_CHECKING:
    from gpuseg.batch.runners.processes.fork_server import ForkServer

_OPEN_FILES_PER_JOB = 3
_MOST_OPEN_FILES = 256


class Abandoned(BaseException):
    """The run has stopped. A file that is cut short so has not failed, and gets no record."""


class ThreadRunner:
    def __init__(
        self,
        tasks: Iterable[Task],
        settings: Settings,
        models: Models,
        *,
        piped: bool = False,
        fork_server: "ForkServer | None" = None,
    ) -> None:
        self.jobs, self._tasks, self._stopped = job_count(settings), tasks, False
        self._done: dict[int, FileResult | None] = {}  # None follows the last.
        self._events: SimpleQueue[BaseException | None] = SimpleQueue()  # None: look again.
        open_files = min(_OPEN_FILES_PER_JOB * self.jobs, _MOST_OPEN_FILES)
        self._may_open = threading.Semaphore(descriptor_room(FILE_DESCRIPTORS, open_files))
        self._may_run_ahead = threading.Semaphore(self.jobs + 2 if piped else RESULTS_AHEAD)
        files = len(tasks) if isinstance(tasks, Sequence) else 1
        readers = descriptor_room(FILE_DESCRIPTORS, 2 * self.jobs) // max(files, 1)
        self._device = device = ThreadDevice(settings, self.jobs)
        device.failure.add_done_callback(lambda failure: self._events.put(failure.exception()))
        budget = ByteBudget(byte_budget(self.jobs))
        self._fork_server = fork_server
        processes = functools.partial(self._processes, fork_server) if fork_server else None
        self._context = RunContext(settings, device, budget, models, readers, piped, processes)

    def __enter__(self) -> Self:
        start_thread(self._feed, "gpuseg-feed")
        return self

    def describe_device(self) -> str:
        return self._device.describe()

    def __iter__(self) -> Iterator[FileResult]:
        self.describe_device()
        for turn in itertools.count():
            while not self._stopped and (turn not in self._done or not self._events.empty()):
                try:
                    error = self._events.get(timeout=interrupts.POLL_SECONDS)
                except Empty:
                    continue
                if error:
                    raise error
            if self._stopped or (finished := self._done.pop(turn)) is None:
                return
            yield finished
            self._may_run_ahead.release()

    def interrupt(self) -> None:
        self._stopped = True
        self._events.put(None)

    def stop(self) -> list[FileResult]:
        self.interrupt()
        self._may_open.release()
        self._may_run_ahead.release()
        self._device.stop()
        self._context.abandon()
        return [finished for turn in sorted(self._done) if (finished := self._done.pop(turn))]

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._device.__exit__()
        if self._fork_server:
            self._fork_server.release()

    @contextmanager
    def _processes(self, fork_server: "ForkServer") -> Iterator[InProcesses | None]:
        """Start worker processes. The thread that asks for their results attends to them."""
        from gpuseg.batch.runners.processes.children import start_children
        from gpuseg.batch.runners.processes.parent import ProcessRunner

        def run(tasks: Sequence[Task], models: Models) -> Generator[FileResult, None, None]:
            fork_server.hold()
            with ProcessRunner(children, tasks, settings, models, piped=True) as runner:
                for finished in runner:
                    if self._stopped:
                        raise Abandoned
                    yield finished

        children, settings = start_children(fork_server, self.jobs), self._context.settings
        try:
            yield run if children else None
        finally:
            for child in children:
                child.hang_up()

    def _feed(self) -> None:
        number = 0
        try:
            for task in self._tasks:
                self._may_run_ahead.acquire()
                self._may_open.acquire()
                if self._stopped:
                    return
                future = self._device.start(functools.partial(segment_file, task, self._context))
                future.add_done_callback(functools.partial(self._file_done, number))
                number += 1
            self._done[number] = None
            self._events.put(None)
        except BaseException as error:
            self._events.put(error)

    def _file_done(self, number: int, future: Future[FileResult]) -> None:
        self._may_open.release()
        if not (error := future.exception()):
            self._done[number] = future.result()
        self._events.put(None if isinstance(error, Abandoned) else error)
