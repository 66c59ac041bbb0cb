"""How much of the machine a run takes: workers, and bytes in flight."""

from gpuseg.batch.settings import Settings
from gpuseg.system.machine import available_memory, usable_cores

RESULTS_AHEAD = 4096  # Finished files that may wait for a slow one's turn.
PATIENCE_SECONDS = 2.0  # For steps under way when a run is cut short.
FILE_DESCRIPTORS = 3  # Of an open file: input, mask and overlay.
_BYTES_PER_JOB = 128 << 20


def job_count(settings: Settings) -> int:
    return settings.jobs or usable_cores()


def byte_budget(jobs: int) -> int:
    return min(jobs * _BYTES_PER_JOB, available_memory() // 3)
