"""A worker process: one thread that decodes and encodes, and has the GPU's owner do the rest."""

import functools
import logging
import mmap
import os
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable

from gpuseg import backend as backends
from gpuseg.batch.file.job import RunContext
from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.file.steps import FileRun
from gpuseg.batch.finished import Finished
from gpuseg.batch.runners.budgets import FILE_DESCRIPTORS, PATIENCE_SECONDS, start_thread
from gpuseg.batch.runners.buffers import ByteBudget, Work
from gpuseg.batch.runners.device import Request, attempt_on
from gpuseg.batch.runners.processes.channel import Channel
from gpuseg.batch.runners.processes.messages import ToParent, ToWorker
from gpuseg.batch.runners.processes.shared_memory import SharedPool, StagedCopy
from gpuseg.batch.runners.processes.surveys import SurveyLine
from gpuseg.batch.settings import Settings, Task
from gpuseg.batch.sharing import ByChannel, ReadPlanes, survey_on
from gpuseg.method.options import Options, Pair
from gpuseg.pipeline.jobs import Answer, Shared
from gpuseg.system import compiled
from gpuseg.system.machine import descriptor_room, keep_freed_memory

# Enough is opened to keep busy while the GPU works: a few large files, or many small ones.
# More would only wait, and each new buffer takes longer to touch and pin than to fill.
_LEAST_OPEN, _MOST_OPEN, _BYTES_AHEAD = 2, 48, 12 << 20
_FLUSH_MESSAGES, _FLUSH_SECONDS = 32, 0.02
_FLUSH_PIXELS = 1 << 20


def main(memory: int, messages: int, surveys: int) -> None:
    logging.getLogger("gpuseg").setLevel(logging.ERROR)  # Many progress bars would garble a screen.
    compiled.use_threads(1)  # The other cores have workers of their own.
    keep_freed_memory()
    channel = Channel[ToParent, ToWorker](socket.socket(fileno=messages), mmap.mmap(memory, 0))
    worker = Worker(channel, SurveyLine(socket.socket(fileno=surveys)))
    try:
        start_thread(lambda: _leave_if_stuck(worker, messages), "gpuseg-watch")
        worker.serve()
    except EOFError:
        pass
    except BaseException as error:
        channel.post.fail(error)
    worker.leave()


def _leave_if_stuck(worker: "Worker", messages: int) -> None:
    """Make the worker leave soon after the run hangs up.

    A worker amid a slow file cannot notice that itself, and may hold other files' results.
    """
    poll = select.poll()
    poll.register(messages, select.POLLRDHUP)
    poll.poll()
    time.sleep(PATIENCE_SECONDS / 2)
    worker.leave()


class _Budget(ByteBudget):
    """A worker's budget. A larger page waits for a grant from the run, which sees all workers."""

    def __init__(self, limit: int, later: Callable[[Work], None], parent: ToParent) -> None:
        super().__init__(limit, later)
        self._parent = parent

    def run_within(self, size: int, work: Work) -> None:
        super().run_within(
            size, work if size <= self.limit else functools.partial(self._ask, size, work)
        )

    def _ask(self, size: int, work: Work) -> None:
        self.granted_work = work
        self._parent.reserve(size)

    def release(self, size: int) -> None:
        if size > self.limit:
            self._parent.release()
        super().release(size)


class Worker:
    def __init__(self, channel: Channel[ToParent, ToWorker], surveys: SurveyLine) -> None:
        self.on_gpu = False
        self._channel, self._parent, self._surveys = channel, channel.post, surveys
        self._device = ""  # Until the run has opened it.
        self._tasks: deque[tuple[int, Task]] = deque()
        self._work: deque[Work] = deque()
        self._open: dict[int, FileRun] = {}
        self._most_open = descriptor_room(FILE_DESCRIPTORS, _MOST_OPEN)
        self._early: list[Request] = []
        self._sent: dict[int, tuple[Request, list[StagedCopy]]] = {}
        self._unflushed_pixels = 0
        self._leaving = threading.Lock()

    def serve(self) -> None:
        channel, flushed = self._channel, time.monotonic()
        while True:
            busy = self._step()
            now = time.monotonic()
            due = len(channel.posted) >= _FLUSH_MESSAGES or now - flushed > _FLUSH_SECONDS
            if due or not busy or self._unflushed_pixels >= _FLUSH_PIXELS:
                channel.flush()
                flushed, self._unflushed_pixels = now, 0
            if due or not self._work:  # Even amid a long stack, see whether the run has ended.
                channel.deliver(self, wait=not busy)

    def leave(self) -> None:
        """Hand over the last results, and remove what is not finished."""
        with self._leaving:
            self._channel.flush()
            for run in list(self._open.values()):
                run.abandon()
            os._exit(0)

    def _step(self) -> bool:
        """Take a step, finishing open files before opening more. Return False if there is none."""
        if self._work:
            self._work.popleft()()
            return True
        if not self._tasks or self._budget.is_waiting:
            return False
        most = self._most_open if self._budget.used < _BYTES_AHEAD else _LEAST_OPEN
        if len(self._open) >= most:
            return False
        number, task = self._tasks.popleft()
        self._open[number] = run = FileRun(task, self._context, number, self._file_done)
        run.begin()
        return True

    def _file_done(self, number: int, finished: Finished) -> None:
        del self._open[number]
        self._parent.done(number, finished)

    # The `Engine` of each `FileRun`.

    def backend(self) -> backends.Backend:
        return backends.choose("cpu", 1)

    def survey(self, read: ReadPlanes, options: Options, value_range: Pair | None) -> Shared:
        self._channel.flush()
        while not self._device:
            self._channel.deliver(self, wait=True)
        if self.on_gpu:
            return self._surveys.ask(read, options, value_range)
        return survey_on(self.backend(), read, options, value_range)

    def submit(self, request: Request) -> None:
        if not self._device:
            self._early.append(request)
        elif not self.on_gpu:
            request.done(attempt_on(self.backend(), request.job))
        else:
            copies: list[StagedCopy] = []
            try:
                job = self._buffers.by_reference(request.job, copies)
            except MemoryError as error:
                request.done(error)
                return
            self._sent[id(request)] = request, copies
            self._unflushed_pixels += request.job.area
            start = request.buffer.address - self._buffers.address
            self._parent.compute(id(request), job, start, request.buffer.size)

    # The messages of `ToWorker`.

    def start(self, settings: Settings, shared: ByChannel, budget: int) -> None:
        self.codecs = backends.codecs(settings.device)
        self._budget = _Budget(budget, self._work.append, self._parent)
        self._buffers = SharedPool(self._channel.memory, budget // 2, self._parent.forget)
        self._context = RunContext(
            settings=settings,
            reader=PlaneReader(settings),
            engine=self,
            budget=self._budget,
            buffers=self._buffers,
            later=self._work.append,
            shared=shared,
        )
        self._parent.ready()
        self._channel.flush()

    def use_device(self, name: str) -> None:
        self._device, self.on_gpu = name, name == "cuda"
        self.codecs = backends.codecs(name)
        self._work.extend(functools.partial(self.submit, request) for request in self._early)
        self._early.clear()

    def take(self, tasks: list[tuple[int, Task]]) -> None:
        self._tasks.extend(tasks)

    def computed(self, key: int, outcome: Answer) -> None:
        request, copies = self._sent.pop(key)
        for staged in copies:
            if staged.output is not None:
                staged.output[...] = staged.copy
            self._buffers.give_back(staged.buffer)
        self._work.append(functools.partial(request.done, outcome))

    def granted(self) -> None:
        self._work.append(self._budget.granted_work)
