"""A worker process: one thread that decodes and encodes, and has the GPU's owner do the rest."""

import functools
import io
import logging
import mmap
import os
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from gpuseg import backend as backends
from gpuseg.batch.file.context import RunContext
from gpuseg.batch.file.dealing import PageWorker
from gpuseg.batch.file.job import segment_file
from gpuseg.batch.file.steps import Models
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.budgets import FILE_DESCRIPTORS, PATIENCE_SECONDS, start_thread
from gpuseg.batch.runners.buffers import ByteBudget, PooledRoom
from gpuseg.batch.runners.pool import PoolDevice, settling
from gpuseg.batch.runners.processes.channel import Channel
from gpuseg.batch.runners.processes.messages import ToParent, ToWorker
from gpuseg.batch.runners.processes.shared_memory import SharedPool, frame_room
from gpuseg.batch.settings import Settings, Task
from gpuseg.pipeline.device import Room, Work
from gpuseg.pipeline.stages import Job
from gpuseg.system import compiled, coroutines
from gpuseg.system.coroutines import Later, result_of
from gpuseg.system.machine import descriptor_room, keep_freed_memory

# Enough is opened to keep busy while the GPU works: a few large files, or many small ones.
# More would only wait, and each new buffer takes longer to touch and pin than to fill.
_LEAST_OPEN, _MOST_OPEN, _BYTES_AHEAD = 2, 48, 12 << 20
_FLUSH_MESSAGES, _FLUSH_SECONDS = 32, 0.02
_FLUSH_PIXELS = 1 << 20
_Result = TypeVar("_Result")


def main(memory: int, messages: int) -> None:
    logging.getLogger("gpuseg").setLevel(logging.ERROR)  # Many progress bars would garble a screen.
    compiled.use_threads(1)  # The other cores have workers of their own.
    keep_freed_memory()
    channel = Channel[ToParent, ToWorker](socket.socket(fileno=messages))
    worker = Worker(channel, mmap.mmap(memory, 0))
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
    """A worker's share. A larger file waits for a grant from the run, which sees all workers.

    Such a file keeps other workers waiting for memory, so it takes their cores too.
    """

    def __init__(self, limit: int, parent: ToParent) -> None:
        super().__init__(limit)
        self._parent, self.grant = parent, Future[int]()

    async def take(self, size: int) -> None:
        await super().take(size)
        if size > self.limit:
            self.grant = Future()
            self._parent.reserve(size)
            compiled.use_threads(await result_of(self.grant))

    def release(self, size: int) -> None:
        if size > self.limit:
            compiled.use_threads(1)
            self._parent.release()
        super().release(size)


class _Device(PoolDevice):
    buffers: SharedPool

    def __init__(self, wanted: str, buffers: SharedPool, later: Later, parent: ToParent) -> None:
        super().__init__(wanted, buffers, later)
        self._parent, self.unsent_pixels = parent, 0
        self._unsent: list[tuple[object, Room]] = []
        self._places: dict[int, list[tuple[int, int]]] = {}
        self.waiting: dict[int, Future[Any]] = {}

    @property
    def unsent(self) -> int:
        return len(self._unsent)

    def send(self) -> None:
        """Post the new works together, since they then unpickle several times as quickly."""
        if self._unsent:
            self._parent.compute(self.buffers.dumps(self._unsent), self._places)
            self._unsent, self._places, self.unsent_pixels = [], {}, 0

    def _backend(self) -> backends.Backend:
        return backends.choose("cpu", 1)

    async def _run_on_gpu(self, work: Work[_Result], room: PooledRoom | None) -> _Result:
        future = Future[_Result]()
        self.waiting[id(future)] = future
        self._places[id(future)] = [*map(self.buffers.place_of, room.buffers)] if room else []
        self.unsent_pixels += work.area if isinstance(work, Job) else _FLUSH_PIXELS
        with PooledRoom(self.buffers) as staging:
            self._unsent.append((work, staging))
            return await result_of(future)


class Worker:
    _context: RunContext | None = None

    def __init__(self, channel: Channel[ToParent, ToWorker], memory: mmap.mmap) -> None:
        self._channel, self._parent, self._memory = channel, channel.post, memory
        self._tasks: deque[tuple[int, Task]] = deque()
        self._work: deque[Callable[[], object]] = deque()
        self._open, self._most_open = 0, descriptor_room(FILE_DESCRIPTORS, _MOST_OPEN)
        self._error: BaseException | None = None
        self._leaving = threading.Lock()

    def serve(self) -> None:
        channel, flushed = self._channel, time.monotonic()
        while not self._context:
            channel.deliver(self, wait=True)
        while not self._error:
            busy = self._step(self._context)
            now = time.monotonic()
            messages = len(channel.posted) + self._device.unsent
            due = messages >= _FLUSH_MESSAGES or now - flushed > _FLUSH_SECONDS
            if due or not busy or self._device.unsent_pixels >= _FLUSH_PIXELS:
                self._device.send()
                channel.flush()
                flushed = now
            if due or not self._work:  # Even amid a long stack, see whether the run has ended.
                channel.deliver(self, wait=not busy)
        raise self._error

    def leave(self) -> None:
        """Hand over the last results, and remove what is not finished."""
        with self._leaving:
            self._channel.flush()
            if self._context:
                self._context.abandon()
            os._exit(0)

    def _step(self, context: RunContext) -> bool:
        """Take a step, finishing open files before opening more. Return False if there is none."""
        if not self._work:
            most = self._most_open if self._budget.used < _BYTES_AHEAD else _LEAST_OPEN
            if not self._tasks or self._budget.is_waiting or self._open >= most:
                return False
            number, task = self._tasks.popleft()
            self._open += 1
            work = segment_file(task, context) if task.page is None else self._pages.segment(task)
            future = coroutines.start(lambda: work, self._work.append)
            future.add_done_callback(functools.partial(self._file_done, number))
        self._work.popleft()()
        return True

    def _file_done(self, number: int, future: Future[FileResult]) -> None:
        self._open -= 1
        if error := future.exception():
            self._error = error
            return
        finished = future.result()
        if mask := finished.mask:  # A temporary file cannot be sent.
            with mask:
                mask.seek(0)
                finished = finished._replace(mask=io.BytesIO(mask.read()))
        self._parent.done(number, finished)

    # The messages of `ToWorker`.

    def start(self, settings: Settings, models: Models, budget: int, piped: bool) -> None:
        buffers = SharedPool(self._memory, budget // 2, self._parent.forget)
        self._device = _Device(settings.device, buffers, self._work.append, self._parent)
        self._budget = _Budget(budget, self._parent)
        self._context = RunContext(settings, self._device, self._budget, models, piped=piped)
        self._pages = PageWorker(self._context)
        self._parent.ready()
        self._channel.flush()

    def use_device(self, name: str) -> None:
        self._device.opened(name)

    def take(self, tasks: list[tuple[int, Task]]) -> None:
        self._tasks.extend(tasks)

    def take_frame(self, number: int, task: Task, size: int) -> None:
        frame = frame_room(self._memory)[:size].tobytes()
        self._tasks.append((number, task._replace(content=(frame,))))

    def computed(self, key: int, answer: object) -> None:
        settling(self._device.waiting.pop(key))(answer)

    def granted(self, cores: int) -> None:
        self._budget.grant.set_result(cores)
