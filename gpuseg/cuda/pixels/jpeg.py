"""Launches kernels/pixels/jpeg.cu. It gives libjpeg-turbo's pixels."""

from collections.abc import Iterator, Sequence

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.cuda.device import Device
from gpuseg.cuda.pixels.compressed import Codec, Step
from gpuseg.images import plans
from gpuseg.images.plans import GROUP_PIECES, JpegPlan

_UNSTUFFING_THREADS, _TRANSFORMING_THREADS = 256, 128
_SCAN = Layout(
    "Scan", upload="P", refused="P", chunk_counts="P", words="P", interval_ends="P", pieces="P",
    groups="P", blocks="P", pixels="P",
    **dict(zip(JpegPlan._fields, "IIIIIIHHHBBBBBB", strict=True)), _="4x",
)  # fmt: skip
_CONSTANTS = {
    "UNSTUFFING_THREADS": _UNSTUFFING_THREADS,
    "TRANSFORMING_THREADS": _TRANSFORMING_THREADS,
    "CHUNK_BYTES": plans.CHUNK_BYTES,
    "PIECE_BITS": 8 * plans.PIECE_BYTES,
    "GROUP_PIECES": GROUP_PIECES,
    "SHORT_CODE_BITS": plans.SHORT_CODE_BITS,
    "MOST_BLANK_BITS": plans.MOST_BLANK_BITS,
    "sizeof(Upload)": plans.SCAN_OFFSET,
    **{f"sizeof({name})": plans.SIZES[name] for name in ("Piece", "Group", "LumaBlock")},
}
UNIT = Unit("pixels/jpeg", checks=_SCAN.checks + constants(**_CONSTANTS))


def _steps(device: Device, scans: Sequence[JpegPlan]) -> Iterator[Step]:
    longest = max(scans, key=lambda scan: scan.scan_bytes)
    yield Step("count_bytes", longest.chunks, _UNSTUFFING_THREADS)
    yield Step("unstuff", longest.chunks, _UNSTUFFING_THREADS)
    # Each of these three leaves at least one more group right.
    yield Step("synchronise", longest.groups, GROUP_PIECES, (True,))
    if longest.groups > 1:
        yield Step("synchronise", longest.groups, GROUP_PIECES, (False,))
    if longest.groups > 2:
        yield Step("mend", 1, GROUP_PIECES)
    yield Step("locate_blocks", longest.groups, GROUP_PIECES)
    blocks = max([scan.luma_blocks for scan in scans])
    yield Step("transform", -(-blocks // _TRANSFORMING_THREADS), _TRANSFORMING_THREADS)


decode = Codec(UNIT, _SCAN, _steps)
