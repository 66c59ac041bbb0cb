"""The GPU's owner: it batches waiting pages, and keeps several streams busy."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple, cast

from gpuseg import backend as backends
from gpuseg.backend import Backend, Workspace
from gpuseg.batch.runners.budgets import start_thread
from gpuseg.batch.runners.buffers import Buffer, Work
from gpuseg.batch.sharing import ReadPlanes, Surveyed, survey_on
from gpuseg.errors import DeviceError, DeviceMemoryError
from gpuseg.method.options import Options, Pair
from gpuseg.method.planes import NotDecoded
from gpuseg.pipeline import stages
from gpuseg.pipeline.stages import Job, Outcome

if TYPE_CHECKING:
    from gpuseg.cuda.backend import CudaBackend
    from gpuseg.cuda.workspace import CudaWorkspace

STREAMS = 3
_MOST_JOBS = 32  # As many as one launch takes.
_BATCH_PIXELS = 48 << 20  # Beyond this, a larger batch only delays its first mask.
_FAULTS_OF_ONE_JOB = DeviceMemoryError, MemoryError, NotDecoded


class Request(NamedTuple):
    job: Job
    buffer: Buffer
    done: Callable[[Outcome | Exception], None]


class Batcher:
    """For the one thread that owns the GPU. Each request's `done` goes to `later`."""

    def __init__(
        self, backend: Backend, waiting: deque[Request], later: Callable[[Work], None]
    ) -> None:
        self._backend, self._waiting, self._later = cast("CudaBackend", backend), waiting, later
        self._running: deque[tuple[CudaWorkspace, list[Request]]] = deque()
        self._idle = [self._backend.acquire() for _ in range(STREAMS)]
        for workspace in self._idle:
            workspace.sleep_while_waiting = True

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._running)

    def advance(self) -> None:
        """Start a batch if there is a stream for it, or else wait for the oldest one."""
        if self._waiting and self._idle:
            self._start(self._idle[-1], self._gather(self._idle[-1].budget))
        elif self._running:
            self._finish(*self._running[0])
            self._idle.append(self._running.popleft()[0])

    def close(self) -> None:
        """Returns once nothing is copying to or from the requests' buffers."""
        for workspace, _ in self._running:
            with suppress(DeviceError), workspace:
                workspace.finish()
        for workspace in self._idle:
            self._backend.release(workspace)

    def _gather(self, room: int) -> list[Request]:
        batch = [self._waiting.popleft()]
        room, area = room - batch[0].job.footprint, batch[0].job.area
        while len(batch) < _MOST_JOBS and self._waiting:
            job = self._waiting[0].job
            room, area = room - job.footprint, area + job.area
            if room < 0 or area > _BATCH_PIXELS or not batch[0].job.can_join(job):
                break
            batch.append(self._waiting.popleft())
        return batch

    def _start(self, workspace: Workspace, batch: list[Request]) -> None:
        for request in batch:
            request.buffer.pin(self._backend)
        try:
            stages.start(workspace, [request.job for request in batch])
        except _FAULTS_OF_ONE_JOB:
            self._deliver(batch, [attempt(workspace, request.job) for request in batch])
        else:
            self._running.append((self._idle.pop(), batch))

    def _finish(self, workspace: Workspace, batch: list[Request]) -> None:
        jobs = [request.job for request in batch]
        try:
            self._deliver(batch, stages.finish(workspace, jobs))
        except _FAULTS_OF_ONE_JOB:
            self._deliver(batch, [attempt(workspace, job) for job in jobs])

    def _deliver(self, batch: list[Request], outcomes: Sequence[Outcome | Exception]) -> None:
        for request, outcome in zip(batch, outcomes, strict=True):
            self._later(functools.partial(request.done, outcome))


class DeviceThread:
    """Opens the device in the background. On the CPU, it hands each job back to the workers."""

    def __init__(self, device: str, window: int, later: Callable[[Work], None]) -> None:
        self.on_gpu, self.codecs = False, backends.codecs(device)
        self._later = later
        self._requests: SimpleQueue[Request | None] = SimpleQueue()
        self._opened = threading.Event()
        self._backend: Backend | Exception
        self._thread = start_thread(lambda: self._serve(device, window), "gpuseg-device")

    def backend(self) -> Backend:
        """Waits until the device is open, and raises if it cannot be."""
        self._opened.wait()
        if isinstance(self._backend, Exception):
            raise self._backend
        return self._backend

    def survey(self, read: ReadPlanes, options: Options, value_range: Pair | None) -> Surveyed:
        return survey_on(self.backend(), read, options, value_range)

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
        self.codecs = backends.codecs(self._backend.name)
        if self._backend.name == "cpu":
            for request in iter(self._requests.get, None):
                self._later(functools.partial(self._compute_on_cpu, request))
            return
        self.on_gpu = True
        try:
            self._serve_gpu()
        except Exception as error:
            self._later(functools.partial(_raise, error))

    def _compute_on_cpu(self, request: Request) -> None:
        request.done(attempt(self.backend().acquire(), request.job))

    def _serve_gpu(self) -> None:
        waiting: deque[Request] = deque()
        batcher = Batcher(self.backend(), waiting, self._later)
        while True:
            while not (batcher.is_busy and self._requests.empty()):
                if (request := self._requests.get()) is None:
                    while batcher.is_busy:
                        batcher.advance()
                    batcher.close()
                    return
                waiting.append(request)
            batcher.advance()


def attempt(workspace: Workspace, job: Job) -> Outcome | Exception:
    """Running out of memory fails one image; any other fault of the device ends the run."""
    try:
        return stages.run(workspace, job)
    except _FAULTS_OF_ONE_JOB as error:
        return error


def _raise(error: Exception) -> None:
    raise error
