"""The GPU's owner: it batches waiting pages, and keeps several streams busy."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple, cast

from gpuseg import backend as backends
from gpuseg.backend import Backend, Workspace
from gpuseg.batch.runners.budgets import STREAMS, start_thread
from gpuseg.batch.runners.buffers import Buffer, Work
from gpuseg.batch.sharing import ReadPlanes, survey_on
from gpuseg.errors import DeviceError, DeviceMemoryError
from gpuseg.method.options import Options, Pair
from gpuseg.method.planes import NotDecoded
from gpuseg.pipeline import stages
from gpuseg.pipeline.jobs import Answer, Job, Outcome, Shared

if TYPE_CHECKING:
    from gpuseg.cuda.backend import CudaBackend
    from gpuseg.cuda.workspace import CudaWorkspace

_MOST_JOBS = 32  # As many as one launch takes.
_BATCH_PIXELS = 48 << 20  # Beyond this, a larger batch only delays its first mask.
_FAULTS_OF_ONE_JOB = DeviceMemoryError, MemoryError, NotDecoded


class Request(NamedTuple):
    job: Job
    buffer: Buffer
    done: Callable[[Answer], None]


class _Batch(NamedTuple):
    workspace: "CudaWorkspace"
    steps: Generator[None, None, None]  # It pauses wherever it would wait for the card.


class Batcher:
    """Batches requests, on the thread that owns the GPU. Each request's `done` goes to `later`."""

    def __init__(
        self, backend: Backend, waiting: deque[Request], later: Callable[[Work], None]
    ) -> None:
        self._backend, self._waiting, self._later = cast("CudaBackend", backend), waiting, later
        self._running: deque[_Batch] = deque()
        self._idle = [self._backend.acquire() for _ in range(STREAMS)]
        for workspace in self._idle:
            workspace.sleep_while_waiting = True
            workspace.expect_batches(_MOST_JOBS)

    @property
    def is_busy(self) -> bool:
        return bool(self._waiting or self._running)

    def advance(self) -> None:
        """Start a batch if a stream is free, or else resume the one that has waited longest."""
        if self._waiting and self._idle:
            workspace = self._idle.pop()
            requests = self._gather(workspace.budget)
            for request in requests:
                request.buffer.pin(self._backend)
            self._go_on(_Batch(workspace, self._steps(workspace, requests)))
        elif self._running:
            self._go_on(self._running.popleft())

    def close(self) -> None:
        """Wait until nothing is copying to or from the requests' buffers."""
        for batch in self._running:
            with suppress(DeviceError), batch.workspace:
                batch.steps.close()
                batch.workspace.wait()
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

    def _go_on(self, batch: _Batch) -> None:
        try:
            next(batch.steps)
        except StopIteration:
            self._idle.append(batch.workspace)
        else:
            self._running.append(batch)

    def _steps(self, workspace: Workspace, requests: list[Request]) -> Generator[None, None, None]:
        jobs = [request.job for request in requests]
        outcomes: Sequence[Answer]
        try:
            yield from stages.starting(workspace, jobs)
            yield
            outcomes = stages.finish(workspace, jobs)
        except _FAULTS_OF_ONE_JOB:
            outcomes = [attempt(workspace, job) for job in jobs]
        for request, outcome in zip(requests, outcomes, strict=True):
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
        """Wait until the device is open and return it. Raise if it cannot be opened."""
        self._opened.wait()
        if isinstance(self._backend, Exception):
            raise self._backend
        return self._backend

    def survey(self, read: ReadPlanes, options: Options, value_range: Pair | None) -> Shared:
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
        request.done(attempt_on(self.backend(), request.job))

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
    """Run a job. Return an error that fails it alone, such as no memory; others end the run."""
    try:
        return stages.run(workspace, job)
    except _FAULTS_OF_ONE_JOB as error:
        return error


def attempt_on(backend: Backend, job: Job) -> Outcome | Exception:
    """Attempt a job on a workspace that then goes back, so that the next finds its memory warm."""
    workspace = backend.acquire()
    outcome = attempt(workspace, job)
    backend.release(workspace)
    return outcome


def _raise(error: Exception) -> None:
    raise error
