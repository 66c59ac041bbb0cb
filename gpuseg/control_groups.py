"""Linux's control groups, which set a container's limits. Imports no NumPy."""

import os
from collections.abc import Iterator


def folders(controller: str, root: str) -> Iterator[tuple[str, int]]:
    """The folder of this process's group and of each one above it, with its cgroup version."""
    for line in read_text(root, "proc/self/cgroup").splitlines():
        if line.count(":") < 2:
            continue
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount, version = (controller, 1) if controllers else ("", 2)
        names = [name for name in group.split("/") if name]
        for depth in range(len(names) + 1):
            yield os.path.join(root, "sys/fs/cgroup", mount, *names[:depth]), version


def read_text(folder: str, name: str) -> str:
    """Empty if the system has no such file."""
    try:
        with open(os.path.join(folder, name), errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
