"""Starts worker processes. Imports no NumPy, so that they import it while this process does."""

import mmap
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from gpuseg.batch.runners.processes.channel import Channel
from gpuseg.batch.settings import Settings, Task
from gpuseg.system.machine import descriptor_room

_FEWEST_FILES = 16  # Below this, starting processes costs more than it gains.
_SHARED_BYTES = 1 << 38  # Address space for a worker's buffers; only pages in use take memory.

# A fresh interpreter and not a fork, which is unsafe once CUDA or any thread has started.
_START = (
    "import sys; connection, memory, *sys.path[:] = sys.argv[1:]; "
    "from gpuseg.batch.runners.processes.worker import main; main(int(connection), int(memory))"
)


def suits_processes(tasks: Sequence[Task], settings: Settings, jobs: int) -> bool:
    """Threads hand over the GIL some twenty times for each file, which caps them near a thousand
    files a second. So processes do the work wherever they can reach the inputs by name.
    """
    if jobs < 2 or len(tasks) < _FEWEST_FILES or not (sys.platform == "linux" and sys.executable):
        return False
    if settings.share == "file" and settings.device != "cpu":
        return False  # The worker that reads a stack also surveys it on the device.
    paths = (settings.roi or "", *(task.input for task in tasks))
    own_descriptors = "/dev/fd/", "/dev/std", "/proc/self/"
    return not any(path.startswith(own_descriptors) for path in paths) and not any(
        task.content for task in tasks
    )


class Child:
    """A worker process, as the run sees it. Raises OSError if the system has no room for one."""

    def __init__(self) -> None:
        self.tasks: dict[int, Task] = {}  # Given, and not done yet.
        self.suspects: list[tuple[int, Task]] | None = None  # After a crash: to try one by one.
        self.reserved = 0
        self.is_ready = self.is_sending = False
        self.view: Any = None
        memory = os.memfd_create("gpuseg")
        ours, theirs = socket.socketpair()
        try:
            os.ftruncate(memory, _SHARED_BYTES)
            self.memory: Any = mmap.mmap(memory, 0)
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    _START,
                    str(theirs.fileno()),
                    str(memory),
                    *map(str, sys.path),
                ],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), memory),
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the run, which then ends its workers in order.
            )
        except BaseException:
            ours.close()
            raise
        finally:
            os.close(memory)
            theirs.close()
        ours.setblocking(False)
        self.channel = Channel(ours)

    def drop_memory(self) -> None:
        """Only once nothing is copying to or from it."""
        if self.view:
            self.view.close()
        self.view = self.memory = None

    def wait(self, seconds: float) -> int:
        try:
            return self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


def start_children(count: int) -> list[Child]:
    """As many of `count` as the system allows."""
    children: list[Child] = []
    count = descriptor_room(2, count)  # A socket and a mapping.
    try:
        while len(children) < count:
            children.append(Child())
    except OSError:
        pass
    return children
