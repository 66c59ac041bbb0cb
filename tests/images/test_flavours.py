"""Makers' own kinds of TIFF, and OME files whose planes lie out of order or apart."""

import io
import itertools
import struct

import numpy as np
import pytest
import tifffile

from gpuseg.errors import InputError
from tests.images.pictures import (
    assert_same,
    by_pillow,
    by_tifffile,
    header,
    masks_like,
    noise,
    read_one,
    read_pages,
)
from tests.images.test_stacks import MICROMETRE, channels, tiff_of

PLAIN = {"metadata": None, "photometric": "minisblack"}


def lsm(stack, declared_slices=None, **options):
    """`stack` is PZCYX. Each plane is followed by its thumbnail."""
    positions, slices, count, height, width = stack.shape
    info = np.zeros((), np.dtype(tifffile.TIFF.CZ_LSMINFO).newbyteorder("<"))
    fields = {
        "MagicNumber": 67127628, "StructureSize": info.nbytes, "DimensionX": width,
        "DimensionY": height, "DimensionZ": declared_slices or slices, "DimensionChannels": count,
        "DimensionTime": 1, "DimensionP": positions,
        "VoxelSizeX": 2e-7, "VoxelSizeY": 2e-7, "VoxelSizeZ": 1.5e-6,
    }  # fmt: skip
    for name, value in fields.items():
        info[name] = value
    colour = {"metadata": None, "photometric": "rgb", "planarconfig": "separate"}
    tag = {"extratags": [(34412, "B", info.nbytes, info.tobytes())]}
    pages = []
    for plane in stack.reshape(-1, count, height, width):
        pages += [(plane, colour | options | ({} if pages else tag))]
        pages += [(noise((3, 4, 4)), colour | {"subfiletype": 1})]
    return tiff_of(*pages)


@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 5, 3), (2, 3, 3)])
def test_lsm_has_channels_positions_and_a_voxel_size(shape):
    stack = noise((*shape, 16, 20))
    data = lsm(stack)
    assert_same(read_pages(data), stack.reshape(-1, 16, 20))
    for one in (data, masks_like(data)):
        assert channels(one) == list(range(shape[2])) * shape[0] * shape[1]
        found = [(s.size("Z"), s.voxel_size, s.units) for s in header(one).metadata.series]
        assert found == [(shape[1], (0.2, 0.2, 1.5), (MICROMETRE,) * 3)] * shape[0]


def test_lsm_counts_a_strip_s_bytes_before_compression():
    stack = noise((1, 2, 3, 64, 64)) // 128
    data = bytearray(lsm(stack, compression="lzw"))
    with tifffile.TiffFile(io.BytesIO(data), is_lsm=False) as tiff:
        for tag in (page.tags[279] for page in tiff.pages[::2]):
            struct.pack_into(f"<3{tag.dataformat[-1]}", data, tag.valueoffset, *[64 * 64] * 3)
    assert_same(read_pages(bytes(data)), stack.reshape(-1, 64, 64))


def test_an_lsm_short_of_planes_is_refused():
    with pytest.raises(InputError, match="2 of its 5 planes"):
        header(lsm(noise((1, 2, 3, 16, 20)), declared_slices=5))


def test_fluoview_has_axes_and_a_voxel_size():
    info = np.zeros((), np.dtype(tifffile.TIFF.MM_HEADER).newbyteorder("<"))
    for place, row in enumerate([("X", 7, 0.5), ("Y", 6, 0.5), ("Z", 3, 2), ("Ch", 2, 1)]):
        info["Dimensions"][place] = (*row[:2], 0, row[2], "um")
    info["Dimensions"]["Size"][4:] = 1
    tags = [(34361, "B", info.nbytes, info.tobytes()), (34362, "d", 8, [0.0] * 8)]
    data = by_tifffile(noise((6, 6, 7)), extratags=tags, **PLAIN)
    for one in (data, masks_like(data)):
        (series,) = header(one).metadata.series
        assert (series.axes, series.shape, series.voxel_size) == ("CZ", (2, 3), (0.5, 0.5, 2))


def test_metamorph_keeps_its_planes_behind_one_directory():
    stack = noise((5, 6, 7), "u2")
    steps = struct.pack("<6I", 3, 2, 2451545, 0, 2451545, 0) * 5
    data = by_tifffile(
        stack[0], extratags=[(33628, "2I", 1, (0, 0)), (33629, "B", 120, steps)], **PLAIN
    )
    data = data.replace(struct.pack("<HHI", 33629, 1, 120), struct.pack("<HHI", 33629, 5, 5))
    data += stack[1:].tobytes()
    assert_same(read_pages(data), stack)
    assert header(data).metadata.series[0].axes == "Z"
    assert not header(data).warnings
    with pytest.raises(InputError, match="truncated"):
        header(data[:-9])


def test_a_hamamatsu_slide_s_levels_and_macro_picture_are_no_pages():
    slide = noise((64, 64, 3))
    pictures = {20: slide, 5: slide[::4, ::4], -1: slide[:20, :50]}
    tags = [(65420, "I", 1, 1), (271, "s", 0, "Hamamatsu")]
    pages = [
        (one, {"metadata": None, "extratags": [*tags, (65421, "f", 1, power)]})
        for power, one in pictures.items()
    ]
    data = tiff_of(*pages, bigtiff=True)
    assert_same(read_one(data), slide)


def test_a_multiplexed_slide_has_channels_and_no_thumbnail_or_levels():
    planes, options = noise((2, 64, 64)), {"software": "PerkinElmer-QPI", "tile": (16, 16), **PLAIN}
    others = [planes[0, :9, :9], *planes[:, ::2, ::2], planes[0, :20, :30]]
    data = tiff_of(*((pixels, options) for pixels in (*planes, *others)))
    assert_same(read_pages(data), planes)
    assert channels(data) == [0, 1]


@pytest.mark.parametrize("tile", [(16, 16), None])
@pytest.mark.parametrize("format", ["tif", "png"])
def test_a_slide_keeps_its_microns_per_pixel(format, tile):
    slide = noise((64, 64, 3))
    options = {"description": "Aperio Image Library\n64x64|AppMag = 20|MPP = 0.5", "metadata": None}
    data = tiff_of((slide, options | {"tile": tile}), (slide[:9], options), (slide[:30], options))
    assert_same(read_one(data), slide)
    resolution = header(masks_like(data, format)).metadata.resolution
    assert resolution.per_metre() == pytest.approx((2e6, 2e6))


def test_a_voxel_size_becomes_a_png_s_resolution():
    data = by_tifffile(noise((9, 9)), imagej=True, resolution=(2, 4), metadata={"unit": "um"})
    assert header(masks_like(data, "png")).metadata.resolution.per_metre() == pytest.approx(
        (2e6, 4e6)
    )


def test_unmarked_levels_are_no_pages_where_they_are_tiled():
    levels = [noise((65, 65))[::step, ::step] for step in (1, 2, 4)]
    assert len(header(tiff_of(*((one, {"tile": (16, 16)}) for one in levels))).pages) == 1
    assert len(header(tiff_of(*((one, {}) for one in levels))).pages) == 3


def test_a_preview_s_jpeg_behind_the_last_directory_is_no_further_image():
    picture = noise((9, 9))
    assert_same(read_one(by_pillow(picture, "TIFF") + by_pillow(picture, "JPEG")), picture)


def test_several_arrays_in_one_file_keep_their_axes():
    data = tiff_of(
        (noise((2, 6, 7)), {"metadata": {"axes": "CYX"}}),
        (noise((5, 9, 8)), {"metadata": {"axes": "ZYX"}}),
    )
    assert channels(data) == [0, 1] + [None] * 5
    with tifffile.TiffFile(io.BytesIO(masks_like(data))) as tiff:
        assert [(s.axes, s.shape) for s in tiff.series] == [("CYX", (2, 6, 7)), ("ZYX", (5, 9, 8))]


def test_a_maker_s_tag_without_its_data_leaves_the_pixels_with_a_warning():
    stack = noise((2, 6, 7))
    data = by_tifffile(
        stack, extratags=[(34362, "d", 8, [0.0] * 8), (34361, "B", 9, b"9" * 9)], **PLAIN
    )
    assert_same(read_pages(data), stack)
    assert "axes and scale are unknown" in header(data).warnings[0]


def ome_xml(*images, uuid="", **sizes):
    stated = " ".join(f'Size{axis}="{sizes.get(axis, 1)}"' for axis in "CZT")
    start = f'<Image><Pixels DimensionOrder="XYCZT" {stated} PhysicalSizeX="0.25">'
    body = "".join(start + "".join(blocks) + "</Pixels></Image>" for blocks in images)
    return f'<OME UUID="{uuid}">{body}</OME>'


def described(pixels, description):
    return by_tifffile(pixels, description=description, **PLAIN)


@pytest.mark.parametrize("seed", range(3))
def test_planes_in_any_order_keep_their_places(seed):
    stack = noise((2, 3, 2, 6, 7))  # position, time, channel
    directories = np.random.default_rng(seed).permutation(12).reshape(2, 3, 2)
    images = [
        [
            f'<TiffData FirstT="{t}" FirstC="{c}" IFD="{directories[p, t, c]}"/>'
            for c, t in itertools.product(range(2), range(3))
        ]
        for p in range(2)
    ]
    stored = np.empty((12, 6, 7), np.uint8)
    stored[directories] = stack
    data = described(stored, ome_xml(*images, T=3, C=2))
    assert_same(read_pages(data), stack.reshape(-1, 6, 7))
    with tifffile.TiffFile(io.BytesIO(masks_like(data))) as tiff:
        assert [(s.axes, s.shape) for s in tiff.series] == [("TCYX", (3, 2, 6, 7))] * 2


@pytest.mark.parametrize("block", ["", "<TiffData/>", '<TiffData PlaneCount="2"/>'])
def test_an_ome_file_short_of_planes_is_refused(block):
    with pytest.raises(InputError, match="fewer planes"):
        header(described(noise((2, 6, 7)), ome_xml([block], Z=5)))


def test_planes_that_were_never_taken_are_warned_of():
    blocks = ['<TiffData IFD="0"/><TiffData IFD="1" FirstT="2"/>']
    assert (
        "2 of an image's 3" in header(described(noise((2, 6, 7)), ome_xml(blocks, T=3))).warnings[0]
    )


@pytest.mark.parametrize("master", ["c0.ome.tif", "set.companion.ome"])
def test_binary_only_files_take_their_channel_and_size_from_the_file_beside_them(master, tmp_path):
    blocks = [f'<TiffData FirstC="{c}" IFD="0"><UUID>urn:{c}</UUID></TiffData>' for c in range(3)]
    xml, pixels = ome_xml(blocks, uuid="urn:0", C=3), noise((6, 7))
    (tmp_path / "other").mkdir()
    for folder, name in [(tmp_path, master), (tmp_path / "other", f"../{master}")]:
        pointer = f'<OME UUID="urn:2"><BinaryOnly MetadataFile="{name}"/></OME>'
        (folder / "c2.ome.tif").write_bytes(described(pixels, pointer))
    (tmp_path / master).write_bytes(described(pixels, xml) if "tif" in master else xml.encode())
    image = header(tmp_path / "c2.ome.tif")
    assert (image.pages[0].channel, image.metadata.series[0].voxel_size[0]) == (2, 0.25)
    assert not image.warnings
    apart = header(tmp_path / "other/c2.ome.tif")
    assert apart.pages[0].channel is None
    assert master in apart.warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_ome_xml_may_be_in_an_older_encoding(encoding):
    sizes = {"PhysicalSizeX": 2, "PhysicalSizeXUnit": "@@m"}
    data = by_tifffile(noise((6, 7)), ome=True, metadata=sizes)
    data = data.replace(b'"@@m"', f'"{MICROMETRE}"'.encode(encoding).ljust(5))
    assert header(data).metadata.series[0].units[0] == MICROMETRE


def test_each_axis_keeps_its_unit():
    sizes = {"PhysicalSizeX": 40, "PhysicalSizeXUnit": "nm", "PhysicalSizeZ": 0.5, "axes": "ZYX"}
    data = by_tifffile(noise((5, 6, 7)), ome=True, metadata=sizes)
    (series,) = header(masks_like(data)).metadata.series
    assert (series.voxel_size, series.units) == ((40, None, 0.5), ("nm", None, MICROMETRE))
    fields = {"unit": "nm", "zunit": "um", "spacing": 0.5, "xorigin": 3.5, "inverty": True}
    data = by_tifffile(noise((5, 6, 7)), imagej=True, metadata=fields | {"axes": "ZYX"})
    with tifffile.TiffFile(io.BytesIO(masks_like(data))) as tiff:
        assert tiff.imagej_metadata.items() >= fields.items()
