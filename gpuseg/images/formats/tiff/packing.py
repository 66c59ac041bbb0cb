"""Turns fields into the bytes of little-endian TIFF directories."""

import struct
from collections.abc import Iterator, Sequence

from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.tags import LONG, LONG8

Fields = dict[int, tuple[int, Sequence[int]]]
"""Each tag's field type and values. LONG8 becomes LONG in a classic TIFF."""


def pack_directories(
    directories: list[Fields], dialect: tags.Dialect, offset: int
) -> Iterator[bytes]:
    """Yield each directory's bytes, followed by those of its values that do not fit in an entry."""
    pointer = dialect.offset
    for fields in directories:
        offset += dialect.count.size + len(fields) * dialect.entry.size + pointer.size
        entries, overflow = [], []
        for code, (field_type, values) in sorted(fields.items()):
            if field_type == LONG8 and pointer.size == 4:
                field_type = LONG
            letter, size = tags.FIELD_TYPES[field_type]
            inline = data = struct.pack(f"<{len(values)}{letter}", *values)
            if len(data) > pointer.size:
                inline = pointer.pack(offset)
                overflow.append(data + bytes(len(data) % 2))
                offset += len(overflow[-1])
            entries.append(dialect.entry.pack(code, field_type, len(data) // size, inline))
        following = pointer.pack(0 if fields is directories[-1] else offset)
        yield b"".join((dialect.count.pack(len(fields)), *entries, following, *overflow))
