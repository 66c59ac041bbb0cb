"""How classes appear in an output file."""

import colorsys
import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuseg.batch.settings import Settings
from gpuseg.errors import OutputError
from gpuseg.images.metadata import PageInfo
from gpuseg.method.planes import LEFT_OUT, Drawing

_GOLDEN_TURN = 0.381966  # Steps of this much of the colour wheel keep neighbouring classes apart.


def rendering(
    settings: Settings, format: str, scientific: bool, pages: Sequence[PageInfo]
) -> tuple[Drawing, np.ndarray | None]:
    """Return how the back end draws the classes, and the file's palette if it has one."""
    if scientific and settings.compression == "group4":
        raise OutputError("ImageJ and OME masks are 8-bit, which Group 4 cannot hold")
    packable = format in ("pbm", "pdf") or (format in ("png", "tif") and not scientific)
    if format == "tif" and settings.bits != 1 and settings.compression != "group4":
        packable &= all(page.has_tiled_mask(bits=1) for page in pages if page.is_vast)
    options = settings.options
    if format == "geojson" and not options.draws_objects:
        values = tuple(int(each != options.background_class) for each in range(options.classes))
        return Drawing(values, 0, packed=options.classes == 2), None
    return _rendering(
        settings.render,
        options.classes,
        options.invert,
        options.object == "dark",
        packable and not settings.eight_bit_cause,
    )


@functools.cache
def _rendering(
    render: str, classes: int, invert: bool, dark: bool, packed: bool
) -> tuple[Drawing, np.ndarray | None]:
    if render == "mean":
        return Drawing.means(255 if dark else 0), None
    if render == "objects":
        return Drawing.labels(classes), None
    if render == "labels":
        return Drawing.labels(classes, invert, LEFT_OUT), None
    indexed = packed or render == "color"
    drawing = (Drawing.labels if indexed else Drawing.greys)(classes, invert)
    background = drawing.values[-1 if dark else 0]
    colours = palette(classes) if render == "color" else None
    return replace(drawing, left_out=background, packed=packed), colours


def palette(classes: int) -> np.ndarray:
    """Return a distinct hue for each class, growing lighter so that their order shows."""
    colours = [
        colorsys.hls_to_rgb((0.7 - _GOLDEN_TURN * k) % 1, 0.2 + 0.55 * k / (classes - 1), 0.75)
        for k in range(classes)
    ]
    return np.rint(255 * np.array(colours)).astype(np.uint8)
