"""TIFF masks.

Written here because tifffile has no Group 4 encoder and must choose BigTIFF beforehand. The
strips come first, unbroken as ImageJ expects, then every directory; the header is filled in last,
when the size is known.
"""

import io
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import BinaryIO

import numpy as np

from gpuseg.errors import UsageError
from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.descriptions import describe_stack, imagej_density
from gpuseg.images.formats.tiff.packing import Fields, pack_directories
from gpuseg.images.formats.tiff.tags import ASCII, LONG, LONG8, RATIONAL, SHORT
from gpuseg.images.metadata import Metadata, PageInfo
from gpuseg.system.compiled import loops
from gpuseg.system.parallel import in_parallel
from gpuseg.system.portable import only_appends
from gpuseg.system.special import spool

_HEADER_BYTES = 16
_CLASSIC_LIMIT = 2**32 - 1
_STRIP_BYTES = 1 << 20
_TILE_SIDE = 1024
_RUN_BYTES = 512  # Of each row: a thread takes tiles that are this wide together.
_GROUP4_STRIP_BYTES = 8 << 20  # one strip for any ordinary page, as PDF tools want
_SPOOL_BYTES_IN_MEMORY = 8 << 20
_COMPRESSION_CODES = {"none": 1, "group4": 4, "deflate": 8}
_UNIT_CODES = {None: 1, "inch": 2, "cm": 3}


class TiffEncoder(Encoder):
    def __init__(
        self, file: BinaryIO, metadata: Metadata, pages: Sequence[PageInfo], compression: str | None
    ) -> None:
        super().__init__(file, metadata, pages, compression)
        self._draft = file if _can_rewrite(file) else spool(in_memory=_SPOOL_BYTES_IN_MEMORY)
        self._start = self._draft.tell()
        self._size = 0
        self._directories: list[Fields] = []

    def _compression(self, index: int, mask: Mask) -> str:
        if self.compression == "group4" and (mask.bits != 1 or mask.palette is not None):
            raise UsageError("Group 4 holds only two classes at 1 bit per pixel; use deflate")
        # ImageJ reads 1-bit data only uncompressed, and no tiles at all.
        is_bare = mask.bits == 1 and not self.pages[index].is_vast
        return self.compression or ("none" if is_bare else "deflate")

    def encode(self, index: int, mask: Mask) -> list[bytes | memoryview] | None:
        return None if self._compression(index, mask) == "none" else [*self._segments(index, mask)]

    def _segments(self, index: int, mask: Mask) -> Iterator[bytes | memoryview]:
        """Yield the page's strips or tiles as they are stored."""
        compression = self._compression(index, mask)
        is_tiled = self.pages[index].has_tiled_mask(mask.bits)
        width = _TILE_SIDE if is_tiled else mask.width
        compress = partial(_compress, width=width, bits=mask.bits, compression=compression)
        if is_tiled:
            runs = in_parallel(lambda run: [*map(compress, _tiles(run, mask.bits))], _runs(mask))
            return chain.from_iterable(runs)
        size = _strip_bytes(compression)
        is_slow = compression != "none" and mask.rows.nbytes > 2 * size
        return (in_parallel if is_slow else map)(compress, mask.strips(size))

    def write(self, index: int, mask: Mask) -> None:
        compression = self._compression(index, mask)
        is_group4 = compression == "group4"
        if index == 0:
            # The tag is here too, where it is quick to find, and outlasts a copy that is cut short.
            self._append(bytes(_HEADER_BYTES) + self.software + bytes(-len(self.software) % 8))
            self._descriptions = describe_stack(self.metadata, self.pages, 8 * mask.sample_bytes)
        offsets, counts = [], []
        for data in mask.coded or self._segments(index, mask):
            offsets.append(self._size)
            counts.append(len(data))
            self._append(data)
        fields: Fields = {
            tags.WIDTH: (LONG, [mask.width]),
            tags.HEIGHT: (LONG, [mask.height]),
            tags.BITS_PER_SAMPLE: (SHORT, [mask.bits]),
            tags.COMPRESSION: (SHORT, [_COMPRESSION_CODES[compression]]),
            tags.PHOTOMETRIC: (SHORT, [0 if is_group4 else 1]),
            tags.SAMPLES_PER_PIXEL: (SHORT, [1]),
            tags.SOFTWARE: (ASCII, self.software + b"\0"),
            **self._resolution_fields(index),
        }
        if self.pages[index].has_tiled_mask(mask.bits):
            fields[tags.TILE_WIDTH] = fields[tags.TILE_HEIGHT] = (LONG, [_TILE_SIDE])
            fields[tags.TILE_OFFSETS], fields[tags.TILE_BYTE_COUNTS] = (
                (LONG8, offsets),
                (LONG, counts),
            )
        else:
            fields[tags.ROWS_PER_STRIP] = (LONG, [mask.rows_per_strip(_strip_bytes(compression))])
            fields[tags.STRIP_OFFSETS], fields[tags.STRIP_BYTE_COUNTS] = (
                (LONG8, offsets),
                (LONG, counts),
            )
        if mask.bits == 24:
            fields[tags.BITS_PER_SAMPLE] = (SHORT, [8, 8, 8])
            fields[tags.SAMPLES_PER_PIXEL] = (SHORT, [3])
            fields[tags.PHOTOMETRIC] = (SHORT, [2])
        if mask.palette is not None:
            colours = np.zeros((1 << mask.bits, 3), np.uint16)
            colours[: len(mask.palette)] = mask.palette[: len(colours)]
            fields[tags.PHOTOMETRIC] = (SHORT, [3])
            fields[tags.COLOUR_MAP] = (SHORT, (colours.T * 257).ravel().tolist())
        fields |= {code: (kind, values) for code, kind, values in self.metadata.geo_tags}
        if description := self._descriptions.get(index):
            fields[tags.DESCRIPTION] = (ASCII, description + b"\0")
        self._directories.append(fields)

    def _resolution_fields(self, index: int) -> Fields:
        resolution = self.resolution(index)
        if density := imagej_density(self.metadata):
            x, y = density
            if self.metadata.series[0].units[0] not in (None, resolution and resolution.unit):
                resolution = None  # the description has the unit
        elif resolution:
            x, y = resolution.x, resolution.y
        else:
            x = y = 1  # with no unit: some readers assume a dpi if the tags are absent
        return {
            tags.X_RESOLUTION: (RATIONAL, _rational(x)),
            tags.Y_RESOLUTION: (RATIONAL, _rational(y)),
            tags.RESOLUTION_UNIT: (SHORT, [_UNIT_CODES[resolution.unit if resolution else None]]),
        }

    def finish(self) -> None:
        self._append(bytes(self._size % 2))
        first = self._size
        # An upper bound, from the widest entry and the widest field type.
        directory_bytes = sum(
            32 + 8 * len(values) for fields in self._directories for _, values in fields.values()
        )
        if first + directory_bytes <= _CLASSIC_LIMIT:
            header = b"II*\0" + struct.pack("<I", first)
        else:
            header = b"II+\0" + struct.pack("<HHQ", 8, 0, first)
        for data in pack_directories(self._directories, tags.DIALECTS[header[:4]], first):
            self._append(data)
        self._draft.seek(self._start)
        self._draft.write(header)
        if self._draft is self.file:
            self._draft.seek(self._start + self._size)
            return
        self._draft.seek(0)
        while data := self._draft.read(_STRIP_BYTES):
            self.file.write(data)

    def release(self) -> None:
        if self._draft is not self.file:
            with suppress(OSError):
                self._draft.close()

    def _append(self, data: bytes | memoryview) -> None:
        self._draft.write(data)
        self._size += len(data)


def _can_rewrite(file: BinaryIO) -> bool:
    """Tell whether earlier bytes can be rewritten. A shell's >> file seeks, yet only appends."""
    if not file.seekable():
        return False
    try:
        return not only_appends(file)
    except io.UnsupportedOperation:
        return True


def _strip_bytes(compression: str) -> int:
    return _GROUP4_STRIP_BYTES if compression == "group4" else _STRIP_BYTES


def _runs(mask: Mask) -> Iterator[np.ndarray]:
    """Yield the mask in pieces that are a tile high, and one tile or a few wide."""
    step = max(_TILE_SIDE * mask.bits // 8, _RUN_BYTES)
    for strip in mask.strips(_TILE_SIDE * mask.rows.shape[1]):
        for left in range(0, strip.shape[1], step):
            yield strip[:, left : left + step]


def _tiles(run: np.ndarray, bits: int) -> np.ndarray:
    """Return a run's tiles, padded with zeros, as one array."""
    width = _TILE_SIDE * bits // 8
    if any(missing := (_TILE_SIDE - len(run), -run.shape[1] % width)):
        run = np.pad(run, [(0, count) for count in missing])
    return np.ascontiguousarray(run.reshape(_TILE_SIDE, -1, width).swapaxes(0, 1))


def _compress(rows: np.ndarray, width: int, bits: int, compression: str) -> bytes | memoryview:
    if compression == "none":
        return rows.reshape(-1).data
    if compression == "group4":
        from gpuseg.images.formats.group4 import encode_group4

        return encode_group4(rows, width)
    if bits == 8 and rows.size <= _STRIP_BYTES:  # Smaller than libdeflate's, and much quicker.
        room = np.empty(2 * rows.size + 1024, np.uint8)
        return room[: loops.deflate_classes(rows.reshape(-1), room)].tobytes()
    import imagecodecs

    return imagecodecs.deflate_encode(rows.reshape(-1).data, 1)


def _rational(value: float) -> tuple[int, int]:
    if value >= _CLASSIC_LIMIT or value % 1 == 0:
        return min(int(value), _CLASSIC_LIMIT), 1
    from fractions import Fraction

    largest_denominator = max(1, int(_CLASSIC_LIMIT / max(1, value + 1)))
    return Fraction(value).limit_denominator(largest_denominator).as_integer_ratio()
