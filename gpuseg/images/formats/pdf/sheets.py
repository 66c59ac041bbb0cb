"""Writes a new PDF of one image to a page, as the pages come. qpdf would hold them all."""

import re
from typing import IO, NamedTuple

import imagecodecs
import numpy as np

from gpuseg.images.decoder import Jpeg
from gpuseg.images.formats.group4 import encode_group4
from gpuseg.images.formats.jpeg import JpegDecoder
from gpuseg.images.metadata import Paper
from gpuseg.images.size_check import NO_PIXEL_LIMIT
from gpuseg.images.source import Source

# In points. Poppler resamples an image whose edge lies exactly on that of a screen pixel.
_INSET = 1e-4
_INFO, _CATALOGUE, _PAGES = 1, 2, 3
_HEADER = b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n"
_STREAM = re.compile(rb"<<(.*)/Length (\d+)>>\n")
# For each EXIF orientation, the matrix that puts a stored image upright in the unit square.
_TURNS = (
    *(b"", b"-1 0 0 1 1 0", b"-1 0 0 -1 1 1", b"1 0 0 -1 0 1"),
    *(b"0 -1 -1 0 1 1", b"0 -1 1 0 0 1", b"0 1 1 0 0 0", b"0 1 -1 0 1 0"),
)


class Coded(NamedTuple):
    """An image as a PDF stores it."""

    fields: bytes
    data: bytes | bytearray
    orientation: int = 1


def coded_mask(rows: np.ndarray, width: int) -> Coded:
    coding = b"/CCITTFaxDecode/DecodeParms<</K -1/Columns %d/Rows %d>>" % (width, len(rows))
    return Coded(_fields(width, len(rows), 1, 1, coding), encode_group4(rows, width))


def coded_picture(picture: Jpeg | np.ndarray) -> Coded:
    """Store a JPEG as it is, and 8-bit grey or RGB pixels without loss."""
    if isinstance(picture, Jpeg):
        fields = _fields(*picture.size, picture.samples, 8, b"/DCTDecode")
        bare = JpegDecoder(Source(bytes(picture.data)), NO_PIXEL_LIMIT).without_extras()
        return Coded(fields, bare, picture.orientation)
    height, width, samples = (pixels := np.atleast_3d(picture)).shape
    steps = np.diff(pixels, axis=1, prepend=np.uint8(0))
    coding = b"/FlateDecode/DecodeParms<</Predictor 2/Colors %d/Columns %d>>" % (samples, width)
    data = imagecodecs.deflate_encode(np.ascontiguousarray(steps))
    return Coded(_fields(width, height, samples, 8, coding), data)


def _fields(width: int, height: int, samples: int, bits: int, coding: bytes) -> bytes:
    return (
        b"/Type/XObject/Subtype/Image/Width %d/Height %d/ColorSpace/Device%b/BitsPerComponent %d"
        b"/Filter%b" % (width, height, b"Gray" if samples == 1 else b"RGB", bits, coding)
    )


def ending(software: bytes, start: int) -> bytes:
    """Return the last lines of a PDF whose table of objects is at `start`, with gpuseg's tag."""
    return b"%%%b\nstartxref\n%d\n%%%%EOF\n" % (software, start)


def is_of_sheets(file: IO[bytes]) -> bool:
    """Tell whether one of gpuseg's PDFs was written by `Sheets`, and not by qpdf."""
    start = _HEADER + b"1 0 obj\n<</Producer"
    file.seek(0)
    return file.read(len(start)) == start


class Sheets:
    """A PDF that is being written to `file`, which may be a pipe."""

    def __init__(self, file: IO[bytes], software: bytes) -> None:
        self._file, self._software, self._size = file, software, 0
        self._starts, self._pages = [0] * _PAGES, list[int]()
        self._write(_HEADER)
        self._add(b"<</Producer (%b)>>" % software, number=_INFO)
        self._add(b"<</Type/Catalog/Pages %d 0 R>>" % _PAGES, number=_CATALOGUE)

    def add_image(self, image: Coded) -> int:
        """Write an image, and return its object's number."""
        return self._add_stream(image.fields, image.data)

    def add_page(self, image: Coded, paper: Paper) -> None:
        width, height = paper.image_width - 3 * _INSET, paper.image_height - 3 * _INSET
        left = paper.left + _INSET
        bottom = paper.height - paper.top - paper.image_height + _INSET / 2
        drawing = b"%.5f 0 0 %.5f %.5f %.5f cm " % (width, height, left, bottom)
        if turn := _TURNS[image.orientation - 1]:
            drawing += turn + b" cm "
        numbers = self.add_image(image), self._add_stream(b"", drawing + b"/Mask Do")
        start = b"<</Type/Page/Parent %d 0 R/MediaBox[0 0 %.6f %.6f]"
        self._end_page(start % (_PAGES, *map(_not_above, paper[:2])), *numbers)

    def add_pages_of(self, file: IO[bytes]) -> None:
        """Copy the pages of a PDF that this class wrote."""
        file.seek(0)
        numbers = []
        for line in file:
            if stream := _STREAM.fullmatch(line):
                file.readline()
                numbers.append(self._add_stream(stream[1], file.read(int(stream[2]))))
            elif line.startswith(b"<</Type/Page/"):
                self._end_page(line.partition(b"/Resources")[0], *numbers[-2:])

    def _end_page(self, start: bytes, *numbers: int) -> None:
        end = b"/Resources<</XObject<</Mask %d 0 R>>>>/Contents %d 0 R>>" % numbers
        self._pages.append(self._add(start, end))

    def finish(self) -> None:
        pages = b" ".join(b"%d 0 R" % number for number in self._pages)
        self._add(b"<</Type/Pages/Count %d/Kids[%b]>>" % (len(self._pages), pages), number=_PAGES)
        start, count = self._size, len(self._starts) + 1
        self._write(
            b"xref\n0 %d\n0000000000 65535 f \n" % count,
            b"".join(b"%010d 00000 n \n" % each for each in self._starts),
            b"trailer\n<</Size %d/Root %d 0 R/Info %d 0 R>>\n" % (count, _CATALOGUE, _INFO),
            ending(self._software, start),
        )

    def _add_stream(self, fields: bytes, data: bytes | bytearray) -> int:
        return self._add(b"<<%b/Length %d>>\nstream\n" % (fields, len(data)), data, b"\nendstream")

    def _add(self, *pieces: bytes | bytearray, number: int = 0) -> int:
        if not number:
            self._starts.append(0)
            number = len(self._starts)
        self._starts[number - 1] = self._size
        self._write(b"%d 0 obj\n" % number, *pieces, b"\nendobj\n")
        return number

    def _write(self, *pieces: bytes | bytearray) -> None:
        for piece in pieces:
            self._file.write(piece)
            self._size += len(piece)


def _not_above(points: float) -> float:
    """Round or shorten a page's side, since one a hair too long is drawn with one more pixel."""
    return round(points) if abs(points - round(points)) < _INSET / 10 else points - _INSET
