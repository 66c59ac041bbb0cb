"""Launches kernels/objects/components.cu."""

from collections.abc import Sequence

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import LevelTile
from gpuseg.cuda.queue import CudaQueue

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


def take_rooms(launch: CudaQueue, tiles: Sequence[LevelTile], sums: int) -> list[int]:
    return [launch.arena.take(4 * tile.width * tile.height * (1 + sums)) for tile in tiles]


def describe(
    tiles: Sequence[LevelTile], rooms: Sequence[int], background: int, sums: int
) -> list[bytes]:
    """Pack the kernels' `Components` for whole planes whose `labels` hold classes."""
    described = []
    for tile, links in zip(tiles, rooms, strict=True):
        first_sum, shape = links + 4 * tile.width * tile.height, (tile.width, tile.height)
        described.append(COMPONENTS.pack(tile.labels, links, first_sum, *shape, background, sums))
    return described


def find(launch: CudaQueue, tiles: Sequence[LevelTile], described: Sequence[bytes]) -> None:
    """Link each plane's components, and clear their sums."""
    on_each = launch.over(tiles, described)
    on_each(UNIT, "start_components")
    on_each(UNIT, "join_components")
