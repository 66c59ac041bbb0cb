"""A PDF's pages: a scan as it is stored, and any other page as it is drawn."""

import logging
import math
import threading
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pypdfium2
from pypdfium2 import raw

from gpuseg.errors import InputError
from gpuseg.images.colour import row_strips
from gpuseg.images.decoder import UINT8, Allocate, Decoder, pixel_shape
from gpuseg.images.exif import upright
from gpuseg.images.formats.pdf.scans import Scan, check_whole, find_scan, image_pixels
from gpuseg.images.metadata import DEFAULT_DPI, Metadata, PageInfo, Paper, Resolution
from gpuseg.images.size_check import check_memory
from gpuseg.images.source import cut_off

logging.getLogger("pypdfium2").addHandler(logging.NullHandler())

_PDFIUM = threading.RLock()  # It may be called by one thread at a time, even for different files.
_ENCRYPTED = "the PDF is encrypted; save an open copy, as with qpdf --decrypt"
_LOCKED = raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY
_REPAIRED = "the PDF is damaged and was read as far as possible: see that no page is blank"
_END_BYTES = 4096


class PdfDecoder(Decoder):
    format_name = "PDF"
    is_sequential = True
    _document: Any = None

    def read_header(self) -> None:
        end = self.source.read_up_to(max(0, self.source.size - _END_BYTES), _END_BYTES)
        if b"%%EOF" not in end:
            raise cut_off()
        with _PDFIUM:
            try:
                self._open()
            except BaseException:
                self.close()
                raise

    def _open(self) -> None:
        try:
            self._document = document = pypdfium2.PdfDocument(self.source.stream())
        except pypdfium2.PdfiumError as error:
            if error.err_code in _LOCKED:
                raise InputError(_ENCRYPTED) from None
            raise
        if raw.FPDF_GetSecurityHandlerRevision(document) != -1:
            raise InputError(_ENCRYPTED)
        document.init_forms()  # Or what is filled in would not be drawn.
        self.software = document.get_metadata_value("Producer").encode(errors="replace")
        self._scans: list[Scan | None] = []
        self.pages = pages = list[PageInfo]()
        has_text = False
        for index in range(len(document)):
            with closing(document[index]) as page:
                objects = list(page.get_objects())
                has_text |= any(each.type == raw.FPDF_PAGEOBJ_TEXT for each in objects)
                pages.append(self._describe(page.get_size(), find_scan(page, objects)))
        self.metadata = Metadata(has_text=has_text)
        if not raw.FPDF_DocumentHasValidCrossReferenceTable(document):
            self.warnings = [_REPAIRED]

    def _describe(self, size: tuple[float, float], scan: Scan | None) -> PageInfo:
        if scan:
            self.admit(*scan.size, UINT8)
        if scan and scan.orientation:
            rows, columns = _crop(scan)
            width, height = columns.stop - columns.start, rows.stop - rows.start
            left = scan.box.left + columns.start * 72 / scan.dpi[0]
            top = scan.box.top + rows.start * 72 / scan.dpi[1]
            paper = Paper(*size, left, top, width * 72 / scan.dpi[0], height * 72 / scan.dpi[1])
            resolution = Resolution(_tidied(scan.dpi[0], width), _tidied(scan.dpi[1], height))
        else:
            dpi = self.part.dpi or (round(max(scan.dpi), 2) if scan else DEFAULT_DPI)
            width, height = (math.ceil(side * dpi / 72 - 0.01) for side in size)
            paper, resolution = Paper(*size, 0, 0, *size), Resolution(dpi, dpi)
        self._scans.append(scan)
        page = self.admit(width, height, UINT8, 3)
        check_memory(3 * page.nbytes)  # With PDFium's copies.
        return replace(page, resolution=resolution, paper=paper)

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        scan, info = self._scans[index], self.pages[index]
        with _PDFIUM, closing(self._document[index]) as page:
            if scan:
                image = list(page.get_objects())[scan.number]
                stored = image_pixels(image, *scan.size)
                check_whole(image, stored)
            else:
                stored = self._draw(page, info.width, info.height)
        if not scan:
            return _on_white(stored, allocate)
        if not scan.orientation:
            return _as_it_lies(_on_white(stored, np.empty), scan, info)
        return upright(_on_white(stored, allocate), scan.orientation)[_crop(scan)]

    def _draw(self, page: Any, width: int, height: int) -> np.ndarray:
        """Render a page at exactly this size. pypdfium2's `render` may round a side up."""
        with closing(pypdfium2.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGRA)) as bitmap:
            bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
            arguments = bitmap, page, 0, 0, width, height, 0, raw.FPDF_ANNOT
            raw.FPDF_RenderPageBitmap(*arguments)
            if self._document.formenv:
                raw.FPDF_FFLDraw(self._document.formenv, *arguments)
            return bitmap.to_numpy()  # Python owns a native bitmap's memory.

    def close(self) -> None:
        with _PDFIUM:
            document, self._document = self._document, None
            if document is not None:
                document.close()
        super().close()

    __del__ = close  # Or the library would close it, on any thread and without the lock.


def _crop(scan: Scan) -> tuple[slice, slice]:
    """Return the rows and columns of the upright image that the page shows."""
    size = scan.size[:: -1 if (scan.orientation or 1) > 4 else 1]
    spans = []
    for axis in 1, 0:
        hidden = scan.shown[axis] - scan.box[axis], scan.box[axis + 2] - scan.shown[axis + 2]
        before, after = (round(points * scan.dpi[axis] / 72) for points in hidden)
        spans.append(slice(before, size[axis] - after))
    return spans[0], spans[1]


def _as_it_lies(pixels: np.ndarray, scan: Scan, info: PageInfo) -> np.ndarray:
    """Draw a scan that lies askew on its page, since PDFium would put it several pixels off."""
    from PIL import Image

    assert info.paper
    (a, b, c, d, e, f), (width, height) = scan.matrix, scan.size
    x, y = info.width / info.paper.width, info.height / info.paper.height
    to_unit = [[1 / width, 0, 0], [0, -1 / height, 1], [0, 0, 1]]
    to_page = np.diag([x, y, 1]) @ [[a, c, e], [b, d, f], [0, 0, 1]] @ to_unit
    page = Image.fromarray(pixels).transform(
        (info.width, info.height),
        Image.Transform.AFFINE,
        np.linalg.inv(to_page)[:2].ravel().tolist(),
        Image.Resampling.BICUBIC,
        fillcolor="white",
    )
    left, top, right, bottom = np.rint(np.multiply(scan.shown, [x, y, x, y])).astype(int)
    result = np.array(page)
    result[:top] = result[bottom:] = result[:, :left] = result[:, right:] = 255
    return result


def _tidied(dpi: float, pixels: int) -> float:
    """Restore the whole dpi that a scan had before its page's size was rounded, if it had one."""
    return round(dpi) if abs(round(dpi) / dpi - 1) * pixels < 0.5 else float(f"{dpi:.6g}")


def _on_white(stored: np.ndarray, allocate: Allocate) -> np.ndarray:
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
