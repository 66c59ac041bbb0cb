"""A CZI's segments: its XML, its directory, and the subblocks that hold its pixels.

czifile takes longer to import than a mosaic takes to read, and lacks Zstandard on Python 3.11.
"""

import math
import struct
from concurrent.futures import Future
from typing import NamedTuple

import imagecodecs
import numpy as np

from gpuseg.errors import InputError
from gpuseg.images.size_check import check_memory
from gpuseg.images.source import Source
from gpuseg.system.limits import LIMITS

_SEGMENT_BYTES = 32  # Each starts with its name and sizes.
_FILE_HEADER = struct.Struct("<48xiqqi")
_ENTRY, _DIMENSION = struct.Struct("<2siqii6xi"), struct.Struct("<4sii4xi")
_SUBBLOCK, _LEAST_SUBBLOCK_HEADER, _XML_START, _ENTRIES_START = (
    struct.Struct("<i4xq"),
    256,
    256,
    128,
)
_PIXEL_TYPES = {
    0: ("u1", 1), 1: ("<u2", 1), 2: ("<f4", 1), 3: ("u1", 3), 4: ("<u2", 3), 8: ("<f4", 3),
    9: ("u1", 4), 10: ("<c8", 1), 11: ("<c8", 3), 12: ("<i4", 1), 13: ("<i8", 1),
}  # fmt: skip
_RAW, _LZW, _ZSTD, _ZSTD_WITH_HEADER, _CHUNKED = 0, 2, 5, 6, 7
_PICTURE_CODECS = {1: "jpeg8_decode", 3: "jpeg_decode", 4: "jpegxr_decode"}
_SEVERAL_FILES = "a CZI in several files is not supported; save it as one in ZEN"


class Subblock(NamedTuple):
    scene: int
    tile: int  # Where tiles overlap, the higher number is on top.
    start: dict[str, int]
    size: dict[str, int]  # In pixels of the full size.
    stored: dict[str, int]
    dtype: np.dtype
    samples: int
    offset: int
    compression: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.stored.values()) * self.samples * self.dtype.itemsize


def read_directory(source: Source) -> tuple[bytes, list[Subblock]]:
    """Return the file's XML and its subblocks."""
    header = source.read(_SEGMENT_BYTES, _FILE_HEADER.size)
    part, directory, metadata, is_unfinished = _FILE_HEADER.unpack(header)
    source.require(max(directory, metadata) + _SEGMENT_BYTES)
    if is_unfinished or not directory:
        raise InputError("the CZI was never finished; open and save it in ZEN")
    if part:
        raise InputError(_SEVERAL_FILES)
    xml = _segment(source, metadata, b"ZISRAWMETADATA") if metadata else b""
    xml = xml[_XML_START:][: int.from_bytes(xml[:4], "little")]
    return xml, _subblocks(_segment(source, directory, b"ZISRAWDIRECTORY"))


def _segment(source: Source, offset: int, name: bytes) -> bytes:
    found, allotted, used = struct.unpack("<16sQQ", source.read(offset, _SEGMENT_BYTES))
    if found.rstrip(b"\0") != name:
        raise ValueError(f"its {name.decode()} segment is missing")
    return source.read(offset + _SEGMENT_BYTES, used or allotted)


def _subblocks(directory: bytes) -> list[Subblock]:
    blocks, at = [], _ENTRIES_START
    for _ in range(int.from_bytes(directory[:4], "little")):
        schema, pixel_type, offset, part, compression, count = _ENTRY.unpack_from(directory, at)
        if part:
            raise InputError(_SEVERAL_FILES)
        if schema != b"DV" or pixel_type not in _PIXEL_TYPES or count < 2:
            raise ValueError("its directory has an entry of an unknown kind")
        dimensions = directory[
            at + _ENTRY.size : (at := at + _ENTRY.size + count * _DIMENSION.size)
        ]
        start, size, stored = {}, {}, {}
        for name, first, length, kept in [*_DIMENSION.iter_unpack(dimensions)][::-1]:
            start[axis := name[:1].decode()] = first
            if axis not in "SM":
                size[axis], stored[axis] = length, kept or length
        scene, tile, (dtype, samples) = (
            start.pop("S", 0),
            start.pop("M", 0),
            _PIXEL_TYPES[pixel_type],
        )
        blocks.append(
            Subblock(
                scene, tile, start, size, stored, np.dtype(dtype), samples, offset, compression
            )
        )
    return blocks


class SubblockReader:
    """Threads may share it."""

    def __init__(self, source: Source) -> None:
        self._source, self._waiting = source, dict[int, Future[np.ndarray]]()

    def read(self, block: Subblock, is_shared: bool) -> np.ndarray:
        """Decode a subblock. One that two strips share waits for the second, if there is room."""
        if not is_shared:
            return read_subblock(self._source, block)
        own = Future[np.ndarray]()
        if (first := self._waiting.setdefault(block.offset, own)) is not own:
            self._waiting.pop(block.offset, None)
            return first.result()
        for offset in [*self._waiting][::-1][LIMITS.block_bytes // block.nbytes :]:
            self._waiting.pop(offset, None)
        try:
            own.set_result(read_subblock(self._source, block))
        except BaseException as error:
            own.set_exception(error)
        return own.result()


def read_subblock(source: Source, block: Subblock) -> np.ndarray:
    """Return the pixels along the axes of `stored`, and then the samples, as grey or RGB."""
    header = source.read(block.offset, _SEGMENT_BYTES + _SUBBLOCK.size + _ENTRY.size)
    if not header.startswith(b"ZISRAWSUBBLOCK"):
        raise ValueError("a subblock is missing")
    xml_bytes, data_bytes = _SUBBLOCK.unpack_from(header, _SEGMENT_BYTES)
    count = _ENTRY.unpack(header[-_ENTRY.size :])[-1]
    before = max(_LEAST_SUBBLOCK_HEADER, _SUBBLOCK.size + _ENTRY.size + count * _DIMENSION.size)
    data = source.read(block.offset + _SEGMENT_BYTES + before + xml_bytes, data_bytes)
    shape = [*block.stored.values(), block.samples]
    check_memory(size := block.nbytes)
    compression = _RAW if len(data) == size else block.compression  # Writers store what grows.
    if compression in _PICTURE_CODECS:
        pixels = np.atleast_3d(getattr(imagecodecs, _PICTURE_CODECS[compression])(data))
        # A pyramid's last tiles may be a row or a column short of what the directory says.
        short = [
            (0, int(block.stored[a] > own)) for a, own in zip("YX", pixels.shape, strict=False)
        ]
        return (np.pad(pixels, [*short, (0, 0)], "edge") if np.any(short) else pixels).reshape(
            shape
        )
    expanded = _expanded(data, compression, size, block.dtype.itemsize)
    pixels = expanded.view(block.dtype).reshape(shape)
    return pixels[..., 2::-1] if block.samples > 1 else pixels  # Blue comes first.


def _expanded(data: bytes, compression: int, size: int, itemsize: int) -> np.ndarray:
    """Return the `size` bytes that these stand for."""
    if compression == _LZW:
        data = imagecodecs.lzw_decode(data, out=size)
    elif compression == _CHUNKED:
        data = imagecodecs.chunked_decode(data, itemsize=itemsize, samples=1, out=size)
    elif compression in (_ZSTD, _ZSTD_WITH_HEADER):
        header = data[: data[0]] if compression == _ZSTD_WITH_HEADER else b""
        data = imagecodecs.zstd_decode(memoryview(data)[len(header) :], out=size)
        if header[1:] == b"\1\1":  # All low bytes come first, and then all high ones.
            lows, highs = np.frombuffer(data, np.uint8, size).reshape(2, -1)
            words = np.multiply(highs, np.uint16(256))
            return np.add(words, lows, out=words).view(np.uint8)
    elif compression != _RAW:
        raise InputError(f"CZI compression {compression} is not supported; export it from ZEN")
    return np.frombuffer(data, np.uint8, size)
