"""Pipes and devices, which can be read only once."""

import os
from typing import IO, Any, BinaryIO


def is_special(path: str) -> bool:
    """Tell whether `path` is `-`, a pipe or a device, which is used where it stands."""
    if path == "-" or path.startswith(("/dev/std", "/dev/fd/")):
        return True
    return not os.path.isfile(path) and os.path.exists(path) and not os.path.isdir(path)


def is_null_device(path: str) -> bool:
    return same_path(path, os.devnull)


def same_path(one: str, other: str) -> bool:
    """Tell whether both paths are spellings of one name, which need not exist yet."""
    return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))


def spool(pipe: IO[bytes] | None = None, *, in_memory: int = 0) -> BinaryIO:
    """Copy the rest of `pipe` to a nameless temporary file, and return that, placed at its end.

    The first `in_memory` bytes touch no disk, unless its descriptor is asked for.
    """
    import shutil
    import tempfile

    file: Any = tempfile.SpooledTemporaryFile(in_memory or 1)  # noqa: SIM115
    if pipe is not None:
        shutil.copyfileobj(pipe, file)
        file.flush()
    return file


def last_written(path: str) -> int:
    """Return when a file was changed, in nanoseconds, or the latest of all that a folder holds."""
    latest = os.stat(path).st_mtime_ns
    for folder, folders, files in os.walk(path) if os.path.isdir(path) else ():
        times = (os.lstat(os.path.join(folder, name)).st_mtime_ns for name in folders + files)
        latest = max(latest, *times, 0)
    return latest
