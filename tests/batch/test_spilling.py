"""Compressed pages that fit neither host nor card are decoded once, into temporary files."""

import errno
import io
import tempfile

import numpy as np
import pytest
import tifffile

from gpuseg.images.formats.tiff.read import TiffDecoder
from gpuseg.system.limits import LIMITS
from tests import pictures
from tests.command import save, segment

pytestmark = pytest.mark.usefixtures("folder")
STACK = np.stack([pictures.blobs((96, 80), seed) for seed in range(5)]).astype(np.uint16) * 9


@pytest.fixture
def decoded(monkeypatch):
    """How many rows each read has decoded."""
    counts, real = [], TiffDecoder.read

    def read(self, index, request):
        rows = range(self.pages[index].height)[request.rows]
        counts.append(len(rows) * self.source.path.endswith("a.tif"))
        return real(self, index, request)

    monkeypatch.setattr(TiffDecoder, "read", read)
    return counts


def run(options):
    records = segment("a.tif", *options.split(), "-o", "m.tif", "--jobs=3")
    return (
        records.values("thresholds"),
        records.values("fractions"),
        tifffile.imread("m.tif").tolist(),
    )


def shrink(monkeypatch):
    for name, size in {"kept_bytes": 0, "vast_bytes": 0, "strip_bytes": 3000}.items():
        monkeypatch.setattr(LIMITS, name, size)


@pytest.mark.parametrize("tile", [None, (16, 32)])
@pytest.mark.parametrize("options", ["--volume", "--share file --roi r.png --flatten auto"])
def test_each_row_is_decoded_once(options, tile, decoded, monkeypatch):
    save("a.tif", STACK, compression="zlib", tile=tile)
    save("r.png", pictures.blobs((96, 80), 9) > 60)
    expected = run(options)
    shrink(monkeypatch)
    decoded.clear()
    assert run(options) == expected
    assert sum(decoded) == 5 * 96


class FullDisk(io.FileIO):
    def write(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("cause", ["memory", "disk"])
def test_without_room_they_are_decoded_again(cause, decoded, monkeypatch):
    save("a.tif", STACK, compression="zlib")
    expected = run("--volume")
    shrink(monkeypatch)
    if cause == "memory":
        monkeypatch.setattr("gpuseg.pipeline.spilling.available_memory", lambda: 4 * STACK.nbytes)
    else:
        monkeypatch.setattr(tempfile, "TemporaryFile", lambda: FullDisk("full", "w+"))
    decoded.clear()
    assert run("--volume") == expected
    assert sum(decoded) >= 3 * 5 * 96
