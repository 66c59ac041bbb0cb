"""Launches kernels/search/exact.cu."""

import functools
from collections.abc import Iterator

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import Launch
from gpuseg.compute.slots import FOUND, SCAN_PARTS, TABLES, Slots
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.options import CRITERIA, MAX_CLASSES, Options

_PROGRAMME = Layout(
    "Programme", states=f"{32 * 256 * 256}s", above=f"{(MAX_CLASSES - 1) * 256 * 256}d",
    states_with_s="256i", count="i", _="28x",
)  # fmt: skip
UNIT = Unit("search/exact", checks=_PROGRAMME.checks)

_SLOTS_AT_ONCE = 8  # Bounds the memory; one slot nearly fills the card anyway.
_BLOCKS_PER_MULTIPROCESSOR = 6
_PER_LEVEL, _LAYER, _TRACE = 256, 128, 1024  # Threads in a block.


def candidates(options: Options) -> int:
    """How many the launches leave in `slots.exact` for each slot."""
    return SCAN_PARTS if options.classes == 2 else 1


def launches(launcher: CudaQueue, slots: Slots, used: int, options: Options) -> Iterator[Launch]:
    bound = functools.partial(launcher.bound, UNIT)
    criterion, pairs = CRITERIA.index(options.criterion), options.classes - 1
    if pairs == 1:
        grid = SCAN_PARTS, used
        yield bound("scan", grid, _PER_LEVEL, "PPi", slots.tables, slots.exact, criterion)
        return

    programmes = slots.scratch("programmes", min(slots.capacity, _SLOTS_AT_ONCE) * _PROGRAMME.size)
    blocks = launcher.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    for first in range(0, used, _SLOTS_AT_ONCE):
        count = min(_SLOTS_AT_ONCE, used - first)
        tables, found = slots.tables + first * TABLES.size, slots.exact + first * FOUND.size
        rows, memory = (256, count), (tables, programmes)
        yield bound("count_states", rows, _PER_LEVEL, "PP", *memory)
        yield bound("list_states", rows, _PER_LEVEL, "PPii", *memory, pairs, criterion)
        for layer in range(1, pairs):
            yield bound("add_class", (blocks, count), _LAYER, "Pii", programmes, layer, criterion)
        yield bound("read_chain", (1, count), _TRACE, "PPPii", *memory, found, pairs, criterion)
