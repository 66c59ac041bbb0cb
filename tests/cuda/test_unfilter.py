"""The kernel undoes PNG's row filters as libpng does."""

import numpy as np
import pytest

from gpuseg import backend
from gpuseg.errors import InputError
from gpuseg.method.planes import Encoded
from tests.data import needs_data
from tests.images.pictures import assert_same, noise, read_one
from tests.scanlines import LAYOUTS, PNG_SUITE, filtered_plane, read_plane, shape_of

pytestmark = pytest.mark.gpu


def on_device(planes):
    import pycuda.driver as cuda

    from gpuseg.cuda.pixels import decode
    from gpuseg.cuda.queue import CudaQueue

    device, results = backend.choose("cuda", 3).device, []
    with device:
        launch = CudaQueue(device)
        planes, (queue,) = decode.upload(launch, list(planes), [0] * len(planes))
        queue()
        launch.stream.synchronize()
        for array in (plane.pixels for plane in planes):
            rows = np.empty(array.shape[0] * array.strides[0], np.uint8)
            cuda.memcpy_dtoh(rows, array.pointer)
            results.append(np.ndarray(array.shape, array.dtype, rows, 0, array.strides))
        launch.arena.free()
    return results


def check(pictures):
    planes = [filtered_plane(picture, seed) for seed, picture in enumerate(pictures)]
    for found, picture in zip(on_device(planes), pictures, strict=True):
        assert_same(found, picture)


@pytest.mark.parametrize(("samples", "dtype"), LAYOUTS)
def test_sizes(samples, dtype):
    sizes = [(1, 1), (1, 40), (40, 1), (2, 15), (3, 16), (9, 17), (33, 31), (67, 130), (150, 515)]
    pictures = [noise(shape_of(*size, samples), dtype) for size in sizes]
    check(pictures + [picture % 4 for picture in pictures])  # Few values make Paeth's ties.


def test_rows_wider_than_a_block():
    check([noise((20, 8192)), noise((20, 8193)), noise((30, 2900, 3), "u2"), noise((5, 5))])


def test_more_images_than_a_launch_takes():
    check([noise(shape_of(5 + n, 50 - n, n % 4 + 1), seed=n) for n in range(40)])


def test_a_large_image():
    check([noise((2048, 2048))])


@needs_data("formats/pngsuite")
def test_png_suite():
    planes = {}
    for path in PNG_SUITE:
        try:
            plane = read_plane(path)
        except InputError:
            continue
        if isinstance(plane.pixels, Encoded):
            planes[path] = plane
    assert len(planes) > 50
    for path, found in zip(planes, on_device(planes.values()), strict=True):
        assert_same(found, read_one(path))
