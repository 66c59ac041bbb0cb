"""One worker process as the run sees it: what it was given, and what it says."""

import functools
import threading
from collections.abc import Callable

import numpy as np

from gpuseg.backend import Backend
from gpuseg.batch.finished import Finished
from gpuseg.batch.runners.budgets import start_thread
from gpuseg.batch.runners.buffers import Buffer, ByteBudget
from gpuseg.batch.runners.device import Request
from gpuseg.batch.runners.processes.channel import Channel
from gpuseg.batch.runners.processes.children import Child
from gpuseg.batch.runners.processes.messages import ToParent, ToWorker
from gpuseg.batch.settings import Task
from gpuseg.pipeline.jobs import Job

_PINNED_AT_ONCE_BYTES = 1 << 20  # One copy from such shared memory takes longer than pinning it.


class Link:
    def __init__(
        self,
        child: Child,
        budget: ByteBudget,
        submit: Callable[[Request], None],
        results: dict[int, Finished],
    ) -> None:
        self.child = child
        self.channel: Channel[ToWorker, ToParent] = Channel(child.socket, child.memory)
        self.tasks: dict[int, Task] = {}  # Given, and not done yet.
        self.suspects: list[tuple[int, Task]] | None = None  # After a crash: to try one by one.
        self.is_ready = self.is_sending = False
        self._budget, self._submit, self._results = budget, submit, results
        self._buffers: dict[int, Buffer] = {}
        self._reserved = 0
        self._surveyor: threading.Thread | None = None

    def give(self, tasks: list[tuple[int, Task]]) -> None:
        if tasks:
            self.tasks.update(tasks)
            self.channel.post.take(tasks)

    def serve_surveys(self, backend: Backend) -> None:
        from gpuseg.batch.runners.processes.surveys import SurveyLine

        serve = SurveyLine(self.child.survey_socket).serve
        self._surveyor = start_thread(lambda: serve(backend), "gpuseg-survey")

    def close(self, seconds: float) -> int:
        """Clean up and return the exit status. Call it after `hang_up` and any GPU copies."""
        for start in list(self._buffers):
            self.forget(start)
        if self._surveyor:
            self._surveyor.join(seconds)
        status = self.child.wait(seconds)
        self.release()
        return status

    # The messages of `ToParent`.

    def ready(self) -> None:
        self.is_ready = True

    def compute(self, key: int, job: Job, start: int, size: int) -> None:
        if buffer := self._buffers.get(start):
            buffer.recycled = True
        else:
            memory = np.frombuffer(self.child.memory, np.uint8, size, start)
            buffer = self._buffers[start] = Buffer(memory)
            buffer.recycled = size >= _PINNED_AT_ONCE_BYTES
        self._submit(Request(job, buffer, functools.partial(self.channel.post.computed, key)))

    def forget(self, start: int) -> None:
        if buffer := self._buffers.pop(start, None):
            buffer.unpin()

    def reserve(self, size: int) -> None:
        def grant() -> None:
            self._reserved = size
            self.channel.post.granted()
            if self.child.status is not None:  # It died while it waited.
                self.release()

        self._budget.run_within(size, grant)

    def release(self) -> None:
        size, self._reserved = self._reserved, 0
        self._budget.release(size)

    def done(self, number: int, finished: Finished) -> None:
        del self.tasks[number]
        self._results[number] = finished

    def fail(self, error: BaseException) -> None:
        raise error
