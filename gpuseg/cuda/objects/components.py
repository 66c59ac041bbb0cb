"""Launches kernels/objects/components.cu."""

from collections.abc import Sequence
from typing import Any

from gpuseg.cuda.buffers import Arena
from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.device import Device
from gpuseg.cuda.launcher import BATCH_CHECKS, Launcher
from gpuseg.cuda.layouts import Layout
from gpuseg.cuda.pixels.window import LevelTile

MOST_PIXELS = 2**31 - 1  # Links are 32 bits.
COMPONENTS = Layout(
    "Components",
    classes="P",
    links="P",
    sums="P",
    width="i",
    height="i",
    background="i",
    summed="i",
)
UNIT = Unit("objects/components", checks=COMPONENTS.checks + BATCH_CHECKS)


def find(
    device: Device,
    stream: Any,
    arena: Arena,
    tiles: Sequence[LevelTile],
    background: int,
    sums: int,
) -> list[bytes]:
    """The `Components` of whole planes whose `labels` hold classes, each with `sums` cleared."""
    described = []
    for tile in tiles:
        words = 4 * tile.width * tile.height
        links = arena.take(words * (1 + sums))
        shape = tile.width, tile.height, background, sums
        described.append(COMPONENTS.pack(tile.labels, links, links + words, *shape))
    launch = Launcher(device, stream, described, tiles)
    launch(UNIT, "start_components")
    launch(UNIT, "join_components")
    return described
