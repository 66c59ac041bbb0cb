"""Runs files, stacks and pipes in worker threads, and gives their results in order.

A feeder thread admits files. Workers take the steps of `FileRun` from one queue and never wait for
each other, so decoding, the device's stages and encoding all overlap. Three bounds hold memory
flat however many files there are: files open, bytes in flight, and results awaiting their turn.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from queue import SimpleQueue
from typing import Self

from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.file.steps import FileRun, Workshop
from gpuseg.batch.runners.budgets import (
    FILE_DESCRIPTORS,
    PATIENCE_SECONDS,
    RESULTS_AHEAD,
    byte_budget,
    job_count,
)
from gpuseg.batch.runners.buffers import BufferPool, ByteBudget, Work
from gpuseg.batch.runners.device import DeviceThread
from gpuseg.batch.settings import Finished, Settings, Task
from gpuseg.batch.sharing import ByChannel
from gpuseg.system.machine import descriptor_room

_OPEN_FILES_PER_JOB = 3
_MOST_OPEN_FILES = 256


class ThreadRunner:
    def __init__(
        self, tasks: Iterable[Task], settings: Settings, shared: ByChannel, *, piped: bool = False
    ) -> None:
        self.jobs = job_count(settings)
        self._work: SimpleQueue[Work | None] = SimpleQueue()
        self._events: SimpleQueue[tuple[int, Finished | None] | BaseException] = SimpleQueue()
        self._open: dict[int, FileRun] = {}
        self._stopped = False
        open_files = min(_OPEN_FILES_PER_JOB * self.jobs, _MOST_OPEN_FILES)
        self._may_open = _tokens(descriptor_room(FILE_DESCRIPTORS, open_files))
        self._may_run_ahead = _tokens(self.jobs + 2 if piped else RESULTS_AHEAD)
        self._engine = DeviceThread(settings.device, settings.options.window, self._work.put)
        budget = byte_budget(self.jobs)
        self._shop = Workshop(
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

    def __enter__(self) -> Self:
        threading.Thread(target=self._feed, name="gpuseg-feed", daemon=True).start()
        return self

    def describe_device(self) -> str:
        return self._engine.backend().description

    def __iter__(self) -> Iterator[Finished]:
        self.describe_device()
        early: dict[int, Finished | None] = {}
        turn = 0
        while True:
            while turn not in early:
                event = self._events.get()
                if isinstance(event, BaseException):
                    raise event
                early[event[0]] = event[1]
            finished = early.pop(turn)
            if finished is None:
                return
            yield finished
            turn += 1
            self._may_run_ahead.put(None)

    def __exit__(self, *exception: object) -> None:
        self._stopped = True
        self._may_open.put(None)
        self._may_run_ahead.put(None)
        for _ in range(self.jobs):
            self._work.put(None)
        deadline = time.monotonic() + PATIENCE_SECONDS
        for worker in list(self._workers):
            worker.join(max(0, deadline - time.monotonic()))
        self._engine.close(PATIENCE_SECONDS)
        for run in list(self._open.values()):
            run.abandon()
        self._shop.buffers.close()

    def _feed(self) -> None:
        number = 0
        try:
            for task in self._tasks:
                self._may_run_ahead.get()
                self._may_open.get()
                if self._stopped:
                    return
                self._open[number] = run = FileRun(task, self._shop, number, self._file_done)
                self._work.put(run.begin)
                number += 1
                while len(self._workers) < self.jobs:
                    worker = threading.Thread(target=self._labour, name="gpuseg-work", daemon=True)
                    worker.start()
                    self._workers.append(worker)
            self._events.put((number, None))
        except BaseException as error:
            self._events.put(error)

    def _labour(self) -> None:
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
        self._may_open.put(None)
        self._events.put((number, finished))


def _tokens(count: int) -> SimpleQueue[None]:
    """A semaphore, several times quicker than `threading`'s."""
    tokens: SimpleQueue[None] = SimpleQueue()
    for _ in range(count):
        tokens.put(None)
    return tokens
