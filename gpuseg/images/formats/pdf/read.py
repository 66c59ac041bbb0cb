"""A PDF's pages: a scan as it is stored, and any other page as it is drawn."""

import functools
import io
import logging
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pikepdf

from gpuseg.errors import InputError
from gpuseg.images.decoder import UINT8, Allocate, Decoder, Jpeg, Request
from gpuseg.images.exif import upright
from gpuseg.images.formats.pdf.layout import Box, Layout, Placed, hidden_layers, lay_out
from gpuseg.images.formats.pdf.original import Original, is_signed
from gpuseg.images.formats.pdf.scans import Scan, find_scan, finest_dpi, is_alone, reasons_to_keep
from gpuseg.images.formats.pdf.streams import Streams
from gpuseg.images.metadata import DEFAULT_DPI, Metadata, PageInfo, Paper, Resolution
from gpuseg.images.size_check import check_memory
from gpuseg.images.source import cut_off
from gpuseg.images.tag import pdf_tag
from gpuseg.method.planes import Encoded

if TYPE_CHECKING:
    from gpuseg.images.formats.pdf.drawing import Renderer

logging.getLogger("pikepdf").addHandler(logging.NullHandler())

_ENCRYPTED = "the PDF is encrypted; save an open copy, as with qpdf --decrypt"
_SIGNED = (
    "the PDF is digitally signed, and replacing its scans would break the signature; "
    "save an unsigned copy, as with qpdf --remove-restrictions"
)
_REPAIRED = "the PDF is damaged and was read as far as possible: see that no page is blank"
_END_BYTES = 4096
_MOST_DPI = 1200  # Of a drawn page, where one small image may be very fine.


class PdfDecoder(Decoder):
    """With `Part.scans_only`, a page is its scan alone, and is meant to take that scan's place."""

    format_name = "PDF"
    is_thread_safe = True

    def read_header(self) -> None:
        end = self.source.read_up_to(max(0, self.source.size - _END_BYTES), _END_BYTES)
        if b"%%EOF" not in end:
            raise cut_off()
        self._pdf = pdf = self._open()
        if self.part.scans_only and is_signed(pdf):
            raise InputError(_SIGNED)
        if any("reconstruct" in text for text in pdf.get_warnings()):
            self.warnings = [_REPAIRED]
        producer = (pdf.trailer.get("/Info") or {}).get("/Producer", "")
        self.software = pdf_tag(end) or str(producer).encode(errors="replace")
        self._streams, hidden = Streams(pdf, self.source, self.max_pixels), hidden_layers(pdf)
        self._layouts = layouts = [lay_out(page.obj, hidden) for page in pdf.pages]
        if not layouts:
            raise ValueError("it has no page")
        self._scans = scans = [None if each.fault else find_scan(each) for each in layouts]
        self._is_stored: list[bool] = []
        self._looked_at: dict[int, Decoder] = {}  # These pages are read next.
        reasons = reasons_to_keep(scans, layouts) if self.part.scans_only else [""] * len(scans)
        self.pages = [*map(self._describe, scans, layouts, reasons)]
        original = Original(pdf, scans, self.source) if self.part.scans_only else None
        self.metadata = Metadata(has_text=any(each.has_text for each in layouts), original=original)

    def _open(self) -> Any:
        try:
            pdf = pikepdf.open(io.BufferedReader(self.source.stream()))
        except pikepdf.PasswordError:
            raise InputError(_ENCRYPTED) from None
        except pikepdf.PdfError as error:  # Its text starts with the stream's address.
            raise ValueError(str(error).rpartition(">")[2].lstrip(": ")) from error
        if pdf.is_encrypted:
            raise InputError(_ENCRYPTED)
        return pdf

    def _describe(self, scan: Scan | None, layout: Layout, kept: str) -> PageInfo:
        is_replaced, frame = self.part.scans_only and not kept, layout.sheet
        is_stored = bool(scan and (scan.is_one_image if is_replaced else is_alone(scan, layout)))
        self._is_stored.append(is_stored)
        if scan and is_stored:
            page = self.admit(*scan.parts[0].size, UINT8, 3, scan.orientation)
        if scan and is_stored and (is_replaced or not scan.is_askew):
            (x, y), box = scan.dpi, scan.parts[0].box
            rows, columns = (slice(0, page.height), slice(0, page.width))
            if not is_replaced:
                rows, columns = _crop(scan)
            width, height = columns.stop - columns.start, rows.stop - rows.start
            left, top = box.left + columns.start * 72 / x, box.top + rows.start * 72 / y
            paper = Paper(*frame.size, left, top, width * 72 / x, height * 72 / y)
            resolution = Resolution(_tidied(x, width), _tidied(y, height))
        else:
            dpi = self.part.dpi or DEFAULT_DPI
            if scan and not self.part.dpi:
                dpi = min(finest_dpi(scan.parts if is_replaced else layout.images), _MOST_DPI)
            if scan and is_replaced:
                frame = scan.shown
            width, height = (max(1, math.ceil(side * dpi / 72 - 0.01)) for side in frame.size)
            paper = Paper(*layout.sheet.size, *frame[:2], *frame.size)
            resolution = Resolution(dpi, dpi)
        if kept and not layout.fault:  # It is never drawn, so it may have any size.
            return PageInfo(width, height, UINT8, resolution=resolution, paper=paper, kept=kept)
        page = self.admit(width, height, UINT8, 3)
        check_memory(3 * page.nbytes)  # With PDFium's copies.
        return replace(page, resolution=resolution, paper=paper)

    def as_jpeg(self, index: int) -> Jpeg | None:
        if not (decoder := self._decoder(index)):
            return None
        self._looked_at[index] = decoder
        return decoder.as_jpeg(0)

    def _decoder(self, index: int) -> Decoder | None:
        if not (self._is_stored[index] and (scan := self._scans[index])):
            return None
        part = scan.parts[0]
        if part.holder is None:
            return None
        return self._streams.decoder(part.image, self._orientation(scan))

    def _orientation(self, scan: Scan) -> int:
        return 1 if scan.is_askew and not self.part.scans_only else scan.orientation

    def read(self, index: int, request: Request) -> np.ndarray | Encoded:
        scan, info, layout = self._scans[index], self.pages[index], self._layouts[index]
        if layout.fault:
            raise ValueError(layout.fault)
        if not (scan and self._is_stored[index]):
            return self._drawn(index, request.allocate)
        is_cropped = info.width * info.height != math.prod(scan.parts[0].size)
        if self.part.scans_only or not (scan.is_askew or is_cropped):
            return self._stored(index, scan, request)
        # The whole image may not fit in what `allocate` has for the part that is shown.
        whole = self._stored(index, scan, Request(keep_colour=request.keep_colour))
        return _as_it_lies(whole, scan, info) if scan.is_askew else whole[_crop(scan)]

    def _stored(self, index: int, scan: Scan, request: Request) -> Any:
        """Return the one image of a page's scan, upright."""
        if decoder := self._looked_at.pop(index, None) or self._decoder(index):
            try:
                return decoder.read(0, request)
            except InputError as error:
                raise ValueError("its image is incomplete") from error
        from gpuseg.images.formats.pdf.drawing import on_white

        self._check_whole(scan.parts)
        stored = self._renderer.stored(index, scan.parts[0])
        return upright(on_white(stored, request.allocate), self._orientation(scan))

    def _drawn(self, index: int, allocate: Allocate) -> np.ndarray:
        from gpuseg.images.formats.pdf.drawing import on_white

        scan, info = self._scans[index], self.pages[index]
        parts = scan.parts if scan and self.part.scans_only and not info.kept else None
        self._check_whole(parts or self._layouts[index].images)
        paper = info.paper
        assert paper
        x, y = info.width / paper.image_width, info.height / paper.image_height
        left, top = round(-paper.left * x), round(-paper.top * y)
        frame = Box(left, top, left + paper.width * x, top + paper.height * y)
        size = info.width, info.height
        return on_white(self._renderer.drawn(index, size, frame, parts), allocate)

    def _check_whole(self, parts: list[Placed]) -> None:
        for part in parts:
            for image, size in part.streams:
                self.admit(*size, UINT8)
                try:
                    self._streams.check_whole(image)
                except InputError as error:
                    raise ValueError("its image is incomplete") from error

    @functools.cached_property
    def _renderer(self) -> "Renderer":
        from gpuseg.images.formats.pdf.drawing import Renderer

        return Renderer(self.source)

    def close(self) -> None:
        if renderer := vars(self).pop("_renderer", None):
            renderer.close()
        super().close()


def _crop(scan: Scan) -> tuple[slice, slice]:
    """Return the rows and columns of the upright image that the page shows."""
    box, size = scan.parts[0].box, scan.parts[0].size[:: -1 if scan.orientation > 4 else 1]
    spans = []
    for axis in 1, 0:
        hidden = scan.shown[axis] - box[axis], box[axis + 2] - scan.shown[axis + 2]
        before, after = (round(points * scan.dpi[axis] / 72) for points in hidden)
        spans.append(slice(before, size[axis] - after))
    return spans[0], spans[1]


def _as_it_lies(pixels: np.ndarray, scan: Scan, info: PageInfo) -> np.ndarray:
    """Draw a scan that lies askew on its page, since PDFium would put it several pixels off."""
    from PIL import Image

    assert info.paper
    (a, b, c, d, e, f), (width, height) = scan.parts[0].matrix.shorthand, scan.parts[0].size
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
