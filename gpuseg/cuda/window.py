"""Describes tiles of levels to the kernels that are built on kernels/window.cuh."""

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import TILES_PER_LAUNCH

CHUNK = 16
_TILE = struct.Struct("3Qq5i4x")
BATCH_LAYOUT = f"{_TILE.size * TILES_PER_LAUNCH}s"


class LevelTile(NamedTuple):
    """`Tile` in kernels/window.cuh."""

    levels: int
    valid: int
    labels: int
    pitch: int
    width: int
    height: int
    top: int
    rows: int
    slot: int


@functools.cache
def unit(stem: str, window: int) -> Unit:
    return Unit(stem, (f"RADIUS={window // 2}",))


def launches(tiles: Sequence[LevelTile]) -> Iterator[tuple[str, bytes, int, int]]:
    """For each launch: the kernel's suffix, its batch, how many tiles, and the largest area."""
    by_form: dict[str, list[LevelTile]] = {}
    for tile in tiles:
        form = "_masked" if tile.valid else ""
        if (tile.levels | tile.labels | tile.pitch | tile.width) % CHUNK == 0:
            form += "_aligned"
        by_form.setdefault(form, []).append(tile)
    for form, alike in by_form.items():
        for first in range(0, len(alike), TILES_PER_LAUNCH):
            batch = alike[first : first + TILES_PER_LAUNCH]
            area = max([max(tile.width, CHUNK) * tile.rows for tile in batch])
            yield form, b"".join([_TILE.pack(*tile) for tile in batch]), len(batch), area
