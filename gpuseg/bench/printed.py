"""Seeded pages whose words are known, printed and scanned in the ways that lose words."""

import functools
import io
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

# Pillow looks for these in the system's font folders.
_TEXT_FONTS = (
    "LiberationSerif-Regular.ttf",
    "DejaVuSans.ttf",
    "LiberationSans-Regular.ttf",
    "DejaVuSerif.ttf",
    "LiberationSerif-Italic.ttf",
)
_TILL_FONTS = (
    "DejaVuSansMono.ttf",
    "LiberationMono-Regular.ttf",
    "LiberationSansNarrow-Regular.ttf",
)
_HEADLINE_FONT = "LiberationSans-Bold.ttf"
_DPI_AND_POINTS = ((150, 11), (200, 9), (300, 10), (300, 8), (400, 12), (600, 9))
_LINES = 12

_WORDS = """
    about account after again against allowed amount annual answer archive autumn before between
    bridge brought building carried century church collection committee common council county
    daughter delivered district during early eleven engine evening every family farmer field
    figure following forest garden given granted harbour hundred inquiry island journey justice
    kitchen known labour letter library little market meeting member middle morning museum
    neither north notice number office order paper parish payment people period present public
    quarter question railway received record report river school second service signed station
    street summer survey their third through timber under valley village water weight which winter
    within written yearly in is it of on to at by the and for was
""".split()  # noqa: SIM905
_GOODS = """
    APPLES BATTERY BREAD BUTTER CANDLES CHEESE COFFEE EGGS FLOUR GLUE HONEY JUICE LEMONS MILK
    NOODLES ONIONS PENCIL RICE SALT SOAP SUGAR TAPE TEA TISSUE WATER Cash Change Discount Total
""".split()  # noqa: SIM905
_BLACK = (25, 25, 30)
_INKS = (_BLACK, _BLACK, (205, 60, 50), (60, 110, 200), (70, 150, 110), (145, 145, 145))


class Page(NamedTuple):
    kind: str
    dpi: int
    pixels: np.ndarray  # 8-bit grey.
    words: list[str]


class _Press:
    """Sets type at one resolution, and remembers the words."""

    def __init__(self, kind: str, number: int) -> None:
        self.random = np.random.default_rng([zlib.crc32(kind.encode()), number])
        self.number = number
        self.dpi, points = _DPI_AND_POINTS[number % len(_DPI_AND_POINTS)]
        self.em = points * self.dpi / 72
        self.size = round(27 * self.em), round((1.4 * _LINES + 7) * self.em)
        self.words: list[str] = []

    def prose(self, inks: tuple[tuple[int, int, int], ...] = (_BLACK,)) -> np.ndarray:
        """Set a headline and text, changing ink every few words; return the share of light left."""
        sheet = Image.new("RGB", self.size, "white")
        draw, random, em = ImageDraw.Draw(sheet), self.random, self.em
        headline = str(random.choice(_WORDS[:100])).upper()
        draw.text((1.5 * em, em), headline, _BLACK, _font(_HEADLINE_FONT, 2.5 * em))
        self.words.append(headline)
        font, ink = _font(_TEXT_FONTS[self.number % len(_TEXT_FONTS)], em), inks[0]
        for line in range(_LINES):
            x = 1.5 * em
            while x + font.getlength(word := self._word()) < self.size[0] - 1.5 * em:
                if random.random() < 0.2:
                    ink = inks[random.integers(len(inks))]
                draw.text((x, (5 + 1.4 * line) * em), word, ink, font)
                self.words.append(word)
                x += font.getlength(word + " ")
        return np.asarray(sheet.convert("L"), np.float32) / 255

    def _word(self) -> str:
        chance = self.random.random()
        if chance < 0.08:
            return self._price()
        return str(self.random.choice(_WORDS)) + ("," if chance > 0.92 else "")

    def _price(self) -> str:
        return f"{self.random.integers(5, 9000) / 100:.2f}"

    def bill(self) -> np.ndarray:
        """Print a receipt as a till does, at 203 dpi with no greys, and return the ink's cover."""
        em, random = self.em * 203 / self.dpi, self.random
        sheet = Image.new("1", (round(27 * em), round((1.4 * _LINES + 7) * em)))
        draw, font = ImageDraw.Draw(sheet), _font(_TILL_FONTS[self.number // 2 % 3], em)
        draw.text((8 * em, em), "RECEIPT", 1, _font(_HEADLINE_FONT, 2 * em))
        self.words.append("RECEIPT")
        for line in range(_LINES):
            cells = str(random.choice(_GOODS)), self._price(), self._price(), self._price()
            for x, cell in zip((1.5, 10, 15.5, 21), cells, strict=True):
                draw.text((x * em, (5 + 1.4 * line) * em), cell, 1, font)
            self.words += cells
        cover = sheet.convert("L").resize(self.size, Image.Resampling.BILINEAR)
        return np.asarray(cover, np.float32) / 255

    def field(self, across: int, down: int, low: float, high: float) -> np.ndarray:
        """Return a smooth random field, interpolated from `across` by `down` values."""
        values = self.random.random((down, across), np.float32)
        values = low + (high - low) * (values - values.min()) / np.ptp(values)
        return np.asarray(Image.fromarray(values).resize(self.size, Image.Resampling.BILINEAR))

    def scan(
        self, light: np.ndarray, paper: float = 232, noise: float = 3, jpeg: int = 0
    ) -> np.ndarray:
        lens = ImageFilter.GaussianBlur(0.3 + self.dpi / 600)
        sharp = Image.fromarray((255 * light).round().clip(0, 255).astype(np.uint8))
        grey = self.random.normal(np.asarray(sharp.filter(lens)) * (paper / 255), noise)
        pixels = grey.round().clip(0, 255).astype(np.uint8)
        if not jpeg:
            return pixels
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=jpeg)
        return np.asarray(Image.open(file))


def _faded(press: _Press) -> np.ndarray:
    return press.scan(1 - (1 - press.prose()) * press.field(3, 3, 0.2, 1))


def _shadowed(press: _Press) -> np.ndarray:
    """Scan a page under uneven light and the soft edge of a hand's shadow."""
    shadow = 1 - 0.45 * (press.field(3, 2, -6, 6)).clip(0, 1)
    return press.scan(press.prose() * press.field(2, 2, 0.55, 1) * shadow)


def _shown_through(press: _Press) -> np.ndarray:
    back = Image.fromarray((255 * press.prose()[::-1, ::-1]).astype(np.uint8))
    press.words.clear()
    ghost = np.asarray(back.filter(ImageFilter.GaussianBlur(press.em / 16))) / 255
    return press.scan(press.prose() * (0.65 + 0.35 * ghost))


def _receipt(press: _Press) -> np.ndarray:
    return press.scan(1 - press.bill() * press.field(4, 6, 0.55, 0.85), paper=250, jpeg=80)


def _worn_receipt(press: _Press) -> np.ndarray:
    """Scan a receipt that has streaks from weak heaters, faded patches and a pen's stroke."""
    heat = press.field(150, 1, 0.6, 1) * press.field(3, 4, 0.3, 0.75)
    pen = Image.new("L", press.size, 255)
    stroke = press.random.uniform((19, 0.5), (26, 4), (7, 2)) * press.em
    ImageDraw.Draw(pen).line(stroke.ravel().tolist(), 40, round(press.dpi / 60))
    light = (1 - press.bill() * heat) * press.field(5, 9, 0.92, 1) * np.asarray(pen) / 255
    return press.scan(light, paper=250, jpeg=80)


KINDS: dict[str, Callable[[_Press], np.ndarray]] = {
    "clean": lambda press: press.scan(press.prose()),
    "mixed inks": lambda press: press.scan(press.prose(_INKS)),
    "faded": _faded,
    "shadow": _shadowed,
    "show-through": _shown_through,
    "JPEG": lambda press: press.scan(press.prose(_INKS[:4]), noise=5, jpeg=20),
    "receipt": _receipt,
    "worn receipt": _worn_receipt,
}


def missing_fonts() -> list[str]:
    return [name for name in (*_TEXT_FONTS, *_TILL_FONTS, _HEADLINE_FONT) if not _find(name)]


@functools.cache
def _find(name: str) -> Path | None:
    try:
        return Path(str(ImageFont.truetype(name).path))
    except OSError:
        return None


def _font(name: str, pixels: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(_find(name)), pixels, layout_engine=ImageFont.Layout.BASIC)


def pages(numbers: range) -> Iterator[Page]:
    """Yield each kind's pages with these numbers. The number picks the resolution and the font."""
    for kind, make in KINDS.items():
        for number in numbers:
            press = _Press(kind, number)
            yield Page(kind, press.dpi, make(press), press.words)
