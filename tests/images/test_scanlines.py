"""Reading a PNG only as far as its scanlines either agrees with libpng or hands over to it."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpuseg.cpu.pixels.decode import decoded
from gpuseg.errors import InputError
from gpuseg.images.formats.png import read as read_png
from gpuseg.images.reader import open_image
from gpuseg.method.planes import Encoded
from tests.data import needs_data
from tests.images.pictures import assert_same, by_pillow, noise, read_one, seeded
from tests.scanlines import LAYOUTS, PNG_SUITE, chunks_of, filter_rows, png_of, read_plane, shape_of

GREY = noise((20, 30))
HEADER, DATA, END = chunks_of(GREY)
TURNED = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x03\0\0\0\0\0\0"
KINDS = [b"IHDR", b"IDAT", b"IEND", b"PLTE", b"tRNS", b"acTL", b"fcTL", b"fdAT", b"eXIf"]
KINDS += [b"gAMA", b"sBIT", b"iCCP", b"tEXt", b"ABCD", b"abcd", b"ab1d"]


def is_taken(source):
    """Whether the file is left filtered. Either way, its pixels or its fault must be libpng's."""
    rooms = []

    def allocate(shape, dtype):
        assert not rooms
        rooms.append(np.empty(shape, dtype))
        return rooms[0]

    try:
        with open_image(source) as image:
            expected = image.read(0)
    except InputError:
        with pytest.raises(InputError):
            read_plane(source, allocate)
        return False
    plane = read_plane(source, allocate)
    assert_same(decoded(plane).pixels, expected)
    if is_encoded := isinstance(plane.pixels, Encoded):
        assert rooms[0].nbytes == expected.nbytes + len(expected)
        assert plane.pixels.data.ctypes.data == rooms[0].ctypes.data
    return is_encoded


def with_scanlines(scanlines):
    return png_of(chunks_of(GREY, zlib.compress(scanlines)))


def flipped(data, position):
    damaged = bytearray(data)
    damaged[position] ^= 1
    return bytes(damaged)


@pytest.mark.parametrize(("samples", "dtype"), LAYOUTS)
@pytest.mark.parametrize("chunk_bytes", [1, 100, 8192])
def test_plain_files_are_taken(samples, dtype, chunk_bytes):
    for size in (1, 1), (1, 9), (9, 1), (23, 17):
        picture = noise(shape_of(*size, samples), dtype)
        data = png_of(chunks_of(picture, chunk_bytes=chunk_bytes))
        assert is_taken(data)
        assert_same(read_one(data), picture)


def test_a_long_file_with_other_chunks(tmp_path):
    path = tmp_path / "long.png"
    path.write_bytes(by_pillow(noise((500, 400)), "PNG", dpi=(300, 300)))
    assert is_taken(path)
    assert is_taken(png_of([HEADER, (b"IDAT", b""), DATA, (b"tEXt", b"a\0b"), END]) + b"more")


UNUSUAL = {
    "palette": by_pillow(Image.fromarray(GREY).quantize(5), "PNG", bits=8),
    "one bit": by_pillow(GREY > 99, "PNG"),
    "animated": by_pillow([GREY, ~GREY], "PNG"),
    "colour key": png_of([HEADER, (b"tRNS", b"\0\1"), DATA, END]),
    "turned": png_of([HEADER, DATA, (b"eXIf", TURNED), END]),
    "unknown critical chunk": png_of([HEADER, (b"ABCD", b""), DATA, END]),
    "parted data": png_of(
        [HEADER, (b"IDAT", DATA[1][:9]), (b"tEXt", b"a\0b"), (b"IDAT", DATA[1][9:]), END]
    ),
    "bad CRC": flipped(png_of([HEADER, DATA, END]), -13),
    "bad Adler-32": png_of(chunks_of(GREY, flipped(DATA[1], -1))),
    "bad filter type": with_scanlines(filter_rows(GREY)[:-1].tobytes() + b"\5" * 31),
    "too short": with_scanlines(filter_rows(GREY).tobytes()[:-1]),
    "too long": with_scanlines(filter_rows(GREY).tobytes() + b"\0"),
    "too small a window": png_of(chunks_of(GREY, b"\x08\x1d" + DATA[1][2:])),
    "another format": by_pillow(GREY, "TIFF"),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_anything_else_is_handed_over(name):
    assert not is_taken(UNUSUAL[name])


@pytest.mark.parametrize("name", ["bad CRC", "bad filter type", "too short"])
def test_faults_are_reported_in_libpngs_words(name):
    with pytest.raises(InputError) as expected:
        read_one(UNUSUAL[name])
    with pytest.raises(InputError) as found:
        read_plane(UNUSUAL[name])
    assert str(found.value) == str(expected.value)


def test_size_limits(monkeypatch):
    assert is_taken(by_pillow(noise((32768, 1)), "PNG"))
    assert not is_taken(by_pillow(noise((32769, 1)), "PNG"))
    monkeypatch.setattr(read_png, "_MOST_FILTERED_BYTES", GREY.nbytes - 1)
    assert not is_taken(by_pillow(GREY * 0, "PNG"))


@needs_data("formats/pngsuite")
def test_png_suite():
    taken = {path.stem for path in PNG_SUITE if is_taken(path)}
    assert taken >= {
        f"basn{kind}{bits}" for kind in ("0g", "2c", "4a", "6a") for bits in ("08", "16")
    }
    assert not [name for name in taken if name[0] == "x" or name[3] == "i"]


def mutated(draw, data):
    position = draw(st.integers(0, len(data)))
    return (
        data[:position] + draw(st.binary(max_size=2)) + data[position + draw(st.integers(0, 2)) :]
    )


@st.composite
def damaged_files(draw):
    """Damage at each layer, inside checksums that are mended, so that it gets past the first."""
    samples, dtype = draw(st.sampled_from(LAYOUTS))
    picture = noise(shape_of(draw(st.integers(1, 6)), draw(st.integers(1, 6)), samples), dtype)
    layer = draw(st.sampled_from(["scanlines", "stream", "data", "order", "insertion", "file"]))
    scanlines = filter_rows(picture).tobytes()
    stream = zlib.compress(mutated(draw, scanlines) if layer == "scanlines" else scanlines)
    stream = mutated(draw, stream) if layer == "stream" else stream
    chunks = chunks_of(picture, stream, draw(st.integers(4, 60)))
    place = draw(st.integers(0, len(chunks) - 1))
    if layer == "data":
        chunks[place] = chunks[place][0], mutated(draw, chunks[place][1])
    elif layer == "order":
        chunks.insert(draw(st.integers(0, len(chunks) - 1)), chunks.pop(place))
    elif layer == "insertion":
        chunks.insert(place, (draw(st.sampled_from(KINDS)), draw(st.binary(max_size=8))))
    return mutated(draw, png_of(chunks)) if layer == "file" else png_of(chunks)


@seeded(1000)
@given(damaged_files())
def test_fuzzed_files(data):
    is_taken(data)
