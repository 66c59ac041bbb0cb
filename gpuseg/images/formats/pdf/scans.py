"""Whether a PDF page is one scanned image, and how that lies on the page."""

import ctypes
import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pypdfium2 import PdfMatrix, raw

_LEAST_SHARE = 0.5  # Of the page. A smaller image is a figure.
_SKEW = 1e-4
_SLACK = 0.25  # Points.
_UNSEEN_NOTES = raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP


class Box(NamedTuple):
    """A rectangle in points, measured from the top left of the page as it is shown."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, points: list[tuple[float, float]]) -> "Box":
        across, down = zip(*points, strict=True)
        return cls(min(across), min(down), max(across), max(down))

    @property
    def size(self) -> tuple[float, float]:
        return max(0, self.right - self.left), max(0, self.bottom - self.top)

    def within(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def holds(self, other: "Box") -> bool:
        return all(abs(a - b) < _SLACK for a, b in zip(other.within(self), other, strict=True))


class Scan(NamedTuple):
    number: int  # Among the page's objects.
    size: tuple[int, int]  # As stored.
    dpi: tuple[float, float]  # Upright.
    orientation: int | None  # As in EXIF; None if it lies askew.
    matrix: tuple[float, ...]  # From its unit square to the page.
    box: Box
    shown: Box  # The part of `box` that is not cropped away.


def find_scan(page: Any, objects: list[Any]) -> Scan | None:
    """Return the page's one scan, or None. Anything may lie under it, and invisible OCR over it."""
    visible = [number for number, each in enumerate(objects) if _is_visible(each)]
    images = [number for number in visible if objects[number].type == raw.FPDF_PAGEOBJ_IMAGE]
    if len(images) != 1 or images != visible[-1:] or _has_notes(page):
        return None
    image, sheet = objects[images[0]], Box(0, 0, *page.get_size())
    matrix, (width, height) = image.get_matrix().multiply(_to_view(image)), image.get_px_size()
    box = _bounds(matrix, 0, 0, 1, 1)
    shown = box.within(sheet)
    for outline in _clips(image):
        if len(outline) > 5:
            return None
        shown = shown.within(Box.around(outline))
    if math.prod(shown.size) < _LEAST_SHARE * math.prod(sheet.size) or min(width, height) < 2:
        return None
    beneath = [objects[number] for number in visible[:-1] if not _is_paper(objects[number])]
    if beneath and not (
        all(shown.holds(_bounds(_to_view(each), *each.get_bounds())) for each in beneath)
        and image_pixels(image, 64, 64)[..., 3].min() == 255
    ):
        return None
    a, b, c, d, _, _ = matrix.get()
    dpi = 72 * width / math.hypot(a, b), 72 * height / math.hypot(c, d)
    if abs(b) + abs(c) > abs(a) + abs(d):  # Turned on its side.
        turn, skew = (5, 6, 8, 7)[(c > 0) + 2 * (b < 0)], max(abs(a / b), abs(d / c))
        dpi = dpi[::-1]
    else:
        turn, skew = (1, 2, 4, 3)[(a < 0) + 2 * (d > 0)], max(abs(b / a), abs(c / d))
    orientation = turn if skew < _SKEW else None
    return Scan(images[0], (width, height), dpi, orientation, matrix.get(), box, shown)


def image_pixels(image: Any, width: int, height: int) -> np.ndarray:
    """Render an image as BGRA, with its colour space and mask. Only another size resamples it."""
    image.set_matrix(PdfMatrix(width, 0, 0, height, 0, 0))
    bitmap = image.get_bitmap(render=True, scale_to_original=False)
    pixels = bitmap.to_numpy().copy()
    bitmap.close()
    return pixels


def check_whole(image: Any, pixels: np.ndarray) -> None:
    """Raise if an image's data is incomplete, since PDFium would fill in what is missing."""
    filters = image.get_filters()
    if not (pixels.any() or image.get_metadata().bits_per_pixel):
        raise ValueError("its image cannot be decoded")
    if filters == ["DCTDecode"] and bytes(image.get_data()).rfind(b"\xff\xd9") < 0:
        raise ValueError("its JPEG is incomplete")
    if filters == ["FlateDecode"]:
        inflater, data = zlib.decompressobj(), bytes(image.get_data())
        for start in range(0, len(data), 1 << 16):
            inflater.decompress(data[start : start + (1 << 16)])
        if not inflater.eof:
            raise ValueError("its image is incomplete")


def _is_visible(each: Any) -> bool:
    if each.type == raw.FPDF_PAGEOBJ_TEXT:
        return raw.FPDFTextObj_GetTextRenderMode(each) != raw.FPDF_TEXTRENDERMODE_INVISIBLE
    return each.type != raw.FPDF_PAGEOBJ_FORM  # Its contents are listed too.


def _is_paper(each: Any) -> bool:
    """Tell whether an object is a white shape with no outline."""
    if each.type != raw.FPDF_PAGEOBJ_PATH:
        return False
    colour, fill, stroke = [ctypes.c_uint() for _ in "RGBA"], ctypes.c_int(), ctypes.c_int()
    raw.FPDFPageObj_GetFillColor(each, *colour)
    raw.FPDFPath_GetDrawMode(each, fill, stroke)
    return not stroke.value and all(part.value == 255 for part in colour[:3])


def _has_notes(page: Any) -> bool:
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, number)
        kind = raw.FPDFAnnot_GetSubtype(note)
        raw.FPDFPage_CloseAnnot(note)
        if kind not in _UNSEEN_NOTES:
            return True
    return False


def _to_view(each: Any) -> Any:
    """Return the matrix from the space that an object is placed in to the space of `Box`."""
    if each.container:
        return each.container.get_matrix().multiply(_to_view(each.container))
    left, bottom, right, top = each.page.get_bbox()
    return PdfMatrix(
        *{
            0: (1, 0, 0, -1, -left, top),
            90: (0, 1, 1, 0, -bottom, -left),
            180: (-1, 0, 0, 1, right, -bottom),
            270: (0, -1, -1, 0, top, right),
        }[each.page.get_rotation()]
    )


def _bounds(matrix: Any, left: float, bottom: float, right: float, top: float) -> Box:
    return Box.around([matrix.on_point(x, y) for x in (left, right) for y in (bottom, top)])


def _clips(each: Any) -> Iterator[list[tuple[float, float]]]:
    """Yield the corners of each outline that clips an object."""
    clip, matrix = raw.FPDFPageObj_GetClipPath(each), _to_view(each)
    x, y = ctypes.c_float(), ctypes.c_float()
    for path in range(raw.FPDFClipPath_CountPaths(clip)):
        corners = []
        for number in range(raw.FPDFClipPath_CountPathSegments(clip, path)):
            raw.FPDFPathSegment_GetPoint(raw.FPDFClipPath_GetPathSegment(clip, path, number), x, y)
            corners.append(matrix.on_point(x.value, y.value))
        if corners:
            yield corners
    if each.container:
        yield from _clips(each.container)
