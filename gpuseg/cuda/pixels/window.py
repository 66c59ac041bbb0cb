"""Describes strips of levels to the kernels that are built on kernels/pixels/window.cuh."""

from collections.abc import Sequence

from gpuseg.compute.layouts import Layout, Unit, constants
from gpuseg.compute.queue import STRIPS_PER_LAUNCH, LevelStrip

CHUNK = 16
_FORMS = ("", "_aligned"), ("_masked", "_masked_aligned")
_STRIP = Layout(
    "Strip", levels="P", valid="P", labels="P", pitch="q", width="i", height="i", top="i", rows="i",
    slot="i", _="4x",
)  # fmt: skip
BATCH_LAYOUT = _STRIP.times(STRIPS_PER_LAUNCH)


def unit(stem: str, window: int, *layouts: Layout) -> Unit:
    checks = [
        constants(STRIPS_PER_LAUNCH=STRIPS_PER_LAUNCH),
        _STRIP.checks,
        *(layout.checks for layout in layouts),
    ]
    return Unit(stem, (f"RADIUS={window // 2}",), "".join(checks))


def launches(strips: Sequence[LevelStrip]) -> list[tuple[str, bytes, int, int]]:
    """Group strips into launches, each as (kernel suffix, batch, strip count, largest area)."""
    found: list[tuple[str, bytes, int, int]] = []
    filling: dict[str, int] = {}  # For each form, the launch that has room.
    for strip in strips:
        levels, valid, labels, pitch, width, _, _, rows, _ = strip
        form = _FORMS[valid != 0][(levels | labels | pitch | width) % CHUNK == 0]
        described, area = _STRIP.pack(*strip), max(width, CHUNK) * rows
        if form not in filling:
            filling[form] = len(found)
            found.append((form, described, 1, area))
            continue
        _, batch, length, largest = found[filling[form]]
        found[filling[form]] = form, batch + described, length + 1, max(largest, area)
        if length + 1 == STRIPS_PER_LAUNCH:
            del filling[form]
    return found
