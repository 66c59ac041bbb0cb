"""Applies `--series` to a reader that lists the pages of every series."""

from dataclasses import replace

import numpy as np

from gpuseg.images.decoder import Allocate, Decoder, Wrapper, check_choice
from gpuseg.images.metadata import page_starts
from gpuseg.method.planes import Encoded


class OneSeries(Wrapper):
    def __init__(self, stored: Decoder, number: int) -> None:
        self._number = number
        self.warnings, self.plane_axes = stored.warnings, stored.plane_axes
        self.may_be_planes = stored.may_be_planes
        super().__init__(stored)

    def read_header(self) -> None:
        self.pages, self.metadata, self._first = self.stored.pages, self.stored.metadata, 0
        all_series = self.metadata.series
        check_choice("series", self._number, len(all_series) or 1)
        if len(all_series) > 1:
            series = all_series[self._number]
            self._first = page_starts(all_series)[self._number]
            self.pages = self.pages[self._first : self._first + series.page_count]
            self.metadata = replace(self.metadata, series=(series,))

    def read(self, index: int, allocate: Allocate, keep_colour: bool) -> np.ndarray:
        return self.stored.read(self._first + index, allocate, keep_colour)

    def read_rows(
        self, index: int, rows: range, allocate: Allocate, keep_colour: bool
    ) -> np.ndarray:
        return self.stored.read_rows(self._first + index, rows, allocate, keep_colour)

    def read_encoded(
        self, index: int, allocate: Allocate, keep_colour: bool, codecs: frozenset[str]
    ) -> np.ndarray | Encoded:
        return self.stored.read_encoded(self._first + index, allocate, keep_colour, codecs)
