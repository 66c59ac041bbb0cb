"""Every format gives back the picture that another library stored."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, ImageSequence

from gpuseg.images.metadata import Resolution
from gpuseg.images.reader import open_image
from tests.images.pictures import (
    TWO,
    assert_close,
    assert_same,
    by_pillow,
    by_tifffile,
    header,
    netpbm,
    noise,
    npy,
    png_chunk,
    read_one,
    read_pages,
    samples_of_every_format,
    seeded,
)

pytestmark = pytest.mark.filterwarnings("error")

sides = st.integers(1, 40)
DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def widened(array):
    return array.astype("f4" if array.dtype.char == "e" else array.dtype.newbyteorder("="))


@seeded(200)
@given(
    size=st.tuples(sides, sides),
    dtype=st.sampled_from(DTYPES),
    samples=st.sampled_from([1, 2, 3, 4]),
    planar=st.booleans(),
    compression=st.sampled_from([None, "lzw", "zlib", "zstd", "packbits"]),
    pieces=st.sampled_from([{}, {"rowsperstrip": 1}, {"rowsperstrip": 7}, {"tile": (16, 32)}]),
    predictor=st.booleans(),
    bigtiff=st.booleans(),
    byteorder=st.sampled_from("<>"),
)
def test_tiff(size, dtype, samples, planar, compression, pieces, predictor, bigtiff, byteorder):
    picture = stored = noise(size if samples == 1 else (*size, samples), dtype)
    options = {"photometric": "rgb" if samples > 2 else "minisblack", **pieces}
    if samples > 1:
        options["planarconfig"] = "separate" if planar else "contig"
        stored = np.moveaxis(picture, -1, 0) if planar else picture
        options["metadata"] = {"axes": "SYX" if planar else "YXS"}
    if samples % 2 == 0:
        options["extrasamples"] = ["unassalpha"]
    if predictor and compression in ("lzw", "zlib") and dtype not in ("u8", "i8"):
        options["predictor"] = True
    data = by_tifffile(
        stored, compression=compression, bigtiff=bigtiff, byteorder=byteorder, **options
    )
    assert_same(read_one(data), widened(picture))


LOSSLESS = {
    "png": (imagecodecs.png_encode, ["u1", "u2"], [1, 2, 3, 4]),
    "jpeg 2000": (
        lambda a: imagecodecs.jpeg2k_encode(
            a, reversible=True, planar=False, colorspace="SRGB" if a.ndim == 3 else "GRAY"
        ),
        ["u1", "u2", "i2"],
        [1, 3, 4],
    ),
    "bmp": (lambda a: by_pillow(a, "BMP"), ["u1"], [1, 3]),
    "webp": (lambda a: by_pillow(a, "WEBP", lossless=True, exact=True), ["u1"], [3, 4]),
    "gif": (lambda a: by_pillow(a, "GIF"), ["u1"], [1]),
    "raw netpbm": (netpbm, ["u1", "u2"], [1, 3]),
    "plain netpbm": (lambda a: netpbm(a, plain=True), ["u1", "u2"], [1, 3]),
    "npy": (npy, [*DTYPES, ">u2", ">f8", ">f2"], [1, 3, 4]),
    "fortran npy": (lambda a: npy(np.asfortranarray(a)), ["u1", ">i2", "f4"], [1, 3]),
}


@pytest.mark.parametrize("name", LOSSLESS)
@seeded(25)
@given(size=st.tuples(sides, sides), data=st.data())
def test_lossless_formats(name, size, data):
    encode, dtypes, sample_counts = LOSSLESS[name]
    samples = data.draw(st.sampled_from(sample_counts))
    picture = noise(size if samples == 1 else (*size, samples), data.draw(st.sampled_from(dtypes)))
    assert_same(read_one(encode(picture)), widened(picture))


@seeded(15)
@given(size=st.tuples(sides, sides))
def test_bilevel_is_0_and_255_in_every_format(size):
    picture = noise(size, bool)
    digits = "".join(map(str, (~picture).ravel().astype(int)))
    for data in (
        *(by_pillow(picture, format) for format in ("PNG", "BMP", "PPM", "TIFF", "GIF")),
        *(by_pillow(picture, "TIFF", compression=c) for c in ("group4", "group3", "tiff_ccitt")),
        by_pillow(picture, "TIFF", compression="group4", strip_size=20),
        by_tifffile(~picture, photometric="miniswhite", compression="zlib"),
        f"P1 {size[1]} {size[0]} {digits}".encode(),
        npy(picture),
    ):
        assert_same(read_one(data), picture * np.uint8(255))


@seeded(20)
@given(size=st.tuples(sides, sides), colour=st.booleans(), progressive=st.booleans())
def test_jpeg_matches_opencv(size, colour, progressive):
    data = by_pillow(noise((*size, 3) if colour else size), "JPEG", progressive=progressive)
    encoded = np.frombuffer(data, np.uint8)
    assert_same(read_one(data), cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    if colour:
        assert_same(read_one(data, keep_colour=True), cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


@seeded(15)
@given(size=st.tuples(sides, sides), colour=st.booleans(), tile=st.sampled_from([None, (16, 16)]))
def test_jpeg_in_tiff_matches_pillow(size, colour, tile):
    options = {"photometric": "rgb" if colour else "minisblack", "tile": tile}
    data = by_tifffile(noise((*size, 3) if colour else size), compression="jpeg", **options)
    assert_same(read_one(data), np.asarray(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize(
    "picture",
    [
        TWO.astype("i2") - 1000,
        (TWO // 2).astype("i1"),
        TWO.astype("u4") + 4_000_000_000,
        TWO.astype("f8") / 3,
        TWO.astype("u2") * 10,
        TWO.astype("u2") * 16 + 32768,
        np.where(np.eye(64), np.nan, TWO).astype("f4"),
        np.where(np.eye(64), np.inf, TWO).astype("f4"),
    ],
    ids=lambda picture: str(picture.dtype),
)
@pytest.mark.parametrize("order", "<>")
def test_deep_signed_and_float_values_are_kept(picture, order):
    assert_same(read_one(by_tifffile(picture, byteorder=order)), picture)
    assert_same(read_one(npy(picture.astype(picture.dtype.newbyteorder(order)))), picture)


def test_48_bit_colour_is_read_at_full_depth():
    picture = noise((5, 6, 3), "u2")
    for data in (by_tifffile(picture), imagecodecs.png_encode(picture), netpbm(picture)):
        assert_same(read_one(data), picture)


@pytest.mark.parametrize("bits", [2, 4, 12])
def test_shallow_data_is_stretched_and_deep_data_is_not(bits):
    stored = noise((9, 7), "u2") >> 16 - bits
    expected = stored if bits > 8 else (stored * (255 // (2**bits - 1))).astype("u1")
    stored = stored.astype(expected.dtype)
    assert_same(read_one(netpbm(stored, 2**bits - 1)), expected)
    jpeg2000 = imagecodecs.jpeg2k_encode(stored, reversible=True, bitspersample=bits)
    assert_same(read_one(jpeg2000), expected)


def test_netpbm_with_an_odd_maximum_and_remarks_in_its_raster():
    data = b"P2 3 1 100 0 # 7 8 9\n50#x\n 100"
    assert read_one(data).tolist() == [[0, 128, 255]]


def test_pam_and_pfm():
    picture = noise((3, 5, 2))
    start = b"P7\nWIDTH 5\nHEIGHT 3\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n"
    assert_same(read_one(start + picture.tobytes()), picture)
    floats = noise((3, 5), "f4")
    assert_same(read_one(by_pillow(floats, "PPM")), floats)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", "GIF"])
def test_palettes(format):
    indices = noise((8, 9)) % 4
    image = Image.fromarray(indices).convert("P")
    colours = noise((4, 3))
    image.putpalette(colours.tobytes())
    assert_same(read_one(by_pillow(image, format)), colours[indices])
    greys = np.array([200, 3, 90, 17], np.uint8)
    image.putpalette(greys.repeat(3).tobytes())
    assert_same(read_one(by_pillow(image, format)), greys[indices])
    if format in ("PNG", "GIF"):
        pixels = read_one(by_pillow(image, format, transparency=2))
        assert_same(pixels, np.dstack([greys[indices], (indices != 2) * np.uint8(255)]))


@pytest.mark.parametrize(
    ("bits", "coding", "greys", "raster", "expected"),
    [
        (8, 0, [0, 255], [0, 1, 1, 0], [0, 255, 255, 0]),
        (4, 0, range(16), [0x01, 0x23, 0, 0], [0, 1, 2, 3]),
        (8, 1, [0, 255], [1, 0, 3, 1, 0, 1], [0, 255, 255, 255]),
        (4, 2, [9, 99], [4, 0x01, 0, 1], [9, 99, 9, 99]),
    ],
)
def test_bmp_with_a_short_grey_palette(bits, coding, greys, raster, expected):
    palette = b"".join(bytes([grey, grey, grey, 0]) for grey in greys)
    fields = (54 + len(palette), 40, 4, 1, 1, bits, coding, len(raster), len(greys))
    data = b"BM" + struct.pack("<8xIIiiHHII8xI4x", *fields) + palette + bytes(raster)
    assert read_one(data).tolist() == [expected]


def test_alpha_is_kept_even_where_it_is_the_whole_picture():
    strokes = np.dstack([np.zeros((64, 64, 3), np.uint8), np.eye(64, dtype=np.uint8) * 255])
    corners = np.dstack([TWO, np.full_like(TWO, 255)])
    corners[:8, :8, 1] = corners[-8:, -8:, 1] = 0
    for format in ("PNG", "TIFF", "JPEG2000"):
        assert_same(read_one(by_pillow(strokes, format)), strokes)
        assert_same(read_one(by_pillow(corners, format)), corners)


def test_png_colour_key():
    pixels = read_one(by_pillow(TWO, "PNG", transparency=50))
    assert_same(pixels, np.dstack([TWO, (TWO != 50) * np.uint8(255)]))


def test_premultiplied_alpha_is_undone():
    stored = np.array([[[50, 25, 0, 51], [0, 0, 0, 0]]], np.uint8)
    data = by_tifffile(stored, photometric="rgb", extrasamples=["assocalpha"])
    assert read_one(data).tolist() == [[[250, 125, 0, 51], [0, 0, 0, 0]]]


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_an_unspecified_fourth_sample_is_not_alpha(compression):
    stored = noise((5, 6, 4))
    data = by_tifffile(stored, photometric="rgb", extrasamples=[0], compression=compression)
    assert_same(read_one(data), stored[..., :3])


def test_min_is_white():
    assert_same(read_one(by_tifffile(255 - TWO, photometric="miniswhite")), TWO)
    deep = noise((4, 4), "u2")
    assert_same(read_one(by_tifffile(65535 - deep, photometric="miniswhite")), deep)
    floats = noise((4, 4), "f4")
    assert_same(read_one(by_tifffile(-floats, photometric="miniswhite")), floats)


@pytest.mark.parametrize(
    ("mode", "format", "tolerance"),
    [
        ("CMYK", "TIFF", 0),
        ("CMYK", "JPEG", 3),
        ("CMYK", "JPEG2000", 0),
        ("YCbCr", "TIFF", 3),
        ("LAB", "TIFF", 6),
    ],
)
def test_other_colour_spaces_become_rgb(mode, format, tolerance):
    picture = (noise((2, 3, 3)) // 2 + 64).repeat(16, 0).repeat(16, 1)
    data = by_pillow(Image.fromarray(picture).convert(mode), format)
    assert_close(read_one(data), picture, tolerance)


def test_subsampled_ycbcr_outside_jpeg():
    blocks = np.array([[[10, 20, 30, 40, 128, 128], [76, 76, 76, 76, 85, 255]]], np.uint8)
    data = bytearray(by_pillow(Image.new("YCbCr", (4, 2)), "TIFF"))
    entry = struct.pack("<HHI", 530, 3, 2)
    data = data.replace(entry + b"\1\0\1\0", entry + b"\2\0\2\0")
    data[-24:-12] = blocks.tobytes()
    pixels = read_one(bytes(data))
    assert pixels[:, :2, 1].tolist() == [[10, 20], [30, 40]]
    assert_close(pixels[0, 3], np.array([255, 0, 0]), 2)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["PNG", "late PNG", "JPEG", "TIFF", "WEBP"])
def test_orientation(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    options = {"dpi": (100, 200), "lossless": True}
    plain = by_pillow(noise((16, 24, 3)), format.split()[-1], **options)
    if format == "late PNG":
        data = plain[:-12] + png_chunk(b"eXIf", exif.tobytes()[6:]) + plain[-12:]
    else:
        data = by_pillow(noise((16, 24, 3)), format, exif=exif, **options)
    expected = Image.fromarray(read_one(plain, keep_colour=True))
    expected.getexif()[274] = orientation
    assert_same(read_one(data, keep_colour=True), np.asarray(ImageOps.exif_transpose(expected)))
    if format != "WEBP":
        dpi = (200, 100) if orientation > 4 else (100, 200)
        assert header(data).metadata.resolution == Resolution(*dpi)


def test_damaged_exif_is_ignored():
    assert_same(read_one(by_pillow(TWO, "PNG", exif=b"Exif\0\0II*\0\xff\xff\0\0")), TWO)


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("GIF", {}),
        ("GIF", {"disposal": 2}),
        ("PNG", {}),
        ("PNG", {"disposal": [0, 2, 0, 0]}),
        ("PNG", {"blend": 1}),
        ("WEBP", {"lossless": True}),
    ],
)
def test_animations_are_composed(format, options):
    frames = [np.dstack([TWO, TWO // 2, TWO]) for _ in range(4)]
    for number, frame in enumerate(frames):
        frame[number * 5 : number * 5 + 9, 20:40] = number * 60
    data = by_pillow(frames, format, **options)
    if isinstance(options.get("disposal"), list):
        # Pillow 13.1 crops the frame after a restored one too tightly, so it stores other frames.
        stored = ImageSequence.Iterator(Image.open(io.BytesIO(data)))
        frames = [np.array(frame.convert("RGB")) for frame in stored]
        assert len(frames) == 4
    assert_same([page[..., :3] for page in read_pages(data)], np.array(frames))


@pytest.mark.parametrize(("disposal", "blend"), [(0, 1), (1, 0), (1, 1)])
def test_transparent_apng_matches_pillow(disposal, blend):
    frames = [noise((6, 7, 4), seed=seed) for seed in range(3)]
    for frame in frames:
        frame[frame[..., 3] < 128] = 0
        frame[frame[..., 3] > 0, 3] = 255
    data = by_pillow(frames, "PNG", disposal=disposal, blend=blend)
    expected = [np.array(frame) for frame in ImageSequence.Iterator(Image.open(io.BytesIO(data)))]
    assert_same(read_pages(data), np.array(expected))


def test_an_apng_frame_can_be_taken_back():
    red, half_blue, clear = (
        np.full((2, 2, 4), colour, np.uint8)
        for colour in ([255, 0, 0, 255], [0, 0, 255, 51], [9, 9, 9, 0])
    )
    pages = read_pages(by_pillow([red, half_blue, clear], "PNG", disposal=[0, 2, 0], blend=1))
    assert pages[1][0, 0].tolist() == [204, 0, 51, 255]
    assert_same(pages[2], red)


def test_cmyk_with_alpha():
    stored = noise((700, 500, 5))
    stored[..., 3] = 0
    data = by_tifffile(stored, photometric="separated", extrasamples=["unassalpha"])
    assert_same(read_one(data), np.dstack([255 - stored[..., :3], stored[..., 4]]))


def test_16_bit_apng_keeps_its_depth():
    frames = noise((3, 6, 7, 3), "u2")
    assert_same(read_pages(imagecodecs.apng_encode(frames)), frames)


@pytest.mark.parametrize("name", samples_of_every_format())
def test_pages_can_be_read_in_any_order_and_again(name):
    data = samples_of_every_format()[name]
    pages = read_pages(data)
    buffers = []

    def allocate(shape, dtype):
        buffers.append(np.full(shape, 77, dtype))
        return buffers[-1]

    with open_image(data) as image:
        for index in (2, 0, 0, 1, 2, 1):
            buffers.clear()
            pixels = image.read(index % len(pages), allocate)
            assert_same(pixels, pages[index % len(pages)])
            assert len(buffers) <= 1
            pixels[...] = 1
        with pytest.raises(IndexError):
            image.read(len(pages))


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_common_formats_decode_into_the_buffer_given(dtype, tmp_path):
    picture = noise((400, 300), dtype)
    jpeg = imagecodecs.jpeg8_encode(picture, lossless=True, bitspersample=8 * picture.itemsize)
    for data in (imagecodecs.png_encode(picture), by_tifffile(picture), netpbm(picture), jpeg):
        (tmp_path / "image").write_bytes(data)
        buffer = np.zeros_like(picture)
        assert read_one(tmp_path / "image", allocate=lambda *_, given=buffer: given) is buffer
        assert_same(buffer, picture)


@pytest.mark.parametrize("padding", [b"\0", b"\r\n"])
@pytest.mark.parametrize("container", ["jp2", "j2k"])
def test_padding_after_a_jpeg_2000_is_not_a_truncation(container, padding):
    data = imagecodecs.jpeg2k_encode(TWO, reversible=True, codecformat=container)
    assert_same(read_one(data + padding), TWO)
