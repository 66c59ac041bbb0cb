"""Seeded test pictures."""

import numpy as np
from PIL import Image

from tests.data import SAMPLES

# Black left and white right, whichever way it is stored.
TWO = np.repeat(np.array([[50, 200]], np.uint8), 32, axis=1).repeat(64, axis=0)
TWO_LABELS = (TWO > 100).astype(np.uint8)
SAMPLE_NAMES = sorted(path.name for path in SAMPLES.rglob("*.png"))


def read(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("L"))


def sample(name):
    return read(next(SAMPLES.rglob(name)))


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def blobs(shape, seed=0):
    """Bright patches on a dark ground, with noise."""
    y, x = np.indices(shape[-2:])
    patches = np.where(np.sin(y / 5 + seed) * np.cos(x / 7) > 0.3, 180, 60)
    return (
        (patches + np.random.default_rng(seed).normal(0, 14, shape)).clip(0, 255).astype(np.uint8)
    )


def deepen(levels, dtype):
    """An 8-bit picture spread over a wide, off-centre part of another type."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return (levels * 0.37 - 20.5).astype(dtype)
    if dtype.itemsize == 1:
        return (levels.astype(int) + np.iinfo(dtype).min).astype(dtype)
    step = 3 ** (2 * dtype.itemsize)
    return (
        levels.astype(np.int64) * step + (-9 if dtype.kind == "i" else 900) * step // 10
    ).astype(dtype)
