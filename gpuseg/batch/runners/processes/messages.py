"""What a run and its worker processes tell each other: one method for each message."""

from typing import Protocol

from gpuseg.batch.finished import Finished
from gpuseg.batch.settings import Settings, Task
from gpuseg.batch.sharing import ByChannel
from gpuseg.pipeline.jobs import Answer, Job


class ToWorker(Protocol):
    def start(self, settings: Settings, shared: ByChannel, budget: int) -> None: ...

    def use_device(self, name: str) -> None: ...

    def take(self, tasks: list[tuple[int, Task]]) -> None: ...

    def computed(self, key: int, outcome: Answer) -> None: ...

    def granted(self) -> None:
        """Tell the worker that it has the bytes that it asked for with `reserve`."""


class ToParent(Protocol):
    def ready(self) -> None: ...

    def compute(self, key: int, job: Job, start: int, size: int) -> None:
        """Ask the GPU to run a job. `start` and `size` place its buffer in the shared memory."""

    def forget(self, start: int) -> None:
        """Tell the run that the memory of the buffer at `start` is being freed."""

    def reserve(self, size: int) -> None:
        """Ask for more bytes than one worker's share, to be held until `release`."""

    def release(self) -> None: ...

    def done(self, number: int, finished: Finished) -> None: ...

    def fail(self, error: BaseException) -> None: ...
