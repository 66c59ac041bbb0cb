"""Launches kernels/objects/solids.cu."""

from collections.abc import Sequence

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import LevelStrip
from gpuseg.cuda.objects import components
from gpuseg.cuda.queue import CudaQueue

_SOLIDS = Layout("Solids", regions=components.COMPONENTS.times(1), marks="P", classes="P")
UNIT = Unit("objects/solids", checks=_SOLIDS.checks)


def choose(
    launch: CudaQueue,
    strips: Sequence[LevelStrip],
    marks: Sequence[int],
    rooms: Sequence[int],
    background: int,
) -> None:
    """Turn the marks of whole planes, whose `labels` hold classes, into 1 for ink and else 0."""
    marked = [strip._replace(labels=own) for strip, own in zip(strips, marks, strict=True)]
    regions = components.describe(marked, rooms, background=0, sums=1)
    described = [*map(_SOLIDS.pack, regions, marks, [strip.labels for strip in strips])]
    on_each = launch.over(strips, described)
    on_each(UNIT, "mask_solids", "i", background)
    components.find(launch, marked, regions)
    on_each(UNIT, "vote_on_solids")
    on_each(UNIT, "choose_solids")
