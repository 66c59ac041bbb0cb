"""Launches kernels/objects/components.cu."""

from collections.abc import Sequence

from gpuseg.cuda.compiler import Unit
from gpuseg.cuda.launcher import Launcher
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
UNIT = Unit("objects/components", checks=COMPONENTS.checks)


def find(launch: Launcher, tiles: Sequence[LevelTile], background: int, sums: int) -> list[bytes]:
    """The `Components` of whole planes whose `labels` hold classes, each with `sums` cleared."""
    described = []
    for tile in tiles:
        words = 4 * tile.width * tile.height
        links = launch.arena.take(words * (1 + sums))
        shape = tile.width, tile.height, background, sums
        described.append(COMPONENTS.pack(tile.labels, links, links + words, *shape))
    on_each = launch.over(tiles, described)
    on_each(UNIT, "start_components")
    on_each(UNIT, "join_components")
    return described
