"""What this process may take: cores, memory and descriptors, within a container's limits."""

import functools
import math
import os
import sys
from collections.abc import Iterator

from gpuseg.system import portable

_OTHER_DESCRIPTORS = 128  # For imports, the report and the GPU's driver.

_WORKER_BYTES = 48 << 20  # A Python process with NumPy and the codecs, before any image.
_WORKER_ADDRESSES = 160 << 20  # A thread's stack and heap, and as much again for its images.
_OWN_ADDRESSES = 256 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_MFD_CLOEXEC = 1

# By version: the limit, the usage, and the part of the usage that the kernel can reclaim.
_CGROUP_FILES = {
    1: (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
    2: ("memory.max", "memory.current", ("active_file", "inactive_file")),
}


def descriptor_room(each: int, most: int) -> int:
    """Return how many things that take `each` descriptors may be open at once, up to `most`."""
    limit = portable.descriptor_limit()
    if limit < 0:
        return most
    return max(1, min(most, (limit - min(_OTHER_DESCRIPTORS, limit // 2)) // each))


def keep_freed_memory() -> None:
    """Make glibc keep freed scratch planes, or each image would pay their page faults anew."""
    import ctypes

    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_MMAP_THRESHOLD, 32 << 20)  # The most that it allows.
        set_option(_M_TRIM_THRESHOLD, 128 << 20)
        set_option(_M_ARENA_MAX, 3)  # Or each thread would keep as much.


def memory_file() -> int:
    """Return the descriptor of a new file that lies in memory, on Linux."""
    import ctypes

    # Conda's builds of Python lack `os.memfd_create`.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"gpuseg", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def worker_room() -> int:
    """Return how many workers fit in memory, and within `ulimit -v` and `-d` too."""
    rooms = [(limit - _OWN_ADDRESSES) // _WORKER_ADDRESSES for limit in portable.address_limits()]
    return max(1, min([available_memory() // _WORKER_BYTES, *rooms]))


def usable_cores(root: str = "/") -> int:
    """Count the cores in the CPU affinity, or in the container's CPU quota if that is less."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([allowed or 1, *map(math.ceil, _quotas(root))]))


def _quotas(root: str) -> Iterator[float]:
    """Yield the cores granted to this process's control group and to each one above it."""
    for folder, _ in _folders("cpu", root):
        limit = _read_text(folder, "cpu.max").split() or [
            *_read_text(folder, "cpu.cfs_quota_us").split(),
            *_read_text(folder, "cpu.cfs_period_us").split(),
        ]
        if len(limit) == 2 and limit[0].isdigit():
            yield int(limit[0]) / int(limit[1])


@functools.cache
def available_memory() -> int:
    """Return the bytes that this process could take when first asked, within container limits."""
    return probe_memory("/")


def probe_memory(root: str) -> int:
    kilobytes = _counters(root, "proc/meminfo").get("MemAvailable:")
    machine = portable.machine_memory() if kilobytes is None else kilobytes * 1024
    return max(0, min([machine, *_cgroup_headrooms(root)]))


def _cgroup_headrooms(root: str) -> Iterator[int]:
    """Yield the bytes left under the limit of this process's control group and each above it."""
    for folder, version in _folders("memory", root):
        limit_file, usage_file, caches = _CGROUP_FILES[version]
        limit = _read_text(folder, limit_file)
        if limit.isdigit():
            usage = int(_read_text(folder, usage_file) or 0)
            counters = _counters(folder, "memory.stat")
            yield int(limit) - usage + sum(counters.get(name, 0) for name in caches)


def _counters(folder: str, name: str) -> dict[str, int]:
    rows = (line.split() for line in _read_text(folder, name).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _folders(controller: str, root: str) -> Iterator[tuple[str, int]]:
    """Yield the folder of this process's control group and each above it, with its version."""
    for line in _read_text(root, "proc/self/cgroup").splitlines():
        if line.count(":") < 2:
            continue
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount, version = (controller, 1) if controllers else ("", 2)
        names = [name for name in group.split("/") if name]
        for depth in range(len(names) + 1):
            yield os.path.join(root, "sys/fs/cgroup", mount, *names[:depth]), version


def _read_text(folder: str, name: str) -> str:
    """Return a file's text, or "" if the system has no such file."""
    try:
        with open(os.path.join(folder, name), errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
