"""The process that imports what a worker needs, once, and then forks each worker.

Sixteen interpreters that all import NumPy at once take a quarter of a second longer than one.
multiprocessing's fork server would do, but whoever starts it must wait for its imports.
"""

import contextlib
import gc
import importlib
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import ClassVar, NoReturn

from gpuseg.system import interrupts

# With descriptors, it asks for a new worker. Without, for the exit status of worker number N,
# which is killed unless it ends within the seconds given.
_REQUEST, _STATUS = struct.Struct("id"), struct.Struct("i")
_ANSWER_SECONDS = 30
_PR_SET_PDEATHSIG = 1
_START = (
    "import sys; line, modules, *sys.path[:] = sys.argv[1:]; "
    "from gpuseg.batch.runners.processes.fork_server import serve; "
    "serve(int(line), modules.split())"
)


class ForkServer:
    """A handle on the fork server, which preloads `modules`. Raises OSError if it cannot start."""

    _kept: ClassVar["ForkServer | None"] = None

    @classmethod
    def kept(cls, modules: Sequence[str]) -> "ForkServer":
        """Return a server that outlasts its run, so that the next finds the imports done."""
        if not (cls._kept and cls._kept._process and cls._kept._process.poll() is None):
            cls._kept = cls(modules)
        return cls._kept.hold()

    def __init__(self, modules: Sequence[str]) -> None:
        self.status: int | None = None  # Once it has ended, and all its workers with it.
        self._born, self._holders = 0, 1
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._line.settimeout(_ANSWER_SECONDS)
        self._process = None
        with theirs:
            if not _may_fork():
                arguments = str(theirs.fileno()), " ".join(modules), *map(str, sys.path)
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _START, *arguments],
                    pass_fds=[theirs.fileno()],
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                    process_group=0,
                )
            self._pid = self._process.pid if self._process else os.fork()
            if not self._pid:
                self._line.close()
                serve(theirs.fileno(), modules)

    def start_worker(self, descriptors: Sequence[int]) -> int:
        """Ask for a worker and return its number at once. If none starts, `descriptors` close."""
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._line, [_REQUEST.pack(0, 0)], descriptors)
        self._born += 1
        return self._born - 1

    def wait_for(self, number: int, seconds: float) -> int:
        """Return a worker's exit status, negative for a signal. Kill it after `seconds`."""
        with contextlib.suppress(OSError):
            self._line.send(_REQUEST.pack(number, seconds))
            if answer := self._line.recv(_STATUS.size):
                return _STATUS.unpack(answer)[0]
        return self.close()

    def hold(self) -> "ForkServer":
        """Keep it until one more `release`, and return it."""
        self._holders += 1
        return self

    def release(self) -> None:
        self._holders -= 1
        if not self._holders:
            self.close()

    def close(self) -> int:
        if self.status is None:
            self._line.close()
            self.status = _reap(self._pid, min(self._born, 1))  # An unused one may be importing.
            if self._process:
                self._process.returncode = self.status
        return self.status


def _may_fork() -> bool:
    """Return whether no other thread or CUDA runs, so that a fork can spare Python's start."""
    with contextlib.suppress(OSError):
        return len(os.listdir("/proc/self/task")) == 1
    return False


def serve(descriptor: int, modules: Sequence[str]) -> NoReturn:
    """Import `modules` and fork workers on request. Never return into the stack of the parent."""
    try:
        for number in interrupts.SIGNALS:  # Slurm and systemd signal every process of a job.
            signal.signal(number, signal.SIG_IGN)
        os.setpgid(0, 0)  # Ctrl-C is for the run, which then ends its workers in order.
        _die_with_parent()
        with open(os.devnull, "r+b") as nothing:
            for standard in 0, 1:
                os.dup2(nothing.fileno(), standard)
        gc.disable()
        from gpuseg.batch.runners.processes import worker

        for module in modules:
            importlib.import_module(module)
        gc.freeze()  # A collection in a worker would copy every page that holds an object.
        gc.enable()
        line, workers = socket.socket(fileno=descriptor), list[int]()
        while (request := socket.recv_fds(line, _REQUEST.size, 2))[0]:
            if not (descriptors := request[1]):
                number, seconds = _REQUEST.unpack(request[0])
                line.send(_STATUS.pack(_reap(workers[number], seconds)))
                continue
            workers.append(os.fork())
            if not workers[-1]:
                line.close()
                _die_with_parent()
                worker.main(*descriptors)
            for each in descriptors:
                os.close(each)
        os._exit(0)
    finally:
        os._exit(1)


def _die_with_parent() -> None:
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _reap(pid: int, seconds: float) -> int:
    deadline = time.monotonic() + seconds
    with contextlib.suppress(ChildProcessError):  # Where SIGCHLD is ignored, none is kept.
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            if time.monotonic() >= deadline:
                os.kill(pid, signal.SIGKILL)
            time.sleep(0.0005)
        return os.waitstatus_to_exitcode(ended[1])
    return 0
