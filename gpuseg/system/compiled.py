"""The module that holds all that is compiled for the host: the stages, and the loops of loops/."""

import importlib
from typing import Any

from gpuseg.errors import GpusegError
from gpuseg.system.interpreter import python
from gpuseg.system.machine import usable_cores

INSTRUCTIONS = ("baseline", "AVX2", "AVX-512")  # As in loops/spreading.h.

try:
    loops: Any = importlib.import_module("gpuseg.system._loops")
except ModuleNotFoundError:
    raise GpusegError(
        f"this copy of gpuseg is not built: in its folder, run {python()} -m pip install -e ."
    ) from None

threads = usable_cores()
loops.use_threads(threads)
instructions = INSTRUCTIONS[loops.use_instructions(len(INSTRUCTIONS) - 1)]


def use_threads(count: int) -> None:
    """Set the most threads that all of this process's loops take together."""
    global threads
    threads = count
    loops.use_threads(count)
