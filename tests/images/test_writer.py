"""Masks read back the same in other libraries."""

import errno
import io
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gpuseg.errors import OutputError, UsageError
from gpuseg.images.formats import OUTPUT_FORMATS
from gpuseg.images.formats.png import write as write_png
from gpuseg.images.formats.tiff import write as write_tiff
from gpuseg.images.frames import split_frames
from gpuseg.images.metadata import Metadata, PageInfo, Resolution
from gpuseg.images.writer import MaskWriter
from gpuseg.system.compiled import loops
from tests.command import written_by_gpuseg
from tests.images.pictures import (
    TWO,
    assert_same,
    by_gpuseg,
    by_pillow,
    header,
    mask_of,
    noise,
    read_one,
    read_pages,
    samples_of_every_format,
    seeded,
    write_masks,
)
from tests.systems import IS_WINDOWS

pytestmark = pytest.mark.filterwarnings("error")

FILE_FORMATS = [name for name in OUTPUT_FORMATS if name not in ("zarr", "geojson")]
BILEVEL = [noise((13, 21), bool, seed) for seed in range(3)]
PAGE = PageInfo(21, 13, np.dtype("u1"))


def shown(array):
    return array * np.uint8(255) if array.dtype == bool else array


class Pipe(io.RawIOBase):
    def __init__(self, error=None):
        self.data, self.error = b"", error

    def writable(self):
        return True

    def write(self, data):
        if self.error:
            raise self.error
        self.data += bytes(data)
        return len(data)


@pytest.mark.parametrize(
    ("format", "compression", "dtype"),
    [
        *((format, None, dtype) for format in ("png", "tif", "pgm") for dtype in (bool, "u1")),
        ("pbm", None, bool),
        ("tif", "group4", bool),
        ("tif", "none", bool),
        ("tif", "none", "u1"),
    ],
)
@seeded(15)
@given(size=st.tuples(st.integers(1, 40), st.integers(1, 70)))
def test_masks_read_back(format, compression, dtype, size):
    array = noise(size, dtype)
    data = by_gpuseg([array], format, compression=compression)
    assert_same(read_one(data), shown(array))
    assert_same(Image.open(io.BytesIO(data)).convert("L"), shown(array))
    assert_same(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE), shown(array))
    if format == "tif" and compression != "group4":
        assert_same(tifffile.imread(io.BytesIO(data)), array)


def test_npy_holds_bytes():
    assert_same(np.load(io.BytesIO(by_gpuseg(BILEVEL[:1], "npy"))), shown(BILEVEL[0]))
    assert_same(np.load(io.BytesIO(by_gpuseg([TWO, TWO], "npy"))), np.array([TWO, TWO]))
    with pytest.raises(OutputError, match="different sizes"):
        by_gpuseg([TWO, TWO[1:]], "npy")


@pytest.mark.parametrize("format", FILE_FORMATS)
def test_several_pages_go_through_a_pipe(format):
    pipe = Pipe()
    write_masks(pipe, BILEVEL, format)
    assert not pipe.closed
    assert pipe.data == by_gpuseg(BILEVEL, format)
    pages = [page for frame in split_frames(io.BytesIO(pipe.data)) for page in read_pages(frame)]
    assert_same(pages, shown(np.array(BILEVEL)))


@pytest.mark.skipif(not cv2.videoio_registry.hasBackend(cv2.CAP_FFMPEG), reason="no FFmpeg")
@pytest.mark.parametrize("format", ["pgm", "pbm", "png"])
def test_ffmpeg_reads_concatenated_frames(format, tmp_path):
    if IS_WINDOWS and format == "png":
        pytest.skip("OpenCV's FFmpeg reads no PNG frames there")
    (tmp_path / "frames").write_bytes(by_gpuseg(BILEVEL, format))
    film = cv2.VideoCapture(str(tmp_path / "frames"), cv2.CAP_FFMPEG)
    assert_same([film.read()[1][..., 0] > 127 for _ in BILEVEL], np.array(BILEVEL))
    film.release()


@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_tiff_after_other_bytes_in_a_file(mode, tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"abc")
    with open(path, mode) as file:
        file.seek(3)
        write_masks(file, BILEVEL, "tif")
        file.write(b"z")
    assert path.read_bytes() == b"abc" + by_gpuseg(BILEVEL, "tif") + b"z"


def test_a_huge_png_is_deflated_in_pieces(monkeypatch):
    monkeypatch.setattr(write_png, "_STRIP_BYTES", 5000)
    array = noise((300, 301))
    data = by_gpuseg([array], "png")
    assert data.count(b"IDAT") > 1
    assert_same(Image.open(io.BytesIO(data)), array)


@pytest.mark.parametrize("compression", ["deflate", "group4", "none"])
@pytest.mark.parametrize("big", [False, True])
def test_tiff_in_strips_becomes_bigtiff_when_it_must(big, compression, monkeypatch):
    monkeypatch.setattr(write_tiff, "_STRIP_BYTES", 12)
    monkeypatch.setattr(write_tiff, "_GROUP4_STRIP_BYTES", 12)
    if big:
        monkeypatch.setattr(write_tiff, "_CLASSIC_LIMIT", 100)
    data = by_gpuseg(BILEVEL, "tif", compression=compression)
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        assert (tiff.is_bigtiff, len(tiff.pages[2].dataoffsets)) == (big, 4)
    _, pages = cv2.imdecodemulti(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert_same(pages, shown(np.array(BILEVEL)))


@pytest.mark.parametrize("format", ["png", "tif"])
@pytest.mark.parametrize("labels", [noise((9, 9)) % 5, BILEVEL[0]], ids=["8 bits", "1 bit"])
def test_palette(format, labels):
    palette = noise((5, 3))
    data = by_gpuseg([labels], format, palette=palette)
    assert_same(Image.open(io.BytesIO(data)).convert("RGB"), palette[labels.astype(int)])


@pytest.mark.parametrize("format", ["png", "tif"])
@pytest.mark.parametrize(
    "resolution", [Resolution(204, 98), Resolution(12.5, 100, "cm"), Resolution(2, 1, None)]
)
def test_resolution_survives_a_round_trip(format, resolution):
    assert header(by_gpuseg([TWO], format, Metadata(resolution))).metadata.resolution == resolution


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("pbm", {}),
        ("tif", {"compression": "group4"}),
        ("tif", {"compression": "jpeg"}),
        ("pgm", {"palette": noise((256, 3))}),
        ("jpg", {}),
    ],
)
def test_impossible_requests(format, options):
    with pytest.raises(UsageError):
        by_gpuseg([TWO], format, **options)


def test_pages_must_come_as_announced():
    writer = MaskWriter(io.BytesIO(), "tif", Metadata(), [PAGE, PAGE])
    with pytest.raises(ValueError, match="shape"):
        writer.write(mask_of(TWO))
    writer.write(mask_of(BILEVEL[0]))
    with pytest.raises(ValueError, match="1 of 2"):
        writer.close()


def test_an_exception_abandons_the_file():
    pipe = Pipe()
    with pytest.raises(KeyboardInterrupt), MaskWriter(pipe, "tif", Metadata(), [PAGE]) as writer:
        writer.write(mask_of(BILEVEL[0]))
        raise KeyboardInterrupt
    assert pipe.data == b""


@pytest.mark.parametrize("format", FILE_FORMATS)
def test_a_full_disk_and_a_closed_pipe(format):
    with pytest.raises(OutputError, match="no space"):
        write_masks(Pipe(OSError(errno.ENOSPC, "No space left on device")), BILEVEL, format)
    with pytest.raises(BrokenPipeError):
        write_masks(Pipe(BrokenPipeError()), BILEVEL, format)


@pytest.mark.parametrize("format", FILE_FORMATS)
def test_outputs_are_recognised_while_whole(format, tmp_path):
    path, data = tmp_path / "mask", by_gpuseg(BILEVEL[:1], format)
    path.write_bytes(data)
    assert written_by_gpuseg(path)
    path.write_bytes(data[:-5])
    assert not written_by_gpuseg(path)


def test_other_files_are_not_taken_for_outputs(tmp_path):
    path = tmp_path / "x_seg.png"
    assert not written_by_gpuseg(path)
    assert not written_by_gpuseg(tmp_path)
    retouched = by_pillow(Image.open(io.BytesIO(by_gpuseg([TWO], "png"))), "PNG")
    for data in (b"", b"gpuseg 1", retouched, *samples_of_every_format().values()):
        path.write_bytes(data)
        assert not written_by_gpuseg(path)


@given(st.lists(st.tuples(st.integers(0, 255), st.integers(1, 600)), min_size=1, max_size=400))
def test_runs_of_classes_inflate_to_themselves(runs):
    classes = np.repeat(*np.transpose(runs)).astype(np.uint8)
    room = np.empty(2 * classes.size + 1024, np.uint8)
    assert zlib.decompress(room[: loops.deflate_classes(classes, room)]) == classes.tobytes()
