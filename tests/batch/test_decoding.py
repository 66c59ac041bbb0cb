"""Whether the kernels decode a page or refuse it, a run gives what it gives on the CPU."""

import io
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tifffile

from gpuseg.batch.runners import buffers
from gpuseg.method.options import Options
from gpuseg.method.planes import OWN_LEVELS, Encoded, NotDecoded, Plane
from gpuseg.pipeline import stages
from gpuseg.system.limits import LIMITS
from tests.command import save, segment, tree
from tests.compressed import encoded, lzw_tiff, scene
from tests.images.pictures import by_pillow
from tests.stages import run

pytestmark = pytest.mark.usefixtures("folder")

SHAPE = (45, 70)


def with_broken_pages(data, pages):
    data = bytearray(data)
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        for page in pages:
            start = tiff.pages[page].dataoffsets[0]
            data[start + 8 : start + 16] = b"\xff" * 8
    return bytes(data)


def write_files():
    jpeg = by_pillow(scene((*SHAPE, 3)), "jpeg")
    stack = lzw_tiff(scene((6, *SHAPE), "u2"), photometric="minisblack", predictor=True)
    alpha = np.dstack([np.zeros((*SHAPE, 3), "u1"), scene(SHAPE)])
    files = {
        "a.jpg": jpeg,
        "b.jpg": jpeg[:-2] + b"\xff\xff\xd9",  # Refused, though libjpeg takes it.
        "c.jpg": jpeg[:-100] + b"\xff\xd9",
        "d.jpg": jpeg[:-100],
        "e.jpg": by_pillow(scene(SHAPE), "jpeg", progressive=True),
        "f.tif": stack,
        "g.tif": with_broken_pages(stack, [2, 4]),
        "h.tif": lzw_tiff(scene((*SHAPE, 3)), tile=(16, 32)),
        "i.tif": lzw_tiff(alpha),
        "j.png": by_pillow(scene(SHAPE), "png"),
        "k.jpg": jpeg * 2,
    }
    Path("d").mkdir()
    for name, data in files.items():
        Path("d", name).write_bytes(data)
    save("roi.png", scene(SHAPE) > 50)


@pytest.fixture(params=["threads", "processes"])
def verdicts(request, monkeypatch):
    """Counts the encoded pages by codec, and by whether the kernels refused them."""
    monkeypatch.setattr(LIMITS, "process_files", 10**9 if request.param == "threads" else 2)
    counts, together = Counter(), stages.together

    def counting(workspace, jobs):
        outcomes = yield from together(workspace, jobs)
        for job, outcome in zip(jobs, outcomes, strict=True):
            if isinstance(pixels := job.strips[0].plane.pixels, Encoded):
                counts[pixels.codec, isinstance(outcome, NotDecoded)] += 1
        return outcomes

    monkeypatch.setattr(stages, "together", counting)
    monkeypatch.setattr(LIMITS, "kept_bytes", 0)  # Pages that are kept have been decoded.
    monkeypatch.setattr(LIMITS, "spilled_share", 0)
    return counts


@pytest.mark.gpu
@pytest.mark.parametrize(
    "options",
    [[], *(["--roi=roi.png", "--share=file", f"--preset={p}"] for p in ("document", "cells"))],
)
def test_sound_unusual_and_damaged_files(verdicts, options):
    write_files()
    expected = segment("d", "-o", "cpu", "--jobs=1", *options, code=1)
    found = segment("d", "-o", "gpu", "--jobs=2", *options, code=1, device="cuda")
    for field in "input", "page", "status", "message", "thresholds", "fractions":
        assert found.values(field) == expected.values(field)
    assert tree("gpu") == tree("cpu")
    assert all(Path("cpu", n).read_bytes() == Path("gpu", n).read_bytes() for n in tree("cpu"))
    assert "several images" in found[-1]["message"]
    if "--preset=cells" in options:  # Its trials need the pixels on the host.
        assert not verdicts.total()
        return
    assert (verdicts["jpeg", False], verdicts["jpeg", True]) == (1, 4)
    assert verdicts["lzw", False] >= 8
    assert verdicts["lzw", True] or options  # Sharing reads every page, and fails first.


def test_a_page_that_needs_strips_goes_back_to_its_reader(device):
    with pytest.raises(NotDecoded):
        run(device, Plane(encoded(lzw_tiff(scene((200, 90))))), budget=5000)


def test_the_decoders_memory_counts_in_the_footprint():
    def footprint(pixels):
        return stages.footprint(Plane(pixels), Options(), OWN_LEVELS)

    scan = encoded(by_pillow(scene((200, 300)), "jpeg"))
    # The upload, and its bits again without the stuffing.
    assert footprint(scan) - footprint(scene((200, 300))) > 2 * scan.plan.scan_bytes


def test_compressed_pages_take_small_buffers_of_few_sizes():
    pool, sizes = buffers.BufferPool(0), set()
    for size in range(1_100_000, 3_000_000, 100_000):
        room = buffers.PooledRoom(pool, first_bytes=26_000_000, later_bytes=1_000_000)
        arrays = room.allocate((size,), "u1"), room.allocate((1000, 1000), "u1")
        (buffer,) = room.buffers
        assert all(0 <= a.ctypes.data - buffer.address < buffer.size for a in arrays)
        sizes.add(buffer.size)
    assert sizes == {4 << 20}
