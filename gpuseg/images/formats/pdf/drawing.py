"""Has PDFium draw a page, the images of a scan, or one image."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pypdfium2
from pypdfium2 import raw

from gpuseg.images.colour import row_strips
from gpuseg.images.decoder import UINT8, Allocate, pixel_shape
from gpuseg.images.formats.pdf.layout import Box, Placed
from gpuseg.images.source import Source

logging.getLogger("pypdfium2").addHandler(logging.NullHandler())

_PDFIUM = threading.RLock()  # It may be called by one thread at a time, even for different files.
_PAGES_AT_A_TIME = 16  # An open document holds on to every stream that it has read.


class Renderer:
    """Its results are BGRA."""

    _document: Any = None

    def __init__(self, source: Source) -> None:
        self._source, self._uses = source, 0

    def stored(self, index: int, part: Placed) -> np.ndarray:
        """Return an image's own pixels, with its colour space applied."""
        with self._page(index) as page:
            objects = list(page.get_objects())
            image = objects[_position(objects, part)]
            image.set_matrix(pypdfium2.PdfMatrix(part.size[0], 0, 0, part.size[1], 0, 0))
            with closing(image.get_bitmap(render=True, scale_to_original=False)) as bitmap:
                pixels = bitmap.to_numpy().copy()
                bitmap.warn_on_close = False  # Its pixels have been copied.
            if not (pixels.any() or image.get_metadata().bits_per_pixel):
                raise ValueError("its image cannot be decoded")
            return pixels

    def drawn(
        self, index: int, size: tuple[int, int], frame: Box, parts: list[Placed] | None = None
    ) -> np.ndarray:
        """Draw the page, or only these `parts` of it, so that it fills `frame` in the result."""
        with (
            self._page(index) as page,
            closing(pypdfium2.PdfBitmap.new_native(*size, raw.FPDFBitmap_BGRA)) as bitmap,
        ):
            if parts:
                objects = list(page.get_objects())
                wanted = range(_position(objects, parts[0]), _position(objects, parts[-1]) + 1)
                for position, each in enumerate(objects):
                    if position not in wanted and each.type != raw.FPDF_PAGEOBJ_FORM:
                        raw.FPDFPageObj_SetIsActive(each, False)
            bitmap.fill_rect((255, 255, 255, 255), 0, 0, *size)
            place = map(round, (*frame[:2], *frame.size))
            arguments = bitmap, page, *place, 0, 0 if parts else raw.FPDF_ANNOT
            raw.FPDF_RenderPageBitmap(*arguments)
            if self._document.formenv and not parts:
                raw.FPDF_FFLDraw(self._document.formenv, *arguments)
            return bitmap.to_numpy()  # Python owns a native bitmap's memory.

    @contextmanager
    def _page(self, index: int) -> Iterator[Any]:
        with _PDFIUM:
            if self._uses % _PAGES_AT_A_TIME == 0 or self._document is None:
                self.close()
                self._document = pypdfium2.PdfDocument(self._source.stream())
                self._document.init_forms()  # Or what is filled in would not be drawn.
            self._uses += 1
            with closing(self._document[index]) as page:
                yield page

    def close(self) -> None:
        with _PDFIUM:
            document, self._document = self._document, None
            if document is not None:
                document.close()

    __del__ = close  # Or the library would close it, on any thread and without the lock.


def _position(objects: list[Any], part: Placed) -> int:
    """Return where an image is among a page's objects."""
    images = [at for at, each in enumerate(objects) if each.type == raw.FPDF_PAGEOBJ_IMAGE]
    if part.number >= len(images):
        raise ValueError("its image cannot be decoded")
    return images[part.number]


def on_white(stored: np.ndarray, allocate: Allocate) -> np.ndarray:
    """Lay BGRA pixels over white, and return them as RGB, or as grey if they have no colour."""
    height, width, _ = stored.shape
    is_grey = True
    for rows in row_strips(height, width):
        strip = stored[rows]
        words = strip.view("<u4")
        if words.min() < 0xFF000000:
            ink = (255 - strip[..., :3]).astype(np.uint16) * strip[..., 3:]
            strip[..., :3] = 255 - (ink + 127) // 255
        is_grey = is_grey and not ((words ^ words >> 8) & 0xFFFF).any()
    pixels = allocate(pixel_shape(height, width, 1 if is_grey else 3), UINT8)
    for colour in range(1 if is_grey else 3):
        np.atleast_3d(pixels)[..., colour] = stored[..., 2 - colour]
    return pixels
