"""Looks at a small copy of each page that goes into a PDF, to find those that are pictures."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from gpuseg.batch.file.source import InputFile
from gpuseg.images.decoder import Jpeg
from gpuseg.images.encoder import Kept
from gpuseg.images.formats.jpeg import JpegDecoder
from gpuseg.images.size_check import NO_PIXEL_LIMIT
from gpuseg.images.source import Source
from gpuseg.method.pictures import SIDE, is_picture
from gpuseg.pipeline.scenes import NO_CODECS, Scene


class Plate(Kept):
    def __init__(self, picture: Jpeg | np.ndarray) -> None:
        super().__init__("it is a picture (--no-keep-pictures makes it black and white)")
        self.picture = picture


def unless_picture(
    source: InputFile, index: int, scene: Scene, hold: Callable[[frozenset[str]], Scene]
) -> Scene:
    """Raise `Plate` if the page is a picture. Or else return its scene, which may now be held."""
    if jpeg := source.read(lambda image: image.as_jpeg(index)):
        if is_picture(_reduced_jpeg(jpeg)):
            hold(NO_CODECS)  # Damage can look like a picture, and only decoding tells.
            raise Plate(jpeg)
        return scene
    if not scene.is_read_whole or scene.pages[0].dtype not in (np.uint8, np.uint16):
        return scene
    pixels = (scene := hold(NO_CODECS)).pages[0].read().pixels
    if not isinstance(pixels, np.ndarray):  # It is on the card, or left for that to decode.
        pixels = source.read(lambda image: image.read(index))
    image = _as_shown(pixels)
    if not _is_bitonal(image) and is_picture(_reduced(image)):
        raise Plate(np.asarray(image))
    return scene


def _as_shown(pixels: np.ndarray) -> Image.Image:
    """Return a page in 8 bits, and over white paper if it has alpha."""
    image = Image.fromarray((pixels >> 8).astype(np.uint8) if pixels.itemsize > 1 else pixels)
    if not image.mode.endswith("A"):
        return image
    paper = Image.new(image.mode[:-1], image.size, "white")
    paper.paste(image, mask=image)
    return paper


def _is_bitonal(image: Image.Image) -> bool:
    return image.mode == "L" and image.getcolors(2) is not None


def _reduced(image: Image.Image) -> np.ndarray:
    return np.asarray(image.reduce(max(1, round(max(image.size) / SIDE))))


def _reduced_jpeg(jpeg: Jpeg) -> np.ndarray:
    decoder = JpegDecoder(Source(bytes(jpeg.data)), NO_PIXEL_LIMIT)
    return decoder.read_reduced(0, SIDE * 3 // 4)
