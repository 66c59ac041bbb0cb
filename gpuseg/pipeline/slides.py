"""Turns a vast slide into its tissue's score as it is read, so that a third as much is kept."""

from collections.abc import Sequence

import numpy as np

from gpuseg.cpu.pixels.levels import grey_values
from gpuseg.method.options import Options
from gpuseg.method.planes import Plane
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, Allocate, Page
from gpuseg.system.limits import LIMITS


def is_worth_scoring(pages: Sequence[Page], options: Options, device: str) -> bool:
    """Tell whether this is one slide that is kept on the host, and whose colours nobody needs."""
    page = pages[0]
    is_slide = page.by_rows and page.is_compressed and (page.shape[2:], page.dtype) == ((3,), "u1")
    return is_slide and len(pages) == 1 and device == "cpu" and not options.measure


class ScoredPage(Page):
    """It has the slide's shape, so that its strips are as large, but reads as grey."""

    by_rows = is_compressed = True

    def __init__(self, page: Page, options: Options) -> None:
        self._page, self._options = page, options
        self.shape, self.dtype, self.strip_rows = page.shape, page.dtype, page.strip_rows

    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        plane = self._page.read(rows, allocate)
        scores = allocate(plane.pixels.shape[:2], np.uint8)
        for top in range(0, len(scores), step := max(LIMITS.looped_pixels // self.shape[1], 1)):
            own = slice(top, top + step)
            scores[own] = grey_values(plane.rows(own), self._options)
        return Plane(scores, roi=plane.roi)
