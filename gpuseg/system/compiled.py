"""The compiled loops of loops/, which stand in for NumPy's where the install could build them."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

from gpuseg.system.machine import usable_cores

INSTRUCTIONS = ("baseline", "AVX2", "AVX-512")  # As in loops/spreading.h.
MISSING = "the compiled loops are not built, so NumPy does their work several times slower"
Loop = TypeVar("Loop", bound=Callable[..., Any])

threads = usable_cores()
loops: Any
try:
    loops = importlib.import_module("gpuseg.system._loops")
except ImportError:
    loops = None
else:
    loops.use_threads(threads)
    instructions = INSTRUCTIONS[loops.use_instructions(len(INSTRUCTIONS) - 1)]


def compiled(reference: Loop) -> Loop:
    """Calls the compiled loop of the same name instead, if there is one for these arrays.

    Arguments are arrays, None and numbers, given by position, and results are written into arrays.
    """
    name = reference.__name__

    @functools.wraps(reference)
    def call(*arguments: Any) -> Any:
        try:
            return getattr(loops, name)(*arguments)
        except (TypeError, AttributeError):
            return reference(*arguments)

    return cast(Loop, call)


def use_threads(count: int) -> None:
    """The most threads that all of this process's loops take together."""
    global threads
    threads = count
    if loops:
        loops.use_threads(count)
