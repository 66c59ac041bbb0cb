"""Describes tiles of levels to the kernels that are built on kernels/pixels/window.cuh."""

import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import TILES_PER_LAUNCH

CHUNK = 16
_FORMS = ("", "_aligned"), ("_masked", "_masked_aligned")
_TILE = struct.Struct("3Qq5i4x")
BATCH_LAYOUT = f"{_TILE.size * TILES_PER_LAUNCH}s"


class LevelTile(NamedTuple):
    """`Tile` in kernels/pixels/window.cuh."""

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
    return Unit(f"pixels/{stem}", (f"RADIUS={window // 2}",))


def launches(tiles: Sequence[LevelTile]) -> list[tuple[str, bytes, int, int]]:
    """For each launch: the kernel's suffix, its batch, how many tiles, and the largest area."""
    found: list[tuple[str, bytes, int, int]] = []
    filling: dict[str, int] = {}  # For each form, the launch that has room.
    for tile in tiles:
        levels, valid, labels, pitch, width, _, _, rows, _ = tile
        form = _FORMS[valid != 0][(levels | labels | pitch | width) % CHUNK == 0]
        described, area = _TILE.pack(*tile), max(width, CHUNK) * rows
        if form not in filling:
            filling[form] = len(found)
            found.append((form, described, 1, area))
            continue
        _, batch, length, largest = found[filling[form]]
        found[filling[form]] = form, batch + described, length + 1, max(largest, area)
        if length + 1 == TILES_PER_LAUNCH:
            del filling[form]
    return found
