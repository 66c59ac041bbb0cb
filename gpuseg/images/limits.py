"""Refusing an image from its header, before memory is spent on it. Imports no NumPy."""

import functools
import os
from collections.abc import Iterator

from gpuseg.control_groups import folders, read_text
from gpuseg.errors import InputError

DEFAULT_MAX_PIXELS = 2**33

# Anything smaller is not worth a look at /proc.
_ALWAYS_FITS = 64 << 20

# By version: the limit, the usage, and the part of the usage that the kernel can reclaim.
_CGROUP_FILES = {
    1: (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
    2: ("memory.max", "memory.current", ("active_file", "inactive_file")),
}


def check_size(width: int, height: int, nbytes: int, max_pixels: int) -> None:
    if width < 1 or height < 1:
        raise InputError(f"the image has no pixels: its header says {width} x {height}")
    if width * height > max_pixels:
        raise InputError(
            f"{width} x {height} pixels is more than the limit of {max_pixels}; "
            "raise --max-pixels if the file is sound"
        )
    check_memory(nbytes)


def check_memory(nbytes: int) -> None:
    if nbytes > _ALWAYS_FITS and nbytes > available_memory():
        raise InputError(
            f"a page needs {nbytes / 1e9:.2f} GB but only {available_memory() / 1e9:.2f} GB of "
            "memory is available, whatever --max-pixels allows; crop it or use a larger machine"
        )


@functools.cache
def available_memory() -> int:
    """Bytes that this process could take when first asked, within its container's limits."""
    return probe_memory("/")


def probe_memory(root: str) -> int:
    kilobytes = _counters(root, "proc/meminfo").get("MemAvailable:")
    if kilobytes is None:
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    else:
        machine = kilobytes * 1024
    return max(0, min([machine, *_cgroup_headrooms(root)]))


def _cgroup_headrooms(root: str) -> Iterator[int]:
    """What is left under the limit of this process's control group, and of each one above it."""
    for folder, version in folders("memory", root):
        limit_file, usage_file, caches = _CGROUP_FILES[version]
        limit = read_text(folder, limit_file)
        if limit.isdigit():
            usage = int(read_text(folder, usage_file) or 0)
            counters = _counters(folder, "memory.stat")
            yield int(limit) - usage + sum(counters.get(name, 0) for name in caches)


def _counters(folder: str, name: str) -> dict[str, int]:
    rows = (line.split() for line in read_text(folder, name).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}
