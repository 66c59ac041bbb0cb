"""`--specimen`: tells the sample from what surrounds it, by a threshold of its own."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from gpuseg.backend import Workspace
from gpuseg.cpu.objects.outline import Outline, outline_of
from gpuseg.method.notes import Code, Note
from gpuseg.method.options import MAX_IGNORED, Options
from gpuseg.method.planes import LEFT_OUT, OWN_LEVELS, Drawing, Outputs, Plane, edge
from gpuseg.pipeline import stages
from gpuseg.pipeline.jobs import Job, Outcome

NO_OUTLINE = Note(
    Code.NO_OUTLINE, "--specimen found nothing around the sample, so all of the image counts"
)
_WINDOW = 5
_SAMPLED_PIXELS, _FEWEST_SLICES, _MOST_SLICES = 1 << 23, 3, 32
_CLEAR_RIM = 0.95
_Slice = TypeVar("_Slice")


class Specimen:
    """Where the sample lies in planes of one size and type. `sample` is what `sampled` picks.

    Threads may share one, if `workspace` gives each a workspace of its own.
    """

    def __init__(
        self, workspace: Callable[[], Workspace], sample: Sequence[Plane], options: Options
    ) -> None:
        self._workspace = workspace
        self._surround = _find_surround(workspace(), sample, options)
        self._outlines: dict[int, Outline] = {}
        self.notes = () if self._surround else (NO_OUTLINE,)

    def confine(self, index: int, plane: Plane) -> Plane:
        """Return the plane, with all that is outside its outline left out too."""
        if not self._surround:
            return plane
        if index not in self._outlines:
            self._outlines[index] = self._surround.outline(self._workspace(), plane)
        inside, roi = self._outlines[index].inside(), plane.roi
        if roi is not None and not isinstance(roi, np.ndarray):  # Only a kernel can read it.
            (roi,) = _classes(self._workspace(), [plane], Options(window=1))[1] != LEFT_OUT
        return replace(plane, roi=inside if roi is None else inside & (roi != 0))


class _Surround(NamedTuple):
    """The value that parts a sample from its surroundings, and the class that is the sample."""

    options: Options
    middle: float
    side: int

    def outline(self, workspace: Workspace, plane: Plane) -> Outline:
        """Outline the sample. Window means keep noise out, and pixels' own values set its edge."""
        is_sample = np.ones(plane.pixels.shape[:2], bool)
        for window, grey in (_WINDOW, sys.float_info.max), (1, self.middle):
            cut = replace(self.options, window=window, threshold=((grey, self.middle),))
            is_sample &= _classes(workspace, [plane], cut)[1][0] == self.side
        return outline_of(is_sample)


def sampled(slices: Sequence[_Slice], area: int) -> list[_Slice]:
    """Pick evenly spaced slices, which stand for all when the specimen's threshold is found."""
    count = min(max(_SAMPLED_PIXELS // area, _FEWEST_SLICES), _MOST_SLICES, len(slices))
    return [slices[(2 * part + 1) * len(slices) // (2 * count)] for part in range(count)]


def _find_surround(
    workspace: Workspace, planes: Sequence[Plane], given: Options
) -> _Surround | None:
    """Take as the sample the threshold's side that avoids the rim. Return None if neither does."""
    options = Options(search="exact", criterion="mean", window=_WINDOW, ignore=given.ignore)
    found, classes = _classes(workspace, planes, options)
    if found.summary.status != "ok":
        return None
    rim, shares = _rim_shares(classes), found.summary.fractions
    side = int(rim[1] * shares[0] < rim[0] * shares[1])
    is_cornered = rim[1 - side] > max(2 * shares[1 - side], 1 / 3)
    if not (2 * rim[side] < shares[side] or is_cornered):
        return None
    # A scanner may pad its round field of view with one value, and the air lies within that.
    fill, ignored = _corner_value(workspace, planes[0], options), given.ignore or ()
    if fill is not None and len(ignored) < MAX_IGNORED:
        inner, classes = _classes(workspace, planes, replace(options, ignore=(*ignored, fill)))
        if inner.summary.status == "ok" and _rim_shares(classes, _WINDOW)[1 - side] >= _CLEAR_RIM:
            found = inner
    solution = found.solution
    assert solution
    (lower,), value_range = solution.cuts, (solution.low, solution.high)
    upper_mean = (solution.grey - lower.grey) / max(solution.pixels - lower.pixels, 1)
    middle = edge(value_range, (lower.grey / max(lower.pixels, 1) + upper_mean) // 2)
    given_range = None if value_range == OWN_LEVELS else value_range
    return _Surround(replace(options, range=given_range), middle, side)


def _classes(
    workspace: Workspace, planes: Sequence[Plane], options: Options
) -> tuple[Outcome, np.ndarray]:
    classes = np.empty((len(planes), *planes[0].pixels.shape[:2]), np.uint8)
    outputs = [Outputs(each) for each in classes]
    job = Job(planes, outputs, options, Drawing.labels(2), alpha_may_be_image=False)
    return stages.run(workspace, job), classes


def _rim_shares(classes: np.ndarray, inset: int = 0) -> np.ndarray:
    """Return each class's share, `inset` pixels in from each line's outermost counted pixels."""
    counts = np.zeros(256)
    for lines in classes, classes.swapaxes(1, 2):
        for each in lines, lines[..., ::-1]:
            first = (each != LEFT_OUT).argmax(axis=2)[..., None] + inset
            first = first.clip(max=each.shape[2] - 1)
            counts += np.bincount(np.take_along_axis(each, first, 2).ravel(), minlength=256)
    return counts[:2] / max(counts[:2].sum(), 1)


def _corner_value(workspace: Workspace, plane: Plane, options: Options) -> float | None:
    height, width = plane.pixels.shape[:2]
    places = np.array([[(y, x) for y in (0, height - 1) for x in (0, width - 1)]], np.int32)
    with workspace:
        (corners,) = workspace.values_at(plane, options, places)
    return float(corners[0]) if (corners == corners[0]).all() else None
