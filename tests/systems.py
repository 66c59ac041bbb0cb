"""For tests that only some operating systems can run."""

import sys

import pytest

IS_WINDOWS = sys.platform == "win32"

windows_only = pytest.mark.skipif(not IS_WINDOWS, reason="it is about Windows")


def needs_posix(feature):
    return pytest.mark.skipif(IS_WINDOWS, reason=f"Windows has no {feature}")
