"""Cuts standard input into images as it arrives."""

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from gpuseg.errors import InputError
from gpuseg.images.decoder import more_images
from gpuseg.images.formats import PADDING, input_format, load, starts_an_image
from gpuseg.images.formats.netpbm.syntax import MAGICS, next_magic, plain_raster, read_header
from gpuseg.images.formats.png.chunks import CHUNK_START, PNG_SIGNATURE
from gpuseg.images.size_check import NO_PIXEL_LIMIT, check_memory
from gpuseg.images.source import Source, cut_off

# A header's claim is never allocated at once: memory is taken only as bytes arrive.
_PIECE_BYTES, _LARGE_BYTES = 16 << 20, 1 << 16
_BYTES_THAT_TELL_A_FORMAT = 348
_JPEG, _BMP = b"\xff\xd8", b"BM"


class _Recorder:
    """Reads from a pipe, and keeps what it read as the current frame."""

    def __init__(self, pipe: BinaryIO, start: bytes) -> None:
        self._pipe = pipe
        self._rest, self._large, self.size = bytearray(start), list[bytes](), len(start)

    def pieces(self) -> tuple[bytes, ...]:
        return *self._large, bytes(self._rest)

    def read(self, count: int) -> bytes:
        """Read and record up to `count` bytes: at least one, unless the pipe has ended."""
        piece = self._pipe.read(min(count, _PIECE_BYTES))
        if len(piece) < _LARGE_BYTES:
            self._rest += piece
        else:
            self._large += bytes(self._rest), piece
            self._rest.clear()
        self.size += len(piece)
        check_memory(2 * self.size)
        return piece

    def record(self, count: int) -> bytes:
        """Record exactly `count` bytes, and return the first few of them."""
        check_memory(self.size + count)
        start = b""
        while count:
            if not (piece := self.read(count)):
                raise cut_off()
            start, count = (start + piece[:8])[:8], count - len(piece)
        return start

    def record_through(self, mark: bytes) -> None:
        """Record up to the end of the next `mark`, looking ahead only at what has arrived."""
        peek, before = getattr(self._pipe, "peek", None), b""
        while not before.endswith(mark):
            before = before[1 - len(mark) :] if len(mark) > 1 else b""
            ahead = before + (peek() if peek else b"")
            found = ahead.find(mark)
            count = (len(ahead) if found < 0 else found + len(mark)) - len(before)
            if not (piece := self.read(max(1, count))):
                raise cut_off()
            before += piece


def split_frames(pipe: BinaryIO) -> Iterator[bytes]:
    """Yield each PNG, JPEG, BMP or Netpbm frame once whole. Other formats come once, at the end."""
    return map(b"".join, frames_in_pieces(pipe))


def frames_in_pieces(pipe: BinaryIO) -> Iterator[tuple[bytes, ...]]:
    """Yield the frames for other threads to join, so that this one can go on reading."""
    try:
        if not (magic := next_magic(pipe.read)):
            raise InputError("the input is empty")
        photograph = _Photograph()
        while magic:
            recorder = _Recorder(pipe, magic)
            if magic in MAGICS:
                _record_netpbm(recorder, magic)
            elif magic == PNG_SIGNATURE[:2]:
                _record_png(recorder, magic)
            elif magic == _JPEG:
                _record_jpeg(recorder)
            elif magic == _BMP:
                _record_bmp(recorder)
            else:
                input_format(magic + recorder.read(_BYTES_THAT_TELL_A_FORMAT))
                while recorder.read(_PIECE_BYTES):
                    pass
            pieces = recorder.pieces()
            if magic != _JPEG or not photograph.owns(b"".join(pieces)):
                yield pieces
            magic = _magic_after_trailer(pipe) if magic in (_JPEG, _BMP) else next_magic(pipe.read)
    except OSError as error:
        raise InputError(f"cannot be read: {(error.strerror or str(error)).lower()}") from error
    except MemoryError as error:
        raise InputError("not enough memory to hold it; pass it as a file instead") from error


class _Photograph:
    """The last JPEG frame, behind which a camera may have put previews and maps of depth."""

    _header: Any = None
    _place = 0

    def owns(self, frame: bytes) -> bool:
        try:
            header = load("jpeg:JpegDecoder")(Source(frame), NO_PIXEL_LIMIT)
        except ValueError:  # reported when the frame is read
            header = None
        self._place += 1
        if header and self._header and self._header.owns(header, self._place):
            return True
        self._header, self._place = header, 0
        return False


def _magic_after_trailer(pipe: BinaryIO) -> bytes:
    """Skip a camera's padding or trailing data, and return the next frame's first bytes, or b""."""
    while (byte := pipe.read(1)) and byte in PADDING:
        pass
    magic = byte and byte + pipe.read(1)
    if any(start.startswith(magic) for start in (_JPEG, _BMP, PNG_SIGNATURE, *MAGICS)):
        return magic
    if starts_an_image(magic + pipe.read(_BYTES_THAT_TELL_A_FORMAT)):
        raise more_images()
    while pipe.read(_PIECE_BYTES):
        pass
    return b""


def _record_jpeg(recorder: _Recorder) -> None:
    marker = b""
    while marker != b"\xda":  # Segments before the scan may hold a thumbnail, with its own end.
        recorder.record_through(b"\xff")
        while (marker := recorder.record(1)) == b"\xff":
            pass
        if marker > b"\x01" and not b"\xd0" <= marker <= b"\xd9":
            recorder.record(max(0, int.from_bytes(recorder.record(2)) - 2))
    recorder.record_through(b"\xff\xd9")


def _record_bmp(recorder: _Recorder) -> None:
    start = _BMP + recorder.record(8) + recorder.record(8)
    input_format(start)
    stated, offset, header_bytes = struct.unpack("<2xI4xII", start)
    layout = "<HH2xH" if header_bytes == 12 else "<ii2xH"
    fields = b"".join(recorder.record(4) for _ in range(struct.calcsize(layout) // 4))
    width, height, bits = struct.unpack(layout, fields)
    is_coded = header_bytes > 16 and recorder.record(4)[0] in (1, 2)
    # Writers get the stated size wrong in both directions, so the decoder judges a short frame.
    size = max(stated, 0 if is_coded else offset + (width * bits + 31) // 32 * 4 * abs(height))
    while (missing := size - recorder.size) > 0 and recorder.read(missing):
        pass


def _record_netpbm(recorder: _Recorder, magic: bytes) -> None:
    header = read_header(magic, recorder.read)
    if header.is_plain:
        check_memory(header.sample_count)
        for _ in plain_raster(header, recorder.read):
            pass
    else:
        recorder.record(header.raw_bytes)


def _record_png(recorder: _Recorder, magic: bytes) -> None:
    input_format(magic + recorder.record(len(PNG_SIGNATURE) - len(magic)))
    kind = b""
    while kind != b"IEND":
        length, kind = CHUNK_START.unpack(recorder.record(CHUNK_START.size))
        if not kind.isalpha():
            raise InputError("damaged PNG: a chunk has no valid name")
        recorder.record(length + 4)
