"""Launches kernels/search/exact.cu."""

import functools
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import Launch, Queue
from gpuseg.compute.search.tables import scored, variant
from gpuseg.compute.slots import FOUND, SCAN_PARTS, TABLES, Slots
from gpuseg.method.criteria import number_of
from gpuseg.method.options import MAX_CLASSES, Options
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


def launches(queue: Queue, slots: Slots, used: int, options: Options) -> Iterator[Launch]:
    unit, all_tables = variant(UNIT, options), scored(slots, options)
    bound = functools.partial(queue.bound, unit)
    criterion, pairs = number_of(options.criterion), options.classes - 1
    if pairs == 1:
        grid = SCAN_PARTS, used
        yield bound("scan", grid, _PER_LEVEL, "PPi", all_tables, slots.exact, criterion)
        return

    at_once = 1 if queue.is_host else min(slots.capacity, _SLOTS_AT_ONCE)
    programmes = slots.scratch("programmes", at_once * _PROGRAMME.size)
    for first in range(0, used, at_once):
        count = min(at_once, used - first)
        tables, found = all_tables + first * TABLES.size, slots.exact + first * FOUND.size
        rows, memory = (256, count), (tables, programmes)
        if queue.is_host:
            yield functools.partial(_fill_on_host, unit, *memory, pairs, criterion)
        else:
            yield bound("count_states", rows, _PER_LEVEL, "PP", *memory)
            yield bound("list_states", rows, _PER_LEVEL, "PPii", *memory, pairs, criterion)
            grid = queue.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR, count
            for layer in range(1, pairs):
                yield bound("add_class", grid, _LAYER, "PPii", *memory, layer, criterion)
        yield bound("read_chain", (1, count), _TRACE, "PPPii", *memory, found, pairs, criterion)


def _fill_on_host(unit: Unit, tables: int, programme: int, layers: int, criterion: int) -> None:
    list_states, fill_layers = (
        getattr(loops, " ".join([name, *unit.macros])) for name in ("list_states", "fill_layers")
    )
    count = list_states(tables, programme, layers, criterion)
    with _progress(count * (count + 1) // 2) as advance:
        for stop in range(count, 0, -_STATES_AT_ONCE):
            start = max(0, stop - _STATES_AT_ONCE)
            fill_layers(tables, programme, layers, criterion, start, stop)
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
