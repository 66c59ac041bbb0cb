"""Cuts standard input into images as it arrives."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from gpuseg.errors import InputError
from gpuseg.images.formats import input_format
from gpuseg.images.formats.netpbm.syntax import MAGICS, next_magic, plain_raster, read_header
from gpuseg.images.formats.png.chunks import CHUNK_START, PNG_SIGNATURE
from gpuseg.images.size_check import check_memory
from gpuseg.images.source import cut_off

# A header's claim is never allocated at once: memory is taken only as bytes arrive.
_PIECE_BYTES = 16 << 20
_BYTES_THAT_TELL_A_FORMAT = 256


class _Recorder:
    """Reads from a pipe, and keeps what it read as the current frame."""

    def __init__(self, pipe: BinaryIO, start: bytes) -> None:
        self._pipe = pipe
        self.frame = io.BytesIO()
        self.frame.write(start)

    def read(self, count: int) -> bytes:
        """At least one byte, unless the pipe has ended."""
        piece = self._pipe.read(min(count, _PIECE_BYTES))
        self.frame.write(piece)
        check_memory(self.frame.tell())
        return piece

    def record(self, count: int) -> bytes:
        """Exactly `count` bytes, of which the first few are returned."""
        check_memory(self.frame.tell() + count)
        start = b""
        while count:
            if not (piece := self.read(count)):
                raise cut_off()
            start, count = (start + piece[:8])[:8], count - len(piece)
        return start


def split_frames(pipe: BinaryIO) -> Iterator[bytes]:
    """Each PNG or Netpbm frame as soon as it is whole; any other format once, at the end."""
    try:
        if not (magic := next_magic(pipe.read)):
            raise InputError("the input is empty")
        while magic:
            recorder = _Recorder(pipe, magic)
            if magic in MAGICS:
                _record_netpbm(recorder, magic)
            elif magic == PNG_SIGNATURE[:2]:
                _record_png(recorder, magic)
            else:
                input_format(magic + recorder.read(_BYTES_THAT_TELL_A_FORMAT))
                while recorder.read(_PIECE_BYTES):
                    pass
            yield recorder.frame.getvalue()
            magic = next_magic(pipe.read)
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
    input_format(magic + recorder.record(len(PNG_SIGNATURE) - len(magic)))
    kind = b""
    while kind != b"IEND":
        length, kind = CHUNK_START.unpack(recorder.record(CHUNK_START.size))
        if not kind.isalpha():
            raise InputError("damaged PNG: a chunk has no valid name")
        recorder.record(length + 4)
