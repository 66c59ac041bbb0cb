"""Cuts standard input into images as it arrives."""

from collections.abc import Iterator
from typing import BinaryIO

from gpuseg.errors import InputError
from gpuseg.images.formats import PNG_SIGNATURE, input_format
from gpuseg.images.formats.netpbm.syntax import MAGICS, next_magic, plain_raster, read_header
from gpuseg.images.formats.png.chunks import CHUNK_START
from gpuseg.images.size_check import check_memory
from gpuseg.images.source import cut_off

# A header's claim is never allocated at once: memory is taken only as bytes arrive.
_PIECE_BYTES = 16 << 20
_BYTES_THAT_TELL_A_FORMAT = 256


class _Recorder:
    """Reads from a stream, and keeps what it read as the current frame."""

    def __init__(self, stream: BinaryIO, start: bytes) -> None:
        self._stream = stream
        self._pieces = [start]
        self._size = len(start)

    def read(self, count: int) -> bytes:
        """At least one byte, unless the stream has ended."""
        piece = self._stream.read(min(count, _PIECE_BYTES))
        self._pieces.append(piece)
        self._size += len(piece)
        check_memory(self._size)
        return piece

    def read_up_to(self, count: int) -> bytes:
        data = b""
        while len(data) < count and (piece := self.read(count - len(data))):
            data += piece
        return data

    def record(self, count: int) -> None:
        check_memory(self._size + count)
        while count:
            piece = self.read(count)
            if not piece:
                raise cut_off()
            count -= len(piece)

    def finish(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def split_frames(stream: BinaryIO) -> Iterator[bytes]:
    """Each PNG or Netpbm frame as soon as it is whole; any other format once, at the end."""
    try:
        magic = next_magic(stream.read)
        if not magic:
            raise InputError("the input is empty")
        while magic:
            recorder = _Recorder(stream, magic)
            if magic in MAGICS:
                _record_netpbm(recorder, magic)
            elif magic == PNG_SIGNATURE[:2]:
                _record_png(recorder, magic)
            else:
                input_format(magic + recorder.read_up_to(_BYTES_THAT_TELL_A_FORMAT))
                while recorder.read(_PIECE_BYTES):
                    pass
            yield recorder.finish()
            magic = next_magic(stream.read)
    except OSError as error:
        raise InputError(f"cannot be read: {(error.strerror or str(error)).lower()}") from error
    except MemoryError as error:
        raise InputError("not enough memory to hold it; pass it as a file instead") from error


def _record_netpbm(recorder: _Recorder, magic: bytes) -> None:
    header = read_header(magic, recorder.read)
    if header.is_plain:
        check_memory(header.sample_count)
        for _ in plain_raster(header, recorder.read):
            pass
    else:
        recorder.record(header.raw_bytes)


def _record_png(recorder: _Recorder, magic: bytes) -> None:
    input_format(magic + recorder.read_up_to(len(PNG_SIGNATURE) - len(magic)))
    kind = b""
    while kind != b"IEND":
        start = recorder.read_up_to(CHUNK_START.size)
        if len(start) < CHUNK_START.size:
            raise cut_off()
        length, kind = CHUNK_START.unpack(start)
        if not kind.isalpha():
            raise InputError("damaged PNG: a chunk has no valid name")
        recorder.record(length + 4)
