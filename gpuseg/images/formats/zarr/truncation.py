"""Finds the files of a Zarr array that were cut short, where the library would not say so.

Blosc trusts the length in its header, and reads on past the end of a chunk. An empty shard, which
is a file of several chunks, is taken for one that was never written.
"""

import itertools
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpuseg.errors import InputError

_BLOSC_HEADER_BYTES = 16
_NOT_STORED = 2**64 - 1  # In a shard's index.


def check(root: Path, array: Any, spans: list[slice]) -> None:
    """Raise InputError for the first truncated chunk or shard that `spans` reach."""
    is_blosc = any("Blosc" in type(each).__name__ for each in array.compressors[-1:])
    if not (array.shards or is_blosc):
        return
    touched = [
        range((span.start or 0) // step, -(-(span.stop or length) // step))
        for span, step, length in zip(spans, array.shards or array.chunks, array.shape, strict=True)
    ]
    for place in itertools.product(*touched):
        name = f"{array.path}/{array.metadata.encode_chunk_key(place)}".lstrip("/")
        # A chunk that holds only the fill value is not stored.
        with suppress(FileNotFoundError), open(root / name, "rb", buffering=0) as file:
            needed = _shard_bytes(array, file) if array.shards else _blosc_bytes(file)
            if file.seek(0, os.SEEK_END) < needed:
                raise InputError(f"its chunk {name} is truncated; copy or export it again")


def _blosc_bytes(chunk: IO[bytes]) -> int:
    stated = int.from_bytes(chunk.read(_BLOSC_HEADER_BYTES)[12:], "little")
    return max(stated, _BLOSC_HEADER_BYTES)


def _shard_bytes(array: Any, shard: IO[bytes]) -> int:
    """Return a shard's least size, by its index. If that comes last, its checksum shows a cut."""
    index_bytes = 16 * math.prod(array.shards) // math.prod(array.chunks)
    layout = array.metadata.codecs[0].to_dict()["configuration"]
    if layout["index_location"] == "end" or len(index := shard.read(index_bytes)) < index_bytes:
        return index_bytes
    is_big = layout["index_codecs"][0].get("configuration", {}).get("endian") == "big"
    chunks = np.frombuffer(index, ">u8" if is_big else "<u8").reshape(-1, 2)
    return int(chunks[chunks[:, 0] != _NOT_STORED].sum(axis=1).max(initial=0))
