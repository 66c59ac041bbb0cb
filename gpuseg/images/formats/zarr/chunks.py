"""Reads a block of a Zarr array.

The library copies every chunk on one thread, so it gets only shards and unusual codecs.
"""

import asyncio
import itertools
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
from zarr.core.sync import sync

from gpuseg.images.formats.zarr import truncation
from gpuseg.system.parallel import in_parallel

_USUAL_CODECS = "blosc", "gzip", "zlib", "zstd"


def read_block(root: Path, array: Any, spans: list[slice], block: np.ndarray) -> None:
    """Fill `block` with the part of the array that these spans give."""
    bounds = [range(length)[span] for span, length in zip(spans, array.shape, strict=True)]
    touched = [
        range(own.start // step, -(-own.stop // step))
        for own, step in zip(bounds, array.shards or array.chunks, strict=True)
    ]
    names = {
        place: f"{array.path}/{array.metadata.encode_chunk_key(place)}".lstrip("/")
        for place in itertools.product(*touched)
    }
    codecs = [getattr(own, "codec_id", None) or own.to_dict()["name"] for own in array.compressors]
    if not (array.shards or array.filters) and codecs in ([], *([own] for own in _USUAL_CODECS)):
        _from_chunks(root, array, bounds, names, "".join(codecs), block)
        return
    truncation.check(root, array, names.values())
    try:
        block[...] = array[tuple(spans)]
    except Exception:
        sync(_other_reads())
        raise


def _from_chunks(
    root: Path,
    array: Any,
    bounds: list[range],
    names: dict[tuple[int, ...], str],
    codec: str,
    block: np.ndarray,
) -> None:
    stored, shape = array.dtype, array.chunks
    order: Any = "C"
    if array.serializer is None:
        order = array.metadata.order
    elif endian := array.serializer.to_dict().get("configuration", {}).get("endian"):
        stored = stored.newbyteorder(endian)
    decode = numcodecs.get_codec({"id": codec}).decode if codec else bytes

    def place(at: tuple[int, ...]) -> None:
        within, target = [], []
        for number, step, own in zip(at, shape, bounds, strict=True):
            start, stop = max(own.start, number * step), min(own.stop, (number + 1) * step)
            within.append(slice(start - number * step, stop - number * step))
            target.append(slice(start - own.start, stop - own.start))
        try:
            data = (root / names[at]).read_bytes()
        except (FileNotFoundError, NotADirectoryError):  # It holds only the fill value.
            block[*target] = array.fill_value or 0
            return
        if codec == "blosc":
            truncation.require(names[at], len(data), truncation.blosc_bytes(data))
        block[*target] = np.frombuffer(decode(data), stored).reshape(shape, order=order)[*within]

    for _ in (in_parallel if len(names) > 1 else map)(place, names):
        pass


async def _other_reads() -> None:
    """They go on after one chunk has failed, and any left at exit would print a traceback."""
    if own := asyncio.current_task():
        own.set_name(__name__)  # So that two threads' calls do not wait for each other.
    reads = [task for task in asyncio.all_tasks() if task.get_name() != __name__]
    await asyncio.gather(*reads, return_exceptions=True)
