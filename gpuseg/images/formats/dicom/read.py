"""One DICOM file's frames, in true values. Only geometry is taken from its header."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg.images.formats.dicom.header import Header
from gpuseg.images.formats.dicom.skim import skim
from gpuseg.images.metadata import Metadata, SlicePlace
from gpuseg.images.positions import arrange
from gpuseg.images.scenes import Place, Scene, SceneDecoder


class DicomDecoder(SceneDecoder):
    format_name = "DICOM"

    def read_header(self) -> None:
        skimmed = skim(self.source.head)
        if skimmed and self.recall(skimmed.likeness):
            _, corner, number, uid, self._start = skimmed
            self.source.require(self._start + self._header.length)
            place = SlicePlace(*self._header.places[0][:4], corner, number, uid)
            self.metadata = replace(self.metadata, place=place)
            return
        super().read_header()
        if skimmed and self._header.is_plain_slice and self._start == skimmed.pixels_start:
            self.remember(skimmed.likeness)

    def find_scenes(self) -> list[Scene]:
        self._header: Header = Header(self.source)
        header, places, self._start = self._header, self._header.places, self._header.start
        self.warnings += header.warnings
        self.is_light = self.is_thread_safe = header.is_light
        if len(places) == 1:
            self.metadata = Metadata(place=places[0])
            return [Scene(header.series[0], header.page, np.array(0))]
        if not places[0].corner:
            series = replace(header.series[0], shape=(len(places),), **header.unplaced_axis)
            return [Scene(series, header.page, np.arange(len(places)))]
        stacks, notes = arrange(places, lambda at: header.series[at % len(header.series)], None)
        self.warnings += notes
        return [Scene(own, header.page, np.reshape(order, own.shape)) for order, own in stacks]

    def read_page(self, stored: Any, place: Place, rows: range, room: np.ndarray) -> np.ndarray:
        return self._header.frame(self.source, self._start, int(stored[place]), room)
