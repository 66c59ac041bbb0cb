"""TIFF directories, which also hold the EXIF data of other formats.

tifffile takes longer over a header than a small image takes to read, and it passes over a broken
chain of directories with a log line, which would turn a truncated stack into a shorter one.
"""

import struct
from collections.abc import Hashable
from itertools import starmap
from typing import Any, Literal

from gpuseg.errors import InputError
from gpuseg.images.metadata import Resolution, stated_resolution
from gpuseg.images.source import Source

NEW_SUBFILE_TYPE = 254
SUBFILE_TYPE = 255
WIDTH = 256
HEIGHT = 257
BITS_PER_SAMPLE = 258
COMPRESSION = 259
PHOTOMETRIC = 262
FILL_ORDER = 266
DESCRIPTION = 270
STRIP_OFFSETS = 273
ORIENTATION = 274
SAMPLES_PER_PIXEL = 277
ROWS_PER_STRIP = 278
STRIP_BYTE_COUNTS = 279
X_RESOLUTION = 282
Y_RESOLUTION = 283
PLANAR_CONFIGURATION = 284
T4_OPTIONS = 292
T6_OPTIONS = 293
RESOLUTION_UNIT = 296
PAGE_NUMBER = 297
SOFTWARE = 305
DATE_TIME = 306
PREDICTOR = 317
COLOUR_MAP = 320
TILE_WIDTH = 322
TILE_HEIGHT = 323
TILE_OFFSETS = 324
TILE_BYTE_COUNTS = 325
SUB_DIRECTORIES = 330
INK_SET = 332
EXTRA_SAMPLES = 338
SAMPLE_FORMAT = 339
YCBCR_COEFFICIENTS = 529
YCBCR_SUBSAMPLING = 530
REFERENCE_BLACK_WHITE = 532
DEPTH = 32997
TILE_DEPTH = 32998
METAMORPH_PLANES = 33629

ASCII, SHORT, LONG, RATIONAL, SIGNED_RATIONAL, LONG8 = 2, 3, 4, 5, 10, 16

# Each field type's struct code and size. A rational is two of its code.
FIELD_TYPES = {
    1: ("B", 1), 2: ("B", 1), 3: ("H", 2), 4: ("I", 4), 5: ("I", 8), 6: ("b", 1), 7: ("B", 1),
    8: ("h", 2), 9: ("i", 4), 10: ("i", 8), 11: ("f", 4), 12: ("d", 8), 13: ("I", 4),
    16: ("Q", 8), 17: ("q", 8), 18: ("Q", 8),
}  # fmt: skip

RESOLUTION_UNITS: dict[int, Literal["inch", "cm"]] = {2: "inch", 3: "cm"}
_MOST_COMPARED_BYTES = 1 << 16


class Dialect:
    """How directories are laid out in one byte order of classic TIFF or BigTIFF."""

    def __init__(self, order: str, big: bool) -> None:
        self.order = order
        self.count = struct.Struct(order + ("Q" if big else "H"))
        self.entry = struct.Struct(order + ("HHQ8s" if big else "HHI4s"))
        self.offset = struct.Struct(order + ("Q" if big else "I"))
        self.unpack_one = {
            field_type: struct.Struct(order + FIELD_TYPES[field_type][0]).unpack_from
            for field_type in (SHORT, LONG)
        }


DIALECTS = {
    b"II*\0": Dialect("<", big=False),
    b"MM\0*": Dialect(">", big=False),
    b"II+\0": Dialect("<", big=True),
    b"MM\0+": Dialect(">", big=True),
}


class Directory:
    """The tags of one image, decoded on demand."""

    def __init__(self, source: Source, offset: int | None = None) -> None:
        self._source = source
        self.dialect = dialect = DIALECTS[source.head[:4]]
        pointer = dialect.offset
        if offset is None:
            (offset,) = pointer.unpack(source.read(pointer.size, pointer.size))
            if not offset:
                raise InputError("the TIFF holds no image; its writing may have been interrupted")
        self.offset: int = offset
        (count,) = dialect.count.unpack(source.read(offset, dialect.count.size))
        if count > 4096:
            raise ValueError(f"a directory claims {count} tags")
        size = count * dialect.entry.size
        data = source.read(offset + dialect.count.size, size + pointer.size)
        if not any(data[-dialect.entry.size - pointer.size :]):
            raise InputError("the TIFF is damaged: part of it is zeros; copy or export it again")
        self.corrected: dict[int, tuple[Any, ...]] = {}
        """Values in place of those that a maker is known to get wrong."""
        # Reversed, so that the first of two tags with one code wins.
        entries = reversed(list(dialect.entry.iter_unpack(data[:size])))
        self.entries = {entry[0]: entry for entry in entries if entry[1] in FIELD_TYPES}
        self._table_end = offset + dialect.count.size + len(data)
        (self.next_offset,) = pointer.unpack_from(data, size)

    def _data(self, code: int) -> bytes:
        _, field_type, count, inline = self.entries[code]
        size = count * FIELD_TYPES[field_type][1]
        if size <= len(inline):
            return inline[:size]
        return self._source.read(self.dialect.offset.unpack(inline)[0], size)

    def text(self, code: int) -> bytes:
        return self._data(code).rstrip(b"\0") if code in self.entries else b""

    def _spans(self) -> dict[int, tuple[int, int]]:
        """Return the offset and size of each value that is too long to lie in its entry."""
        return {
            code: (self.dialect.offset.unpack(inline)[0], size)
            for code, field_type, count, inline in self.entries.values()
            if (size := count * FIELD_TYPES[field_type][1]) > len(inline)
        }

    def end(self) -> int:
        """Return the offset after the directory and all its values."""
        return max([self._table_end, *map(sum, self._spans().values())])

    def likeness(self) -> Hashable:
        """Return all that the directory says but its date, or None if that is long."""
        spans = [span for code, span in self._spans().items() if code != DATE_TIME]
        if sum(size for _, size in spans) > _MOST_COMPARED_BYTES:
            return None
        values = starmap(self._source.read_up_to, spans)
        return self.dialect, self.offset, self._source.size, *self.entries.values(), *values

    def values(self, code: int) -> tuple[Any, ...]:
        if code in self.corrected or code not in self.entries:
            return self.corrected.get(code, ())
        _, field_type, count, inline = self.entries[code]
        if count == 1 and (unpack := self.dialect.unpack_one.get(field_type)):  # As most are.
            return unpack(inline)
        order, letter, data = self.dialect.order, FIELD_TYPES[field_type][0], self._data(code)
        if field_type in (RATIONAL, SIGNED_RATIONAL):
            fractions = struct.iter_unpack(order + letter * 2, data)
            return tuple([above / below if below else 0.0 for above, below in fractions])
        return struct.unpack(f"{order}{count}{letter}", data)

    def value(self, code: int, default: Any = 0) -> Any:
        values = (code in self.entries or self.corrected) and self.values(code)
        return values[0] if values else default

    def orientation(self) -> int:
        orientation = self.value(ORIENTATION, 1)
        return int(orientation) if orientation in range(1, 9) else 1

    def resolution(self, *, transposed: bool) -> Resolution | None:
        x = self.value(X_RESOLUTION)
        unit = RESOLUTION_UNITS.get(self.value(RESOLUTION_UNIT, 2))
        return stated_resolution(x, self.value(Y_RESOLUTION, x), unit, transposed=transposed)
