"""Launches kernels/objects/components.cu."""

from collections.abc import Sequence

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import LevelStrip
from gpuseg.cuda.queue import CudaQueue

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


def take_rooms(launch: CudaQueue, strips: Sequence[LevelStrip], sums: int) -> list[int]:
    return [launch.arena.take(4 * strip.width * strip.height * (1 + sums)) for strip in strips]


def describe(
    strips: Sequence[LevelStrip], rooms: Sequence[int], background: int, sums: int
) -> list[bytes]:
    """Pack the kernels' `Components` for whole planes whose `labels` hold classes."""
    described = []
    for strip, links in zip(strips, rooms, strict=True):
        first_sum, shape = links + 4 * strip.width * strip.height, (strip.width, strip.height)
        described.append(COMPONENTS.pack(strip.labels, links, first_sum, *shape, background, sums))
    return described


def find(launch: CudaQueue, strips: Sequence[LevelStrip], described: Sequence[bytes]) -> None:
    """Link each plane's components, and clear their sums."""
    on_each = launch.over(strips, described)
    on_each(UNIT, "start_components")
    on_each(UNIT, "join_components")
