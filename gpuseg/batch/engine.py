"""The one thread that owns the GPU: it batches waiting pages and keeps several streams busy."""

import functools
import threading
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, NamedTuple

from gpuseg import backend as backends
from gpuseg import pipeline
from gpuseg.backend import Backend
from gpuseg.batch.buffers import Buffer
from gpuseg.errors import DeviceMemoryError
from gpuseg.pipeline import Job, Outcome

STREAMS = 3
_MOST_JOBS = 32  # As many as one launch takes.
_BATCH_BYTES = 64 << 20  # Beyond this, a larger batch only delays its first mask.

Work = Callable[[], None]


class Request(NamedTuple):
    job: Job
    buffer: Buffer
    done: Callable[[Outcome | Exception], None]  # Called in a worker thread.


class Engine:
    """Opens the device in the background. On the CPU, it hands each job back to the workers."""

    def __init__(self, device: str, window: int, later: Callable[[Work], None]) -> None:
        self._later = later
        self._requests: SimpleQueue[Request | None] = SimpleQueue()
        self._held: list[Request | None] = []
        self._opened = threading.Event()
        self._backend: Any = None
        self._thread = threading.Thread(
            target=self._serve, args=(device, window), name="gpuseg-device", daemon=True
        )
        self._thread.start()

    def backend(self) -> Backend:
        """Waits until the device is open, and raises if it cannot be."""
        self._opened.wait()
        if isinstance(self._backend, Exception):
            raise self._backend
        return self._backend

    def submit(self, request: Request) -> None:
        self._requests.put(request)

    def close(self, timeout: float | None) -> None:
        self._requests.put(None)
        self._thread.join(timeout)

    def _serve(self, device: str, window: int) -> None:
        try:
            self._backend = backends.choose(device, window)
        except Exception as error:
            self._backend = error
            return
        finally:
            self._opened.set()
        if self._backend.name == "cpu":
            for request in iter(self._requests.get, None):
                self._later(functools.partial(self._compute_on_cpu, request))
            return
        try:
            self._serve_gpu()
        except Exception as error:
            self._later(functools.partial(_raise, error))

    def _compute_on_cpu(self, request: Request) -> None:
        request.done(_attempt(self._backend.acquire(), request.job))

    def _serve_gpu(self) -> None:
        idle = [self._backend.acquire() for _ in range(STREAMS)]
        for workspace in idle:
            workspace.sleep_while_waiting = True
        running: deque[tuple[Any, list[Request]]] = deque()
        closed = False
        while running or not closed:
            more_waiting = not closed and (self._held or not self._requests.empty())
            if running and not (idle and more_waiting):
                workspace, batch = running.popleft()
                self._finish(workspace, batch)
                idle.append(workspace)
            elif batch := self._gather(min(idle[-1].budget, _BATCH_BYTES)):
                if self._start(idle[-1], batch):
                    running.append((idle.pop(), batch))
            else:
                closed = True
        for workspace in idle:
            self._backend.release(workspace)

    def _gather(self, room: int) -> list[Request]:
        """Wait for one request, and add those behind it that can join. Empty once closed."""
        first = self._held.pop() if self._held else self._requests.get()
        if first is None:
            return []
        batch = [first]
        room -= first.job.footprint
        while len(batch) < _MOST_JOBS and not self._requests.empty():
            request = self._requests.get()
            if request is not None:
                room -= request.job.footprint
            if request is None or room < 0 or not first.job.can_join(request.job):
                self._held.append(request)
                break
            batch.append(request)
        return batch

    def _start(self, workspace: Any, batch: list[Request]) -> bool:
        for request in batch:
            request.buffer.pin(self._backend)
        try:
            pipeline.start(workspace, [request.job for request in batch])
        except (DeviceMemoryError, MemoryError):
            self._one_by_one(workspace, batch)
            return False
        return True

    def _finish(self, workspace: Any, batch: list[Request]) -> None:
        try:
            outcomes = pipeline.finish(workspace, [request.job for request in batch])
        except (DeviceMemoryError, MemoryError):
            self._one_by_one(workspace, batch)
            return
        for request, outcome in zip(batch, outcomes, strict=True):
            self._later(functools.partial(request.done, outcome))

    def _one_by_one(self, workspace: Any, batch: list[Request]) -> None:
        for request in batch:
            self._later(functools.partial(request.done, _attempt(workspace, request.job)))


def _attempt(workspace: Any, job: Job) -> Outcome | Exception:
    """Running out of memory fails one image; any other fault of the device ends the run."""
    try:
        return pipeline.run(workspace, job)
    except (DeviceMemoryError, MemoryError) as error:
        return error


def _raise(error: Exception) -> None:
    raise error
