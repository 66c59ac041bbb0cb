"""What the driver needs of a device, and the plainest one, which does each thing at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from typing import Any, Generic, Self, TypeVar

import numpy as np

from gpuseg.backend import Backend, Workspace
from gpuseg.errors import DeviceMemoryError
from gpuseg.method.planes import DeviceArray
from gpuseg.system.coroutines import InTurn, run_now
from gpuseg.system.structs import struct

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
Steps = Generator[None, None, _Result]  # It pauses wherever it would wait for the card.


class Work(ABC, Generic[_Result]):
    """Something to do on a workspace. It may be pickled, to reach the process that has the GPU."""

    __slots__ = ()

    @abstractmethod
    def steps(self, workspace: Workspace) -> Steps[_Result]: ...


@struct(slots=True)
class Call(Work[_Result]):
    function: Callable[[Workspace], _Result]

    def steps(self, workspace: Workspace) -> Steps[_Result]:
        yield from ()
        return self.function(workspace)


class Room:
    """Memory for what some work reads and writes. Work may write only into such memory."""

    def __init__(self, allocate: Callable[..., Any] = np.empty) -> None:
        self._allocate = allocate

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return self._allocate(shape, dtype)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Give the memory back, if it came from a pool."""


class Device(ABC):
    """The CPU or a GPU, with the workers that keep it fed."""

    name = ""  # "cpu" or "cuda", once that is known.
    may_have_card = False
    workers = 1
    codecs: frozenset[str] = frozenset()  # What it decodes itself.

    @abstractmethod
    async def run(self, work: Work[_Result], room: Room | None = None) -> _Result:
        """Do some work, most of whose arrays lie in `room`."""

    @abstractmethod
    def run_here(self, function: Callable[[Workspace], _Result]) -> _Result:
        """Call a function that cannot leave this thread. A worker process gives it the CPU."""

    def room(self, first_bytes: int = 0, later_bytes: int = 0) -> Room:
        """Return room for a first array of at most `first_bytes`, and for others after it."""
        return Room()

    def card_memory(self, size: int) -> DeviceArray:
        """Return bytes on the card that last until they are dropped. Raise if there is no room."""
        raise DeviceMemoryError("this device keeps no pages")

    async def each(self, call: InTurn[_Item], items: Iterable[_Item], most: int) -> None:
        """Run a call for each item, up to `most` side by side. See `side_by_side`."""
        for item in items:
            await call(item, None)


class DirectDevice(Device):
    """Does all work on the caller's thread, so `run_now` can run what waits for it."""

    def __init__(self, backend: Backend) -> None:
        self.name, self._backend, self.workspace = backend.name, backend, backend.acquire()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.workspace.trim()
        self._backend.release(self.workspace)

    async def run(self, work: Work[_Result], room: Room | None = None) -> _Result:
        return run_now(work.steps(self.workspace))

    def run_here(self, function: Callable[[Workspace], _Result]) -> _Result:
        return function(self.workspace)
