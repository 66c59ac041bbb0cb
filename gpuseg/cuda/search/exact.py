"""Launches kernels/search/exact.cu."""

from typing import Any

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import Device
from gpuseg.cuda.layouts import Layout
from gpuseg.cuda.slots import FOUND, SCAN_PARTS, TABLES, Slots
from gpuseg.method.options import CRITERIA, MAX_CLASSES, Options

_PROGRAMME = Layout(
    "Programme", states=f"{32 * 256 * 256}s", above=f"{(MAX_CLASSES - 1) * 256 * 256}d",
    states_with_s="256i", count="i", _="28x",
)  # fmt: skip
UNIT = Unit("search/exact", checks=_PROGRAMME.checks)

_SLOTS_AT_ONCE = 8  # Bounds the memory; one slot nearly fills the card anyway.
_BLOCKS_PER_MULTIPROCESSOR = 6
_PER_LEVEL, _LAYER_THREADS, _TRACE_THREADS = (256, 1, 1), (128, 1, 1), (1024, 1, 1)


def exact(device: Device, stream: Any, slots: Slots, used: int, options: Options) -> int:
    """Returns how many candidates it leaves in `slots.exact` for each slot."""
    criterion, pairs = CRITERIA.index(options.criterion), options.classes - 1
    if pairs == 1:
        device.kernel(UNIT, "scan", "PPi").prepared_async_call(
            (SCAN_PARTS, used), _PER_LEVEL, stream, slots.tables, slots.exact, criterion
        )
        return SCAN_PARTS

    programmes = slots.scratch("programmes", min(slots.capacity, _SLOTS_AT_ONCE) * _PROGRAMME.size)
    blocks = device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    for first in range(0, used, _SLOTS_AT_ONCE):
        count = min(_SLOTS_AT_ONCE, used - first)
        tables, found = slots.tables + first * TABLES.size, slots.exact + first * FOUND.size
        device.kernel(UNIT, "count_states", "PP").prepared_async_call(
            (256, count), _PER_LEVEL, stream, tables, programmes
        )
        device.kernel(UNIT, "list_states", "PPii").prepared_async_call(
            (256, count), _PER_LEVEL, stream, tables, programmes, pairs, criterion
        )
        for layer in range(1, pairs):
            device.kernel(UNIT, "add_class", "Pii").prepared_async_call(
                (blocks, count), _LAYER_THREADS, stream, programmes, layer, criterion
            )
        device.kernel(UNIT, "read_chain", "PPPii").prepared_async_call(
            (1, count), _TRACE_THREADS, stream, tables, programmes, found, pairs, criterion
        )
    return 1
