"""Reading a mask, however it was stored, as black and white."""

import numpy as np

from gpuseg.errors import InputError

_NEAR_WHITE = 240
_LEFT_OUT = 255  # As `--render labels` writes it.


def white_pixels(pixels: np.ndarray) -> np.ndarray:
    """Return True where a page from `ImageFile.read` is white, or carries an object's label."""
    if pixels.ndim == 3:
        pixels = _one_value_each(pixels)
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels)
    low, high = pixels.min(), pixels.max()
    if low == high:
        return pixels > 0
    lows = np.count_nonzero(white := pixels == low)
    if lows + np.count_nonzero(np.equal(pixels, high, out=white)) == pixels.size:
        return white
    between = (pixels != low) & ~white
    if pixels.dtype.kind == "f" and low >= 0 and high <= 1:
        return pixels > 0.5
    if pixels.dtype == np.uint8:
        if (low, high) == (0, _LEFT_OUT) and pixels.max(where=between, initial=0) == 1:
            return between
        # Soft edges or JPEG noise, since labels would not crowd at the top of the range.
        light = pixels > 127
        if 2 * np.count_nonzero(pixels >= _NEAR_WHITE) > np.count_nonzero(light):
            return light
    if low > 0:
        raise InputError("it is not a mask: it has more than two values, and none is 0")
    return pixels > 0


def _one_value_each(pixels: np.ndarray) -> np.ndarray:
    has_alpha = pixels.shape[2] in (2, 4)
    colours = pixels[..., :-1] if has_alpha else pixels
    first, *others = np.moveaxis(colours, 2, 0)  # Reducing along a short axis is far slower.
    values = np.ascontiguousarray(first)
    if any((other != values).any() for other in others):
        # Two colours are dark and light; more are objects' labels, on black.
        values = sum((other.astype(np.float32) for other in others), values.astype(np.float32))
    if not has_alpha or (alpha := pixels[..., -1]).min() == alpha.max():
        return values
    return alpha if values.min() == values.max() else np.where(alpha > 0, values, 0)
