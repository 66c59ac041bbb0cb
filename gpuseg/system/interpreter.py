"""The running Python, as a remedy must name it. Plain `python` may be another one, or none."""

import sys


def python() -> str:
    """Return what the user must type to start this very interpreter."""
    import shutil

    if shutil.which("python") == sys.executable:
        return "python"
    return f'"{sys.executable}"' if " " in sys.executable else sys.executable
