"""Runs chunks of files on a Dask cluster whose machines share a file system."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from gpuseg.batch.file.steps import Models
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.chunk import Chunk
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import DeviceError, GpusegError, UsageError
from gpuseg.reports.records import failed_file
from gpuseg.system.interpreter import python

if TYPE_CHECKING:
    from distributed import Future

_LARGEST_CHUNK = 1024
_CHUNKS_PER_WORKER = 8  # So that a slow or lost worker holds up little.
_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 6  # For the chunks under way when a run is cut short.
_POLL_SECONDS = 0.01


class ClusterRunner:
    """A `Runner` on a Dask cluster. Dask redoes a lost worker's chunks; each is reported once."""

    def __init__(
        self, address: str, tasks: Sequence[Task], settings: Settings, models: Models
    ) -> None:
        self._address, self._tasks, self._models = address, tasks, models
        self._settings = replace(settings, base=os.getcwd())
        self._devices: dict[str, None] = {}
        self._waiting: deque[tuple[Chunk, Future]] = deque()
        self._is_interrupted = False
        self.jobs = 1

    def __enter__(self) -> Self:
        try:
            import distributed
        except ImportError:
            remedy = f"{python()} -m pip install distributed"
            raise UsageError(f"--scheduler needs Dask: {remedy}") from None
        for name in "distributed", "distributed.client":  # Their faults get one line here.
            logging.getLogger(name).setLevel(logging.CRITICAL)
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
        self._stopping = distributed.Event(client=self._client)
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()  # This cancels the chunks that have not started.

    def describe_device(self) -> str:
        return "; ".join([f"the workers of {self._address}", *self._devices])

    def __iter__(self) -> Iterator[FileResult]:
        try:
            yield from self._deal()
        except GpusegError:
            raise
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                raise DeviceError(f"the Dask scheduler at {self._address} was lost") from error
            raise _mismatch(error) from error

    def interrupt(self) -> None:
        self._is_interrupted = True

    def stop(self) -> list[FileResult]:
        if self._waiting and self._client.status == "running":
            with suppress(Exception):
                self._stopping.set()
                if not (self._devices or self._client.nthreads()):
                    return []  # No worker ever came.
        deadline, results = time.monotonic() + _PATIENCE_SECONDS, []
        for chunk, future in self._waiting:
            while (found := _salvage(chunk, future)) is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            results += found or []
            chunk.discard_copy()
        self._waiting.clear()
        return results

    def _deal(self) -> Iterator[FileResult]:
        if not self._client.nthreads():
            logging.getLogger("gpuseg").warning("gpuseg: waiting for a Dask worker")
        waiting, given = self._waiting, 0
        while waiting or given < len(self._tasks):
            chunks = _CHUNKS_PER_WORKER * max(1, len(self._client.nthreads()))
            size = min(_LARGEST_CHUNK, -(-len(self._tasks) // chunks))
            while len(waiting) < chunks and given < len(self._tasks):
                tasks = list(self._tasks[given : given + size])
                chunk = Chunk(tasks, self._settings, self._models, self._stopping)
                chunk.discard_copy()  # A killed run's.
                waiting.append((chunk, self._client.submit(chunk, pure=False)))
                given += len(tasks)
            if (results := self._collect(*waiting[0])) is None:
                return
            chunk, future = waiting.popleft()
            future.release()  # Or Dask redoes the chunk when the worker that holds it is lost.
            chunk.discard_copy()
            yield from results

    def _collect(self, chunk: Chunk, future: "Future") -> list[FileResult] | None:
        """Wait for a chunk's results. Return None if the run is interrupted first."""
        import distributed

        # A time limit on `result` would cut off a long download, and start it again.
        while not (future.done() or self._is_interrupted):
            time.sleep(_POLL_SECONDS)
        if self._is_interrupted:
            return None
        try:
            results, device, self.jobs = future.result()
        except distributed.KilledWorker:
            cause = "each worker that took its chunk died; run again with --skip-existing"
            options = self._settings.options
            return [FileResult([failed_file(task.input, cause, options)]) for task in chunk.tasks]
        self._devices[device] = None
        return results


def _salvage(chunk: Chunk, future: "Future") -> list[FileResult] | None:
    """Return the results that a chunk finished, or None while it may still be running."""
    if future.status == "finished":
        with suppress(Exception):
            return future.result(_PATIENCE_SECONDS)[0]
    if future.status == "pending":
        return None
    return chunk.recover() or ([] if future.status == "error" else None)


def _mismatch(error: Exception) -> DeviceError:
    cause = str(error).strip().partition("\n")[0]
    return DeviceError(
        f"the cluster cannot run this ({type(error).__name__}: {cause}); "
        "install the same gpuseg and Dask on the scheduler and its workers as here"
    )
