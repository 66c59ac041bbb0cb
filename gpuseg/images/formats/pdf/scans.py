"""Which of a PDF page's images are its scan, and how that lies on the page."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from gpuseg.images.formats.pdf.layout import Box, Layout, Placed

_LEAST_SHARE = 0.5  # Of the page. A smaller image is a figure.
_LEAST_SHARE_WITH_TEXT = 0.7
_MOST_LETTERS = 300  # A stamp or a library's footer has fewer.
_COVERED = 0.99
_SKEW = 1e-4
DIGITAL = "it is no scan"
_SHARED = "it shares an image with a different page"


class Scan(NamedTuple):
    """One image, or several that follow each other as strips or layers."""

    parts: list[Placed]
    shown: Box
    has_text_on_it: bool
    stored_bytes: int

    @property
    def is_one_image(self) -> bool:
        """Tell whether its stored pixels are all there is to it."""
        first = self.parts[0]
        return len(self.parts) == 1 and not first.masks and min(first.size) > 1

    @property
    def orientation(self) -> int:
        """Return how its first image is turned, as in EXIF, to the nearest right angle."""
        a, b, c, d, _, _ = self.parts[0].matrix.shorthand
        if abs(b) + abs(c) > abs(a) + abs(d):
            return (5, 6, 8, 7)[(c > 0) + 2 * (b < 0)]
        return (1, 2, 4, 3)[(a < 0) + 2 * (d > 0)]

    @property
    def is_askew(self) -> bool:
        a, b, c, d, _, _ = map(abs, self.parts[0].matrix.shorthand)
        pairs = ((a, b), (d, c)) if self.orientation > 4 else ((b, a), (c, d))
        return any(across >= _SKEW * along for across, along in pairs)

    @property
    def dpi(self) -> tuple[float, float]:
        """Return the first image's resolution, upright."""
        x, y = self.parts[0].dpi(self.parts[0].size)
        return (y, x) if self.orientation > 4 else (x, y)


def finest_dpi(images: Sequence[Placed]) -> float:
    """Return the finest resolution of these images and their masks."""
    each = (part.dpi(size) for part in images for _, size in part.streams or [(None, part.size)])
    return round(max(map(max, each)), 2)


def find_scan(layout: Layout) -> Scan | None:
    """Return the last run of images that covers most of the page, without any stamps on it."""
    found = None
    for _, run in groupby(layout.images, key=lambda each: each.marks):
        parts = _without_stamps([*run], layout.sheet)
        shown = Box.around([side for each in parts for side in (each.shown[:2], each.shown[2:])])
        area = min(shown.area, sum(each.shown.area for each in parts))
        if area >= _LEAST_SHARE * layout.sheet.area:
            lengths = {own.objgen: own.get("/Length", 0) for at in parts for own, _ in at.streams}
            found = Scan(parts, shown, layout.letters > parts[0].letters, sum(lengths.values()))
    return found


def _without_stamps(run: list[Placed], sheet: Box) -> list[Placed]:
    """End the run at the first small picture that lies on a large one, and is no layer of ink."""
    large: list[Box] = []

    def belongs(each: Placed) -> bool:
        if each.shown.area >= _LEAST_SHARE * sheet.area:
            large.append(each.shown)
            return True
        is_ink = each.image.get("/ImageMask") or "/Mask" in each.image
        return is_ink or not any(box.holds(each.shown) for box in large)

    return [*takewhile(belongs, run)]


def is_alone(scan: Scan, layout: Layout) -> bool:
    """Tell whether the page shows one stored image, and nothing else."""
    part = scan.parts[0]
    hides_the_rest = not part.marks or (part.is_opaque and part.shown.holds(layout.sheet))
    is_on_top = len(layout.images) == 1 and part.marks == layout.marks
    is_plain = scan.is_one_image and not (part.is_shaped or layout.has_overlays)
    return is_plain and is_on_top and hides_the_rest


def reasons_to_keep(scans: Sequence[Scan | None], layouts: Sequence[Layout]) -> list[str]:
    """Return for each page why its scan cannot be replaced, or "" if it can."""
    reasons = [
        "" if scan and _is_replaceable(scan, layout) else DIGITAL
        for scan, layout in zip(scans, layouts, strict=True)
    ]
    # An image is replaced wherever it is drawn, so each drawing must stand for the same thing.
    roles = defaultdict[object, set[object]](set)
    for scan, layout, reason in zip(scans, layouts, reasons, strict=True):
        parts = scan.parts if scan and not reason else []
        role: object = "whole"
        if scan and parts and not scan.is_one_image:
            role = tuple((each.image.objgen, each.matrix.shorthand, each.clip) for each in parts)
        role, numbers = hash(role), {each.number for each in parts}
        for each in layout.images:
            roles[each.image.objgen].add(role if each.number in numbers else None)
    for index, scan in enumerate(scans):
        if scan and any(len(roles[each.image.objgen]) > 1 for each in scan.parts):
            reasons[index] = reasons[index] or _SHARED
    return reasons


def _is_replaceable(scan: Scan, layout: Layout) -> bool:
    first = scan.parts[0]
    if any(each.holder is None for each in scan.parts):
        return False
    if layout.letters - first.letters > _MOST_LETTERS:
        return False
    has_text = scan.has_text_on_it or (first.letters and not scan.shown.holds(layout.sheet))
    least = _LEAST_SHARE_WITH_TEXT if has_text else _LEAST_SHARE
    if scan.shown.area < least * layout.sheet.area:
        return False
    if not first.marks and first is layout.images[0]:
        return True
    # A mask is opaque, and would hide what shows through the scan or between its parts.
    opaque = sum(each.shown.area for each in scan.parts if each.is_opaque)
    return opaque >= _COVERED * scan.shown.area
