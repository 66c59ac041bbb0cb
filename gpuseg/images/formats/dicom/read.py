"""One DICOM file's frames, in true values. Only geometry is taken from its header."""

from dataclasses import replace

import numpy as np

from gpuseg.images.formats.dicom.header import Header
from gpuseg.images.formats.dicom.skim import skim
from gpuseg.images.metadata import Metadata, Series, SlicePlace
from gpuseg.images.positions import arrange
from gpuseg.images.scenes import Scene, SceneDecoder

_MOST_KNOWN = 16
_known: dict[object, Header] = {}  # By likeness, since reading one takes longer than its pixels.


class DicomDecoder(SceneDecoder):
    format_name = "DICOM"

    def find_scenes(self) -> list[Scene]:
        skimmed = skim(self.source.head)
        if skimmed and (header := _known.get(skimmed.likeness)):
            _, corner, number, uid, start = skimmed
            places = [SlicePlace(*header.places[0][:4], corner, number, uid)]
            self.source.require(start + header.length)
        else:
            header = Header(self.source)
            start, places = header.start, header.places
            if skimmed and header.is_plain_slice and start == skimmed.pixels_start:
                if len(_known) >= _MOST_KNOWN:
                    _known.clear()
                _known[skimmed.likeness] = header
        self.warnings += header.warnings
        self.is_light = self.is_thread_safe = header.is_light

        def scene(series: Series, order: list[int]) -> Scene:
            frames = np.reshape(order, series.shape)

            def read(place: tuple[int, ...], rows: range) -> np.ndarray:
                return header.frame(self.source, start, int(frames[place]), rows)

            return Scene(series, header.page, read)

        if len(places) == 1:
            self.metadata = Metadata(place=places[0])
            return [scene(header.series[0], [0])]
        if not places[0].corner:
            series = replace(header.series[0], shape=(len(places),), **header.unplaced_axis)
            return [scene(series, list(range(len(places))))]
        stacks, notes = arrange(places, lambda at: header.series[at % len(header.series)], None)
        self.warnings += notes
        return [scene(stack.series, stack.order) for stack in stacks]
