"""`gpuseg.segment()` as a Python user calls it."""

import doctest
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuseg
import gpuseg.api.segment
from tests import pictures
from tests.pictures import TWO, TWO_LABELS


def test_the_result(device):
    result = gpuseg.segment(TWO, device=device, search="pso", classes=2)
    assert isinstance(result, gpuseg.Result) and result.labels.dtype == np.uint8
    np.testing.assert_array_equal(result.labels, TWO_LABELS)
    assert result.thresholds == (gpuseg.Threshold(grey=50, mean=100),)
    assert (result.fractions, result.status, result.device) == ((0.5, 0.5), "ok", device)
    assert 0 < result.timings["histogram"] < result.timings["total"]


def test_the_docstring_example():
    assert tuple(doctest.testmod(gpuseg.api.segment)) == (0, 2)


def test_any_layout_gives_the_same_labels_and_stays_untouched(device):
    image = pictures.blobs((33, 47))
    expected = gpuseg.segment(image, device="cpu").labels
    image.flags.writeable = False
    for array in (
        image,
        np.asfortranarray(image),
        image[::-1].copy()[::-1],
        image.repeat(2, 1)[:, ::2],
    ):
        np.testing.assert_array_equal(gpuseg.segment(array, device=device).labels, expected)
    deep = gpuseg.segment(image.astype(np.int64), device="cpu").labels
    for array in image.tolist(), image.astype(">u2"), image.astype("f2"):
        np.testing.assert_array_equal(gpuseg.segment(array, device=device).labels, deep)
    assert (gpuseg.segment(image > 99, device=device).labels == (image > 99)).all()


def test_a_stack_shares_one_threshold_but_not_its_windows(device):
    stack = np.stack([pictures.blobs((20, 30)), np.full((20, 30), 60, np.uint8)])[None]
    result = gpuseg.segment(stack, device=device)
    assert result.labels.shape == stack.shape and not result.labels[0, 1].any()
    alone = gpuseg.segment(stack[0, 0], device=device, threshold=result.thresholds)
    np.testing.assert_array_equal(alone.labels, result.labels[0, 0])


def test_channels(device):
    colour = np.stack([TWO, TWO, TWO.T, np.zeros_like(TWO)])
    assert (
        gpuseg.segment(colour[:3], device=device, channel_axis=0, channel="red").labels
        == TWO_LABELS
    ).all()
    assert (
        gpuseg.segment(colour, device=device, channel_axis=0, channel=2).labels == TWO_LABELS.T
    ).all()
    assert (
        gpuseg.segment(TWO[..., None], device=device, channel_axis=-1).labels == TWO_LABELS
    ).all()
    transparent = gpuseg.segment(0 * colour, device=device, channel_axis=0)
    assert transparent.status == "constant" and (transparent.labels == 255).all()


def test_invert_and_left_out_pixels(device):
    labels = gpuseg.segment(TWO, device=device, invert=True, roi=TWO.T.astype(float) - 50).labels
    np.testing.assert_array_equal(labels, np.where(TWO_LABELS.T, 1 - TWO_LABELS, 255))
    image = np.where(TWO_LABELS.T, TWO, 0.1).astype(np.float32)
    assert gpuseg.segment(image, device=device, ignore=0.1).range == (50, 200)


def test_threads_do_not_disturb_each_other(device):
    images = [pictures.blobs((60 + seed, 80), seed) for seed in range(24)]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda image: gpuseg.segment(image, device=device), images))
    for image, result in zip(images, found, strict=True):
        np.testing.assert_array_equal(result.labels, gpuseg.segment(image, device="cpu").labels)


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (np.zeros((5, 5, 3)), {}, "channel_axis"),
        (np.zeros((5, 5, 2)), {"channel_axis": -1}, "pick one"),
        (np.zeros((5, 5, 3)), {"channel_axis": 3}, "not an axis"),
        (np.zeros(5), {}, "rows and columns"),
        (np.zeros((0, 5)), {}, "rows and columns"),
        (np.zeros((5, 5), complex), {}, "real numbers"),
        ("scan.png", {}, "real numbers"),
        (np.ma.masked_equal(TWO, 50), {}, "roi"),
        (TWO, {"channel": 0}, "channel_axis"),
        (TWO, {"roi": TWO[:5]}, "shape"),
        (TWO, {"window": 3.5}, "whole number"),
        (TWO, {"window": 33}, "1 to 31"),
        (TWO, {"criterion": "best"}, "robust"),
        (TWO, {"threshold": [(1, 2, 3)]}, "pair"),
        (TWO, {"threshold": "high"}, "numbers"),
        (TWO, {"ignore": range(17)}, "at most 16"),
        (TWO, {"ignore": [0, "none"]}, "numbers"),
        ([TWO, np.ma.masked_equal(TWO, 50)], {}, "roi"),
        ([[list(np.ma.masked_equal(TWO, 50))]], {}, "roi"),
        ([TWO, TWO[1:]], {}, "one shape"),
        ([[1, 2], [3]], {}, "one shape"),
        (TWO, {"roi": [[1, 2], [3]]}, "one shape"),
        (TWO, {"range": (0, np.inf)}, "finite"),
        (TWO, {"seed": -1}, "seed"),
        (TWO, {"device": "cuda:x"}, "cuda:N"),
    ],
)
def test_mistakes_are_explained(array, options, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        gpuseg.segment(array, **options)
    assert isinstance(caught.value, gpuseg.GpusegError)


def test_importing_touches_no_cuda():
    script = "from gpuseg import *; import sys; print([m for m in sys.modules if 'pycuda' in m])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
