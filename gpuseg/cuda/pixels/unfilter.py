"""Launches kernels/pixels/unfilter.cu."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import STRIPS_PER_LAUNCH, aligned
from gpuseg.cuda.pixels.window import CHUNK
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.planes import DeviceArray, Encoded

_IMAGE = Layout(
    "Image", scanlines="P", rows="P", filters="P", row_bytes="i", columns="i", height="i",
    pixel_bytes="H", sample_bytes="H",
)  # fmt: skip
UNIT = Unit("pixels/unfilter", checks=_IMAGE.checks)
_BATCH = _IMAGE.times(STRIPS_PER_LAUNCH)
_WARP = 32
_MOST_COLUMNS = 512
_ALIGNING_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 8


class FilteredImage(NamedTuple):
    """`Image` in kernels/pixels/unfilter.cu."""

    scanlines: int
    rows: int
    filters: int
    row_bytes: int
    columns: int
    height: int
    pixel_bytes: int
    sample_bytes: int


def decode(
    launch: CudaQueue, planes: Sequence[Encoded], flags: Sequence[int]
) -> tuple[Sequence[DeviceArray], Callable[[], None]]:
    """Upload the scanlines, and return the arrays and a function that queues their kernels.

    No flag is ever set, since the reader has checked the scanlines.
    """
    images, arrays = zip(*[_upload(launch, plane) for plane in planes], strict=True)
    return arrays, lambda: _unfilter(launch, images)


def _upload(launch: CudaQueue, pixels: Encoded) -> tuple[FilteredImage, DeviceArray]:
    scanlines = pixels.data
    height, row_bytes = len(scanlines), scanlines.shape[1] - 1
    pitch, pixel_bytes = aligned(row_bytes, CHUNK), row_bytes // pixels.shape[1]
    copy = launch.put(scanlines, launch.arena.take(scanlines.nbytes + 2 * CHUNK))
    rows = launch.arena.take((pitch + 1) * height)
    filters, sample_bytes = rows + pitch * height, pixels.dtype.itemsize
    strides = (pitch, pixel_bytes, sample_bytes)[: pixels.ndim]
    return (
        FilteredImage(
            copy, rows, filters, row_bytes, pitch // CHUNK, height, pixel_bytes, sample_bytes
        ),
        DeviceArray(rows, pixels.shape, pixels.dtype, strides),
    )


def _unfilter(launch: CudaQueue, images: Sequence[FilteredImage]) -> None:
    resident = launch.device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    for first in range(0, len(images), STRIPS_PER_LAUNCH):
        batch = images[first : first + STRIPS_PER_LAUNCH]
        packed = b"".join([_IMAGE.pack(*image) for image in batch])
        grid = -(-resident // len(batch)), len(batch)
        launch(UNIT, "align_rows", grid, _ALIGNING_THREADS, _BATCH, packed)
        threads = min(aligned(max([image.columns for image in batch]), _WARP), _MOST_COLUMNS)
        launch(UNIT, "unfilter", (len(batch), 1), threads, _BATCH, packed)
