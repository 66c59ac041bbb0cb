"""What all files of a run share."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager
from dataclasses import field

from gpuseg.batch.file.companion import Companion
from gpuseg.batch.file.destination import Destination
from gpuseg.batch.file.steps import Models
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.buffers import ByteBudget
from gpuseg.batch.settings import Settings, Task
from gpuseg.pipeline.device import Device
from gpuseg.system.privacy import Privacy
from gpuseg.system.structs import struct

InProcesses = Callable[[Sequence[Task], Models], Generator[FileResult, None, None]]


@struct()
class RunContext:
    """The settings, the device and the memory with which a runner has its files segmented."""

    settings: Settings
    device: Device
    budget: ByteBudget
    models: Models
    readers: int = 1  # How often one file may be open.
    piped: bool = False
    # If the run may start worker processes, this does so. It gives None if the system allows none.
    processes: Callable[[], AbstractContextManager[InProcesses | None]] | None = None
    privacy: Privacy = field(default_factory=Privacy)
    unfinished: set[Destination] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.region = Companion.shared_roi(self.settings)

    def abandon(self) -> None:
        """Remove what was written of the files that are under way."""
        for destination in list(self.unfinished):
            destination.abandon()
