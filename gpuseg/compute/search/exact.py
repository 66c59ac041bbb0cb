"""Launches kernels/search/exact.cu."""

import functools
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import Launch, Queue
from gpuseg.compute.slots import FOUND, SCAN_PARTS, TABLES, Slots
from gpuseg.method.options import CRITERIA, MAX_CLASSES, Options
from gpuseg.system.compiled import loops

_PROGRAMME = Layout(
    "Programme", states=f"{32 * 256 * 256}s", above=f"{(MAX_CLASSES - 1) * 256 * 256}d",
    states_with_s="256i", count="i", _="28x",
)  # fmt: skip
UNIT = Unit("search/exact", checks=_PROGRAMME.checks)

_SLOTS_AT_ONCE = 8  # Bounds the memory; one slot nearly fills the card anyway.
_BLOCKS_PER_MULTIPROCESSOR = 6
_PER_LEVEL, _LAYER, _TRACE = 256, 128, 1024  # Threads in a block.
_STATES_AT_ONCE = 512  # On the host. Between these, progress shows and Ctrl-C is noticed.
_SLOW_TERMS = 20_000_000


def candidates(options: Options) -> int:
    """How many the launches leave in `slots.exact` for each slot."""
    return SCAN_PARTS if options.classes == 2 else 1


def launches(queue: Queue, slots: Slots, used: int, options: Options) -> Iterator[Launch]:
    bound = functools.partial(queue.bound, UNIT)
    criterion, pairs = CRITERIA.index(options.criterion), options.classes - 1
    if pairs == 1:
        grid = SCAN_PARTS, used
        yield bound("scan", grid, _PER_LEVEL, "PPi", slots.tables, slots.exact, criterion)
        return

    at_once = 1 if queue.is_host else min(slots.capacity, _SLOTS_AT_ONCE)
    programmes = slots.scratch("programmes", at_once * _PROGRAMME.size)
    for first in range(0, used, at_once):
        count = min(at_once, used - first)
        tables, found = slots.tables + first * TABLES.size, slots.exact + first * FOUND.size
        rows, memory = (256, count), (tables, programmes)
        if queue.is_host:
            yield functools.partial(_fill_on_host, *memory, pairs, criterion)
        else:
            yield bound("count_states", rows, _PER_LEVEL, "PP", *memory)
            yield bound("list_states", rows, _PER_LEVEL, "PPii", *memory, pairs, criterion)
            grid = queue.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR, count
            for layer in range(1, pairs):
                yield bound("add_class", grid, _LAYER, "Pii", programmes, layer, criterion)
        yield bound("read_chain", (1, count), _TRACE, "PPPii", *memory, found, pairs, criterion)


def _fill_on_host(tables: int, programme: int, layers: int, criterion: int) -> None:
    count = loops.list_states(tables, programme, layers, criterion)
    with _progress(count * (count + 1) // 2) as advance:
        for stop in range(count, 0, -_STATES_AT_ONCE):
            start = max(0, stop - _STATES_AT_ONCE)
            loops.fill_layers(programme, layers, criterion, start, stop)
            advance((stop - start) * (2 * count - start - stop + 1) // 2)


@contextmanager
def _progress(terms: int) -> Iterator[Callable[[int], object]]:
    wanted = logging.getLogger("gpuseg").isEnabledFor(logging.WARNING)
    if terms < _SLOW_TERMS or not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(total=terms, desc="exact search", unit="band", unit_scale=True, leave=False) as bar:
        yield bar.update
