"""The GPU's owner: it batches waiting pages, and keeps several streams busy."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from gpuseg.backend import Backend, Workspace
from gpuseg.batch.runners.budgets import STREAMS
from gpuseg.batch.runners.buffers import Buffer
from gpuseg.errors import DeviceError, DeviceMemoryError
from gpuseg.pipeline import stages
from gpuseg.pipeline.device import Steps, Work
from gpuseg.pipeline.stages import Job

if TYPE_CHECKING:
    from gpuseg.cuda.backend import CudaBackend
    from gpuseg.cuda.workspace import CudaWorkspace

_MOST_JOBS = 32  # As many as one launch takes.
_BATCH_PIXELS = 48 << 20  # Beyond this, a larger batch only delays its first mask.


class Request(NamedTuple):
    work: Work[Any]
    buffers: Sequence[Buffer]  # Those of its arrays that are worth page-locking.
    done: Callable[[Any], None]  # It takes the result, or an error that fails this work alone.


class _Batch(NamedTuple):
    workspace: "CudaWorkspace"
    steps: Steps[None]


class Batcher:
    """Does the requests, on the thread that owns the GPU. Jobs that can share launches do."""

    def __init__(self, backend: Backend, waiting: deque[Request]) -> None:
        self._backend, self._waiting = cast("CudaBackend", backend), waiting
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
                for buffer in request.buffers:
                    buffer.pin(self._backend)
            self._go_on(_Batch(workspace, _steps(workspace, requests)))
        elif self._running:
            self._go_on(self._running.popleft())

    def close(self) -> None:
        """Wait until nothing is copying to or from the requests' buffers."""
        for batch in self._running:
            with suppress(DeviceError), batch.workspace:
                batch.steps.close()
                batch.workspace.wait()
        for workspace in self._idle:
            workspace.trim()
            self._backend.release(workspace)

    def _gather(self, room: int) -> list[Request]:
        batch = [self._waiting.popleft()]
        if not isinstance(first := batch[0].work, Job):
            return batch
        room, area = room - first.footprint, first.area
        while len(batch) < _MOST_JOBS and self._waiting:
            if not isinstance(job := self._waiting[0].work, Job):
                break
            room, area = room - job.footprint, area + job.area
            if room < 0 or area > _BATCH_PIXELS or not first.can_join(job):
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


def _steps(workspace: Workspace, requests: Sequence[Request]) -> Steps[None]:
    """Do the requests together or, if that fails, one by one. A failure of the GPU is raised."""
    answers: Sequence[object]
    try:
        if len(requests) == 1:
            answers = [(yield from requests[0].work.steps(workspace))]
        else:
            answers = yield from stages.together(
                workspace, [cast(Job, own.work) for own in requests]
            )
    except Exception as error:
        if isinstance(error, DeviceError) and not isinstance(error, DeviceMemoryError):
            raise
        answers = [error]
    if len(answers) == len(requests):
        for request, answer in zip(requests, answers, strict=True):
            request.done(answer)
    else:
        for request in requests:
            yield from _steps(workspace, [request])
