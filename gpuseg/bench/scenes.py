"""Seeded pictures for the benchmarks, which must run without any data set."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

NOISE_SD = 4.0


def clean_page(side: int, seed: int = 0) -> np.ndarray:
    """Draw lines of slightly blurred print on unevenly lit paper, as float32."""
    random = np.random.default_rng(seed)
    ink = Image.new("L", (side, side))
    draw, font = ImageDraw.Draw(ink), ImageFont.load_default(34)
    letters = list(string.ascii_lowercase + " " * 5)
    for y in range(side // 32, side - side // 16, 48):
        line = "".join(random.choice(letters, side // 19))
        draw.text((side // 24, y), line, fill=int(random.integers(190, 256)), font=font)
    coverage = np.asarray(ink.filter(ImageFilter.GaussianBlur(0.9)), np.float32) / 255
    light = Image.fromarray(random.normal(205, 7, (6, 6)).astype(np.float32))
    paper = np.asarray(light.resize((side, side), Image.Resampling.BICUBIC))
    return paper * (1 - 0.8 * coverage)


def with_noise(clean: np.ndarray, seed: int = 0) -> np.ndarray:
    noise = np.random.default_rng(seed).standard_normal(clean.shape, np.float32)
    return (clean + NOISE_SD * noise).round().clip(0, 255).astype(np.uint8)


def scan(side: int, seed: int = 0) -> np.ndarray:
    return with_noise(clean_page(side, seed), seed)


def nuclei(side: int, seed: int = 0) -> np.ndarray:
    """Draw soft, bright discs on a dark field, as 12-bit values in uint16."""
    random = np.random.default_rng(seed)
    field = Image.new("L", (side, side))
    draw = ImageDraw.Draw(field)
    for x, y in random.uniform(0, side, (side * side // 4000, 2)):
        draw.circle((x, y), random.uniform(9, 15), fill=int(random.integers(90, 256)))
    glow = np.asarray(field.filter(ImageFilter.GaussianBlur(1.5)))
    return random.poisson(150 + 4.0 * glow).astype(np.uint16)


def _waves(height: int, width: int, step: int, seed: int) -> np.ndarray:
    """Return smooth noise whose hills lie about `step` pixels apart."""
    coarse = np.random.default_rng(seed).standard_normal((height // step + 2, width // step + 2))
    picture = Image.fromarray(coarse.astype(np.float32))
    return np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC))


def core_slice(height: int, width: int, phase: float) -> np.ndarray:
    """Draw a CT slice of a porous core in air. Its pores change as `phase` goes from 0 to 1."""
    angle = 2 * np.pi * phase
    field = np.cos(angle) * _waves(height, width, 9, 0) + np.sin(angle) * _waves(
        height, width, 9, 1
    )
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    rock = (3 * (1.1 - field)).clip(0, 1) * (x * x + y * y < 0.85)
    noise = np.random.default_rng(round(1000 * phase)).standard_normal(rock.shape, np.float32)
    return (9000 + 21000 * rock + 1500 * noise).clip(0, 65535).astype(np.uint16)


def tissue(side: int, seed: int = 0) -> np.ndarray:
    """Draw patches of stained tissue on glass, as RGB."""
    stain = (4 * _waves(side, side, 150, seed)).clip(0, 1) * (0.7 + _waves(side, side, 5, seed) / 8)
    return (242 - stain[..., None] * np.array([50, 140, 70])).astype(np.uint8)
