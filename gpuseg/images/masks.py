"""Reading a mask, however it was stored, as black and white or as labels."""

import numpy as np

from gpuseg.errors import InputError

_NEAR_WHITE = 240
_SAMPLED_ROWS, _FEWEST_STEPS = 256, 64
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


def is_picture(pixels: np.ndarray) -> bool:
    """Tell whether a page has a picture's texture. Labels are flat, and a soft mask nearly so."""
    rows = pixels[:: -(-len(pixels) // _SAMPLED_ROWS)]
    values = np.nan_to_num(_one_value_each(rows) if rows.ndim == 3 else rows)
    low, high = float(values.min()), float(values.max())
    between = (values > low) & (values < high)
    beside = between[:, 1:] & between[:, :-1]
    steps = np.count_nonzero(beside & (values[:, 1:] != values[:, :-1]))
    if steps < max(_FEWEST_STEPS, np.count_nonzero(beside) / 8):
        return False
    shades = (values / 2 - low / 2) / (high / 2 - low / 2)
    # A soft mask's shades crowd at both ends. Thin strokes may not, but then the ground is pure.
    light, dark = shades[shades > 0.5], shades[shades <= 0.5]
    is_light_crowded = np.mean(light >= _NEAR_WHITE / 255) > 0.5
    is_dark_crowded = np.mean(dark <= 1 - _NEAR_WHITE / 255) > 0.5 or np.mean(light == 1) > 0.5
    return not (is_light_crowded and is_dark_crowded and np.mean(abs(shades - 0.5) < 0.25) < 0.1)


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


def labels_in(pixels: np.ndarray) -> np.ndarray:
    """Return unsigned labels from the last axis's samples. Each colour but black is an object."""
    colours = pixels[..., :3] if pixels.shape[-1] > 2 else pixels[..., :1]
    if colours.shape[-1] == 3 and pixels.dtype == np.uint8:
        return colours @ np.array([1 << 16, 1 << 8, 1], np.uint32)
    values = colours[..., 0]
    if colours.shape[-1] == 1 and values.dtype.kind == "u" and values.itemsize <= 4:
        return values
    is_whole = values.dtype.kind != "f" or (values == np.rint(values)).all()
    if not (
        is_whole
        and values.min() >= 0
        and values.max() < 2**32
        and (colours == colours[..., :1]).all()
    ):
        raise InputError("it is not a label image: those hold whole numbers from 0")
    return values.astype(np.uint32)
