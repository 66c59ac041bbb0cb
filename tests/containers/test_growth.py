"""However its channels are read, a file is decoded only a few times over."""

import gzip
from unittest import mock

import numpy as np
import pytest

import gpuseg
from gpuseg.images import unzipped
from gpuseg.system.limits import LIMITS
from tests.command import segment
from tests.containers import writing
from tests.objects.scenes import assert_columns
from tests.objects.test_command import table

pytestmark = pytest.mark.usefixtures("folder")
PIXELS = writing.blobs(2, 24, 40, 56)
MODES = pytest.mark.parametrize("is_volume", [False, True])


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    monkeypatch.setattr(LIMITS, "kept_bytes", 9000)
    monkeypatch.setattr(LIMITS, "labelled_pixels", 6000)


def measure(path, is_volume):
    whole = "--volume" if is_volume else "--share=page"
    segment(path, "--channel", 0, "--measure", "t.csv", whole, "-o", "a.tif")
    keywords = {"channel": 0, "measure": True, "device": "cpu", "volume": is_volume}
    scenes = [PIXELS] if is_volume else PIXELS.swapaxes(0, 1)
    axes = "CZYX" if is_volume else "CYX"
    found = [gpuseg.segment(own, axes=axes, **keywords).measurements for own in scenes]
    sums = np.concatenate([own["intensity_sum_1"] for own in found])
    assert_columns(table("t.csv"), {"intensity_sum_1": sums})


@MODES
@pytest.mark.parametrize("has_room", [True, False])
def test_a_gzipped_file_is_inflated_once_if_its_copy_has_room(is_volume, has_room, monkeypatch):
    path, read, sizes = writing.nifti("a.nii.gz", PIXELS[:, None]), gzip._GzipReader.read, []

    refusals = []

    def counted(self, size=-1):
        sizes.append(len(data := read(self, size)))
        return data

    def full_disk(spool=unzipped.spool, **keywords):
        file = spool(**keywords)

        def flush():
            if file.tell() > PIXELS.nbytes // 4:
                refusals.append(file.tell())
                raise OSError

        file.flush = flush
        return file

    monkeypatch.setattr(gzip._GzipReader, "read", counted)
    if not has_room:
        monkeypatch.setattr(unzipped, "spool", full_disk)
    measure(path, is_volume)
    # Without room the results must be right, but how often it rewinds is up to the threads.
    assert PIXELS.nbytes < sum(sizes) < 1.2 * PIXELS.nbytes if has_room else refusals


@MODES
@pytest.mark.parametrize("chunks", [(1, 24, 16, 16), (1, 8, 40, 56), (2, 24, 16, 16)])
def test_deep_chunks_are_not_decoded_for_each_slice(is_volume, chunks, monkeypatch):
    path = writing.ome_zarr("a.zarr", PIXELS, chunks=chunks)
    from gpuseg.images.formats.zarr import read

    monkeypatch.setattr(LIMITS, "block_bytes", PIXELS[0].nbytes)
    with mock.patch.object(read, "read_block", side_effect=read.read_block) as block:
        measure(path, is_volume)
    assert block.call_count <= (13 if is_volume else 4)
