"""A segmented page as the eye wants it: 8-bit colour, a part at a time, whatever its size."""

import colorsys
from typing import Any

import numpy as np

from gpuseg.method.options import Options
from gpuseg.method.planes import Drawing, Plane, white
from gpuseg.method.values import Pair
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
    ) -> None:
        self._plane, self._range = plane, value_range
        self._pixels = plane.pixels if colours is None else colours
        if options.by_saturation:  # Its range is not that of the colours.
            is_bytes = self._pixels.dtype == np.uint8
            self._range = 0.0, 255.0 if is_bytes else float(np.nanmax(self._pixels[::8, ::8]))
        self._mask, self._palette, self._dropped = mask, palette, dropped
        self.in_colour = self._pixels.ndim == 3 and plane.channel is None
        self.drawing, self.options, self.objects = drawing, options, objects
        self.height, self.width = plane.pixels.shape[:2]

    def picture(self, where: Any) -> np.ndarray:
        """Return the input as RGB at an index of rows and columns, with chequers in its holes."""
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
        return np.broadcast_to(shown, (*shown.shape[:2], 3))

    def stored(self, top: int, bottom: int) -> np.ndarray:
        """Return some rows of the mask, with a byte for each pixel."""
        rows = self._mask[top:bottom]
        return np.unpackbits(rows, axis=1, count=self.width) if self.drawing.packed else rows

    def reduced(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the input and the mask as RGB, with no side longer than `side`."""
        from PIL import Image

        samples = min(side * _SAMPLES_PER_SIDE, _MOST_SAMPLES_PER_SIDE)
        step = -(-max(self.height, self.width) // samples)
        x = np.arange(0, self.width, step)

        def bits(packed: np.ndarray) -> np.ndarray:
            return packed[::step, x >> 3] >> (~x & 7).astype(np.uint8) & 1

        stored = bits(self._mask) if self.drawing.packed else self._mask[::step, ::step]
        every = slice(None, None, step)
        scale = min(1, side / max(stored.shape))
        size = max(1, round(stored.shape[1] * scale)), max(1, round(stored.shape[0] * scale))

        def small(pixels: np.ndarray) -> np.ndarray:
            whole = Image.fromarray(np.ascontiguousarray(pixels))
            return np.asarray(whole.resize(size, Image.Resampling.BOX))

        if self.objects is None:
            mask = small(self._mask_colours().take(stored, axis=0))
        else:
            mask = small(_label_colours(self.objects[every, every]))
        if self._dropped is not None:
            cover = (small(255 * bits(self._dropped)) / 255 * _DROPPED_GAIN).clip(0, 1)[..., None]
            mask = np.rint(mask * (1 - cover) + cover * DROPPED_COLOUR).astype(np.uint8)
        return small(self.picture((every, every))), mask

    def _stretch(self, values: np.ndarray) -> np.ndarray:
        low, high = self._range
        if values.dtype == np.uint8 and (low, high) == (0, 255):
            return values
        if not low < high:
            low, high = 0, white(values.dtype)
        with np.errstate(all="ignore"):
            shares = np.nan_to_num((values.astype(np.float64) - low) / (high - low))
        return (shares.clip(0, 1) * 255 + 0.5).astype(np.uint8)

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
    """The rows of an overlay, three bytes to a pixel, drawn only when they are asked for.

    The line runs just outside each object, so that a thin stroke is not painted over, and
    along the cut between two that were split.
    """

    def __init__(self, view: PageView) -> None:
        self._view = view
        self.shape = view.height, 3 * view.width
        self.nbytes = view.height * 3 * view.width
        drawing, classes = view.drawing, view.options.classes
        dark = view.options.object == "dark"
        colours = outline_colours(classes, view.in_colour)
        # A stored value's depth grows from the background toward the object.
        if drawing.mean:
            self._depths = np.arange(256, dtype=np.uint8)[:: -1 if dark else 1]
            self._colours = colours[np.arange(256) * (classes - 1) // 256]
        else:
            self._depths = np.zeros(256, np.uint8)
            self._depths[list(drawing.values[:: -1 if dark else 1])] = range(classes)
            self._colours = colours[np.arange(-1, classes - 1)]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        drawn = np.empty((stop - start, self._view.width, 3), np.uint8)
        step = max(1, LIMITS.cached_pixels // self._view.width)
        for top in range(start, stop, step):
            self._draw(top, drawn[top - start : top - start + step])
        return drawn.reshape(len(drawn), -1)

    def _draw(self, top: int, strip: np.ndarray) -> None:
        bottom, above = top + len(strip), min(top, 1)
        strip[:] = self._view.picture((slice(top, bottom), _ALL))
        depths = self._depths.take(self._view.stored(top - above, bottom + 1))
        deepest = depths.copy()
        for one, other in _ADJACENT:
            np.maximum(deepest[one], depths[other], out=deepest[one])
            np.maximum(deepest[other], depths[one], out=deepest[other])
        own = slice(above, above + len(strip))
        on_line = deepest[own] > depths[own]
        strip[on_line] = self._colours[deepest[own][on_line]]
        if self._view.objects is not None:
            labels = self._view.objects[top : bottom + 1]
            on_cut = np.zeros(labels.shape, bool)
            for one, other in _ADJACENT:
                own_side, far_side = labels[other], labels[one]
                on_cut[other] |= (own_side != far_side) & (np.minimum(own_side, far_side) > 0)
            strip[on_cut[: len(strip)]] = outline_colours(2, self._view.in_colour)[0]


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
