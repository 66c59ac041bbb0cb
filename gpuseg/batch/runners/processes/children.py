"""Starts worker processes. Imports no NumPy, so that they import it while this process does."""

import mmap
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from gpuseg.batch.runners.processes.fork_server import ForkServer
from gpuseg.batch.settings import Settings, Task, is_pdf
from gpuseg.images.formats import modules_for
from gpuseg.system.limits import LIMITS
from gpuseg.system.machine import descriptor_room, memory_file

_SHARED_BYTES = 1 << 38  # Address space for a worker's buffers; only pages in use take memory.
_SINGLE_PAGES = ".png", ".jpg", ".jpeg", ".bmp", ".dcm"
_FOR_OBJECTS = [
    "gpuseg.batch.file.tabulation",
    "gpuseg.cpu.objects.labeller",
    "gpuseg.cpu.workspace",
    "gpuseg.images.geometry",
    "gpuseg.pipeline.labelling",
]


def suits_processes(tasks: Sequence[Task], settings: Settings, jobs: int) -> bool:
    """Return whether worker processes can do these tasks, whose files they open by name."""
    if jobs < 2 or not (tasks and sys.platform == "linux" and sys.executable):
        return False
    if settings.options.volume:  # Labelling one needs the GPU in the same process.
        return False
    paths = (settings.roi or "", *(task.input for task in tasks))
    own_descriptors = "/dev/fd/", "/dev/std", "/proc/self/"
    return not any(path.startswith(own_descriptors) for path in paths) and not any(
        task.content for task in tasks
    )


def are_many(tasks: Sequence[Task], settings: Settings) -> bool:
    """Return whether each worker is to take whole files.

    Threads hand over the GIL some twenty times a file, which caps them near 1000 files a second.
    """
    # A whole document would come back through memory.
    joins_pdfs = settings.is_joined and any(is_pdf(task.input) for task in tasks)
    return len(tasks) >= LIMITS.process_files and not joins_pdfs


def may_have_many_pages(task: Task, settings: Settings) -> bool:
    with suppress(OSError, ValueError):
        if not task.input.lower().endswith(_SINGLE_PAGES):
            return os.path.getsize(settings.locate(task.input)) >= LIMITS.process_bytes
    return False


class Child:
    """A worker process. Raises OSError if the system has no room for one."""

    def __init__(self, fork_server: ForkServer) -> None:
        self.fork_server = fork_server
        self.status: int | None = None
        with ExitStack() as theirs:
            theirs.callback(os.close, memory := memory_file())
            os.ftruncate(memory, _SHARED_BYTES)
            self.memory = mmap.mmap(memory, 0)
            self.socket, messages = socket.socketpair()
            self._number = fork_server.start_worker(
                [memory, theirs.enter_context(messages).fileno()]
            )
        self.socket.setblocking(False)

    def hang_up(self) -> None:
        """Close the socket, which tells the worker to remove its unfinished outputs and end."""
        self.socket.close()

    def wait(self, seconds: float) -> int:
        """Return the worker's exit status, and kill it unless it ends within `seconds`."""
        if self.status is None:
            self.status = self.fork_server.wait_for(self._number, seconds)
        return self.status


def start_server(first: str, settings: Settings, is_paged: bool) -> ForkServer | None:
    """Start a fork server with the modules that the `first` file needs, if the system allows."""
    modules = modules_for(first, settings.format or "png") + modules_for("", "tif") * is_paged
    on_cpu = settings.device == "cpu"
    modules += ["gpuseg.cpu.workspace"] * on_cpu
    modules += ["gpuseg.cpu.objects.removal"] * (on_cpu and settings.options.cleans_up)
    modules += ["gpuseg.compute.preparer"] * (on_cpu and settings.options.prepares)
    modules += ["gpuseg.batch.file.plates"] * settings.keeps_pages
    modules += ["gpuseg.pipeline.surveying"] * settings.options.rules.surveys
    modules += _FOR_OBJECTS * settings.options.finds_objects
    with suppress(OSError):
        # Only a Dask worker has a base, and each of its chunks is a run.
        return ForkServer.kept(modules) if settings.base else ForkServer(modules)
    return None


def start_children(fork_server: ForkServer, count: int) -> list[Child]:
    """Start up to `count` workers, as the system allows."""
    children: list[Child] = []
    with suppress(OSError):
        for _ in range(descriptor_room(2, count)):  # A socket and a mapping.
            children.append(Child(fork_server))
    return children
