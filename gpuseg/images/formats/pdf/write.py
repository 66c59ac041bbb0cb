"""PDF masks, in Group 4: each on a new page of its original's size, or in the place of a scan."""

from functools import cached_property
from typing import IO

import numpy as np

from gpuseg.errors import UsageError
from gpuseg.images.decoder import Jpeg
from gpuseg.images.encoder import Encoder, Mask
from gpuseg.images.formats.pdf.sheets import Coded, Sheets, coded_mask, coded_picture
from gpuseg.images.metadata import DEFAULT_DPI, Paper
from gpuseg.system.special import spool

_BYTES_IN_MEMORY = 1 << 20


class PdfEncoder(Encoder):
    _shelf: IO[bytes] | None = None  # Where masks wait until their original is saved.

    @cached_property
    def _sheets(self) -> Sheets:
        if self.metadata.original:
            self._shelf = spool(in_memory=_BYTES_IN_MEMORY)
        return Sheets(self._shelf or self.file, self.software)

    def encode(self, index: int, mask: Mask) -> Coded:
        if mask.bits != 1:
            raise UsageError("pdf holds only two classes at 1 bit per pixel; use png or tif")
        if original := self.metadata.original:
            coded: Coded = original.coded(index, mask)
            return coded
        return coded_mask(mask.rows[:], mask.width)

    def write(self, index: int, mask: Mask) -> None:
        if not (original := self.metadata.original):
            self._sheets.add_page(mask.coded or self.encode(index, mask), self._paper(index))
        elif mask.rows is not None:
            original.note(index, self._sheets.add_image(mask.coded or self.encode(index, mask)))

    def keep(self, picture: Jpeg | np.ndarray | None) -> Coded | None:
        return None if self.metadata.original or picture is None else coded_picture(picture)

    def _paper(self, index: int) -> Paper:
        page, resolution = self.pages[index], self.resolution(index)
        if page.paper:
            return page.paper
        x = y = float(DEFAULT_DPI)
        if resolution and resolution.unit:
            x, y = (per_metre * 0.0254 for per_metre in resolution.per_metre())
        elif resolution:
            y *= resolution.y / resolution.x
        size = 72 * page.width / x, 72 * page.height / y
        return Paper(*size, 0, 0, *size)

    def finish(self) -> None:
        self._sheets.finish()
        if self._shelf:
            self.metadata.original.save(self.file, self._shelf, self.software)

    def release(self) -> None:
        if self._shelf:
            self._shelf.close()
