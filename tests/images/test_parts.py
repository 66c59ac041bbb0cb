"""Several sources as the pages of one image, and some rows of a page."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuseg.errors import InputError
from gpuseg.images.metadata import Resolution
from gpuseg.images.reader import open_image
from gpuseg.images.source import Source
from gpuseg.images.stack import open_stack
from tests.images.pictures import (
    assert_same,
    by_pillow,
    by_tifffile,
    noise,
    npy,
    samples_of_every_format,
    seeded,
)
from tests.systems import open_descriptors


def test_files_and_bytes_of_any_format_form_one_image(tmp_path):
    first, rest = noise((5, 7, 3)), noise((2, 400, 400), "u2")
    (tmp_path / "rest.npy").write_bytes(npy(rest))
    sources = [by_pillow(first, "PNG", dpi=(300, 300)), tmp_path / "rest.npy"]
    before = open_descriptors()
    with open_stack([partial(open_image, source) for source in sources]) as image:
        assert [page.resolution for page in image.pages] == [Resolution(300, 300), None, None]
        for index in (2, 0, 1):
            assert_same(image.read(index), [first, *rest][index])
    assert open_descriptors() <= before


def test_a_damaged_part_refuses_the_stack():
    frame = by_pillow(noise((5, 7)), "PNG")
    with pytest.raises(InputError, match="truncated"):
        open_stack([partial(open_image, source) for source in (frame, frame[:-20])])


GREY, COLOUR = noise((50, 37), "u2"), noise((50, 37, 3))
STORED = {
    **samples_of_every_format(),
    "raw": by_tifffile(GREY, byteorder=">"),
    "raw planar": by_tifffile(np.moveaxis(COLOUR, -1, 0), photometric="rgb", planarconfig=2),
    "raw channels": by_tifffile(COLOUR, photometric="minisblack", planarconfig=1),
    "strips": by_tifffile(COLOUR, compression="lzw", predictor=True, rowsperstrip=7),
    "tiles": by_tifffile(GREY, tile=(16, 16), compression="zlib"),
    "palette": by_tifffile(COLOUR[..., 0], colormap=noise((3, 256), "u2"), rowsperstrip=3),
    "fortran": npy(np.asfortranarray(noise((2, 9, 7)))),
    **{
        f"orientation {turn}": by_tifffile(
            GREY, compression="zlib", rowsperstrip=7, extratags=[(274, "H", 1, turn)]
        )
        for turn in range(2, 9)
    },
}


@pytest.mark.parametrize("name", STORED)
@seeded(8)
@given(data=st.data())
def test_rows_are_those_of_the_whole_page(name, data):
    with open_stack([partial(open_image, STORED[name])]) as image:
        index = len(image.pages) - 1
        whole = image.read(index)
        top = data.draw(st.integers(0, len(whole) - 1))
        bottom = data.draw(st.integers(top + 1, len(whole)))
        assert_same(image.read_rows(index, range(top, bottom)), whole[top:bottom])
        with pytest.raises(ValueError, match="not a run"):
            image.read_rows(index, range(top, len(whole) + 1))


@pytest.mark.parametrize(
    "encode",
    [
        npy,
        by_tifffile,
        partial(by_tifffile, compression="zlib", rowsperstrip=16),
        partial(by_tifffile, compression="zlib", tile=(16, 64)),
    ],
    ids=["npy", "raw", "strips", "tiles"],
)
def test_a_few_rows_take_a_small_part_of_the_file(encode, monkeypatch):
    picture, counts = noise((800, 200)), []
    read, read_into = Source.read, Source.read_into
    with open_image(encode(picture)) as image:
        image.read_rows(0, range(1))
        monkeypatch.setattr(Source, "read", lambda *call: counts.append(call[2]) or read(*call))
        monkeypatch.setattr(
            Source, "read_into", lambda *call: counts.append(call[2].nbytes) or read_into(*call)
        )
        assert_same(image.read_rows(0, range(390, 410)), picture[390:410])
    assert 0 < sum(counts) < picture.nbytes / 5
