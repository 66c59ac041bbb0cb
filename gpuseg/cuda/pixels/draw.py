"""Launches kernels/pixels/draw.cu and draw_classes.cu."""

import functools
from collections.abc import Sequence
from typing import Any

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import LevelStrip
from gpuseg.cuda.pixels import window as windows
from gpuseg.cuda.pixels.window import BATCH_LAYOUT, CHUNK
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import Drawing

_TWO = Layout("Drawing", low="I", high="I", left_out="I", packed="I")
_CLASSES = Layout("Drawing", values=f"{MAX_CLASSES}s", classes="I", left_out="I", mean="I")
_TWO_LAYOUT, _CLASSES_LAYOUT = (f"{BATCH_LAYOUT}P{each.codes}" for each in (_TWO, _CLASSES))
_THREADS = 256
# Short bands keep the rows that neighbouring threads share in the cache. With more classes a
# block first fills its look-up tables, so it gets more to do.
_TWO_BAND_WINDOWS, _CLASSES_BAND_WINDOWS = 2, 6
_BLOCKS_PER_MULTIPROCESSOR = 4


@functools.cache
def unit(window: int, two_values: bool) -> Unit:
    stem, drawing = ("pixels/draw", _TWO) if two_values else ("pixels/draw_classes", _CLASSES)
    return windows.unit(stem, window, drawing)


def draw(
    launch: CudaQueue,
    strips: Sequence[LevelStrip],
    options: Options,
    solutions: int,
    drawing: Drawing,
) -> None:
    window = options.window
    values: tuple[Any, ...]
    if two_values := options.classes == 2 and not drawing.mean:
        layout, band = _TWO_LAYOUT, _TWO_BAND_WINDOWS * window
        values = *drawing.values, drawing.left_out, int(drawing.packed)
    else:
        layout, band = _CLASSES_LAYOUT, _CLASSES_BAND_WINDOWS * window
        values = bytes(drawing.values), options.classes, drawing.left_out, int(drawing.mean)
    for form, batch, length, area in windows.launches(strips):
        kernel = launch.device.kernel(unit(window, two_values), "draw" + form, layout)
        one_row_each = -(-area // (CHUNK * _THREADS))
        full_card = -(-launch.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR // length)
        blocks = max(min(one_row_each, full_card), one_row_each // band)
        kernel.prepared_async_call(
            (blocks, length), (_THREADS, 1, 1), launch.stream, batch, solutions, *values
        )
