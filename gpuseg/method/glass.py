"""The colours of a slide's glass and stain, against which `--preset tissue` judges each pixel."""

from typing import NamedTuple

import numpy as np

_ROWS, _COLUMNS, _FEWEST_ROWS = 32, 64, 3
_PIXELS_PER_ROW_LESS = 1 << 21  # A vast slide is decoded a strip at a time, so it gives few rows.
_DEPTHS = 1, 8, 10, 12, 14, 16, 32
# On a scale to 255.
_USUAL, _DARKEST, _PADDING = 240, 150, 253
_GREY, _TINTED, _YELLOWED = 6, 16, 70  # How far apart the colours of glass may be.
_ALIKE = 15
_LEAST_SHARE = 0.01
_STAINED, _PURPLE = 25, 8  # A stain's colours are so far apart. H&E's green is so far the lowest.
# Pen has under this share of the lower quartile of H&E's hues, and never a bluer hue than this.
_OF_HUE, _BLUEST_PEN = 0.7, 0.4


class Glass(NamedTuple):
    """Its colour on a scale to 255, in an image whose white is `2 ** bits - 1`."""

    red: int
    green: int
    blue: int
    bits: int
    reddest: int  # For H&E, the least hue that is no pink pen, in 256ths. Otherwise 0.


def places(shape: tuple[int, ...], pages: int) -> np.ndarray:
    """Return the rows and columns at which to look for glass in each of so many pages."""
    rows = max(_ROWS // (pages + shape[0] * shape[1] // _PIXELS_PER_ROW_LESS), _FEWEST_ROWS)
    columns = _ROWS * _COLUMNS // (rows * pages)
    # The first and last rows lie near the frame, where tissue seldom reaches.
    y = np.linspace(0.03, 0.97, rows) * shape[0]
    x = (np.arange(columns) + 0.5) / columns * shape[1]
    return np.stack(np.meshgrid(y, x, indexing="ij"), axis=-1).astype(np.int32)


def glass_among(colours: np.ndarray, dtype: np.dtype) -> Glass:
    """Return the bright, plain colour among these, or a usual one if all are tissue or pen."""
    colours = colours[np.isfinite(colours).all(axis=1)]
    top = np.quantile(colours, 0.99) if len(colours) and dtype.char != "B" else 0
    fitting = (bits for bits in _DEPTHS if top <= 1.5 * (2**bits - 1))
    bits = 8 if dtype.char == "B" else next(fitting, _DEPTHS[-1])
    colours = colours * (255 / (2**bits - 1))
    red, green, blue = colours.T
    least = np.minimum(np.minimum(red, green), blue)
    spread = np.maximum(np.maximum(red, green), blue) - least
    # Age yellows glass. The brown of DAB is redder than that.
    is_yellowed = (spread < _YELLOWED) & (np.abs(red - green) <= 0.6 * (green - blue))
    may_be = (least > _DARKEST) & ((spread <= _TINTED) | is_yellowed)
    # A scanner pads with pure white, which must not pass for glass beside real glass.
    is_sure = may_be & ((spread <= _GREY) | is_yellowed) & (least < _PADDING)
    if is_sure.sum() > may_be.sum() / 10:
        may_be &= least < _PADDING
    found = np.full(3, _USUAL)
    if may_be.sum() > _LEAST_SHARE * len(colours):
        sums = (plain := colours[may_be]).sum(axis=1)
        alike = plain[np.abs(sums - np.sort(sums)[len(sums) * 9 // 10]) <= _ALIKE]
        found = np.sort(alike, axis=0)[len(alike) // 2].round().clip(max=255).astype(int)
    red, green, blue = found.tolist()
    return Glass(red, green, blue, bits, _reddest((colours * (255 / found)).clip(0, 255)))


def _reddest(colours: np.ndarray) -> int:
    """Return `Glass.reddest`, given colours for which the glass is white.

    A hue is blue's excess over green as a share of red's: 0 for pure red, and 1 for magenta.
    """
    stained = colours[np.ptp(colours, axis=1) > _STAINED]
    warm, bluish = (stained[:, ::2] - stained[:, 1:2]).T
    is_purple = np.minimum(warm, bluish) > _PURPLE
    if is_purple.sum() <= max(len(stained) / 2, _LEAST_SHARE * len(colours)):
        return 0
    hues = np.sort(bluish[is_purple] / warm[is_purple])
    return round(256 * min(_OF_HUE * hues[len(hues) // 4], _BLUEST_PEN))
