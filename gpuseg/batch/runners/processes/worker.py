"""A worker process: one thread that decodes and encodes, and has the GPU's owner do the rest."""

import ctypes
import functools
import logging
import mmap
import os
import signal
import socket
import time
from collections import deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from gpuseg import backend as backends
from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.file.steps import FileRun, Workshop
from gpuseg.batch.runners.budgets import FILE_DESCRIPTORS
from gpuseg.batch.runners.buffers import Buffer, ByteBudget
from gpuseg.batch.runners.device import Request, Work, attempt
from gpuseg.batch.runners.processes.channel import Channel
from gpuseg.batch.runners.processes.shared_memory import SharedPool
from gpuseg.batch.settings import Finished, Settings, Task
from gpuseg.batch.sharing import ByChannel
from gpuseg.method.planes import Encoded
from gpuseg.system.machine import descriptor_room

# Enough is opened to keep busy while the GPU works: a few large files, or many small ones.
_LEAST_OPEN, _MOST_OPEN, _BYTES_AHEAD = 2, 48, 48 << 20
_FLUSH_MESSAGES, _FLUSH_SECONDS = 32, 0.02
_FLUSH_PIXELS = 1 << 20
_PR_SET_PDEATHSIG = 1


def main(connection: int, memory: int) -> None:
    # A worker that is stuck on an input cannot see its socket close when the run is killed.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    logging.getLogger("gpuseg").setLevel(logging.ERROR)  # Many progress bars would garble a screen.
    channel = Channel(socket.socket(fileno=connection))
    worker = None
    try:
        while not (messages := channel.receive(wait=True)):
            pass
        worker = Worker(channel, mmap.mmap(memory, 0), *messages[0][1:])
        channel.posted.append(("ready",))
        channel.flush()
        worker.serve(messages[1:])
    except EOFError:
        pass
    except BaseException as error:
        channel.posted.append(("fail", error))
        channel.flush()
    if worker:
        worker.abandon()
    os._exit(0)


class _Budget(ByteBudget):
    """A page beyond this worker's share waits for leave from the run, which sees all workers."""

    def __init__(self, limit: int, later: Callable[[Work], None], channel: Channel) -> None:
        super().__init__(limit, later)
        self._channel = channel
        self.granted_work: Any = None

    def run_within(self, size: int, work: Work) -> None:
        super().run_within(
            size, work if size <= self.limit else functools.partial(self._ask, size, work)
        )

    def _ask(self, size: int, work: Work) -> None:
        self.granted_work = work
        self._channel.posted.append(("reserve", size))

    def release(self, size: int) -> None:
        if size > self.limit:
            self._channel.posted.append(("release",))
        super().release(size)


class Worker:
    """To `FileRun` it is the engine. Each `_on_NAME` handles the message of that name."""

    def __init__(
        self,
        channel: Channel,
        memory: mmap.mmap,
        settings: Settings,
        shared: ByChannel,
        budget: int,
    ) -> None:
        self.on_gpu = False
        self._channel = channel
        self._backend: Any = None
        self._tasks: deque[tuple[int, Task]] = deque()
        self._work: deque[Work] = deque()
        self._open: dict[int, FileRun] = {}
        self._most_open = descriptor_room(FILE_DESCRIPTORS, _MOST_OPEN)
        self._early: list[Request] = []
        self._sent: dict[int, tuple[Request, list[Buffer]]] = {}
        self._unflushed_pixels = 0
        self._channel_of = {id(each.options): number for number, each in shared.items()}
        self._budget = _Budget(budget, self._work.append, channel)
        self._buffers = SharedPool(
            memory, budget // 2, lambda at: channel.posted.append(("forget", at))
        )
        self._shop = Workshop(
            settings,
            PlaneReader(settings),
            self,
            self._budget,
            self._buffers,
            self._work.append,
            1,
            shared,
            False,
        )

    def serve(self, messages: list[Any]) -> None:
        flushed = time.monotonic()
        while True:
            for name, *arguments in messages:
                getattr(self, f"_on_{name}")(*arguments)
            busy = self._step()
            now = time.monotonic()
            due = len(self._channel.posted) >= _FLUSH_MESSAGES or now - flushed > _FLUSH_SECONDS
            if due or not busy or self._unflushed_pixels >= _FLUSH_PIXELS:
                self._channel.flush()
                flushed, self._unflushed_pixels = now, 0
            # Even amid a long stack, look now and then whether the run has ended.
            messages = [] if self._work and not due else self._channel.receive(wait=not busy)

    def abandon(self) -> None:
        for run in self._open.values():
            run.abandon()

    def _step(self) -> bool:
        """Finish what is under way before opening more. False if there is nothing to do."""
        if self._work:
            self._work.popleft()()
            return True
        most = self._most_open if self._budget.used < _BYTES_AHEAD else _LEAST_OPEN
        if not self._tasks or len(self._open) >= most or self._budget.is_waiting:
            return False
        number, task = self._tasks.popleft()
        self._open[number] = run = FileRun(task, self._shop, number, self._file_done)
        run.begin()
        return True

    def _file_done(self, number: int, finished: Finished) -> None:
        del self._open[number]
        self._channel.posted.append(("done", number, finished))

    def backend(self) -> Any:
        # Only the CPU surveys a stack here, and that is known from the start.
        return self._backend or backends.choose("cpu", 1)

    def submit(self, request: Request) -> None:
        job = request.job
        if self._backend is None:
            self._early.append(request)
        elif not self.on_gpu:
            request.done(attempt(self._backend.acquire(), job))
        else:
            plane, borrowed = job.planes[0], list[Buffer]()
            encoded = plane.pixels if isinstance(plane.pixels, Encoded) else None
            arrays = encoded.data if encoded else plane.pixels, job.outputs[0], plane.roi
            try:
                places = [
                    self._buffers.place(a, request.buffer, borrowed)
                    for a in arrays
                    if a is not None
                ]
            except MemoryError as error:
                request.done(error)
                return
            self._sent[id(request)] = request, borrowed
            self._unflushed_pixels += plane.area
            reading = (
                plane.channel,
                plane.alpha,
                encoded and (encoded.codec, encoded.shape, encoded.dtype.str),
            )
            shared = self._channel_of.get(id(job.options))
            self._channel.posted.append(("job", id(request), places, reading, job.drawing, shared))

    def _on_device(self, name: str) -> None:
        self.on_gpu = name == "cuda"
        self._backend = SimpleNamespace(name=name) if self.on_gpu else backends.choose("cpu", 1)
        self._work.extend(functools.partial(self.submit, request) for request in self._early)
        self._early.clear()

    def _on_tasks(self, tasks: list[tuple[int, Task]]) -> None:
        self._tasks.extend(tasks)

    def _on_outcome(self, key: int, outcome: Any) -> None:
        request, borrowed = self._sent.pop(key)
        for buffer in borrowed:
            self._buffers.give_back(buffer)
        self._work.append(functools.partial(request.done, outcome))

    def _on_granted(self) -> None:
        self._work.append(self._budget.granted_work)
