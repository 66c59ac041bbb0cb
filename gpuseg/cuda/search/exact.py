"""Launches kernels/search/exact.cu."""

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.launcher import Launcher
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
_PER_LEVEL, _LAYER, _TRACE = 256, 128, 1024  # Threads in a block.


def exact(launch: Launcher, slots: Slots, used: int, options: Options) -> int:
    """Returns how many candidates it leaves in `slots.exact` for each slot."""
    criterion, pairs = CRITERIA.index(options.criterion), options.classes - 1
    if pairs == 1:
        grid = SCAN_PARTS, used
        launch(UNIT, "scan", grid, _PER_LEVEL, "PPi", slots.tables, slots.exact, criterion)
        return SCAN_PARTS

    programmes = slots.scratch("programmes", min(slots.capacity, _SLOTS_AT_ONCE) * _PROGRAMME.size)
    blocks = launch.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    for first in range(0, used, _SLOTS_AT_ONCE):
        count = min(_SLOTS_AT_ONCE, used - first)
        tables, found = slots.tables + first * TABLES.size, slots.exact + first * FOUND.size
        rows, memory = (256, count), (tables, programmes)
        launch(UNIT, "count_states", rows, _PER_LEVEL, "PP", *memory)
        launch(UNIT, "list_states", rows, _PER_LEVEL, "PPii", *memory, pairs, criterion)
        for layer in range(1, pairs):
            launch(UNIT, "add_class", (blocks, count), _LAYER, "Pii", programmes, layer, criterion)
        launch(UNIT, "read_chain", (1, count), _TRACE, "PPPii", *memory, found, pairs, criterion)
    return 1
