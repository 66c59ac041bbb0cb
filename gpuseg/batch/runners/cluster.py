"""Runs chunks of files on a Dask cluster whose machines share a file system."""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from gpuseg.batch.runners.choice import local_runner
from gpuseg.batch.settings import Finished, Settings, Task
from gpuseg.batch.sharing import ByChannel
from gpuseg.errors import DeviceError, GpusegError, UsageError
from gpuseg.reports.records import failed_file

if TYPE_CHECKING:
    from distributed import Future

_LARGEST_CHUNK = 1024  # Each chunk starts its worker processes anew.
_CHUNKS_PER_WORKER = 8  # So that a slow or lost worker holds up little.
_CONNECT_SECONDS = 10

# A runner uses all of its machine, so a worker's threads take turns.
_machine = threading.Lock()


@dataclass
class _Chunk:
    """A box, so that Dask does not search the names of files for keys of its own."""

    tasks: list[Task]
    settings: Settings
    shared: ByChannel

    def __call__(self) -> tuple[list[Finished], str, int]:
        """On a worker: these files' results, the device and the number of jobs."""
        with _machine, local_runner(self.tasks, self.settings, self.shared) as runner:
            return list(runner), runner.describe_device(), runner.jobs


class ClusterRunner:
    """Dask redoes a lost worker's chunks; each is reported once."""

    def __init__(
        self, address: str, tasks: Sequence[Task], settings: Settings, shared: ByChannel
    ) -> None:
        self._address, self._tasks, self._shared = address, tasks, shared
        self._settings = replace(settings, base=os.getcwd())
        self._devices: dict[str, None] = {}
        self.jobs = 1

    def __enter__(self) -> Self:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask: python -m pip install distributed") from None
        try:
            self._client = distributed.Client(
                self._address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except ValueError as error:
            raise UsageError(f"--scheduler {self._address} is no Dask address: {error}") from error
        except OSError as error:
            raise DeviceError(f"no Dask scheduler answers at {self._address}") from error
        except Exception as error:
            raise _mismatch(error) from error
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()  # This cancels the chunks that have not started.

    def describe_device(self) -> str:
        return "; ".join([f"the workers of {self._address}", *self._devices])

    def __iter__(self) -> Iterator[Finished]:
        if not self._client.nthreads():
            import logging

            logging.getLogger("gpuseg").warning("gpuseg: waiting for a Dask worker")
        waiting: deque[tuple[list[Task], Future]] = deque()
        given = 0
        while waiting or given < len(self._tasks):
            chunks = _CHUNKS_PER_WORKER * max(1, len(self._client.nthreads()))
            size = min(_LARGEST_CHUNK, -(-len(self._tasks) // chunks))
            while len(waiting) < chunks and given < len(self._tasks):
                chunk = list(self._tasks[given : given + size])
                future = self._client.submit(
                    _Chunk(chunk, self._settings, self._shared), pure=False
                )
                waiting.append((chunk, future))
                given += len(chunk)
            yield from self._collect(*waiting.popleft())

    def _collect(self, chunk: list[Task], future: "Future") -> list[Finished]:
        from concurrent.futures import CancelledError

        import distributed

        try:
            results, device, self.jobs = future.result()
        except distributed.KilledWorker:
            cause = "each worker that took its chunk died; run again with --skip-existing"
            options = self._settings.options
            return [Finished([failed_file(task.input, cause, options)]) for task in chunk]
        except (CancelledError, OSError) as error:
            raise DeviceError(f"the Dask scheduler at {self._address} was lost") from error
        except GpusegError:
            raise
        except Exception as error:
            raise _mismatch(error) from error
        self._devices[device] = None
        return results


def _mismatch(error: Exception) -> DeviceError:
    cause = str(error).strip().partition("\n")[0]
    return DeviceError(
        f"the cluster cannot run this ({type(error).__name__}: {cause}); "
        "install the same gpuseg and Dask on the scheduler and its workers as here"
    )
