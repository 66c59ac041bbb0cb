"""Launches kernels/objects/removal.cu and holes.cu."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuseg.compute.layouts import Layout, Unit
from gpuseg.compute.queue import LevelStrip
from gpuseg.compute.slots import Slots
from gpuseg.cuda.objects import components, solids
from gpuseg.cuda.objects.components import COMPONENTS
from gpuseg.cuda.queue import CudaQueue
from gpuseg.method.options import MAX_CLASSES, Options
from gpuseg.method.planes import Drawing

_SLOPES = Layout("Slopes", sum="Q", squares="Q")
_OBJECTS = Layout(
    "Objects", components=COMPONENTS.times(1), contrast="P", solids="P", mask="P", dropped="P",
    slopes="P", pitch="i", slot="i", least_size="I", sure_slope="i",
)  # fmt: skip
_DRAWING = Layout(
    "Drawing", values=f"{MAX_CLASSES}s", classes="i", left_out="i", packed="i", mean="i"
)
UNIT = Unit("objects/removal", checks=_SLOPES.checks + _OBJECTS.checks + _DRAWING.checks)
_GAPS = Layout("Gaps", plane=COMPONENTS.times(1), mask="P", slot="i", largest="I")
HOLES_UNIT = Unit("objects/holes", checks=_GAPS.checks + _DRAWING.checks)


class Cleaned(NamedTuple):
    """A whole plane whose `labels` hold its classes. Pointers are 0 where there is nothing."""

    strip: LevelStrip
    contrast: int
    solids: int
    least_size: int
    sure_slope: int
    mask: int
    dropped: int


def remove_objects(
    launch: CudaQueue, planes: Sequence[Cleaned], slots: Slots, options: Options, drawing: Drawing
) -> None:
    """Draw the objects that are kept, and add the others' pixels to the slots' `lost`."""
    launch.device.load([components.UNIT, UNIT] + [HOLES_UNIT] * options.fill_holes)
    strips = [plane.strip for plane in planes]
    rooms = components.take_rooms(launch, strips, sums=2)
    marked = [(p.strip, p.solids, room) for p, room in zip(planes, rooms, strict=True) if p.solids]
    if marked:
        held, marks, their_rooms = zip(*marked, strict=True)
        solids.choose(launch, held, marks, their_rooms, options.background_class)
    found = components.describe(strips, rooms, options.background_class, sums=2)
    components.find(launch, strips, found)
    size = len(planes) * _SLOPES.size
    slopes = launch.clear(launch.arena.take(size), size)
    described = [
        _OBJECTS.pack(
            found[index], contrast, marks, strip.labels if options.fill_holes else mask, dropped,
            slopes + index * _SLOPES.size, strip.pitch, strip.slot, *limits,
        )
        for index, (strip, contrast, marks, *limits, mask, dropped) in enumerate(planes)
    ]  # fmt: skip
    on_each = launch.over(strips, described)
    on_each(UNIT, "weigh_objects")
    layout = f"PP{_DRAWING.codes}i"

    def shown(how: Drawing) -> tuple[object, ...]:
        form = bytes(how.values), options.classes, how.left_out, how.packed, how.mean
        return slots.solutions, slots.lost, *form

    if not options.fill_holes:
        on_each(UNIT, "draw_kept", layout, *shown(drawing), options.min_edge)
        return
    # The clean-up leaves classes in place, and its links' room is free again.
    on_each(UNIT, "draw_kept", layout, *shown(Drawing.labels(options.classes)), options.min_edge)
    pairs = zip(found, planes, strict=True)
    described = [
        _GAPS.pack(own, p.mask, p.strip.slot, options.largest_hole(p.strip.width * p.strip.rows))
        for own, p in pairs
    ]
    on_each, weighing = (
        launch.over(strips, described),
        ["weigh_gaps"] * (options.rules.hole_share < 1),
    )
    for name in "start_gaps", "join_gaps", *weighing, "open_gaps":
        on_each(HOLES_UNIT, name)
    on_each(HOLES_UNIT, "draw_filled", layout, *shown(drawing), options.hole_class)
