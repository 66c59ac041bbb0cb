"""Runs files, stacks and pipes in worker threads, and gives their results in order.

A feeder thread admits files. Workers take the steps of `FileRun` from one queue and never wait for
each other, so decoding, the device's stages and encoding all overlap. Three bounds hold memory
flat however many files there are: files open, bytes in flight, and results awaiting their turn.
"""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator
from queue import Empty, SimpleQueue
from typing import Self

from gpuseg.batch.file.job import FileJob, RunContext
from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.file.steps import FileRun
from gpuseg.batch.finished import Finished
from gpuseg.batch.runners.budgets import (
    FILE_DESCRIPTORS,
    PATIENCE_SECONDS,
    RESULTS_AHEAD,
    byte_budget,
    job_count,
    start_thread,
)
from gpuseg.batch.runners.buffers import BufferPool, ByteBudget, Work
from gpuseg.batch.runners.device import DeviceThread
from gpuseg.batch.settings import Settings, Task
from gpuseg.batch.sharing import ByChannel
from gpuseg.system import compiled, interrupts
from gpuseg.system.machine import descriptor_room

_OPEN_FILES_PER_JOB = 3
_MOST_OPEN_FILES = 256


class ThreadRunner:
    def __init__(
        self, tasks: Iterable[Task], settings: Settings, shared: ByChannel, *, piped: bool = False
    ) -> None:
        self.jobs = job_count(settings)
        compiled.use_threads(self.jobs)
        self._work: SimpleQueue[Work | None] = SimpleQueue()
        self._done: dict[int, Finished | None] = {}  # None follows the last.
        self._events: SimpleQueue[BaseException | None] = SimpleQueue()  # None: look again.
        self._open: dict[int, FileJob] = {}
        self._stopped = False
        open_files = min(_OPEN_FILES_PER_JOB * self.jobs, _MOST_OPEN_FILES)
        self._may_open = threading.Semaphore(descriptor_room(FILE_DESCRIPTORS, open_files))
        self._may_run_ahead = threading.Semaphore(self.jobs + 2 if piped else RESULTS_AHEAD)
        self._engine = DeviceThread(settings.device, settings.options.window, self._work.put)
        budget = byte_budget(self.jobs)
        self._context = RunContext(
            settings=settings,
            reader=PlaneReader(settings),
            engine=self._engine,
            budget=ByteBudget(budget, self._work.put),
            buffers=BufferPool(budget // 2),
            later=self._work.put,
            shared=shared,
            jobs=self.jobs,
            piped=piped,
        )
        self._workers: list[threading.Thread] = []
        self._tasks = tasks
        self._kind: type[FileJob] = FileRun
        if settings.options.volume:
            from gpuseg.batch.file.volumes import VolumeRun

            self._kind = VolumeRun

    def __enter__(self) -> Self:
        start_thread(self._feed, "gpuseg-feed")
        return self

    def describe_device(self) -> str:
        return self._engine.backend().description

    def __iter__(self) -> Iterator[Finished]:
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

    def stop(self) -> list[Finished]:
        self.interrupt()
        self._may_open.release()
        self._may_run_ahead.release()
        for _ in range(self.jobs):
            self._work.put(None)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._workers:
            self._workers.pop().join(max(0, deadline - time.monotonic()))
        for run in list(self._open.values()):
            run.abandon()
        return [finished for turn in sorted(self._done) if (finished := self._done.pop(turn))]

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._engine.close(PATIENCE_SECONDS)
        self._context.buffers.close()

    def _feed(self) -> None:
        number = 0
        try:
            for task in self._tasks:
                self._may_run_ahead.acquire()
                self._may_open.acquire()
                if self._stopped:
                    return
                self._open[number] = run = self._kind(task, self._context, number, self._file_done)
                self._work.put(run.begin)
                number += 1
                while len(self._workers) < self.jobs and not self._stopped:
                    self._workers.append(start_thread(self._worker_loop, "gpuseg-work"))
            self._done[number] = None
            self._events.put(None)
        except BaseException as error:
            self._events.put(error)

    def _worker_loop(self) -> None:
        for work in iter(self._work.get, None):
            if self._stopped:
                return
            try:
                work()
            except BaseException as error:
                self._events.put(error)
            del work  # An idle worker must not keep a page alive.

    def _file_done(self, number: int, finished: Finished) -> None:
        del self._open[number]
        self._may_open.release()
        self._done[number] = finished
        self._events.put(None)
