"""Which JPEG and TIFF pages the readers leave to the kernels. tests/cuda has what those do."""

import io

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpuseg.errors import InputError
from gpuseg.images.reader import open_image
from gpuseg.method.planes import Encoded
from tests.compressed import damaged, encoded, lzw_tiff, own_jpeg, random_jpeg, random_tiff, scene
from tests.images.pictures import assert_same, by_pillow, by_tifffile, read_one, seeded

GREY, COLOUR = scene((20, 30)), scene((20, 30, 3))
JPEG = by_pillow(COLOUR, "jpeg")
FOR_THE_LIBRARY = {
    "progressive": by_pillow(COLOUR, "jpeg", progressive=True),
    "RGB": by_pillow(COLOUR, "jpeg", keep_rgb=True),
    "CMYK": by_pillow(Image.fromarray(COLOUR).convert("CMYK"), "jpeg"),
    "padded header": JPEG.replace(b"\xff\xc0", b"\xff\xff\xc0"),
    "subsampled luma": own_jpeg((20, 30), [(1, 1), (2, 2), (1, 1)]),
    "deflate": by_tifffile(GREY, compression="zlib"),
    "bitonal": by_pillow(GREY > 99, "tiff", compression="tiff_lzw"),
    "palette": by_pillow(Image.fromarray(COLOUR).quantize(), "tiff", compression="tiff_lzw"),
    "float predictor": lzw_tiff(GREY.astype("f4"), predictor=True),
    "32 bits of no stated format": lzw_tiff(GREY.astype("u4")),
    "float16": lzw_tiff(GREY.astype("f2")),
    "planar RGB": lzw_tiff(
        np.moveaxis(COLOUR, 2, 0), photometric="rgb", planarconfig=2, metadata={"axes": "SYX"}
    ),
    "premultiplied": lzw_tiff(scene((20, 30, 4)), photometric="rgb", extrasamples=[1]),
    "turned": lzw_tiff(GREY, extratags=[(274, "H", 1, 6)]),
}


@pytest.mark.parametrize("name", FOR_THE_LIBRARY)
def test_an_unusual_page_is_decoded_at_once(name):
    with open_image(FOR_THE_LIBRARY[name]) as image:
        assert_same(image.read_encoded(0), read_one(FOR_THE_LIBRARY[name]))


@pytest.mark.parametrize(("tag", "value"), [(278, 0), (284, 3)])
def test_tags_that_tifffile_reads_otherwise_are_left_to_it(tag, value):
    data = bytearray(lzw_tiff(COLOUR))
    data[tifffile.TiffFile(io.BytesIO(data)).pages[0].tags[tag].valueoffset] = value
    assert encoded(lzw_tiff(COLOUR)) and not encoded(bytes(data))


def test_a_jpegs_colours_are_decoded_at_once():
    assert encoded(JPEG).shape == (20, 30)
    with open_image(JPEG) as image:
        assert image.read_encoded(0, keep_colour=True).shape == (20, 30, 3)


@seeded(150)
@given(st.sampled_from([random_jpeg, random_tiff]), st.integers(0, 20), st.integers(0, 1000))
def test_a_damaged_page_is_left_whole_or_read_as_ever(make, seed, damage):
    def outcome(method):
        try:
            with open_image(data, max_pixels=1 << 20) as image:
                return getattr(image, method)(0, allocate)
        except InputError as error:
            return str(error)

    def allocate(shape, dtype):
        arrays.append(np.zeros(shape, dtype))
        return arrays[-1]

    data, arrays = damaged(make(seed), damage), []
    found = outcome("read_encoded")
    assert len(arrays) <= 1
    if isinstance(found, Encoded):
        assert found.data is arrays[0]
        assert all(isinstance(field, int) and 0 <= field < 2**32 for field in found.plan)
    else:
        np.testing.assert_equal(found, outcome("read"))
