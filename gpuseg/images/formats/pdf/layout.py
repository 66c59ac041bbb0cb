"""Where a PDF page draws its images, and what it paints between them. No image is read for this."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pikepdf
from pikepdf import Matrix

# Viewers forgive operands that are left over.
warnings.filterwarnings("ignore", "Unexpected end of stream", module="pikepdf")

_SLACK = 0.25  # Points.
_DEEPEST_FORM = 14  # PDFium lists no deeper objects.
_LETTER = 0, 0, 612, 792
_FILLS, _STROKES = {"f", "F", "f*"}, {"S", "s", "B", "B*", "b", "b*", "sh"}
_TEXTS, _CURVES = {"Tj", "TJ", "'", '"'}, {"c", "v", "y"}
_COLOURS = {"g", "rg", "k", "cs", "sc", "scn"}
_OTHERS = "q Q cm Do BI ID EI gs Tr re m l n W W* BDC BMC EMC"
_OPERATORS = " ".join([*_FILLS, *_STROKES, *_TEXTS, *_CURVES, *_COLOURS, _OTHERS])
_UNSEEN_TEXT = 3, 7
_UNSEEN_NOTES = "/Link", "/Popup"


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

    @property
    def area(self) -> float:
        return math.prod(self.size)

    def within(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def holds(self, other: "Box") -> bool:
        return all(abs(a - b) < _SLACK for a, b in zip(other.within(self), other, strict=True))


class Placed(NamedTuple):
    """One drawing of an image."""

    image: Any  # Its stream, or for an inline image its dictionary.
    holder: Any  # The dictionary that has it under `name`, or None if it is inline.
    name: Any
    number: int  # Among all images that the page draws or hides.
    size: tuple[int, int]  # As stored.
    masks: list[tuple[Any, tuple[int, int]]]  # The images that say where it is transparent.
    matrix: Any  # From its unit square to the space of `Box`.
    box: Box
    clip: Box
    is_shaped: bool  # Its clip is no rectangle.
    is_opaque: bool
    marks: int  # How many things other than images were painted before it.
    letters: int  # How many bytes of visible text were among those.

    @property
    def shown(self) -> Box:
        return self.box.within(self.clip)

    @property
    def streams(self) -> list[tuple[Any, tuple[int, int]]]:
        """Return the image and its masks, each with its size, or nothing if it is inline."""
        return [] if self.holder is None else [(self.image, self.size), *self.masks]

    def dpi(self, size: tuple[int, int]) -> tuple[float, float]:
        """Return the resolution of `size` pixels in this place, along the image's own axes."""
        a, b, c, d, _, _ = self.matrix.shorthand
        return 72 * size[0] / math.hypot(a, b), 72 * size[1] / math.hypot(c, d)


@dataclass(slots=True)
class _State:
    matrix: Any
    clip: Box
    is_shaped: bool = False
    is_white: bool = False  # The colour of fills.
    is_blended: bool = False
    text_mode: int = 0


@dataclass
class Layout:
    sheet: Box
    images: list[Placed] = field(default_factory=list)  # Those that can be seen, in their order.
    marks: int = 0
    letters: int = 0
    has_text: bool = False
    has_overlays: bool = False  # Notes or optional layers, which only a renderer can judge.
    fault: str = ""  # Why its drawing commands cannot be read.


def hidden_layers(pdf: Any) -> set[tuple[int, int]]:
    """Return the optional layers that are off when the document is opened."""
    layers = pdf.Root.get("/OCProperties") or {}
    usual = layers.get("/D") or {}

    def listed(holder: Any, key: str) -> set[tuple[int, int]]:
        return {each.objgen for each in holder.get(key, ()) if each is not None}

    off = listed(layers, "/OCGs") if usual.get("/BaseState") == "/OFF" else set()
    return off - listed(usual, "/ON") | listed(usual, "/OFF")


def lay_out(page: Any, hidden: set[tuple[int, int]]) -> Layout:
    """Follow the drawing commands of a page, which is given as its dictionary."""
    view, sheet = _view(page)
    walk = _Walk(layout := Layout(sheet), hidden)
    try:
        notes = (note for note in page.get("/Annots") or () if note is not None)
        layout.has_overlays = any(note.get("/Subtype") not in _UNSEEN_NOTES for note in notes)
        walk.follow(page, page.get("/Resources") or {}, _State(view, sheet), 0)
    except (pikepdf.PdfError, ValueError, TypeError, AttributeError, LookupError):
        layout.fault = "its drawing commands cannot be read"
    return layout


def _view(page: Any) -> tuple[Any, Box]:
    """Return the matrix from a page's own space to that of `Box`, and the page in the latter."""
    media = _rectangle(page.get("/MediaBox")) or Box(*_LETTER)
    crop = media.within(_rectangle(page.get("/CropBox")) or media)
    left, bottom, right, top = crop if crop.area else media
    unit = float(page.get("/UserUnit", 1))
    view = Matrix(
        *[
            (1, 0, 0, -1, -left, top),
            (0, 1, 1, 0, -bottom, -left),
            (-1, 0, 0, 1, right, -bottom),
            (0, -1, -1, 0, top, right),
        ][int(page.get("/Rotate", 0)) // 90 % 4]
    ) @ Matrix(unit, 0, 0, unit, 0, 0)
    return view, _bounds(view, left, bottom, right, top)


def _rectangle(corners: Any) -> Box | None:
    if not isinstance(corners, pikepdf.Array) or len(corners) != 4:
        return None
    left, bottom, right, top = map(float, corners)
    box = Box.around([(left, bottom), (right, top)])
    return box if box.area else None


def _corners(matrix: Any, left: float, bottom: float, right: float, top: float) -> list[Any]:
    return [matrix.transform((x, y)) for x in (left, right) for y in (bottom, top)]


def _bounds(matrix: Any, *sides: float) -> Box:
    return Box.around(_corners(matrix, *sides))


class _Walk:
    def __init__(self, layout: Layout, hidden: set[tuple[int, int]]) -> None:
        self._layout, self._hidden = layout, hidden
        self._images = 0
        self._layers = [True]  # Whether each open stretch of marked content is shown.

    def follow(self, owner: Any, resources: Any, state: _State, depth: int) -> None:
        layout, saved, path = self._layout, list[_State](), list[tuple[float, float]]()
        clips = False
        for step in pikepdf.parse_content_stream(owner, _OPERATORS):
            word, given = str(step.operator), step.operands
            if word in _TEXTS:
                layout.has_text = True
                if state.text_mode not in _UNSEEN_TEXT and self._layers[-1] and len(given):
                    parts = given[-1] if word == "TJ" else [given[-1]]
                    letters = sum(len(bytes(s)) for s in parts if isinstance(s, pikepdf.String))
                    layout.marks += letters > 0
                    layout.letters += letters
            elif word == "q":
                saved.append(replace(state))
            elif word == "Q":
                state = saved.pop() if saved else state
            elif word == "cm" and len(given) == 6:
                state.matrix = Matrix(*map(float, given)) @ state.matrix
            elif word == "Do":
                holder = resources.get("/XObject") or {}
                self._draw(holder.get(str(given[0])), holder, given[0], resources, state, depth)
            elif word == "INLINE IMAGE":
                self._place(step.iimage.obj, None, None, state)
            elif word == "re" and len(given) == 4:
                x, y, width, height = map(float, given)
                path += _corners(state.matrix, x, y, x + width, y + height)
            elif word in ("m", "l", *_CURVES):
                points = zip(*[map(float, given)] * 2, strict=False)
                path += map(state.matrix.transform, points)
            elif word in ("W", "W*"):
                clips = True
            elif word == "n" or word in _FILLS or word in _STROKES:
                is_paper = word in _FILLS and state.is_white and not self._is_painted
                layout.marks += word != "n" and not is_paper and self._layers[-1]
                if clips and path:
                    state.clip = state.clip.within(Box.around(path))
                    state.is_shaped |= len(path) > 5
                path, clips = [], False
            elif word in _COLOURS:
                state.is_white = [*given] in ([1], [1, 1, 1], [0, 0, 0, 0])
            elif word == "Tr" and len(given):
                state.text_mode = int(given[0])
            elif word == "gs":
                own = (resources.get("/ExtGState") or {}).get(str(given[0])) or {}
                state.is_blended |= (
                    own.get("/ca", 1) != 1
                    or own.get("/BM", "/Normal") != "/Normal"
                    or own.get("/SMask", "/None") != "/None"
                )
            elif word in ("BDC", "BMC"):
                is_layer = len(given) == 2 and given[0] == "/OC"
                named = resources.get("/Properties") or {}
                self._enter(named.get(str(given[1])) if is_layer else None)
            elif word == "EMC" and len(self._layers) > 1:
                self._layers.pop()

    @property
    def _is_painted(self) -> bool:
        return bool(self._layout.marks or self._layout.images)

    def _enter(self, layer: Any) -> None:
        is_shown = True
        if layer is not None:
            self._layout.has_overlays = True
            groups = layer.get("/OCGs", layer)
            members = groups if isinstance(groups, pikepdf.Array) else [groups]
            policy = str(layer.get("/P", "/AnyOn"))
            states = [(each.objgen in self._hidden) == ("Off" in policy) for each in members]
            is_shown = not states or (all if "All" in policy else any)(states)
        self._layers.append(self._layers[-1] and is_shown)

    def _draw(
        self, drawn: Any, holder: Any, name: Any, resources: Any, state: _State, depth: int
    ) -> None:
        if not isinstance(drawn, pikepdf.Stream):
            raise ValueError
        layers = len(self._layers)
        self._enter(drawn.get("/OC"))
        if drawn.get("/Subtype") == "/Image":
            self._place(drawn, holder, name, state)
        elif depth < _DEEPEST_FORM:
            matrix = Matrix(*map(float, drawn.get("/Matrix", (1, 0, 0, 1, 0, 0)))) @ state.matrix
            frame = _rectangle(drawn.get("/BBox"))
            clip = state.clip.within(_bounds(matrix, *frame)) if frame else state.clip
            inner = replace(state, matrix=matrix, clip=clip)
            self.follow(drawn, drawn.get("/Resources", resources), inner, depth + 1)
        else:
            raise ValueError
        del self._layers[layers:]

    def _place(self, image: Any, holder: Any, name: Any, state: _State) -> None:
        layout, matrix, size = self._layout, state.matrix, size_of(image)
        is_masked = image.get("/ImageMask") or "/Mask" in image or "/SMask" in image
        masks = [image.get(key) for key in ("/Mask", "/SMask")] if is_masked else []
        placed = Placed(
            image, holder, name, self._images, size,
            [(mask, size_of(mask)) for mask in masks if isinstance(mask, pikepdf.Stream)],
            matrix, _bounds(matrix, 0, 0, 1, 1), state.clip, state.is_shaped,
            not (is_masked or state.is_blended), layout.marks, layout.letters,
        )  # fmt: skip
        self._images += 1
        if self._layers[-1] and placed.shown.area and matrix.a * matrix.d != matrix.b * matrix.c:
            layout.images.append(placed)


def size_of(image: Any) -> tuple[int, int]:
    return int(image["/Width"]), int(image["/Height"])
