"""What a file declares is obeyed, and a file that contradicts itself is refused."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile

from gpuseg.batch.pipes import open_task, spool_pipes
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import InputError
from gpuseg.images.metadata import Resolution
from gpuseg.images.reader import open_image
from tests.command import process, save, segment, white
from tests.images.pictures import (
    TWO,
    assert_same,
    by_pillow,
    by_tifffile,
    header,
    noise,
    npy,
    read_pages,
)
from tests.images.test_stacks import tiff_of
from tests.systems import needs_posix

pytestmark = pytest.mark.usefixtures("folder")

BRIGHT = TWO > 100


def no_data(text):
    return [(42113, "s", 0, text)]


@pytest.mark.parametrize(
    ("dtype", "text", "value", "options"),
    [
        ("f4", "-9999", -9999, {}),
        ("f4", "-3.39999999999999996e+38", -3.4e38, {"compression": "lzw"}),
        ("f4", "-3.40282e+38", np.finfo("f4").min, {}),
        ("f8", "nan", np.nan, {}),
        ("i2", "-32768", -32768, {"compression": "lzw"}),
        ("u2", "65535.0", 65535, {"tile": (16, 16)}),
        ("u1", "0", 0, {"colormap": np.tile(np.arange(256, dtype="u2") * 257, (3, 1))}),
    ],
)
def test_a_no_data_value_is_left_out(dtype, text, value, options, device):
    picture = TWO.astype(dtype)
    picture[:8] = value
    Path("a.tif").write_bytes(by_tifffile(picture, extratags=no_data(text), **options))
    (record,) = segment("a.tif", device=device)
    assert (record["left_out"], record["fractions"]) == (8 * 64, [0.5, 0.5])
    assert_same(white("a_seg.png") > 0, BRIGHT & (np.arange(64) >= 8)[:, None])


@pytest.mark.parametrize("picture", [TWO, TWO.astype("f4"), np.dstack([TWO] * 3)])
def test_a_mask_strip_leaves_pixels_out(picture):
    inside = np.ones(TWO.shape, bool)
    inside[:8] = False
    strip = {"subfiletype": 4, "photometric": "mask", "compression": "zlib"}
    data = tiff_of((picture, {"compression": "lzw"}), (inside, strip))
    assert read_pages(data)[0].shape == header(data).read_encoded(0).shape
    Path("a.tif").write_bytes(data)
    (record,) = segment("a.tif")
    assert (record["left_out"], record["fractions"]) == (8 * 64, [0.5, 0.5])


def test_a_colour_is_no_data_only_if_all_its_samples_are():
    picture = np.dstack([TWO] * 3)
    picture[:8], picture[8:12, :, 1] = 0, 0
    save("a.tif", picture, extratags=no_data("0"))
    assert segment("a.tif")[0]["left_out"] == 8 * 64
    assert segment("a.tif", "--channel", "green")[0]["left_out"] == 12 * 64


@pytest.mark.parametrize("text", ["-9999", "50.5", "none"])
def test_a_no_data_value_that_no_sample_can_have_leaves_nothing_out(text):
    assert segment(save("a.tif", TWO, extratags=no_data(text)))[0]["left_out"] == 0


@pytest.mark.parametrize(
    ("code", "text", "rows"),
    [
        (34682, "[Scan]\r\nPixelWidth=2e-006\r\n[PrivateFei]\r\nDatabarHeight=8\r\n", 8),
        (34682, "[Scan]\nPixelWidth=2e-6\n[Image]\nResolutionX=64\nResolutionY=56", 8),
        (34682, "PixelWidth=2e-6\nResolutionY=64\nDatabarHeight=8", 0),
        (50431, "ImageStripSize=8\r\nPixelSizeX=2.0e-6\r\nPixelSizeY=2.0e-6", 8),
        (34683, '<databarHeight>8</databarHeight><pixelWidth unit="nm">2000</pixelWidth>', 8),
        (34118, "AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 2.000 \xb5m\r\n", 0),
    ],
    ids=["FEI", "FEI by scan size", "FEI, cropped since", "Tescan", "Phenom", "Zeiss"],
)
def test_an_sem_s_data_bar_is_left_out_and_its_scale_kept(code, text, rows, device):
    picture = TWO.copy()
    picture[64 - rows :] = 255
    save("a.tif", picture, resolution=(96, 96), extratags=[(code, "s", 0, text.encode("latin-1"))])
    inside = save("roi.png", np.repeat(np.arange(64)[:, None] > 0, 64, axis=1) * np.uint8(255))
    (record,) = segment("a.tif", "--roi", inside, "-o", "m.tif", device=device)
    assert (record["left_out"], record["fractions"]) == ((rows + 1) * 64, [0.5, 0.5])
    assert header("m.tif").metadata.resolution == Resolution(5000, 5000, "cm")


def test_a_geotiff_s_place_carries_over_but_not_its_no_data_value():
    place = {
        33550: ("d", (10.0, 10.0, 0.0)),
        33922: ("d", (0.0, 0.0, 0.0, 500000.0, 4000000.0, 0.0)),
        34735: ("H", (1, 1, 0, 1, 3072, 0, 1, 32633)),
        34737: ("s", "WGS 84|"),
    }
    tags = [(code, kind, len(value), value) for code, (kind, value) in place.items()]
    segment(save("a.tif", TWO, byteorder=">", extratags=tags + no_data("0")), "-o", "m.tif")
    with tifffile.TiffFile("m.tif") as tiff:
        assert [tiff.pages[0].tags.valueof(code) for code in place] == [
            v for _, v in place.values()
        ]
        assert 42113 not in tiff.pages[0].tags


STACK = noise((20, 30, 40)) | 1
STACKS = {
    "tifffile": by_tifffile(STACK),
    "bare": by_tifffile(STACK, metadata=None),
    "deflate": by_tifffile(STACK, metadata=None, compression="zlib"),
    "imagej": by_tifffile(STACK, imagej=True),
    "ome": by_tifffile(STACK, ome=True),
    "pillow": by_pillow(list(STACK), "TIFF"),
    "libtiff": by_pillow(list(STACK), "TIFF", compression="tiff_lzw"),
}


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_that_ends_in_zeros_is_refused(name):
    data = STACKS[name]
    for kept in (len(data) * tenths // 10 for tenths in range(1, 10)):
        with pytest.raises(InputError):
            read_pages(data[:kept].ljust(len(data), b"\0"))


@pytest.mark.parametrize(
    "options",
    [{"description": '{"shape": [20, 30, 40]}'}, {"extratags": [(297, "H", 2, (0, 20))]}],
    ids=["shape", "page number"],
)
def test_a_stack_with_fewer_pages_than_it_declares_is_refused(options):
    with pytest.raises(InputError, match="10 of its 20"):
        header(by_tifffile(STACK[:10], metadata=None, **options))


def test_a_short_stack_of_channels_side_by_side_is_refused():
    options = {"photometric": "minisblack", "planarconfig": "contig", "metadata": None}
    with pytest.raises(InputError, match="10 of its 20"):
        header(by_tifffile(noise((5, 6, 7, 2)), description='{"shape": [10, 6, 7, 2]}', **options))


def test_a_fax_strip_of_zeros_is_refused():
    data = bytearray(by_pillow(BRIGHT, "TIFF", compression="group3"))
    page = tifffile.TiffFile(io.BytesIO(data)).pages[0]
    (start,), (size,) = page.dataoffsets, page.databytecounts
    data[start : start + size] = bytes(size)
    with pytest.raises(InputError, match="only zeros"):
        read_pages(bytes(data))


def test_ome_xml_that_ends_in_zeros_is_refused():
    with pytest.raises(InputError, match="OME-XML is cut short"):
        header(STACKS["ome"][:-100] + bytes(100))


def test_a_page_split_off_with_its_number_is_read():
    assert len(header(tiff_of((TWO, {"extratags": [(297, "H", 2, (0, 20))]}))).pages) == 1


@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_three_frames_on_standard_input_give_three_masks(format):
    frames = [TWO, TWO.T.copy(), 250 - TWO]
    data = b"".join(by_pillow(frame, format) for frame in frames)
    for output, read in [("pgm", read_pages), ("npy", lambda data: np.load(io.BytesIO(data)))]:
        masks = process("segment", "-", "--format", output, "--device", "cpu", input=data).stdout
        assert_same(np.array(read(masks)) > 0, np.array(frames) > 100)


def test_a_file_that_is_rewritten_while_it_is_open_is_refused():
    Path("a.npy").write_bytes(npy(noise((2, 300, 300))))
    os.utime("a.npy", (0, 0))
    with open_image("a.npy") as image:
        image.read(0)
        Path("a.npy").write_bytes(npy(noise((2, 300, 300), seed=1)))
        with pytest.raises(InputError, match="changed while it was read"):
            image.read(1)


@pytest.mark.parametrize("axes", [None, "TYX", "YXC"])
def test_a_zarr_that_is_rewritten_while_it_is_open_is_refused(axes):
    zarr = pytest.importorskip("zarr")
    zarr.create_array("a.zarr", data=noise((2, 30, 40)), chunks=(1, 30, 40))
    os.utime("a.zarr/zarr.json", (0, 0))
    with open_image("a.zarr", axes=axes) as image:
        image.read(0)
        zarr.create_array("a.zarr", data=noise((2, 30, 40), seed=1), overwrite=True)
        with pytest.raises(InputError, match="changed while it was read"):
            image.read(1)


@needs_posix("renaming over an open file")
def test_a_file_that_is_replaced_while_it_is_open_is_read_as_it_was():
    stack = noise((2, 300, 300))
    Path("a.npy").write_bytes(npy(stack))
    with open_image("a.npy") as image:
        Path("b.npy").write_bytes(npy(~stack))
        os.replace("b.npy", "a.npy")
        assert_same(image.read(1), stack[1])


def test_a_file_that_changes_after_the_fit_to_all_is_refused():
    settings = Settings(share="all")
    (task,) = spool_pipes([Task(str(save("a.png", TWO)), "m.png", False)], settings)
    open_task(task, settings).close()
    save("a.png", noise((9, 9)))
    with pytest.raises(InputError, match="changed"):
        open_task(task, settings)
