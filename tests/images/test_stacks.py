"""Pages, channels, and the axes and sizes that carry over to the masks."""

import io
import pickle

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpuseg.errors import InputError
from gpuseg.images.metadata import Metadata, Resolution, Series
from gpuseg.system.limits import LIMITS
from tests.images.pictures import (
    TWO,
    assert_same,
    by_gpuseg,
    by_pillow,
    by_tifffile,
    header,
    masks_like,
    netpbm,
    noise,
    npy,
    read_one,
    read_pages,
    seeded,
)

pytestmark = pytest.mark.filterwarnings("error")

STACK = noise((2, 4, 3, 6, 7), "u2")
MICROMETRE = "\N{MICRO SIGN}m"


def imagej(stack=STACK, **options):
    metadata = {"axes": "TZCYX"[-stack.ndim :], "spacing": 1.5, "unit": "um", "finterval": 0.25}
    return by_tifffile(stack, imagej=True, resolution=(5, 5), metadata=metadata, **options)


def ome(stack=STACK, axes="TZCYX", **options):
    sizes = {"PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 1.5}
    options.setdefault("photometric", "minisblack")
    return by_tifffile(stack, ome=True, metadata={"axes": axes, **sizes}, **options)


def channels(data):
    return [page.channel for page in header(data).pages]


def tiff_of(*pages, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as writer:
        for array, page_options in pages:
            writer.write(array, **page_options)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [imagej(), imagej(truncate=True), imagej(byteorder=">"), imagej(compression="zlib"), ome()],
    ids=["imagej", "one directory", "big-endian", "deflate", "ome"],
)
def test_every_plane_is_a_page_with_its_channel(data):
    assert_same(read_pages(data), STACK.reshape(-1, 6, 7))
    assert channels(data) == [0, 1, 2] * 8
    metadata = header(data).metadata
    (series,) = metadata.series
    assert metadata.is_scientific_stack
    assert (series.axes, series.shape, series.voxel_size) == ("TZC", (2, 4, 3), (0.2, 0.2, 1.5))
    assert pickle.loads(pickle.dumps(metadata)) == metadata


@pytest.mark.parametrize("compression", ["deflate", "none"])
def test_imagej_axes_spacing_and_unit_carry_over(compression):
    with tifffile.TiffFile(io.BytesIO(masks_like(imagej(), compression=compression))) as tiff:
        assert (tiff.series[0].axes, tiff.series[0].shape) == ("TZCYX", STACK.shape)
        fields = tiff.imagej_metadata
        assert (fields["spacing"], fields["unit"], fields["finterval"]) == (1.5, "um", 0.25)
        assert tiff.pages[0].resolution == (5, 5)
        assert tiff.pages[0].resolutionunit == tifffile.RESUNIT.NONE
        if compression == "none":  # ImageJ reads such planes without their directories
            assert set(np.diff([page.dataoffsets[0] for page in tiff.pages])) == {6 * 7}


@pytest.mark.parametrize("axes", ["TZCYX", "CTZYX", "ZCTYX"])
def test_ome_axes_spacing_and_unit_carry_over(axes):
    masks = masks_like(ome(axes=axes))
    with tifffile.TiffFile(io.BytesIO(masks)) as tiff:
        assert (tiff.series[0].axes, tiff.series[0].shape) == (axes, STACK.shape)
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [pixels[f"PhysicalSize{axis}"] for axis in "XYZ"] == [0.2, 0.2, 1.5]
    assert pixels["PhysicalSizeZUnit"] == MICROMETRE
    assert channels(masks) == np.indices((2, 4, 3))[axes.index("C")].ravel().tolist()


@pytest.mark.parametrize("unit", [b"\xb5m", b"\xc2\xb5m", rb"\u00B5m"])
def test_imagej_unit_and_order_survive(unit):
    description = b"ImageJ=1.54\nimages=6\nchannels=2\nslices=3\norder=zct\nunit=%s\n" % unit
    options = {
        "description": description,
        "metadata": None,
        "resolution": (3.3, 7),
        "resolutionunit": "none",
    }
    data = by_tifffile(noise((6, 5, 5)), **options)
    assert channels(data) == [0, 0, 0, 1, 1, 1]
    assert header(data).metadata.series[0].units == (MICROMETRE,) * 3
    assert header(masks_like(data)).metadata == header(data).metadata


@pytest.mark.parametrize("data", [imagej(), ome()], ids=["imagej", "ome"])
def test_one_channel_is_written_without_the_channel_axis(data):
    image = header(data)
    pages = [page for page in image.pages if page.channel == 1]
    arrays = list(noise((8, 6, 7)))
    masks = by_gpuseg(arrays, "tif", image.metadata.single_channel(1), pages)
    with tifffile.TiffFile(io.BytesIO(masks)) as tiff:
        assert tiff.series[0].axes == "TZYX"
        assert_same(tiff.asarray(), np.reshape(arrays, (2, 4, 6, 7)))
    assert header(masks).metadata.series[0].voxel_size == (0.2, 0.2, 1.5)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("flavour", [{}, {"metadata": None}, {"ome": True}])
def test_extra_samples_of_a_grey_page_are_channels(flavour, count, planar, compression):
    planes = noise((count, 6, 7), "u2")
    data = by_tifffile(
        planes if planar else np.moveaxis(planes, 0, -1),
        photometric="minisblack",
        planarconfig="separate" if planar else "contig",
        compression=compression,
        **flavour,
    )
    assert_same(read_pages(data), planes)
    assert channels(data) == list(range(count))
    assert header(data).metadata.series[0].axes == "C"


def test_a_named_channel_axis_stored_as_rgb_is_not_colour():
    planes = noise((3, 6, 7), "u2")
    data = by_tifffile(planes, photometric="rgb", planarconfig=2, metadata={"axes": "CYX"})
    assert_same(read_pages(data), planes)
    assert channels(data) == [0, 1, 2]


def test_rgb_in_imagej_and_ome_is_colour():
    frames = noise((2, 6, 7, 3))
    for data in (
        by_tifffile(frames, imagej=True, metadata={"axes": "ZYXS"}),
        ome(frames, "ZYXS", photometric="rgb"),
    ):
        assert_same(read_pages(data), frames)
        assert channels(data) == [None, None]
        assert header(masks_like(data)).metadata.series[0].shape == (2,)


def test_a_display_table_does_not_change_imagej_values():
    stack = noise((2, 6, 7))
    table = noise((3, 256), "u2")
    assert_same(read_pages(by_tifffile(stack, imagej=True, colormap=table)), stack)
    inverted = {"photometric": "miniswhite", "metadata": None}
    assert_same(read_pages(by_tifffile(stack, description="ImageJ=1\nimages=2", **inverted)), stack)


def test_ome_with_several_images():
    first, second = noise((2, 6, 7)), noise((5, 9, 8))
    data = tiff_of(
        (first, {"metadata": {"axes": "CYX", "Channel": {"Name": ["DAPI", "<&>"]}}}),
        (second, {"metadata": {"axes": "ZYX", "PhysicalSizeZ": 2.0, "PhysicalSizeZUnit": "nm"}}),
        ome=True,
    )
    assert channels(data) == [0, 1] + [None] * 5
    assert header(data).metadata.series[0].channel_names == ("DAPI", "<&>")
    assert header(masks_like(data)).metadata == header(data).metadata
    with tifffile.TiffFile(io.BytesIO(masks_like(data))) as tiff:
        assert [series.shape for series in tiff.series] == [first.shape, second.shape]


def test_one_file_of_an_ome_set_gives_its_own_planes():
    blocks = "".join(
        f'<Channel/><TiffData FirstC="{c}" IFD="0" PlaneCount="5"><UUID>urn:{c}</UUID></TiffData>'
        for c in range(2)
    )
    description = (
        '<OME UUID="urn:1"><Image><Pixels DimensionOrder="XYZCT" SizeZ="5" SizeC="2" SizeT="1">'
        f"{blocks}</Pixels></Image></OME>"
    )
    data = by_tifffile(noise((5, 6, 7)), description=description, metadata=None)
    assert channels(data) == [1] * 5
    assert header(data).metadata.series == (Series("Z", (5,)),)
    with pytest.raises(InputError, match="fewer planes"):
        header(by_tifffile(noise((2, 6, 7)), description=description, metadata=None))


def test_an_imagej_stack_short_of_planes_is_refused():
    with pytest.raises(InputError, match="2 of its 9 planes"):
        header(by_tifffile(noise((2, 6, 7)), description="ImageJ=1\nimages=9", metadata=None))


def test_previews_and_pyramids_are_not_pages():
    small = TWO[::4, ::4]
    data = tiff_of(
        (small, {"subfiletype": 1}),
        (TWO, {"subifds": 1}),
        (small, {"subfiletype": 1}),
        (TWO.T, {}),
        (small, {"subfiletype": 1}),
    )
    assert_same(read_pages(data), np.array([TWO, TWO.T]))


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (2, 16, 16)}])
def test_a_volume_in_one_directory(options):
    volume = noise((5, 20, 18), "i2")
    assert_same(read_pages(by_tifffile(volume, volumetric=True, **options)), volume)


def test_gaps_in_a_sparse_tiff_are_zero():
    tile = noise((16, 16))
    data = by_tifffile(iter([tile, None]), shape=(16, 32), dtype="u1", tile=(16, 16))
    assert_same(read_one(data), np.hstack([tile, 0 * tile]))


def test_pages_keep_their_own_size_type_and_resolution():
    pictures = [TWO, noise((5, 9), "f4"), noise((6, 5, 3))]
    options = [
        {"resolution": (300, 300)},
        {},
        {"resolution": (40, 50), "resolutionunit": "centimeter"},
    ]
    data = tiff_of(*zip(pictures, options, strict=True))
    for pixels, picture in zip(read_pages(data), pictures, strict=True):
        assert_same(pixels, picture)
    expected = [Resolution(300, 300), None, Resolution(40, 50, "cm")]
    assert [page.resolution for page in header(masks_like(data)).pages] == expected


@seeded(25)
@given(stack=st.lists(st.integers(1, 4), min_size=1, max_size=3), fortran=st.booleans())
def test_npy_stacks_keep_their_shape(stack, fortran):
    array = noise((*stack, 5, 6))
    data = npy(np.asfortranarray(array) if fortran else array)
    pages = read_pages(data)
    assert_same(pages, array.reshape(-1, 5, 6))
    metadata = header(data).metadata
    assert not metadata.is_scientific_stack
    assert_same(np.load(io.BytesIO(by_gpuseg(pages, "npy", metadata))), array)
    assert_same(tifffile.imread(io.BytesIO(by_gpuseg(pages, "tif", metadata))), array)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("stack", [(), (2,), (2, 3)])
@pytest.mark.parametrize("samples", [1, 3, 4])
def test_a_short_last_axis_of_an_npy_holds_channels(order, stack, samples):
    array = noise((*stack, 5, 6, samples))
    data = npy(np.asarray(array, order=order))
    pages = array.reshape(-1, 5, 6, samples)
    assert_same(read_pages(data), pages[..., 0] if samples == 1 else pages)
    assert [series.shape for series in header(data).metadata.series] == [stack] * bool(stack)


def test_a_fortran_stack_larger_than_its_cache(monkeypatch):
    monkeypatch.setattr(LIMITS, "block_bytes", 140)
    array = noise((7, 5, 6))
    assert_same(read_pages(npy(np.asfortranarray(array))), array)


def test_concatenated_netpbm_frames_are_pages():
    frames = [noise((3, 4)), noise((2, 5, 3), "u2"), noise((4, 4))]
    data = netpbm(frames[0], plain=True) + netpbm(frames[1]) + b"\n" + netpbm(frames[2])
    for pixels, frame in zip(read_pages(data), frames, strict=True):
        assert_same(pixels, frame)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "BMP"])
@pytest.mark.parametrize("output", ["png", "tif"])
def test_400_dpi_carries_over(format, output):
    data = by_pillow(TWO, format, dpi=(400, 400))
    assert header(data).metadata == Metadata(Resolution(400, 400))
    dpi = Image.open(io.BytesIO(masks_like(data, output))).info["dpi"]
    assert dpi == pytest.approx((400, 400), abs=0.001)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "GIF", "WEBP", "JPEG2000", "PPM"])
def test_no_dpi_is_invented(format):
    data = by_pillow(TWO, format)
    assert header(data).metadata == Metadata()
    for output in ("png", "tif"):
        assert "dpi" not in Image.open(io.BytesIO(masks_like(data, output))).info
