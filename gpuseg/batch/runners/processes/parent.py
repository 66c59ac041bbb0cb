"""Runs many files in worker processes, while the calling thread alone owns the GPU."""

import functools
import selectors
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from gpuseg import backend as backends
from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.runners.budgets import PATIENCE_SECONDS, RESULTS_AHEAD, byte_budget
from gpuseg.batch.runners.buffers import ByteBudget
from gpuseg.batch.runners.device import Batcher, Request
from gpuseg.batch.runners.processes.children import Child
from gpuseg.batch.runners.processes.shared_memory import Place, SharedView
from gpuseg.batch.settings import Finished, Settings, Task
from gpuseg.batch.sharing import ByChannel, page_job
from gpuseg.errors import GpusegError
from gpuseg.method.planes import Drawing, Encoded, Plane
from gpuseg.reports.records import failed_file

_MOST_GIVEN = 96  # To one worker; fewer towards the end, so that all finish together.
_STARTS_TRIED = 3  # For each worker, while none succeeds.


class ProcessRunner:
    """Used like `ThreadRunner`. Each `_on_NAME` handles a worker's message of that name."""

    def __init__(
        self, children: list[Child], tasks: Sequence[Task], settings: Settings, shared: ByChannel
    ) -> None:
        self.jobs = len(children)
        self._children, self._tasks = children, tasks
        self._settings, self._shared = settings, shared
        self._selector = selectors.DefaultSelector()
        self._budget = ByteBudget(byte_budget(self.jobs), lambda work: work())
        self._backend: Any = None
        self._batcher: Batcher | None = None
        self._failed_starts = 0
        self._done: dict[int, Finished] = {}
        self._given = self._turn = 0

    def __enter__(self) -> Self:
        PlaneReader(self._settings)  # A bad --roi is wrong usage, and so must show now.
        for child in self._children:
            self._greet(child)
        self._supply_and_flush()
        return self

    def describe_device(self) -> str:
        """Opens the device, while the workers decode their first files."""
        if self._backend is None:
            self._backend = backends.choose(self._settings.device, self._settings.options.window)
            for child in self._children:
                child.channel.posted.append(("device", self._backend.name))
            self._supply_and_flush()
            if self._backend.name == "cuda":
                self._batcher = Batcher(self._backend, lambda work: work())
        return self._backend.description

    def __iter__(self) -> Iterator[Finished]:
        self.describe_device()
        batcher = self._batcher
        while self._turn < len(self._tasks):
            self._supply_and_flush()
            for key, events in self._selector.select(0 if batcher and batcher.is_busy else None):
                if events & selectors.EVENT_READ:
                    self._listen(key.data)
            if batcher:
                batcher.advance()
            while self._turn in self._done:
                yield self._done.pop(self._turn)
                self._turn += 1

    def __exit__(self, *exception: object) -> None:
        self._selector.close()
        for child in self._children:
            child.channel.socket.close()
        if self._batcher:
            self._batcher.close()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for child in self._children:
            child.drop_memory()
        for child in self._children:
            child.wait(max(0, deadline - time.monotonic()))

    def _greet(self, child: Child) -> None:
        child.view = SharedView(child.memory)
        share = self._budget.limit // self.jobs
        child.channel.posted.append(("start", self._settings, self._shared, share))
        if self._backend:
            child.channel.posted.append(("device", self._backend.name))
        self._selector.register(child.channel.socket, selectors.EVENT_READ, child)

    def _supply_and_flush(self) -> None:
        left = len(self._tasks) - self._given
        least = 3 if len(self._tasks) >= 8 * self.jobs else 1
        wanted = max(least, min(_MOST_GIVEN, left // (4 * self.jobs)))
        for child in self._children:
            if child.suspects is not None:
                self._try_a_suspect(child)
            if left and child.suspects is None and len(child.tasks) <= wanted * 3 // 4:
                last = min(len(self._tasks), self._turn + RESULTS_AHEAD)
                numbers = range(self._given, min(self._given + wanted - len(child.tasks), last))
                self._given += len(numbers)
                self._give(child, [(number, self._tasks[number]) for number in numbers])
            channel = child.channel
            if channel.posted or channel.unsent:
                channel.flush()
                if child.is_sending != bool(channel.unsent):
                    child.is_sending = not child.is_sending
                    events = selectors.EVENT_READ | selectors.EVENT_WRITE * child.is_sending
                    self._selector.modify(channel.socket, events, child)

    def _give(self, child: Child, tasks: list[tuple[int, Task]]) -> None:
        if tasks:
            child.tasks.update(tasks)
            child.channel.posted.append(("tasks", tasks))

    def _try_a_suspect(self, child: Child) -> None:
        if child.tasks:
            return
        if child.suspects:
            self._give(child, [child.suspects.pop(0)])
        else:
            child.suspects = None

    def _listen(self, child: Child) -> None:
        try:
            messages = child.channel.receive()
        except EOFError:
            self._replace(child)
            return
        for name, *arguments in messages:
            getattr(self, f"_on_{name}")(child, *arguments)

    def _replace(self, child: Child) -> None:
        """A file that crashes a decoder, or draws the out-of-memory killer, fails alone."""
        self._selector.unregister(child.channel.socket)
        child.channel.socket.close()
        status = child.wait(PATIENCE_SECONDS)
        how = f"signal {-status}" if status < 0 else f"exit code {status}"
        while self._batcher and self._batcher.is_busy:  # Its pages may still be on their way.
            self._batcher.advance()
        child.drop_memory()
        self._failed_starts += not child.is_ready
        if self._failed_starts > _STARTS_TRIED * self.jobs:
            raise GpusegError(f"worker processes cannot start ({how}); --jobs 1 needs none")
        heir = self._children[self._children.index(child)] = Child()
        self._greet(heir)
        self._on_release(child)
        heir.suspects = child.suspects
        if not child.is_ready:  # It opened no file, so none is to blame.
            self._give(heir, list(child.tasks.items()))
            return
        if child.suspects is None:
            heir.suspects = sorted(child.tasks.items())
            return
        for number, task in child.tasks.items():
            cause = f"its worker died twice ({how}): the file is damaged, or memory ran out"
            self._done[number] = Finished([failed_file(task.input, cause, self._settings.options)])

    def _on_ready(self, child: Child) -> None:
        child.is_ready, self._failed_starts = True, 0

    def _on_job(
        self,
        child: Child,
        key: int,
        places: list[Place],
        reading: tuple[Any, Any, Any],
        drawing: Drawing,
        channel: int | None,
    ) -> None:
        assert self._batcher
        pixels, mask, *roi = map(child.view.array, places)
        plane = Plane(pixels, *reading[:2], roi[0] if roi else None)
        if reading[2]:
            codec, shape, dtype = reading[2]
            plane.pixels = Encoded(codec, pixels, shape, np.dtype(dtype))
        shared = None if channel is None else self._shared[channel]
        job = page_job(plane, mask, drawing, self._settings.options, shared)
        answer = functools.partial(_answer, child, key)
        self._batcher.waiting.append(Request(job, child.view.buffer(places[1]), answer))

    def _on_done(self, child: Child, number: int, finished: Finished) -> None:
        del child.tasks[number]
        self._done[number] = finished

    def _on_forget(self, child: Child, start: int) -> None:
        child.view.forget(start)

    def _on_reserve(self, child: Child, size: int) -> None:
        def grant() -> None:
            child.reserved = size
            child.channel.posted.append(("granted",))
            if child not in self._children:
                self._on_release(child)

        self._budget.run_within(size, grant)

    def _on_release(self, child: Child) -> None:
        size, child.reserved = child.reserved, 0
        self._budget.release(size)

    def _on_fail(self, child: Child, error: BaseException) -> None:
        raise error


def _answer(child: Child, key: int, outcome: Any) -> None:
    child.channel.posted.append(("outcome", key, outcome))
