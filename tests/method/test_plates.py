"""Telling a picture from a page of text."""

import numpy as np
import pytest

from gpuseg.bench import scenes
from gpuseg.method.pictures import is_picture


@pytest.mark.parametrize(("height", "width"), [(512, 512), (439, 310), (131, 497)])
def test_rough_or_coloured_paper_is_a_picture_and_shade_is_not(height, width):
    page = scenes.scan(512)[:height, :width]
    shaded = (page * np.linspace(0.5, 1, width)).astype(np.uint8)
    yellowed = (shaded[..., None] * [1, 0.9, 0.7]).astype(np.uint8)
    assert not any(map(is_picture, (page, shaded, yellowed)))
    patches = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)
    rough = patches[np.arange(height) * 16 // height][:, np.arange(width) * 16 // width]
    yellowed[: height // 4, :, 0] //= 2
    assert is_picture(rough) and is_picture(yellowed)


def test_a_tiny_image_is_not_judged():
    assert not is_picture(np.random.default_rng(0).integers(0, 256, (20, 900), np.uint8))
