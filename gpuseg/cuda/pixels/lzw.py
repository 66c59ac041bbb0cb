"""Launches kernels/pixels/lzw.cu. It gives libtiff's pixels."""

from collections.abc import Iterator, Sequence

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.cuda.device import Device
from gpuseg.cuda.pixels.compressed import Codec, Step
from gpuseg.images.plans import SIZES, LzwPlan

_THREADS, _WARP = 256, 32
_BLOCKS_PER_MULTIPROCESSOR = 8
_IMAGE = Layout(
    "Image", upload="P", refused="P", runs="P", queue="P", tiles="P", pixels="P",
    **dict(zip(LzwPlan._fields, "IIIIIIIIBBBBBB", strict=True)), _="2x",
)  # fmt: skip
_SIZES = {f"sizeof({name})": SIZES[name] for name in ("Status", "Segment", "Run")}
UNIT = Unit("pixels/lzw", checks=_IMAGE.checks + constants(THREADS=_THREADS, **_SIZES))


def _steps(device: Device, pages: Sequence[LzwPlan]) -> Iterator[Step]:
    share = -(-device.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR // len(pages))
    runs = min(share, max([page.most_runs for page in pages]))
    yield Step("find_runs", min(share, max([page.segments for page in pages])), _THREADS)
    yield Step("measure_runs", runs, _THREADS)
    yield Step("expand_runs", runs, _THREADS)
    if any(p.is_big_endian or p.is_predicted or p.is_inverted or p.is_tiled for p in pages):
        rows = max([page.height for page in pages])
        yield Step("finish_rows", min(share, -(-rows * _WARP // _THREADS)), _THREADS)


decode = Codec(UNIT, _IMAGE, _steps)
