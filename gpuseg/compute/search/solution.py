"""Launches kernels/search/solution.cu, and reads its answers."""

import functools
import struct
from collections.abc import Iterator
from typing import Any

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import Launch, Queue
from gpuseg.compute.search.tables import WEIGHTS, scored
from gpuseg.compute.slots import (
    CUT,
    CUTS,
    FOUND,
    MEASURED_RANGE,
    RANGE,
    SOLUTION,
    Slots,
    packed_cuts,
)
from gpuseg.method.criteria import CRITERIA, number_of
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import constant_cut, given_thresholds
from gpuseg.method.repairs.signs import LEAST_SPIKE
from gpuseg.method.results import Cut, Solution
from gpuseg.method.values import Pair

_GIVEN, _EXACT, _OPTIMISER = range(3)
_REQUEST = Layout(
    "Request", known=RANGE.codes, given=f"{16 * (MAX_CLASSES - 1)}s", cuts=CUTS.times(1),
    source="i", classes="i", exact_parts="i", constant_cut="i", prepares="i", criterion="i",
)  # fmt: skip
_BEFORE_CUTS = Solution._fields.index("cuts")
_LAYOUT = f"6P{_REQUEST.codes}"
UNIT = Unit(
    "search/solution",
    checks="".join(each.checks for each in (_REQUEST, FOUND, CUT, SOLUTION))
    + constants(GIVEN=_GIVEN, EXACT=_EXACT, OPTIMISER=_OPTIMISER, CRITERIA=len(CRITERIA))
    + constants(LEAST_SPIKE=LEAST_SPIKE)
    + constants(**{name.upper().replace("-", "_"): index for index, name in enumerate(CRITERIA)}),
)


def launches(
    queue: Queue,
    slots: Slots,
    used: int,
    options: Options,
    value_range: Pair | None,
    exact_parts: int,
) -> Iterator[Launch]:
    source, given = _EXACT if options.search == "exact" else _OPTIMISER, b""
    if pairs := given_thresholds(options, value_range):
        source, given = _GIVEN, b"".join([struct.pack("dd", *pair) for pair in pairs])
    inputs = slots.histograms, slots.tables, slots.exact, slots.optimised
    outputs = slots.solutions, slots.host_solutions_address
    flat_cut = constant_cut(options, value_range)
    cuts = packed_cuts(options, value_range)
    request = given, cuts, source, options.classes, exact_parts, flat_cut, options.prepares
    criterion = number_of(options.criterion)
    values = *inputs, *outputs, *(value_range or MEASURED_RANGE), *request, criterion
    yield queue.bound(UNIT, "conclude", (1, used), 256, _LAYOUT, *values)
    if options.is_entropic:
        rescored = scored(slots, options), *outputs, options.classes, criterion
        yield queue.bound(WEIGHTS, "rescore", (1, used), 32, "PPPii", *rescored)


def unpack(answers: Any, classes: int) -> list[Solution]:
    layout, cuts = _layout(classes)
    return [
        Solution._make((*row[:_BEFORE_CUTS], tuple([Cut._make(row[cut]) for cut in cuts])))
        for row in layout.iter_unpack(answers)
    ]


@functools.cache
def _layout(classes: int) -> tuple[struct.Struct, list[slice]]:
    """Return the struct that unpacks a solution, and the slice of its fields for each cut."""
    fields = SOLUTION.codes.removesuffix(SOLUTION.fields["cuts"]) + CUT.codes * (classes - 1)
    layout = struct.Struct(f"{fields}{SOLUTION.size - struct.calcsize(fields)}x")
    each = len(CUT.fields)
    starts = range(_BEFORE_CUTS, _BEFORE_CUTS + each * (classes - 1), each)
    return layout, [slice(start, start + each) for start in starts]
