"""A `Device` with workers: its part that all pools share, and the pool of threads."""

import functools
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from threading import Thread
from typing import Any, Self, TypeVar

from gpuseg import backend as backends
from gpuseg.backend import Backend, Workspace
from gpuseg.batch.runners.batcher import Batcher, Request
from gpuseg.batch.runners.budgets import PATIENCE_SECONDS, byte_budget, start_thread
from gpuseg.batch.runners.buffers import BufferPool, PooledRoom
from gpuseg.batch.settings import Settings
from gpuseg.method.planes import DeviceArray
from gpuseg.pipeline.device import Device, DirectDevice, Room, Work
from gpuseg.pipeline.stages import Job
from gpuseg.system import compiled, coroutines, interrupts
from gpuseg.system.coroutines import InTurn, Later, result_of, run_now
from gpuseg.system.machine import keep_freed_memory

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class PoolDevice(Device):
    """A worker does the CPU's work itself, and hands the GPU's to the one thread that owns that.

    Workers start to read before the device is open.
    """

    def __init__(self, wanted: str, buffers: BufferPool, later: Later) -> None:
        self.codecs, self.buffers, self.later = backends.codecs(wanted), buffers, later
        self._opening = Future[None]()

    def opened(self, name: str) -> None:
        self.name, self.codecs = name, backends.codecs(name)
        self._opening.set_result(None)

    def room(self, first_bytes: int = 0, later_bytes: int = 0) -> Room:
        return PooledRoom(self.buffers, first_bytes, later_bytes)

    async def run(self, work: Work[_Result], room: Room | None = None) -> _Result:
        await result_of(self._opening)
        if self.name == "cuda":
            return await self._run_on_gpu(work, room if isinstance(room, PooledRoom) else None)
        workspace = (backend := self._backend()).acquire()
        try:
            return run_now(work.steps(workspace))
        finally:
            if isinstance(work, Job):  # After a part, the next needs the same memory.
                workspace.trim()
            backend.release(workspace)

    def run_here(self, function: Callable[[Workspace], _Result]) -> _Result:
        with DirectDevice(self._backend()) as direct:
            return direct.run_here(function)

    async def each(self, call: InTurn[_Item], items: Iterable[_Item], most: int) -> None:
        if most > 1:
            await coroutines.side_by_side(call, items, most, self.later)
        else:
            await super().each(call, items, most)

    @abstractmethod
    def _backend(self) -> Backend:
        """Return the back end for what is done on the caller's thread."""

    @abstractmethod
    async def _run_on_gpu(self, work: Work[_Result], room: PooledRoom | None) -> _Result: ...


class ThreadDevice(PoolDevice):
    """Worker threads, and one more that opens the device and then owns any GPU."""

    def __init__(self, settings: Settings, jobs: int) -> None:
        self._work: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        super().__init__(settings.device, BufferPool(byte_budget(jobs) // 2), self._work.put)
        compiled.use_threads(jobs)
        keep_freed_memory()
        self.workers, self._is_stopped, self.may_have_card = jobs, False, settings.device != "cpu"
        self._threads: list[Thread] = []
        self._requests: SimpleQueue[Request | None] = SimpleQueue()
        self.failure = Future[None]()  # The GPU's, after which no request is answered.
        serve = functools.partial(self._serve, settings.device, settings.options.window)
        self._owner = start_thread(serve, "gpuseg-device")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._requests.put(None)
        self._owner.join(PATIENCE_SECONDS)
        self.buffers.close()

    def describe(self) -> str:
        """Wait until the device is open and describe it. Raise if it cannot be opened."""
        return self._backend().description

    def card_memory(self, size: int) -> DeviceArray:
        backend: Any = self._backend()
        return backend.memory_to_keep(size) if self.name == "cuda" else super().card_memory(size)

    def start(self, call: Callable[[], Coroutine[Any, Any, _Result]]) -> Future[_Result]:
        """Have the workers run a coroutine function. One thread at a time may call this."""
        future = coroutines.start(call, self.later)
        while len(self._threads) < self.workers and not self._is_stopped:
            self._threads.append(start_thread(self._work_on, "gpuseg-work"))
        return future

    def wait_for(self, call: Callable[[], Coroutine[Any, Any, _Result]]) -> _Result:
        future = self.start(call)
        while not wait([future], interrupts.POLL_SECONDS).done:
            if self.failure.done():
                self.failure.result()
        return future.result()

    def stop(self) -> None:
        """Begin nothing more, and give the workers a moment to end what they are doing."""
        self._is_stopped = True
        for _ in range(self.workers):
            self._work.put(None)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._threads:
            self._threads.pop().join(max(0, deadline - time.monotonic()))

    async def _run_on_gpu(self, work: Work[_Result], room: PooledRoom | None) -> _Result:
        future = Future[_Result]()
        self._requests.put(Request(work, [*room.buffers] if room else (), settling(future)))
        return await result_of(future)

    def _backend(self) -> Backend:
        self._opening.result()
        return self._chosen

    def _work_on(self) -> None:
        for work in iter(self._work.get, None):
            if self._is_stopped:
                return
            work()
            del work  # An idle worker must not keep a page alive.

    def _serve(self, wanted: str, window: int) -> None:
        try:
            backend = backends.choose(wanted, window)
        except Exception as error:
            self._opening.set_exception(error)
            return
        self._chosen = backend
        self.opened(backend.name)
        try:
            if backend.name == "cuda":
                self._serve_gpu(backend)
        except Exception as error:
            self.failure.set_exception(error)

    def _serve_gpu(self, backend: Backend) -> None:
        waiting: deque[Request] = deque()
        batcher = Batcher(backend, waiting)
        while True:
            while not (batcher.is_busy and self._requests.empty()):
                if (request := self._requests.get()) is None:
                    while batcher.is_busy:
                        batcher.advance()
                    batcher.close()
                    return
                waiting.append(request)
                del request
            batcher.advance()


def settling(future: Future[Any]) -> Callable[[Any], None]:
    """Return a function that gives the future its result, or its error."""
    return lambda found: (
        future.set_exception(found) if isinstance(found, Exception) else future.set_result(found)
    )
