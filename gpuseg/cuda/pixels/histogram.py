"""Launches kernels/pixels/histogram.cu."""

import functools
from collections.abc import Sequence
from typing import Any

from gpuseg.cuda.device import Device
from gpuseg.cuda.pixels import window as windows
from gpuseg.cuda.pixels.window import BATCH_LAYOUT, CHUNK, LevelTile

TALLY_BYTES = (256 * 256 + 4) * 8
_LAYOUT = BATCH_LAYOUT + "Piii"
# Keeps a block's 32-bit counters from overflowing, even if it gets twice its share of a tile.
_MOST_PIXELS_PER_BLOCK = 2**30


@functools.cache
def band(shared_bytes: int) -> tuple[tuple[int, int, int], int]:
    """The kernel's `Band` for this much shared memory, and the bytes that it takes.

    The band runs from (0, 0) to (255, 255) with a margin to spare at both ends. A narrow one
    follows the diagonal; a wide one leans flatter, to take in noise, whose means are mid-grey.
    """
    height = min((shared_bytes // 16 * 4 - 256) // 255, 256)
    margin = min(height // 2 - 2, (257 - height) // 8)
    slope = -(-((257 - height + 2 * margin) << 16) // 255)
    return (height, slope, -margin << 16), -(-(255 * height + 256) // 4) * 16


def count(
    device: Device, stream: Any, tiles: Sequence[LevelTile], window: int, tallies: int
) -> None:
    shape, shared_bytes = band(device.shared_bytes)
    unit = windows.unit("histogram", window)
    for form, batch, length, area in windows.launches(tiles):
        kernel = device.kernel(unit, "count" + form, _LAYOUT, all_shared=True)
        threads = kernel.most_threads
        blocks = min(device.multiprocessors // length, area // (CHUNK * threads))
        grid = (max(blocks, -(-area // _MOST_PIXELS_PER_BLOCK)), length)
        kernel.prepared_async_call(
            grid, (threads, 1, 1), stream, batch, tallies, *shape, shared_size=shared_bytes
        )
