"""ImageJ's calibration of values, through which it also keeps signed data as unsigned."""

from typing import Any

import numpy as np

from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.tags import Directory

_SIGNED_OFFSET = 32768
_LINE, _OPTICAL_DENSITY = "0", "21"

# By the number that ImageJ gives each in its `cf` field; a to e are its coefficients c0 to c4.
_CURVES: dict[str, Any] = {
    _LINE: lambda x, a, b, *_: a + b * x,
    "1": lambda x, a, b, c, *_: np.polyval([c, b, a], x),
    "2": lambda x, a, b, c, d, *_: np.polyval([d, c, b, a], x),
    "3": lambda x, a, b, c, d, e, *_: np.polyval([e, d, c, b, a], x),
    "4": lambda x, a, b, *_: a * np.exp(b * x),
    "5": lambda x, a, b, *_: np.where(x > 0, a * x**b, 0),
    "6": lambda x, a, b, *_: a * np.where(x > 0, np.log(b * x), -1000),
    "7": lambda x, a, b, c, d, *_: d + (a - d) / (1 + (x / c) ** b),
    "8": lambda x, a, b, c, d, *_: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0),
    "9": lambda x, a, b, c, *_: a + b * np.log(x - c),
    "10": lambda x, a, b, c, d, *_: np.where(x > a, c * ((x - a) / (d - x)) ** (1 / b), 0),
    "11": lambda x, a, b, c, *_: a * np.exp(-b * x) + c,
    "12": lambda x, a, b, c, d, *_: a + (b - a) * np.exp(-((x - c) ** 2) / (2 * d * d)),
    "13": lambda x, a, b, c, *_: a * (1 - np.exp(-b * x)) + c,
}  # fmt: skip


def shown_values(first: Directory, fields: dict[str, str]) -> np.ndarray | None:
    """Return what ImageJ shows for each stored bit pattern, or None if that is the stored value."""
    function, bits = fields["cf"], first.value(tags.BITS_PER_SAMPLE)
    sample_format = first.value(tags.SAMPLE_FORMAT, 1)
    if (bits, sample_format) not in ((8, 1), (16, 1), (16, 2)):
        return None
    stored = np.arange(1 << bits, dtype=np.float64)
    # ImageJ holds a signed TIFF as unsigned too, and calibrates that.
    x = (stored + _SIGNED_OFFSET) % (1 << bits) if sample_format == 2 else stored
    if function == _OPTICAL_DENSITY and bits == 8:
        light = 255 - x if first.value(tags.PHOTOMETRIC, 1) == 0 else x
        return np.log10(255 / np.maximum(light, 0.5)).astype(np.float32)
    if function not in _CURVES or "c1" not in fields:
        return None
    coefficients = np.array([float(fields.get(f"c{power}", 0)) for power in range(5)])
    with np.errstate(all="ignore"):
        values = _CURVES[function](x, *coefficients).astype(np.float32)
    if fields.get("zeroclip") == "true":
        values = np.maximum(values, 0)
    if np.array_equal(values, stored):
        return None
    if bits == 16 and np.array_equal(values, x - _SIGNED_OFFSET):
        return values.astype(np.int16)
    return values
