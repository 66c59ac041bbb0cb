"""Who may read an input, so that its outputs are open to nobody else. Imports no NumPy."""

import functools
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

Gates = frozenset[int]
"""The groups that a reader must be in, unless the reader is the owner. None at all is public."""

PUBLIC: Gates = frozenset()
_NO_GROUP = -1
_READ, _SEARCH = 0o044, 0o011
_ZARR_SAMPLE = 16


class Privacy:
    """Finds who may read inputs. It remembers folders' permissions, so make one for each run."""

    def __init__(self) -> None:
        self._between = functools.cache(_gates_between)

    def gates(self, inputs: Iterable[str | None], output: str) -> Gates:
        """Return what guards these inputs, but for the folders that guard `output` too."""
        found, outside = PUBLIC, None
        for path in filter(None, inputs):
            try:
                path, status = _followed("/dev/stdin" if path == "-" else path)
                if stat.S_ISDIR(status.st_mode):  # A Zarr.
                    found |= _gate(path, status, _SEARCH) | _gates_within(path)
                elif stat.S_ISREG(status.st_mode) and status.st_nlink:  # Not a spooled pipe.
                    found |= _gate(path, status, _READ)
                else:
                    continue
                if outside is None:
                    real = os.path.realpath(output) if os.path.islink(output) else output
                    outside = os.path.dirname(real)
                found |= self._between(os.path.dirname(path), outside)
            except (OSError, ValueError):
                continue  # It cannot be read, so no output holds anything of it.
        return found


def permitted(status: os.stat_result, gates: Gates) -> int:
    """Return the permission bits that a file of this status may keep behind these gates."""
    return 0o777 if not gates else 0o770 if gates == {status.st_gid} else 0o700


def _gates_within(zarr: str) -> Gates:
    """Return a Zarr's gates, judged by its first few folders and files, which stand for all."""
    found = PUBLIC
    for folder, folders, files in islice(os.walk(zarr), _ZARR_SAMPLE):
        for names, wanted in (folders, _SEARCH), (files, _READ):
            for path in (os.path.join(folder, name) for name in names[:_ZARR_SAMPLE]):
                with suppress(OSError):
                    found |= _gate(path, os.stat(path), wanted)
    return found


def _followed(path: str) -> tuple[str, os.stat_result]:
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return os.path.realpath(path), os.stat(path)
    return path, status


def _gates_between(source: str, target: str) -> Gates:
    folders = _lineage(source) - _lineage(target)
    return PUBLIC.union(*(_gate(folder, os.stat(folder), _SEARCH) for folder in folders))


def _lineage(folder: str) -> set[str]:
    """Return the folder and all above it."""
    folders, folder = set(), os.path.realpath(folder)
    while folder not in folders:
        folders.add(folder)
        folder = os.path.dirname(folder)
    return folders


def _gate(path: str, status: os.stat_result, wanted: int) -> Gates:
    if status.st_mode & wanted == wanted:
        return PUBLIC
    admits_group = status.st_mode & wanted & stat.S_IRWXG and not _has_access_list(path)
    return frozenset([status.st_gid if admits_group else _NO_GROUP])


def _has_access_list(path: str) -> bool:
    """Tell whether a path has an ACL. If so, its group bits stand for whoever the ACL names."""
    with suppress(OSError, AttributeError):  # Only Linux has this call.
        return "system.posix_acl_access" in os.listxattr(path)
    return False
