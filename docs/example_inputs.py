"""Simulates the inputs of docs/examples.md in a folder, and prints what is true of them."""

import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import tifffile
from numpy.random import RandomState  # Unlike a Generator, it draws the same in every NumPy.
from PIL import Image, ImageDraw, ImageFont

SAMPLES = Path(__file__).resolve().parent.parent / "sample_images"
PROSE = (
    "Paper turns yellow with age, a cup leaves its ring, and the spine of a thick book throws a "
    "shadow across the glass. A scanner records all of this in colour, though a reader wants only "
    "the letters. "
)


def noisy(pixels: np.ndarray, spread: float, dtype: type, random: RandomState) -> np.ndarray:
    return random.normal(pixels, spread).clip(0, np.iinfo(dtype).max).astype(dtype)


def scan(path: Path, random: RandomState) -> str:
    """Three yellowed pages at 200 dpi, with a shadow and a stain."""
    y, x = np.ogrid[:1650, :1160]
    pages = []
    for number in 1, 2, 3:
        page = Image.new("L", (x.size, y.size), 255)
        pen, lines = ImageDraw.Draw(page), textwrap.fill(PROSE * 7, 56)
        pen.text((110, 90), f"Chapter {number}", 60, ImageFont.load_default(72))
        pen.text((110, 220), lines, 70, ImageFont.load_default(36), spacing=16)
        shadow = 1 - 0.55 * np.exp(-x / 220)
        stain = 1 - 0.3 * np.exp(-((np.hypot(x - 800, y - 400 * number) / 200) ** 4))
        colour = (np.asarray(page) / 255 * shadow * stain)[..., None] * (238, 222, 180)
        pages.append(Image.fromarray(noisy(colour, 4, np.uint8, random)))
    pages[0].save(path, save_all=True, append_images=pages[1:], resolution=200)
    return f"{len(pages)} pages"


def scattered(count: int, side: int, gap: float, random: RandomState) -> list[np.ndarray]:
    """Points in a square, no two of them closer than `gap`."""
    points: list[np.ndarray] = []
    while len(points) < count:
        point = random.uniform(gap, side - gap, 2)
        if all(np.hypot(*(point - other)) > gap for other in points):
            points.append(point)
    return points


def plate(folder: Path, random: RandomState) -> str:
    """Nuclei in channel 0, some of them touching. Every third one has a marker in channel 1."""
    folder.mkdir(exist_ok=True)
    y, x = np.ogrid[:400, :400]
    counts = 30, 45, 60
    for well, count in enumerate(counts, 1):
        nuclei, marker = np.zeros((2, y.size, x.size))
        for number, (row, column) in enumerate(scattered(count, x.size, 23, random)):
            height, width = random.uniform(10, 14, 2)
            shape = np.exp(-(np.hypot((y - row) / height, (x - column) / width) ** 8))
            nuclei = np.maximum(nuclei, shape * random.uniform(700, 1600))
            marker = np.maximum(marker, shape * (100 if number % 3 else 900))
        tifffile.imwrite(
            folder / f"well{well}.tif",
            noisy(np.stack([nuclei + 200 + x / 2, marker + 100]), 20, np.uint16, random),
            imagej=True,
            resolution=(2, 2),
            metadata={"axes": "CYX", "unit": "um"},
        )
    return "{}, {} and {} nuclei".format(*counts)


def core(folder: Path, random: RandomState) -> str:
    """CT slices of a cylinder with round pores, which are as dark as the air around it."""
    folder.mkdir(exist_ok=True)
    z, y, x = np.ogrid[:60, :200, :200]
    solid = np.repeat(np.hypot(y - 100, x - 100) < 88, z.size, axis=0)
    whole = solid.sum()
    for slice, row, column, radius in random.uniform((0, 0, 0, 3), (60, 200, 200, 9), (300, 4)):
        solid &= (z - slice) ** 2 + (y - row) ** 2 + (x - column) ** 2 > radius**2
    for number, pixels in enumerate(noisy(50 + 110 * solid, 14, np.uint8, random)):
        tifffile.imwrite(folder / f"slice{number}.tif", pixels)
    return f"porosity {1 - solid.sum() / whole:.1%}"


def slide(path: Path, random: RandomState) -> str:
    """Two pieces of pink tissue, one dense and one pale, on glass with grey dust."""
    y, x = np.ogrid[:900, :1400]
    stain = np.zeros((y.size, x.size))
    for row, column, radius, density in (430, 430, 300, 1.0), (500, 1080, 200, 0.4):
        angle = np.arctan2(y - row, x - column)
        rim = radius * (1 + 0.15 * np.sin(3 * angle) + 0.06 * np.sin(7 * angle + 1))
        stain += density * (np.hypot(y - row, x - column) < rim)
    grain = Image.fromarray(random.uniform(0.6, 1.2, (90, 140)).astype(np.float32))
    stain_depth = stain * np.asarray(grain.resize((x.size, y.size), Image.Resampling.BILINEAR))
    colour = 242 - stain_depth[..., None] * (35, 140, 75)
    for row, column in random.uniform(0, (y.size, x.size), (25, 2)):
        colour[np.hypot(y - row, x - column) < 7] *= 0.5
    tifffile.imwrite(path, noisy(colour, 2, np.uint8, random), tile=(256, 256))
    return f"{np.mean(stain > 0):.1%} tissue"


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in "camera.png", "coins_noisy.png":
        shutil.copy(SAMPLES / name, folder)
    for name, make in {"scan.pdf": scan, "plate": plate, "core": core, "slide.tif": slide}.items():
        print(f"{name}: {make(folder / name, RandomState(0))}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python docs/example_inputs.py FOLDER")
    main(Path(sys.argv[1]))
