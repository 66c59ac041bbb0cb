"""Starts worker processes. Imports no NumPy, so that they import it while this process does."""

import mmap
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from gpuseg.batch.settings import Settings, Task
from gpuseg.system.machine import descriptor_room

_FEWEST_FILES = 16  # Below this, starting processes costs more than it gains.
_SHARED_BYTES = 1 << 38  # Address space for a worker's buffers; only pages in use take memory.

# A fresh interpreter and not a fork, which is unsafe once CUDA or any thread has started.
_START = (
    "import sys; descriptors, *sys.path[:] = sys.argv[1:]; "
    "from gpuseg.batch.runners.processes.worker import main; main(*map(int, descriptors.split()))"
)


def suits_processes(tasks: Sequence[Task], settings: Settings, jobs: int) -> bool:
    """Threads hand over the GIL some twenty times for each file, which caps them near a thousand
    files a second. So processes do the work wherever they can reach the inputs by name.
    """
    if jobs < 2 or len(tasks) < _FEWEST_FILES or not (sys.platform == "linux" and sys.executable):
        return False
    paths = (settings.roi or "", *(task.input for task in tasks))
    own_descriptors = "/dev/fd/", "/dev/std", "/proc/self/"
    return not any(path.startswith(own_descriptors) for path in paths) and not any(
        task.content for task in tasks
    )


class Child:
    """A worker process. Raises OSError if the system has no room for one."""

    def __init__(self) -> None:
        with ExitStack() as theirs:
            theirs.callback(os.close, memory := os.memfd_create("gpuseg"))
            os.ftruncate(memory, _SHARED_BYTES)
            self.memory = mmap.mmap(memory, 0)
            self.socket, messages = socket.socketpair()
            self.survey_socket, surveys = socket.socketpair()
            passed = [memory, *(theirs.enter_context(s).fileno() for s in (messages, surveys))]
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, " ".join(map(str, passed)), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=passed,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the run, which then ends its workers in order.
            )
        self.socket.setblocking(False)

    def hang_up(self) -> None:
        """The worker then removes what it has not finished, and ends."""
        with suppress(OSError):
            self.survey_socket.shutdown(socket.SHUT_RDWR)  # A thread may be waiting on it.
        self.survey_socket.close()
        self.socket.close()

    def wait(self, seconds: float) -> int:
        try:
            return self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


def start_children(count: int) -> list[Child]:
    """As many of `count` as the system allows."""
    children: list[Child] = []
    with suppress(OSError):
        for _ in range(descriptor_room(3, count)):  # Two sockets and a mapping.
            children.append(Child())
    return children
