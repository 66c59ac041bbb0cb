"""What a run and its worker processes tell each other: one method for each message."""

from typing import Protocol

from gpuseg.batch.file.steps import Models
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.settings import Settings, Task


class ToWorker(Protocol):
    def start(self, settings: Settings, models: Models, budget: int, piped: bool) -> None: ...

    def use_device(self, name: str) -> None: ...

    def take(self, tasks: list[tuple[int, Task]]) -> None: ...

    def take_frame(self, number: int, task: Task, size: int) -> None:
        """Give the worker a task whose content lies in its shared memory."""

    def computed(self, key: int, answer: object) -> None: ...

    def granted(self, cores: int) -> None:
        """Give the worker the bytes that it asked for with `reserve`, and cores to match."""


class ToParent(Protocol):
    def ready(self) -> None: ...

    def compute(self, works: bytes, places: dict[int, list[tuple[int, int]]]) -> None:
        """Ask the GPU for pickled works. Each has a key, and its buffers' starts and sizes."""

    def forget(self, start: int) -> None:
        """Tell the run that the memory of the buffer at `start` is being freed."""

    def reserve(self, size: int) -> None:
        """Ask for more bytes than one worker's share, to be held until `release`."""

    def release(self) -> None: ...

    def done(self, number: int, finished: FileResult) -> None: ...

    def fail(self, error: BaseException) -> None: ...
