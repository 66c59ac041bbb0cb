"""How much of the machine a run takes: workers, and bytes in flight."""

import threading
from collections.abc import Callable

from gpuseg.batch.settings import Settings
from gpuseg.errors import GpusegError
from gpuseg.system.machine import available_memory, usable_cores, worker_room

STREAMS = 3  # Batches on the GPU at a time: one coming, one in work and one going.
RESULTS_AHEAD = 4096  # Finished files that may wait for a slow one's turn.
PATIENCE_SECONDS = 2.0  # For steps under way when a run is cut short.
FILE_DESCRIPTORS = 3  # Of an open file: input, mask and overlay.
_BYTES_PER_JOB = 128 << 20


def job_count(settings: Settings) -> int:
    return min(settings.jobs or usable_cores(), worker_room())


def byte_budget(jobs: int) -> int:
    return min(jobs * _BYTES_PER_JOB, available_memory() // 3)


def start_thread(work: Callable[[], object], name: str) -> threading.Thread:
    thread = threading.Thread(target=work, name=name, daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise GpusegError("the system allows no more threads; lower --jobs") from error
    return thread
