"""Tells a sample from what surrounds it, by a threshold of its own.

`--specimen` asks for that. Unasked, it is done only for a porosity, and where air is beyond doubt.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuseg.backend import Backend, Workspace
from gpuseg.compute.sums import Known
from gpuseg.cpu.objects.outline import Outline, holds_a_sample, outline_of, without_ring
from gpuseg.cpu.objects.runs import Runs, runs_of
from gpuseg.method.notes import Code, Note
from gpuseg.method.options import MAX_IGNORED, Options
from gpuseg.method.planes import (
    LEFT_OUT,
    OWN_LEVELS,
    Drawing,
    Outputs,
    Plane,
    Strip,
    edge,
    known_range,
)
from gpuseg.method.repairs.signs import main_solid
from gpuseg.pipeline import driver
from gpuseg.pipeline.device import Device, DirectDevice, Room
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, Allocate, HeldPage, Page, Scene, read_each
from gpuseg.pipeline.sinks import SceneResult, Sink
from gpuseg.system.coroutines import run_now

NO_OUTLINE = Note(
    Code.NO_OUTLINE, "--specimen found nothing around the sample, so all of the image counts"
)
_AIR = Note(Code.REPAIR, "air surrounds the sample, so it is left out")
_WINDOW = 5
_SAMPLED_PIXELS, _FEWEST_SLICES, _MOST_SLICES = 1 << 23, 3, 32
_CLEAR_RIM, _AIRY_RIM = 0.95, 0.8


def confined(pages: Sequence[Page], backend: Backend, options: Options) -> list[Page]:
    """Return the pages with all that is around the sample left out. Those alike share a sample."""
    alike: dict[tuple[object, ...], _Specimen] = {}
    found: list[Page] = []
    for page in pages:
        specimen = alike.setdefault((page.shape, page.dtype), _Specimen(backend, options))
        specimen.pages.append(page)
        found.append(_Confined(page, specimen))
    return found


class _Specimen:
    """What parts the sample from its surroundings in some pages. The first read finds it."""

    def __init__(self, backend: Backend, options: Options) -> None:
        self.backend, self.options, self._lock = backend, options, threading.Lock()
        self.pages: list[Page] = []
        self._surround: _Surround | None = None

    def surround(self, device: Device, page: Page, plane: Plane) -> "_Surround | None":
        """Return the surroundings, or None if there are none. `plane` was read from `page`."""
        with self._lock:
            if self.pages:
                sample, options = _sampled(self.pages), self.options

                def found(pages: Sequence[Page]) -> _Surround | None:
                    planes = [*read_each(lambda own: plane if own is page else own.read(), pages)]
                    return _find_surround(device, planes, options)

                if options.specimen or found([sample[len(sample) // 2]]):
                    self._surround = found(sample)
                self.pages = []
        return self._surround


class _Confined(Page):
    def __init__(self, page: Page, specimen: _Specimen) -> None:
        self._page, self._specimen = page, specimen
        self.shape, self.dtype, self.is_sequential = page.shape, page.dtype, page.is_sequential
        self.is_compressed = page.is_compressed
        self._outline: Outline | None = None

    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        plane = self._page.read(ALL_ROWS, allocate)
        with DirectDevice(self._specimen.backend) as device:
            if not (surround := self._specimen.surround(device, self._page, plane)):
                self.notes = (NO_OUTLINE,) * self._specimen.options.specimen
                return plane
            self.notes = () if self._specimen.options.specimen else (_AIR,)
            self._outline = self._outline or surround.outline(device, plane)
            inside, roi = self._outline.draw(allocate(self.shape[:2], np.bool_)), plane.roi
            if roi is not None and not isinstance(roi, np.ndarray):  # Only a kernel can read it.
                (roi,) = _classes(device, [plane], Options(window=1))[1] != LEFT_OUT
        return plane.holding(plane.pixels, inside if roi is None else inside & (roi != 0))

    def channels(self, plane: Plane, rows: slice, allocate: Allocate = np.empty) -> list[Plane]:
        return self._page.channels(plane, rows, allocate)

    @property
    def for_measuring(self) -> Page:
        return self._page.for_measuring


class _Surround(NamedTuple):
    """What parts a sample from its surroundings, and the class that is the sample."""

    options: Options
    solutions: Sequence[bytes]  # Window means keep noise out, and pixels' own values set the edge.
    side: int
    has_holder: bool = False

    def solid(self, device: Device, plane: Plane) -> Runs:
        drawing = Drawing((1 - self.side, self.side), left_out=0)
        masks = np.empty((2, *plane.pixels.shape[:2]), np.uint8)

        def draw(workspace: Workspace) -> None:
            strips, options = [Strip(plane, 0, masks.shape[1], 0, Outputs())], self.options
            with workspace:
                workspace.begin(options, known_range(options, plane.pixels.dtype), 1)
                for solution, mask in zip(self.solutions, masks, strict=True):
                    strips[0].outputs = Outputs(mask)
                    workspace.resume(Known(None, solution))
                    workspace.draw(strips, (), drawing)
                    workspace.wait()
                workspace.finish()

        device.run_here(draw)
        return runs_of(np.bitwise_and(masks[0], masks[1], masks[0]))

    def outline(self, device: Device, plane: Plane) -> Outline:
        solid = self.solid(device, plane)
        return outline_of(without_ring(solid) if self.has_holder else solid)


def _sampled(pages: Sequence[Page]) -> list[Page]:
    """Pick evenly spaced pages, which stand for all when the specimen's threshold is found."""
    count = min(max(_SAMPLED_PIXELS // pages[0].area, _FEWEST_SLICES), _MOST_SLICES, len(pages))
    return [pages[(2 * part + 1) * len(pages) // (2 * count)] for part in range(count)]


def _find_surround(device: Device, planes: Sequence[Plane], given: Options) -> _Surround | None:
    """Take as the sample the threshold's side that avoids the rim. Return None if neither does."""
    options = Options(search="exact", criterion="mean", window=_WINDOW, ignore=given.ignore)
    found, classes = _solid_classes(device, planes, options)
    if found.summary.status != "ok":
        return None
    rim, shares = _rim_shares(classes), found.summary.fractions
    side = int(rim[1] * shares[0] < rim[0] * shares[1])
    is_cornered = rim[1 - side] > max(2 * shares[1 - side], 1 / 3)
    if not (2 * rim[side] < shares[side] or is_cornered):
        return None
    if not (
        given.specimen or (side and rim[0] > _AIRY_RIM and 4 * rim[1] < shares[1] + is_cornered)
    ):
        return None
    # A scanner may pad its round field of view with one value, and the air lies within that.
    fill, ignored = _corner_value(device, planes[0], options), given.ignore or ()
    if fill is not None and len(ignored) < MAX_IGNORED:
        within = replace(options, ignore=(*ignored, fill))
        inner, classes = _solid_classes(device, planes, within)
        if inner.summary.status == "ok" and _rim_shares(classes, _WINDOW)[1 - side] >= _CLEAR_RIM:
            found = inner
    solution = found.solution
    (lower,), value_range = solution.cuts, (solution.low, solution.high)
    upper_mean = (solution.grey - lower.grey) / max(solution.pixels - lower.pixels, 1)
    middle = edge(value_range, (lower.grey / max(lower.pixels, 1) + upper_mean) // 2)
    given_range = None if value_range == OWN_LEVELS else value_range
    options, most = replace(options, range=given_range), edge(value_range, 255)
    cuts = (replace(options, threshold=(pair,)) for pair in ((most, middle), (middle, most)))
    solutions = [_classes(device, planes[:1], cut)[0].answer.packed for cut in cuts]
    surround = _Surround(options, solutions, side)
    held = sum(holds_a_sample(surround.solid(device, plane)) for plane in planes)
    return surround._replace(has_holder=2 * held >= len(planes))


def _solid_classes(
    device: Device, planes: Sequence[Plane], options: Options
) -> tuple[SceneResult, np.ndarray]:
    """Part the main solid from what is darker, even if it has denser grains."""
    found, classes = _classes(device, planes, options)
    if value_range := main_solid(found.solution, replace(options, object="dark")):
        return _classes(device, planes, replace(options, range=value_range))
    return found, classes


def _classes(
    device: Device, planes: Sequence[Plane], options: Options
) -> tuple[SceneResult, np.ndarray]:
    scene = Scene([*map(HeldPage, planes)], (len(planes), *planes[0].pixels.shape[:2]))
    model, sink = driver.Model(options, is_plain=True), Sink(Drawing.labels(2))
    result = run_now(driver.apply(model, scene, sink, device, Room()))
    assert result.outputs
    return result, result.outputs.mask


def _rim_shares(classes: np.ndarray, inset: int = 0) -> np.ndarray:
    """Return each class's share, `inset` pixels in from each line's outermost counted pixels."""
    counts = np.zeros(256)
    for lines in classes, classes.swapaxes(1, 2):
        for each in lines, lines[..., ::-1]:
            first = (each != LEFT_OUT).argmax(axis=2)[..., None] + inset
            first = first.clip(max=each.shape[2] - 1)
            counts += np.bincount(np.take_along_axis(each, first, 2).ravel(), minlength=256)
    return counts[:2] / max(counts[:2].sum(), 1)


def _corner_value(device: Device, plane: Plane, options: Options) -> float | None:
    height, width = plane.pixels.shape[:2]
    places = np.array([[(y, x) for y in (0, height - 1) for x in (0, width - 1)]], np.int32)

    def read(workspace: Workspace) -> np.ndarray:
        with workspace:
            return workspace.values_at(plane, options, places)

    (corners,) = device.run_here(read)
    return float(corners[0]) if (corners == corners[0]).all() else None
