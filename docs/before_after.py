"""Draws the README's figure, docs/before_after.png: `make figure`."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import gpuseg

HERE = Path(__file__).parent
GAP, CAPTION = 12, 28


def main() -> None:
    page = np.asarray(Image.open(HERE.parent / "sample_images" / "text.png"))
    panels = {
        "input": page,
        "ordinary Otsu": 255 * gpuseg.segment(page, window=1).labels,
        "gpuseg --preset document": 255 * gpuseg.segment(page, preset="document").labels,
    }
    height, width = page.shape
    figure = Image.new("L", (len(panels) * (width + GAP) + GAP, CAPTION + height + GAP), 235)
    for index, (caption, pixels) in enumerate(panels.items()):
        left = GAP + index * (width + GAP)
        ImageDraw.Draw(figure).text((left, 4), caption, 0, ImageFont.load_default(18))
        figure.paste(Image.fromarray(pixels), (left, CAPTION))
    figure.save(HERE / "before_after.png", optimize=True)


if __name__ == "__main__":
    main()
