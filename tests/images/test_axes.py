"""`--axes`, and the warnings that name it."""

import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from gpuseg.errors import InputError
from gpuseg.images.reader import open_image
from tests.command import invoke, save, segment
from tests.images.pictures import assert_same, by_pillow, by_tifffile, header, noise, npy, seeded

pytestmark = pytest.mark.usefixtures("folder")


def pages(data, axes):
    with open_image(data, axes=axes) as image:
        return np.array([image.read(index) for index in range(len(image.pages))]), image


def as_tifffile_saves(stack, **options):
    """Spelled out, since tifffile warns that it may change this default."""
    return by_tifffile(stack, photometric="rgb", planarconfig="separate", **options)


@pytest.mark.parametrize("shape", [(3, 30, 40), (4, 30, 40), (2, 3, 30, 40)])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"metadata": None}])
def test_a_few_slices_are_warned_of_and_the_named_option_mends_it(shape, options):
    bright = noise(shape, bool)
    Path("a.tif").write_bytes(as_tifffile_saves(bright * np.uint16(900) + 100, **options))
    records = segment("a.tif")
    axes = re.search(r"--axes (\w+)", records[0]["message"])[1]
    assert f"--axes {axes}" in records.stderr
    records = segment("a.tif", "--axes", axes.lower(), "--window", 1)
    assert set(records.values("message")) == {""}
    with tifffile.TiffFile("a_seg.tif") as tiff:
        assert tiff.series[0].axes == axes
        assert_same(tiff.asarray(), bright)


def test_a_region_saved_in_the_same_way_is_read_in_the_same_way():
    inside = noise((3, 30, 40), bool)
    Path("roi.tif").write_bytes(as_tifffile_saves(inside * np.uint8(255)))
    Path("a.tif").write_bytes(as_tifffile_saves(noise((3, 30, 40), seed=1)))
    records = segment("a.tif", "--axes", "ZYX", "--roi", "roi.tif")
    assert records.values("left_out") == (~inside).sum(axis=(1, 2)).tolist()


def test_colour_that_is_declared_or_usual_is_not_warned_of():
    planes = noise((3, 30, 40))
    for data in (
        by_tifffile(noise((30, 40, 3))),
        as_tifffile_saves(planes, metadata={"axes": "SYX"}),
        as_tifffile_saves(planes, metadata=None, software="a scanner"),
        npy(planes),
    ):
        assert not header(data).warnings
    assert not pages(as_tifffile_saves(planes), "SYX")[1].warnings


@pytest.mark.parametrize("encode", [npy, by_tifffile])
@pytest.mark.parametrize("count", [2, 5])
def test_channels_last_are_warned_of_and_mended(encode, count):
    array = noise((30, 40, count), "u2")
    assert "--axes YXC" in header(encode(array)).warnings[0]
    read, image = pages(encode(array), "YXC")
    assert_same(read, np.moveaxis(array, -1, 0))
    assert [page.channel for page in image.pages] == list(range(count))


@seeded(80)
@given(data=st.data(), letters=st.sampled_from(["YX", "ZYX", "SYX", "TCYX", "ZYXS", "TZCYXS"]))
def test_any_order_of_an_array_s_axes(data, letters):
    axes = "".join(data.draw(st.permutations(letters)))
    shape = [3 if axis == "S" else data.draw(st.integers(1, 5)) for axis in axes]
    array = noise(shape, "i2")
    outer = [axis for axis in axes if axis not in "YXS"]
    expected = array.transpose([axes.index(axis) for axis in (*outer, *"YXS") if axis in axes])
    read, image = pages(npy(array), axes)
    assert_same(read, expected.reshape(-1, *expected.shape[len(outer) :]))
    assert image.metadata.series[0].axes == "".join(outer)


def test_colours_and_channels_side_by_side_follow_the_stored_order():
    array = noise((6, 7, 3))
    for data in (
        by_pillow(array, "PNG"),
        by_tifffile(array),
        by_tifffile(array, photometric="minisblack", planarconfig="contig"),
    ):
        assert_same(pages(data, "YXZ")[0], np.moveaxis(array, -1, 0))
        assert_same(pages(data, "YXS")[0], array[None])


def test_wrong_declared_axes_are_replaced_and_the_scale_stays():
    metadata = {"axes": "CYX", "unit": "um", "spacing": 2}
    save("a.tif", noise((6, 9, 9)), imagej=True, resolution=(5, 5), metadata=metadata)
    assert segment("a.tif", "--axes", "ZYX").values("channel") == [None] * 6
    (series,) = header("a_seg.tif").metadata.series
    assert (series.axes, series.voxel_size) == ("Z", (0.2, 0.2, 2))


def test_letters_may_be_left_out_for_colour_and_added_for_a_single_plane():
    film = noise((5, 6, 7, 3))
    assert_same(pages(by_tifffile(film), "TYX")[0], film)
    assert_same(pages(by_pillow(film[0, ..., 0], "PNG"), "ZYX")[0], film[:1, ..., 0])


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((5, 6, 7), "TZYX"), ((5, 6, 7), "YX"), ((5, 6, 7), "SYX"), ((6, 7, 3), "ZYX")],
)
def test_axes_that_do_not_fit_are_refused_with_the_shape(shape, axes):
    with pytest.raises(InputError, match=re.escape(str(shape))):
        open_image(by_tifffile(noise(shape)), axes=axes)


@pytest.mark.parametrize("axes", ["", "ZY", "ZZYX", "AYX", "Z,Y,X"])
def test_letters_that_mean_nothing_are_wrong_usage(axes):
    assert "--axes takes" in invoke("segment", "a.tif", "--axes", axes, code=2).stderr
