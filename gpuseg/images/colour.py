"""Converts stored samples to grey or RGB as a viewer shows them, in strips to save memory."""

from collections.abc import Callable, Iterator

import numpy as np

from gpuseg.images.decoder import Allocate
from gpuseg.system.limits import LIMITS

# CIE XYZ, relative to the D50 white of TIFF's Lab, to linear sRGB (Bradford adaptation).
_D50 = np.array([0.96422, 1.0, 0.82521])
_XYZ_TO_SRGB = np.array(
    [
        [3.1338561, -1.6168667, -0.4906146],
        [-0.9787684, 1.9161415, 0.0334540],
        [0.0719453, -0.2289914, 1.4052427],
    ]
)


def row_strips(height: int, width: int) -> Iterator[slice]:
    step = max(1, LIMITS.cached_pixels // width)
    return (slice(top, min(top + step, height)) for top in range(0, height, step))


def stretch_to_8_bits(pixels: np.ndarray, maximum: int) -> None:
    """Scale uint8 samples of 0..maximum to 0..255, in place."""
    if 255 % maximum == 0:
        pixels *= 255 // maximum
        return
    table = ((np.arange(maximum + 1) * 255 + maximum // 2) // maximum).astype(np.uint8)
    for rows in row_strips(*pixels.shape[:2]):
        pixels[rows] = table.take(pixels[rows], mode="clip")


def is_grey(colours: np.ndarray) -> bool:
    return bool((colours[:, :3] == colours[:, :1]).all())


def palette_table(colours: np.ndarray, opacities: bytes = b"") -> np.ndarray:
    """Return the palette as (n, samples): grey if it can be, with alpha if any entry needs it."""
    table = colours[:, :1] if is_grey(colours) else colours
    if not opacities.strip(b"\xff"):
        return table
    alpha = np.frombuffer(opacities.ljust(len(table), b"\xff"), np.uint8, len(table))
    return np.column_stack([table, alpha])


def apply_palette(indices: np.ndarray, table: np.ndarray, allocate: Allocate) -> np.ndarray:
    entries = table[:, 0] if table.shape[1] == 1 else table
    pixels = allocate(indices.shape + entries.shape[1:], table.dtype)
    for rows in row_strips(*indices.shape):
        entries.take(indices[rows], axis=0, out=pixels[rows], mode="clip")
    return pixels


def invert(pixels: np.ndarray, maximum: float) -> None:
    """Turn min-is-white into min-is-black in place. Floats have no fixed white, so are negated."""
    if pixels.dtype.kind == "f":
        np.negative(pixels, out=pixels)
    elif pixels.dtype.kind == "i":
        np.invert(pixels, out=pixels)
    else:
        np.subtract(maximum, pixels, out=pixels)


def unpremultiply(pixels: np.ndarray, maximum: float) -> None:
    for rows in row_strips(*pixels.shape[:2]):
        colour, alpha = pixels[rows, :, :-1], pixels[rows, :, -1:]
        scale = np.divide(maximum, alpha, out=np.ones(alpha.shape), where=alpha > 0, dtype=float)
        _store(colour, colour * scale, maximum)


def cmyk_to_rgb(pixels: np.ndarray, maximum: float) -> np.ndarray:
    """Convert CMYK to RGB in the same memory, with no colour profile. A fifth sample is alpha."""
    height, width, samples = pixels.shape
    result = pixels.reshape(-1)[: height * width * (samples - 1)].reshape(height, width, -1)
    for rows in row_strips(height, width):
        light = maximum - pixels[rows, :, :4].astype(float)
        result[rows, :, 3:] = pixels[rows, :, 4:].copy()
        _store(result[rows, :, :3], light[..., :3] * light[..., 3:] / maximum, maximum)
    return result


def ycbcr_to_rgb(
    pixels: np.ndarray, maximum: float, weights: tuple[float, ...], reference: tuple[float, ...]
) -> None:
    """Convert in place, by TIFF 6.0 section 21. `reference` is each component's black and white."""
    half = (maximum + 1) // 2
    black, white = np.reshape(reference or (0, maximum, half, maximum, half, maximum), (3, 2)).T
    scale = np.array([maximum, half - 1, half - 1]) / (white - black)
    red_weight, green_weight, blue_weight = weights or (0.299, 0.587, 0.114)

    def convert(strip: np.ndarray) -> np.ndarray:
        luma, cb, cr = np.moveaxis((strip - black) * scale, -1, 0)
        red, blue = luma + cr * (2 - 2 * red_weight), luma + cb * (2 - 2 * blue_weight)
        green = (luma - red_weight * red - blue_weight * blue) / green_weight
        return np.dstack([red, green, blue])

    _convert_in_place(pixels, convert, maximum)


def lab_to_rgb(pixels: np.ndarray, maximum: float, *, signed: bool) -> None:
    """Convert 8- or 16-bit L*a*b* to sRGB in place. a* and b* are `signed`, or offset by half."""
    half = (maximum + 1) / 2

    def convert(strip: np.ndarray) -> np.ndarray:
        chroma = (strip[..., 1:] + half) % (2 * half) if signed else strip[..., 1:]
        a, b = np.moveaxis((chroma - half) * (128 / half), -1, 0)
        y = (strip[..., 0] * (100 / maximum) + 16) / 116
        roots = np.dstack([y + a / 500, y, y - b / 200])
        xyz = np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * (108 / 841)) * _D50
        linear = np.einsum("...j,ij->...i", xyz, _XYZ_TO_SRGB).clip(0, 1)
        curved = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
        return curved * maximum

    _convert_in_place(pixels, convert, maximum)


def _convert_in_place(
    pixels: np.ndarray, convert: Callable[[np.ndarray], np.ndarray], maximum: float
) -> None:
    for rows in row_strips(*pixels.shape[:2]):
        strip = pixels[rows, :, :3]
        _store(strip, convert(strip.astype(float)), maximum)


def _store(target: np.ndarray, values: np.ndarray, maximum: float) -> None:
    if target.dtype.kind != "f":
        values = np.rint(values).clip(np.iinfo(target.dtype).min, maximum)
    target[...] = values
