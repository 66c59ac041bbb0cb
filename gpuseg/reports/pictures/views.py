"""A segmented page as the eye wants it: 8-bit colour, a part at a time, whatever its size."""

import colorsys
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane, white
from gpuseg.method.values import Pair
from gpuseg.system.compiled import loops
from gpuseg.system.limits import LIMITS

_SAMPLES_PER_SIDE = 4  # Of a reduced pixel; more would cost time in step with the page's area.
_MOST_SAMPLES_PER_SIDE = 2048
_CHECK_SIDE, _CHECK_GREYS = 8, np.array([140, 170], np.float32)
_ALL = slice(None)
_ADJACENT: list[Any] = [(np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])]
DROPPED_COLOUR = (255, 0, 200)  # As `--dropped` in page.css.
_DROPPED_GAIN = 4  # A mark would fade away in a small picture.
_LABEL_HUES = 89
_RED_HUE, _AZURE_HUE = 0.97, 0.54


class PageView:
    """A page and its mask, for display. `colours`, if given, replaces the plane's own pixels.

    `dropped` has a packed bit for each pixel that clean-up removed, and `objects` its label.
    With `read_reduced(least side)`, `reduced` needs only the shape of the plane's pixels.
    """

    def __init__(
        self,
        plane: Plane,
        value_range: Pair,
        mask: np.ndarray,
        drawing: Drawing,
        options: Options,
        palette: np.ndarray | None = None,
        colours: np.ndarray | None = None,
        dropped: np.ndarray | None = None,
        objects: np.ndarray | None = None,
        read_reduced: Callable[[int], np.ndarray] | None = None,
    ) -> None:
        self._plane, self._range, self._read_reduced = plane, value_range, read_reduced
        self._pixels = plane.pixels if colours is None else colours
        if options.by_saturation:  # Its range is not that of the colours.
            is_bytes = self._pixels.dtype == np.uint8
            self._range = 0.0, 255.0 if is_bytes else float(np.nanmax(self._pixels[::8, ::8]))
        self._mask, self._palette, self._dropped = mask, palette, dropped
        self.in_colour = self._pixels.ndim == 3 and plane.channel is None
        self.drawing, self.options, self.objects = drawing, options, objects
        self.height, self.width = plane.pixels.shape[:2]

    def picture(self, where: Any) -> np.ndarray:
        """Return the input at these rows and columns, with 1 or 3 samples and chequered holes."""
        plane, pixels = self._plane, self._pixels[where]
        if pixels.ndim == 2:
            values = pixels[..., None]
        else:
            values = pixels[..., :3] if plane.channel is None else pixels[..., [plane.channel]]
        shown = self._stretch(values)
        opacity: Any = None
        if values.dtype.kind == "f":
            opacity = np.isfinite(values).all(axis=2)
        if plane.alpha is not None:
            alpha = np.nan_to_num(pixels[..., plane.alpha] / white(pixels.dtype)).clip(0, 1)
            opacity = alpha if opacity is None else alpha * opacity
        if plane.roi is not None:
            opacity = np.where(plane.roi[where], 1, 0.4) * (1 if opacity is None else opacity)
        if opacity is not None:
            y = np.arange(self.height)[where[0]].reshape(-1, 1) // _CHECK_SIDE
            x = np.arange(self.width)[where[1]].reshape(1, -1) // _CHECK_SIDE
            ground = _CHECK_GREYS[(y + x) & 1][..., None]
            shown = (ground + (shown - ground) * opacity[..., None] + 0.5).astype(np.uint8)
        return shown

    def stored(self, where: slice) -> np.ndarray:
        """Return some rows of the mask, with a byte for each pixel."""
        rows = self._mask[where]
        return np.unpackbits(rows, axis=1, count=self.width) if self.drawing.packed else rows

    def reduced(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the input and the mask as RGB, with no side longer than `side`."""
        from PIL import Image

        samples = min(side * _SAMPLES_PER_SIDE, _MOST_SAMPLES_PER_SIDE)
        step = -(-max(self.height, self.width) // samples)
        every = slice(None, None, step)
        stored = self.stored(every)[:, every]
        scale = min(1, side / max(stored.shape))
        size = max(1, round(stored.shape[1] * scale)), max(1, round(stored.shape[0] * scale))

        def small(pixels: np.ndarray, how: Image.Resampling = Image.Resampling.BOX) -> np.ndarray:
            """Return the pixels reduced, and as RGB."""
            pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
            whole = Image.fromarray(np.ascontiguousarray(pixels))
            return np.asarray(whole.resize(size, how).convert("RGB"))

        def blend(under: Any, over: Any, bits: np.ndarray, gain: int = 1) -> np.ndarray:
            cover = np.minimum(small(255 * bits) * np.float32(gain / 255), 1)
            return (under + cover * (np.array(over, np.float32) - under) + 0.5).astype(np.uint8)

        if self.objects is not None:
            mask = small(_label_colours(self.objects[every, every]))
        elif self.drawing.packed:
            clear, marked = self._mask_colours()[:2]
            mask = blend(clear, marked, stored)
        else:
            mask = small(self._mask_colours().take(stored, axis=0))
        if self._dropped is not None:
            dropped = np.unpackbits(self._dropped[every], axis=1, count=self.width)[:, every]
            mask = blend(mask, DROPPED_COLOUR, dropped, _DROPPED_GAIN)
        if self._read_reduced:  # It is not much larger, so boxes would be uneven.
            return small(self._stretch(self._read_reduced(side)), Image.Resampling.HAMMING), mask
        return small(self.picture((every, every))), mask

    def _stretch(self, values: np.ndarray) -> np.ndarray:
        low, high = self._range
        if values.dtype == np.uint8 and (low, high) == (0, 255):
            return values
        if not low < high:
            low, high = 0, white(values.dtype)
        is_short = values.dtype.kind != "f" and values.itemsize <= 2
        with np.errstate(all="ignore"):
            greys = np.subtract(values, low, dtype=np.float32 if is_short else np.float64)
            greys /= (high - low) / 255
            greys += 0.5
        return (
            (greys if is_short else np.nan_to_num(greys)).clip(0, 255, out=greys).astype(np.uint8)
        )

    def _mask_colours(self) -> np.ndarray:
        """Return each stored value's colour. Class numbers, which look black, become greys."""
        colours = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1)
        if self._palette is not None:
            colours[: len(self._palette)] = self._palette
        elif self.drawing.values and max(self.drawing.values) < 255:
            count = len(self.drawing.values)
            colours[:count] = np.array(Drawing.greys(count).values)[:, None]
            colours[count:] = 255 if self.options.object == "dark" else 0
        return colours


class Outlined:
    """The rows of an overlay, drawn only when they are asked for.

    The line runs just outside each object, so that a thin stroke is not painted over, and
    along the cut between two that were split. A pixel has three bytes, unless the picture is
    grey and `may_index`: then it has one, for a `palette`.
    """

    def __init__(self, view: PageView, may_index: bool = False) -> None:
        drawing, classes = view.drawing, view.options.classes
        colours, self.palette = outline_colours(classes, view.in_colour), None
        if may_index and not view.in_colour:  # The lines take the places of some pale, even greys.
            self._palest = 256 - 2 * len(colours)
            self.palette = np.arange(256, dtype=np.uint8)[:, None].repeat(3, axis=1)
            self.palette[self._palest :: 2] = colours
            colours = np.arange(self._palest, 256, 2, dtype=np.uint8)[:, None]
        self._view, self._cut_colour, self.bits = view, colours[0], 8 * colours.shape[1]
        self.shape = view.height, colours.shape[1] * view.width
        self.nbytes = view.height * self.shape[1]
        # A stored value's depth grows from the background toward the object.
        inwards = -1 if view.options.object == "dark" else 1
        if drawing.mean:
            self._depths = np.arange(256, dtype=np.uint8)[::inwards]
            self._colours = colours[np.arange(256) * (classes - 1) // 256]
        else:
            self._depths = np.zeros(256, np.uint8)
            self._depths[list(drawing.values[::inwards])] = range(classes)
            self._colours = colours.take(np.arange(-1, 255), axis=0, mode="clip")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        drawn = np.empty((stop - start, self._view.width, self.bits // 8), np.uint8)
        step = max(1, LIMITS.cached_pixels // self._view.width)
        for top in range(start, stop, step):
            self._draw(top, drawn[top - start : top - start + step])
        return drawn.reshape(len(drawn), -1)

    def _draw(self, top: int, strip: np.ndarray) -> None:
        bottom, above = top + len(strip), min(top, 1)
        shown = self._view.picture((slice(top, bottom), _ALL))
        if self.palette is not None:
            np.bitwise_or(shown, (shown >= self._palest).view(np.uint8), out=strip)
        elif shown.shape == strip.shape:
            strip[:] = shown
        else:
            np.concatenate([shown] * 3, axis=2, out=strip)
        stored = self._view.stored(slice(top - above, bottom + 1))
        loops.paint_outline(stored, above, self._depths, self._colours, strip)
        if self._view.objects is not None:
            labels = self._view.objects[top : bottom + 1]
            on_cut = np.zeros(labels.shape, bool)
            for one, other in _ADJACENT:
                own_side, far_side = labels[other], labels[one]
                on_cut[other] |= (own_side != far_side) & (np.minimum(own_side, far_side) > 0)
            strip[on_cut[: len(strip)]] = self._cut_colour


def _label_colours(labels: np.ndarray) -> np.ndarray:
    """Colour each object, on black. The hues stop short of the colour of what was dropped."""
    hues = 0.72 * (np.arange(_LABEL_HUES) * 0.381966 % 1)
    colours = [colorsys.hsv_to_rgb(hue, 0.5 + 0.4 * (k % 2), 255) for k, hue in enumerate(hues)]
    return np.array(colours, np.uint8)[labels % _LABEL_HUES] * (labels > 0)[..., None]


def outline_colours(classes: int, on_colour: bool = False) -> np.ndarray:
    """Return a colour for each boundary between classes, far from its neighbours' in hue.

    The first is red on grey. Where there may be red ink or a red stain, it is azure.
    """
    first = _AZURE_HUE if on_colour else _RED_HUE
    hues = [colorsys.hsv_to_rgb((first + 0.56 * k) % 1, 1, 1) for k in range(classes - 1)]
    return np.rint(255 * np.array(hues)).astype(np.uint8)
