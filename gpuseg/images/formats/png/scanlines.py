"""A plain PNG's scanlines, through libdeflate. Whatever is unusual or faulty is left to libpng."""

import re

import imagecodecs
import numpy as np

from gpuseg.images.formats import PADDED_BYTES, starts_an_image
from gpuseg.images.formats.png.chunks import CHUNK_START
from gpuseg.images.source import Source

_SKIPPABLE_CHUNK = re.compile(rb"(?!tRNS|acTL|fcTL|fdAT)[a-z][A-Za-z][A-Z][A-Za-z]")
_FILTER_TYPES = bytes(range(5))
_LARGEST_WINDOW = 32 << 10


def compressed_data(source: Source, start: bytes) -> memoryview | None:
    """Join the IDAT chunks' data if the file begins with `start` and all its chunks are sound."""
    if not source.head.startswith(start):
        return None
    data = np.empty(source.size, np.uint8).data
    source.read_into(0, data)
    crc32, read_start = imagecodecs.deflate_crc32, CHUNK_START.unpack_from
    offset, last_offset = len(start), source.size - 12
    joined = data_end = 0
    while offset <= last_offset:
        length, kind = read_start(data, offset)
        if offset + length > last_offset:
            break
        end = offset + 8 + length
        if crc32(data[offset + 4 : end]) != int.from_bytes(data[end : end + 4]):
            break
        if kind == b"IDAT" and data_end in (0, offset):
            # Joining in place spares a second buffer, and the page faults of a fresh one.
            data[joined : joined + length] = data[offset + 8 : end]
            joined, data_end = joined + length, end + 4
        elif kind == b"IEND" and joined and not length:
            following = data[end + 4 :][:PADDED_BYTES].tobytes()
            return None if starts_an_image(following) else data[:joined]
        elif not _SKIPPABLE_CHUNK.match(kind):
            break
        offset = end + 4
    return None


def inflate(deflated: memoryview, scanlines: np.ndarray) -> bool:
    """Inflate into `scanlines`, and tell whether the data fits exactly, with known row filters."""
    # libdeflate ignores the stated window, whereas libpng may refuse a match from beyond it.
    if 256 << (deflated[0] >> 4) < min(scanlines.size, _LARGEST_WINDOW):
        return False
    try:
        inflated = imagecodecs.deflate_decode(deflated, out=scanlines.reshape(-1).data)
    except imagecodecs.DeflateError:
        return False
    unknown_types = scanlines[:, 0].tobytes().translate(None, _FILTER_TYPES)
    return len(inflated) == scanlines.size and not unknown_types
