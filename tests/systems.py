"""For tests that differ between operating systems."""

import os
import sys
from contextlib import suppress

import pytest

IS_WINDOWS = sys.platform == "win32"

windows_only = pytest.mark.skipif(not IS_WINDOWS, reason="it is about Windows")
needs_workers = pytest.mark.skipif(sys.platform != "linux", reason="worker processes need Linux")
needs_dask = pytest.mark.skipif(IS_WINDOWS, reason="Dask never ends timing Wine's clock")


def needs_posix(feature):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"it needs POSIX's {feature}")


def slashed(text):
    """With the separators of its paths as POSIX writes them."""
    return text.replace(os.sep, "/")


def open_descriptors():
    count = 0
    for fd in range(1024):
        with suppress(OSError):
            os.fstat(fd)
            count += 1
    return count
