"""A plane that is still filtered gives the same result as its pixels, by every route."""

from dataclasses import replace

import numpy as np
import pytest

from gpuseg.method.planes import NotDecoded, Plane
from tests import pictures
from tests.compressed import plane_of
from tests.scanlines import chunks_of, filter_rows, filtered_plane, png_of
from tests.stages import assert_same, run, run_batch


def twins(picture, **fields):
    return replace(filtered_plane(picture), **fields), Plane(picture, **fields)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_batches_mixed_with_ordinary_planes(device, dtype):
    grey = pictures.deepen(pictures.blobs((37, 70)), dtype)
    colour = pictures.deepen(np.moveaxis(pictures.blobs((4, 37, 70)), 0, -1), dtype)
    colour[5:9, :20, 3] = 0
    pairs = [
        twins(grey),
        (Plane(grey), Plane(grey)),
        twins(grey[:1]),
        twins(grey[:, :64]),
        twins(grey, roi=pictures.noise(grey.shape) > 60),
        twins(colour[..., :3]),
        twins(colour[..., 2:], channel=0, alpha=1),
        twins(colour, alpha=3),
    ]
    filtered, plain = zip(*pairs, strict=True)
    for found, expected in zip(run_batch(device, filtered), run_batch("cpu", plain), strict=True):
        assert_same(found, expected)


def test_a_plane_too_large_for_the_workspace_goes_back_to_its_reader(device):
    with pytest.raises(NotDecoded):
        run(device, filtered_plane(pictures.blobs((200, 90))), budget=5000)


def test_alpha_as_the_image_uploads_the_scanlines_again(device):
    alpha = pictures.blobs((30, 50))
    filtered, plain = twins(np.dstack([np.zeros_like(alpha), alpha]), channel=0, alpha=1)
    found = run(device, filtered)
    assert "alpha is the image" in found.summary.notes[0].text
    assert_same(found, run("cpu", plain))


def test_scanlines_at_an_odd_address(device):
    filtered, plain = twins(pictures.deepen(pictures.blobs((30, 50)), "u2"))
    memory = bytearray(65) + filtered.pixels.data.tobytes()
    moved = replace(filtered.pixels, data=np.ndarray((30, 101), "u1", memory, 65))
    assert_same(run(device, Plane(moved)), run("cpu", plain))


def test_the_plane_reader_leaves_filters_only_when_asked():
    data = png_of(chunks_of(picture := pictures.noise((9, 11, 4))))
    plain, filtered = plane_of(data, frozenset()), plane_of(data)
    assert (filtered.pixels.codec, filtered.alpha) == ("png", 3)
    np.testing.assert_array_equal(plain.pixels, picture)
    np.testing.assert_array_equal(filtered.pixels.data, filter_rows(picture))
