"""Launches kernels/search/solution.cu, and reads its answers."""

import functools
import struct
from typing import Any

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import Device
from gpuseg.cuda.slots import SOLUTION_BYTES, Slots
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import constant_cut, given_thresholds
from gpuseg.method.results import Cut, Solution
from gpuseg.method.values import Pair

UNIT = Unit("search/solution")
MEASURED_RANGE = (0.0, 0.0)  # An empty range tells the kernels to use each slot's own.

_GIVEN, _EXACT, _OPTIMISER = range(3)
_LAYOUT = f"6Pdd{16 * (MAX_CLASSES - 1)}s4i"
_HEAD, _CUT = "2d4q2iqd", "3q2i"


def conclude(
    device: Device,
    stream: Any,
    slots: Slots,
    used: int,
    options: Options,
    value_range: Pair | None,
    exact_parts: int,
) -> None:
    source, given = _EXACT if options.search == "exact" else _OPTIMISER, b""
    if pairs := given_thresholds(options, value_range):
        source, given = _GIVEN, b"".join([struct.pack("dd", *pair) for pair in pairs])
    device.kernel(UNIT, "conclude", _LAYOUT).prepared_async_call(
        (1, used),
        (256, 1, 1),
        stream,
        slots.tallies,
        slots.tables,
        slots.exact,
        slots.optimised,
        slots.solutions,
        slots.host_solutions_address,
        *(value_range or MEASURED_RANGE),
        given,
        source,
        options.classes,
        exact_parts,
        constant_cut(options, value_range),
    )


def unpack(answers: Any, classes: int) -> list[Solution]:
    layout, cuts = _layout(classes)
    return [
        Solution._make((*row[:10], tuple([Cut._make(row[cut]) for cut in cuts])))
        for row in layout.iter_unpack(answers)
    ]


@functools.cache
def _layout(classes: int) -> tuple[struct.Struct, list[slice]]:
    """A solution's fields, and where among them each cut lies."""
    fields = _HEAD + _CUT * (classes - 1)
    layout = struct.Struct(f"{fields}{SOLUTION_BYTES - struct.calcsize(fields)}x")
    return layout, [slice(10 + 5 * index, 15 + 5 * index) for index in range(classes - 1)]
