"""PNG's container: a signature, then chunks of length, type, data and CRC."""

import struct
import zlib
from collections.abc import Iterator

from gpuseg.images.source import Source

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
CHUNK_START = struct.Struct(">I4s")
IMAGE_HEADER = struct.Struct(">IIBBBBB")
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6


def chunk(kind: bytes, data: bytes | memoryview) -> bytes:
    checksum = zlib.crc32(data, zlib.crc32(kind))
    return b"".join((CHUNK_START.pack(len(data), kind), data, checksum.to_bytes(4)))


def png_start(width: int, height: int, depth: int, colour_type: int, interlace: int = 0) -> bytes:
    header = IMAGE_HEADER.pack(width, height, depth, colour_type, 0, 0, interlace)
    return PNG_SIGNATURE + chunk(b"IHDR", header)


def walk_chunks(source: Source, offset: int = 8) -> Iterator[tuple[bytes, int, int]]:
    """Yield each chunk's type, and its data's offset and length, up to IEND."""
    while True:
        length, kind = CHUNK_START.unpack(source.read(offset, 8))
        if kind == b"IEND":
            source.require(offset + 12)
            return
        if not kind.isalpha():
            raise ValueError("a chunk has no valid name")
        yield kind, offset + 8, length
        offset += length + 12


def png_end(data: bytes | bytearray | memoryview) -> int:
    """Return the offset after the IEND chunk, as far as the chunks' lengths can be trusted."""
    offset, kind = len(PNG_SIGNATURE), b""
    while kind != b"IEND" and offset + CHUNK_START.size <= len(data):
        length, kind = CHUNK_START.unpack_from(data, offset)
        offset += length + 12
    return offset


def chunk_data(source: Source, offset: int, length: int) -> bytes:
    """Read the data at an offset that `walk_chunks` gave, and check it against its CRC."""
    data = source.read(offset - 4, length + 8)
    if zlib.crc32(data[:-4]) != int.from_bytes(data[-4:]):
        raise ValueError(f"CRC error in its {data[:4].decode('latin-1')} chunk")
    return data[4:-4]
