"""One worker process as the run sees it: what it was given, and what it says."""

import functools
from collections.abc import Callable

import numpy as np

from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.batcher import Request
from gpuseg.batch.runners.buffers import Buffer, ByteBudget
from gpuseg.batch.runners.processes import shared_memory
from gpuseg.batch.runners.processes.channel import Channel
from gpuseg.batch.runners.processes.children import Child
from gpuseg.batch.runners.processes.messages import ToParent, ToWorker
from gpuseg.batch.settings import Task

_PINNED_AT_ONCE_BYTES = 1 << 20  # One copy from such shared memory takes longer than pinning it.


class Link:
    def __init__(
        self,
        child: Child,
        budget: ByteBudget,
        jobs: int,
        submit: Callable[[Request], None],
        results: dict[int, FileResult],
    ) -> None:
        self.child, self._jobs = child, jobs
        self.channel: Channel[ToWorker, ToParent] = Channel(child.socket)
        self.tasks: dict[int, Task] = {}  # Given, and not done yet.
        self.suspects: list[tuple[int, Task]] | None = None  # After a crash: to try one by one.
        self.is_ready = self.is_sending = False
        self._budget, self._submit, self._results = budget, submit, results
        self._buffers: dict[int, Buffer] = {}
        self._reserved = 0

    def give(self, tasks: list[tuple[int, Task]]) -> None:
        """Send the worker some files or pages, or else one frame once it has finished the last."""
        self.tasks.update(tasks)
        if tasks and isinstance(pieces := tasks[0][1].content, tuple):
            ((number, task),) = tasks
            size = shared_memory.put_frame(self.child.memory, pieces)
            self.channel.post.take_frame(number, task._replace(content=None), size)
        elif tasks:
            self.channel.post.take(tasks)

    def close(self, seconds: float) -> int:
        """Clean up and return the exit status. Call it after `hang_up` and any GPU copies."""
        for start in list(self._buffers):
            self.forget(start)
        status = self.child.wait(seconds)
        self.release()
        return status

    def _buffer_at(self, start: int, size: int) -> Buffer:
        if buffer := self._buffers.get(start):
            buffer.recycled = True
        else:
            memory = np.frombuffer(self.child.memory, np.uint8, size, start)
            buffer = self._buffers[start] = Buffer(memory)
            buffer.recycled = size >= _PINNED_AT_ONCE_BYTES
        return buffer

    # The messages of `ToParent`.

    def ready(self) -> None:
        self.is_ready = True

    def compute(self, works: bytes, places: dict[int, list[tuple[int, int]]]) -> None:
        loaded = shared_memory.loads(works, len(places), self.child.memory)
        for work, (key, own) in zip(loaded, places.items(), strict=True):
            done = functools.partial(self.channel.post.computed, key)
            self._submit(Request(work, [self._buffer_at(*place) for place in own], done))

    def forget(self, start: int) -> None:
        if buffer := self._buffers.pop(start, None):
            buffer.unpin()

    def reserve(self, size: int) -> None:
        def grant(_: object = None) -> None:
            self._reserved = size
            self.channel.post.granted(min(size * self._jobs // self._budget.limit, self._jobs))
            if self.child.status is not None:  # It died while it waited.
                self.release()

        if waiting := self._budget.ask(size):
            waiting.add_done_callback(grant)
        else:
            grant()

    def release(self) -> None:
        size, self._reserved = self._reserved, 0
        self._budget.release(size)

    def done(self, number: int, finished: FileResult) -> None:
        del self.tasks[number]
        self._results[number] = finished

    def fail(self, error: BaseException) -> None:
        raise error
