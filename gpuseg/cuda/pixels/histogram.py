"""Launches kernels/pixels/histogram.cu."""

import functools
from collections.abc import Sequence

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import LevelStrip
from gpuseg.compute.slots import HISTOGRAM
from gpuseg.cuda.pixels import window as windows
from gpuseg.cuda.pixels.window import BATCH_LAYOUT, CHUNK
from gpuseg.cuda.queue import CudaQueue

_BAND = Layout("Band", height="i", slope="i", offset="i")
_LAYOUT = f"{BATCH_LAYOUT}P{_BAND.codes}"
# Keeps a block's 32-bit counters from overflowing, even if it gets twice its share of a strip.
_MOST_PIXELS_PER_BLOCK = 2**30


@functools.cache
def unit(window: int) -> Unit:
    return windows.unit("pixels/histogram", window, HISTOGRAM, _BAND)


@functools.cache
def band(shared_bytes: int) -> tuple[tuple[int, int, int], int]:
    """Return the kernel's `Band` for this much shared memory, and the bytes that it takes.

    The band runs from (0, 0) to (255, 255) with a margin to spare at both ends. A narrow one
    follows the diagonal; a wide one leans flatter, to take in noise, whose means are mid-grey.
    """
    height = min((shared_bytes // 16 * 4 - 256) // 255, 256)
    margin = min(height // 2 - 2, (257 - height) // 8)
    slope = -(-((257 - height + 2 * margin) << 16) // 255)
    return (height, slope, -margin << 16), -(-(255 * height + 256) // 4) * 16


def count(launch: CudaQueue, strips: Sequence[LevelStrip], window: int, histograms: int) -> None:
    shape, shared_bytes = band(launch.device.shared_bytes)
    for form, batch, length, area in windows.launches(strips):
        kernel = launch.device.kernel(unit(window), "count" + form, _LAYOUT, all_shared=True)
        threads = kernel.most_threads
        blocks = min(launch.device.multiprocessors // length, area // (CHUNK * threads))
        grid = (max(blocks, -(-area // _MOST_PIXELS_PER_BLOCK)), length)
        kernel.prepared_async_call(
            grid,
            (threads, 1, 1),
            launch.stream,
            batch,
            histograms,
            *shape,
            shared_size=shared_bytes,
        )
