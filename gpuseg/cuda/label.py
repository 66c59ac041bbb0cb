"""Launches kernels/label.cu."""

from collections.abc import Sequence
from typing import Any

from gpuseg.cuda import window as windows
from gpuseg.cuda.device import Device
from gpuseg.cuda.window import BATCH_LAYOUT, CHUNK, LevelTile
from gpuseg.planes import Drawing

_LAYOUT = BATCH_LAYOUT + "PIIII"
_THREADS = 256
_BAND_WINDOWS = 2  # Short bands keep the rows that neighbouring threads share in the cache.
_BLOCKS_PER_MULTIPROCESSOR = 4


def label(
    device: Device,
    stream: Any,
    tiles: Sequence[LevelTile],
    window: int,
    solutions: int,
    drawing: Drawing,
) -> None:
    unit = windows.unit("label", window)
    values = drawing.low, drawing.high, drawing.left_out, int(drawing.packed)
    for form, batch, length, area in windows.launches(tiles):
        kernel = device.kernel(unit, "label" + form, _LAYOUT)
        one_row_each = -(-area // (CHUNK * _THREADS))
        full_card = -(-device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR // length)
        blocks = max(min(one_row_each, full_card), one_row_each // (_BAND_WINDOWS * window))
        kernel.prepared_async_call(
            (blocks, length), (_THREADS, 1, 1), stream, batch, solutions, *values
        )
