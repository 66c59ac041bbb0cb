"""PDF masks: a Group 4 image on each page, which has the size of its original."""

import io
from typing import IO, Any

import pypdf
from pypdf.generic import (
    ContentStream,
    DictionaryObject,
    NameObject,
    NumberObject,
    StreamObject,
)

from gpuseg.errors import UsageError
from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.formats.group4 import encode_group4
from gpuseg.images.metadata import DEFAULT_DPI, Paper

# In points. Poppler resamples an image whose edge lies exactly on that of a screen pixel.
_INSET = 1e-4


class Book:
    """A PDF of masks, whose pages stay in memory, compressed, until it is saved."""

    def __init__(self, software: str) -> None:
        self._writer = pypdf.PdfWriter()
        self._writer.metadata = {"/Producer": software}

    def __len__(self) -> int:
        return len(self._writer.pages)

    def add_page(self, mask: Mask, paper: Paper) -> None:
        image = StreamObject()
        image.set_data(encode_group4(mask.rows[:], mask.width))
        coding = _dictionary(K=-1, Columns=mask.width, Rows=mask.height)
        image.update(_dictionary(Type="XObject", Subtype="Image", Filter="CCITTFaxDecode"))
        image.update(_dictionary(Width=mask.width, Height=mask.height, DecodeParms=coding))
        image.update(_dictionary(ColorSpace="DeviceGray", BitsPerComponent=1))
        page = self._writer.add_blank_page(*map(_not_above, paper[:2]))
        stored = self._writer._add_object(image)  # pypdf has no public way to add a stream.
        page.update(_dictionary(Resources=_dictionary(XObject=_dictionary(Mask=stored))))
        width, height = paper.image_width - 3 * _INSET, paper.image_height - 3 * _INSET
        left = paper.left + _INSET
        bottom = paper.height - paper.top - paper.image_height + _INSET / 2
        contents = ContentStream(None, None)
        contents.set_data(b"%.5f 0 0 %.5f %.5f %.5f cm /Mask Do" % (width, height, left, bottom))
        page.replace_contents(contents)

    def add_pages_of(self, pdf: IO[bytes]) -> None:
        for page in pypdf.PdfReader(pdf).pages:
            self._writer.add_page(page)

    def save(self, file: IO[bytes]) -> None:
        """Write the PDF by way of memory, since pypdf asks for positions and a pipe has none."""
        self._writer.write(whole := io.BytesIO())
        file.write(whole.getbuffer())


class PdfEncoder(Encoder):
    def write(self, index: int, mask: Mask) -> None:
        if mask.bits != 1:
            raise UsageError("pdf holds only two classes at 1 bit per pixel; use png or tif")
        if index == 0:
            self._book = Book(self.software.decode())
        self._book.add_page(mask, self.pages[index].paper or self._paper(index))

    def _paper(self, index: int) -> Paper:
        page, resolution = self.pages[index], self.resolution(index)
        x = y = float(DEFAULT_DPI)
        if resolution and resolution.unit:
            x, y = (per_metre * 0.0254 for per_metre in resolution.per_metre())
        elif resolution:
            y *= resolution.y / resolution.x
        size = 72 * page.width / x, 72 * page.height / y
        return Paper(*size, 0, 0, *size)

    def finish(self) -> None:
        self._book.save(self.file)


def _not_above(points: float) -> float:
    """Round or shorten a page's side, since one a hair too long is drawn with one more pixel."""
    return round(points) if abs(points - round(points)) < _INSET / 10 else points - _INSET


def _dictionary(**entries: Any) -> Any:
    return DictionaryObject({_object(name): _object(value) for name, value in entries.items()})


def _object(value: Any) -> Any:
    if isinstance(value, str):
        return NameObject(f"/{value}")
    return NumberObject(value) if isinstance(value, int) else value
