"""How much of the machine a run takes: workers, and bytes in flight."""

import math
import os
from collections.abc import Iterator

from gpuseg.batch.settings import Settings
from gpuseg.control_groups import folders, read_text
from gpuseg.images.limits import available_memory

RESULTS_AHEAD = 4096  # Finished files that may wait for a slow one's turn.
PATIENCE_SECONDS = 2.0  # For steps under way when a run is cut short.
FILE_DESCRIPTORS = 3  # Of an open file: input, mask and overlay.
_OTHER_DESCRIPTORS = 128  # For imports, the report and the GPU's driver.
_BYTES_PER_JOB = 128 << 20


def job_count(settings: Settings) -> int:
    return settings.jobs or usable_cores()


def byte_budget(jobs: int) -> int:
    return min(jobs * _BYTES_PER_JOB, available_memory() // 3)


def descriptor_room(each: int, most: int) -> int:
    """How many things of `each` descriptors may be open, up to `most`."""
    limit = os.sysconf("SC_OPEN_MAX")
    if limit < 0:
        return most
    return max(1, min(most, (limit - min(_OTHER_DESCRIPTORS, limit // 2)) // each))


def usable_cores(root: str = "/") -> int:
    """The CPU affinity, or the container's CPU quota if that is less."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([allowed or 1, *map(math.ceil, _quotas(root))]))


def _quotas(root: str) -> Iterator[float]:
    """The cores granted to this process's control group and to each one above it."""
    for folder, _ in folders("cpu", root):
        limit = read_text(folder, "cpu.max").split() or [
            *read_text(folder, "cpu.cfs_quota_us").split(),
            *read_text(folder, "cpu.cfs_period_us").split(),
        ]
        if len(limit) == 2 and limit[0].isdigit():
            yield int(limit[0]) / int(limit[1])
