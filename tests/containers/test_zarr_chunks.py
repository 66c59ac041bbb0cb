"""Chunks that gpuseg decodes or stores itself are those that the library reads."""

import numpy as np
import pytest

import gpuseg
from tests import pictures
from tests.command import save, segment
from tests.containers.writing import read

zarr, numcodecs = pytest.importorskip("zarr"), pytest.importorskip("numcodecs")
pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"compressors": None},
        {
            "compressors": zarr.codecs.GzipCodec(),
            "serializer": zarr.codecs.BytesCodec(endian="big"),
        },
        {"compressors": [zarr.codecs.BloscCodec(), zarr.codecs.Crc32cCodec()]},
        {"filters": zarr.codecs.TransposeCodec(order=(2, 1, 0))},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}},
        {"zarr_format": 2, "compressors": numcodecs.Blosc(), "order": "F", "dtype": ">u2"},
        {"zarr_format": 2, "compressors": numcodecs.Zlib(), "dtype": "f4"},
        {"zarr_format": 2, "filters": numcodecs.Delta("u2")},
    ],
)
def test_any_storage_gives_the_same_pixels(storage):
    pixels = pictures.noise((5, 50, 70)).astype(np.uint16) * 200
    pixels[:, :16] = 7  # These chunks are not stored.
    given = {"dtype": "u2", "fill_value": 7, **storage}
    zarr.create_array("a.zarr", shape=pixels.shape, chunks=(2, 16, 24), **given)[:] = pixels
    assert np.array_equal(read("a.zarr")[0], pixels)


@pytest.mark.parametrize("shape", [(301, 203), (65, 129), (1, 500), (257, 31)])
def test_every_level_of_a_pyramid_is_the_mask_thinned_out(shape, monkeypatch):
    monkeypatch.setattr("gpuseg.images.formats.zarr.write._CHUNK", 16)
    monkeypatch.setattr("gpuseg.images.formats.zarr.write._LARGEST_TOP_LEVEL", 20)
    segment(save("a.png", pixels := pictures.noise(shape)), "-o", "m.zarr", "--jobs=3")
    levels, mask = dict(zarr.open("m.zarr").arrays()), gpuseg.segment(pixels, device="cpu").labels
    assert len(levels) >= 4
    for name, level in levels.items():
        assert np.array_equal(level[:], 255 * mask[:: 2 ** int(name), :: 2 ** int(name)])
