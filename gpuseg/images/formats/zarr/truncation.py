"""Finds the files of a Zarr array that were cut short, where the library would not say so.

Blosc trusts the length in its header, and reads on past the end of a chunk. An empty shard, which
is a file of several chunks, is taken for one that was never written.
"""

import math
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpuseg.errors import InputError

_BLOSC_HEADER_BYTES = 16
_NOT_STORED = 2**64 - 1  # In a shard's index.


def check(root: Path, array: Any, names: Iterable[str]) -> None:
    """Raise InputError for the first of these chunks or shards that is truncated."""
    is_blosc = any("Blosc" in type(each).__name__ for each in array.compressors[-1:])
    for name in names if array.shards or is_blosc else ():
        # A chunk that holds only the fill value is not stored.
        with suppress(FileNotFoundError), open(root / name, "rb", buffering=0) as file:
            if array.shards:
                needed = _shard_bytes(array, file)
            else:
                needed = blosc_bytes(file.read(_BLOSC_HEADER_BYTES))
            require(name, file.seek(0, os.SEEK_END), needed)


def require(name: str, size: int, needed: int) -> None:
    if size < needed:
        raise InputError(f"its chunk {name} is truncated; copy or export it again")


def blosc_bytes(chunk: bytes) -> int:
    return max(int.from_bytes(chunk[12:_BLOSC_HEADER_BYTES], "little"), _BLOSC_HEADER_BYTES)


def _shard_bytes(array: Any, shard: IO[bytes]) -> int:
    """Return a shard's least size, by its index. If that comes last, its checksum shows a cut."""
    index_bytes = 16 * math.prod(array.shards) // math.prod(array.chunks)
    layout = array.metadata.codecs[0].to_dict()["configuration"]
    if layout["index_location"] == "end" or len(index := shard.read(index_bytes)) < index_bytes:
        return index_bytes
    is_big = layout["index_codecs"][0].get("configuration", {}).get("endian") == "big"
    chunks = np.frombuffer(index, ">u8" if is_big else "<u8").reshape(-1, 2)
    return int(chunks[chunks[:, 0] != _NOT_STORED].sum(axis=1).max(initial=0))
