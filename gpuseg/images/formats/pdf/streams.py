"""An image's stored bytes: whether they are whole, and a decoder for those that need no PDFium."""

import re
import threading
import zlib
from typing import Any

import numpy as np
import pikepdf

from gpuseg.errors import InputError
from gpuseg.images.decoder import UINT8, Decoder, Request
from gpuseg.images.formats.jpeg import HUFFMAN_SEQUENTIAL, JpegDecoder
from gpuseg.images.formats.jpeg2000 import Jpeg2000Decoder
from gpuseg.images.formats.pdf.layout import size_of
from gpuseg.images.source import Source

_SAMPLES = {"/DeviceGray": 1, "/CalGray": 1, "/DeviceRGB": 3, "/CalRGB": 3, "/DeviceCMYK": 4}
_ONE_SAMPLE = "/Indexed", "/Separation"
_PLAIN_FILTERS = {"/FlateDecode", "/LZWDecode", "/RunLengthDecode"}
_PLAIN_FILTERS |= {"/ASCII85Decode", "/ASCIIHexDecode"}
_JPEG, _JPEG_2000, _END_OF_JPEG = "/DCTDecode", "/JPXDecode", b"\xff\xd9"
_DICTIONARY_BYTES, _PIECE_BYTES = 2048, 64 << 10
_DATA_START = re.compile(rb">>\s*stream\r?\n")
_ZERO_WORDS = 16


class EmbeddedJpeg(JpegDecoder):
    def refuse_more_frames(self, data: bytes | bytearray) -> None:
        """Accept whatever follows the picture, since no viewer shows it."""


class Streams:
    """Reads the images of one document. Threads may share it."""

    def __init__(self, pdf: Any, source: Source, max_pixels: int) -> None:
        self._source, self._max_pixels = source, max_pixels
        self._places = pdf.get_xref_table()
        self._lock = threading.RLock()  # qpdf reads the file from one position.

    def decoder(self, image: Any, orientation: int) -> Decoder | None:
        """Return a decoder for a JPEG or JPEG 2000 whose values the PDF takes as they are."""
        with self._lock:
            filters, samples, size = _filters(image), _samples(image), size_of(image)
            is_changed = [*image.get("/Decode", ())] not in ([], [0, 1] * samples)
            is_changed |= b"ColorTransform" in image.stream_dict.unparse(resolved=True)
            if is_changed or samples not in (1, 3) or _space(image) in _ONE_SAMPLE:
                return None
        if _codec(filters) == _JPEG:
            jpeg = self._jpeg(image)
            jpeg.orientation = orientation  # Viewers ignore that of a JPEG within a PDF.
            return jpeg if (own := jpeg.as_jpeg(0)) and own.size == size else None
        if _codec(filters) != _JPEG_2000 or orientation != 1:
            return None
        decoder = self._jpeg_2000(image)
        found = [(page.width, page.height, page.samples, page.dtype) for page in decoder.pages]
        return decoder if found == [(*size, samples, UINT8)] else None

    def check_whole(self, image: Any) -> None:
        """Raise if an image's data is incomplete, since PDFium would fill in what is missing."""
        with self._lock:
            filters, (width, height) = _filters(image), size_of(image)
            bits = int(image.get("/BitsPerComponent", 1)) * max(_samples(image), 1)
            is_predicted = b"/Predictor" in image.stream_dict.unparse(resolved=True)
        needed = found = height * -(-width * bits // 8)
        if _codec(filters) == _JPEG:
            self._jpeg(image).read(0, Request())
        elif _codec(filters) == _JPEG_2000:
            self._jpeg_2000(image)
        elif filters == ["/FlateDecode"]:
            found, has_end = _inflated_size(self._raw(image))
            found -= height * (is_predicted and not has_end and found != needed)
        elif _PLAIN_FILTERS.issuperset(filters):
            with self._lock:
                found = len(image.read_bytes(pikepdf.StreamDecodeLevel.specialized))
        if found < needed:
            raise ValueError("its image is incomplete")

    def _raw(self, image: Any) -> bytes:
        """Read a stream's stored bytes: if they can be found, without qpdf, which holds the GIL."""
        with self._lock:
            place, length = self._places.get(image.objgen), image.get("/Length")
        if place and place.type == 1 and isinstance(length, int) and length > 0:
            read = self._source.read_up_to
            if found := _DATA_START.search(read(place.offset, _DICTIONARY_BYTES)):
                start = place.offset + found.end()
                if read(start + length, 16).lstrip().startswith(b"endstream"):
                    return read(start, length)
        with self._lock:
            return bytes(image.read_raw_bytes())

    def _coded(self, image: Any) -> bytes:
        """Return the bytes for an image's codec, with any plain filters before that undone."""
        with self._lock:
            wrapping = _filters(image)[:-1]
        return _decoded(self._raw(image), wrapping) if wrapping else self._raw(image)

    def _jpeg_2000(self, image: Any) -> Decoder:
        try:
            return Jpeg2000Decoder(Source(self._coded(image)), self._max_pixels)
        except InputError:
            raise ValueError("its JPEG 2000 is incomplete") from None

    def _jpeg(self, image: Any) -> EmbeddedJpeg:
        data = self._coded(image)
        try:
            jpeg = EmbeddedJpeg(Source(data), self._max_pixels)
        except InputError as error:
            raise ValueError("its JPEG has no valid header") from error
        if data.rfind(_END_OF_JPEG) < jpeg.scan_start:
            if jpeg.process not in HUFFMAN_SEQUENTIAL:  # Reading would not notice a cut.
                raise ValueError("its JPEG is incomplete")
            jpeg.source = Source(data := data + _END_OF_JPEG)
        if _has_hole(data, jpeg.scan_start):
            # Blank paper can be coded as zeros too, and only qpdf passes on libjpeg's warnings.
            _decoded(data, [_JPEG])
        return jpeg


def _decoded(data: bytes, filters: list[str]) -> bytes:
    with pikepdf.new() as pdf:
        try:
            stream = pikepdf.Stream(pdf, data, Filter=[*map(pikepdf.Name, filters)])
            return bytes(stream.read_bytes(pikepdf.StreamDecodeLevel.all))
        except (pikepdf.PdfError, pikepdf.DataDecodingError, RuntimeError):
            raise ValueError("a part of its image is lost") from None


def _codec(filters: list[str]) -> str:
    """Return the last filter, if only plain ones come before it."""
    return filters[-1] if filters and _PLAIN_FILTERS.issuperset(filters[:-1]) else ""


def _filters(image: Any) -> list[str]:
    named = image.get("/Filter", ())
    return [str(named)] if isinstance(named, pikepdf.Name) else [*map(str, named)]


def _space(image: Any) -> str:
    space = image.get("/ColorSpace", "")
    return str(space[0] if isinstance(space, pikepdf.Array) else space)


def _samples(image: Any) -> int:
    """Return how many values a pixel has, or 0 if its colour space is a rare one."""
    if (space := _space(image)) == "/ICCBased":
        return int(image.ColorSpace[1].N)
    return _SAMPLES.get(space, int(space in _ONE_SAMPLE))


def _inflated_size(data: bytes) -> tuple[int, bool]:
    inflater, size = zlib.decompressobj(), 0
    for start in range(0, len(data), _PIECE_BYTES):
        size += len(inflater.decompress(data[start : start + _PIECE_BYTES]))
    return size, inflater.eof


def _has_hole(data: bytes, start: int) -> bool:
    """Tell whether a long run of zeros lies within the scan, and is not padding at its end."""
    words = np.frombuffer(data, np.uint64, (len(data) - start) // 8, start)
    zeros = np.flatnonzero(words == 0)
    if len(zeros) < _ZERO_WORDS:
        return False
    zeros = zeros[zeros < (len(data[:-2].rstrip(b"\0")) - start) // 8]
    return bool((zeros[_ZERO_WORDS - 1 :] - zeros[: 1 - _ZERO_WORDS] < _ZERO_WORDS).any())
