"""`--axes`, and the axes that are taken without it."""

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
def test_a_few_slices_get_a_mask_each(shape, options):
    bright = noise(shape, bool)
    Path("a.tif").write_bytes(as_tifffile_saves(bright * np.uint16(900) + 100, **options))
    records = segment("a.tif", "--window", 1)
    assert_same(tifffile.imread("a_seg.tif"), bright)
    assert segment("a.tif", "--volume")[0]["slices"] == shape[-3]
    segment("a.tif", "--channel", 2, "--window", 1, "-o", "one.npy")
    assert_same(np.load("one.npy") > 0, bright[..., 2, :, :])
    axes = re.search(r"--axes (\w+)", records[0]["message"])[1]
    for colour in ["--axes", axes.lower()], ["--channel", "saturation"]:
        assert len(segment("a.tif", *colour, "--no-alpha")) == np.prod(shape[:-3])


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
def test_a_short_last_axis_holds_channels(encode, count):
    array = noise((30, 40, count), "u2")
    read, image = pages(encode(array), None)
    assert_same(read, np.moveaxis(array, -1, 0))
    assert [page.channel for page in image.pages] == list(range(count))
    assert_same(pages(encode(array), re.search(r"--axes (\w+)", image.warnings[0])[1])[0], array)


@pytest.mark.parametrize(
    ("shape", "page"),
    [((100, 120, 20), (100, 120)), ((2, 40, 50, 6), (40, 50)), ((900, 100, 20), (100, 20))],
)
def test_other_arrays_with_a_short_last_axis(shape, page):
    assert pages(npy(noise(shape)), None)[0].shape[1:] == page


def test_the_mask_of_narrow_pages_is_read_as_it_was_written():
    segment(save("a.npy", noise((30, 40, 5))), "--axes", "ZYX", "-o", "m.npy")
    assert len(header("m.npy").pages) == 30


@pytest.mark.parametrize("name", ["a.npy", "a.tif"])
@pytest.mark.parametrize("channel", [0, 1])
def test_a_channel_of_unnamed_axes_is_refused(name, channel):
    save(name, noise((2, 30, 40)))
    assert "--axes" in segment(name, "--channel", channel, code=1)[0]["message"]
    assert segment(name, "--channel", channel, "--axes", "CYX").values("channel") == [channel]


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
