"""Several sources as the pages of one image."""

import os
from functools import partial

import pytest

from gpuseg.errors import InputError
from gpuseg.images.metadata import Resolution
from gpuseg.images.reader import open_image
from gpuseg.images.stack import open_stack
from tests.images.pictures import assert_same, by_pillow, noise, npy


def test_files_and_bytes_of_any_format_form_one_image(tmp_path):
    first, rest = noise((5, 7, 3)), noise((2, 400, 400), "u2")
    (tmp_path / "rest.npy").write_bytes(npy(rest))
    sources = [by_pillow(first, "PNG", dpi=(300, 300)), tmp_path / "rest.npy"]
    before = len(os.listdir("/dev/fd"))
    with open_stack([partial(open_image, source) for source in sources]) as image:
        assert [page.resolution for page in image.pages] == [Resolution(300, 300), None, None]
        for index in (2, 0, 1):
            assert_same(image.read(index), [first, *rest][index])
    assert len(os.listdir("/dev/fd")) <= before


def test_a_damaged_part_refuses_the_stack():
    frame = by_pillow(noise((5, 7)), "PNG")
    with pytest.raises(InputError, match="truncated"):
        open_stack([partial(open_image, source) for source in (frame, frame[:-20])])
