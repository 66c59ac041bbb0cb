"""Takes a scene's masks from the driver to its file, and to any pictures of it."""

import copy
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpuseg.batch.file.destination import Destination
from gpuseg.batch.file.enlarging import at_input_size
from gpuseg.batch.file.source import InputFile
from gpuseg.method.planes import Drawing, Outputs
from gpuseg.pipeline.scenes import Page
from gpuseg.pipeline.sinks import SceneResult, Sink, Write

if TYPE_CHECKING:
    from gpuseg.batch.file.illustration import Pictures
    from gpuseg.reports.pictures.views import PageView


class FileSink(Sink):
    """The sink of the scene whose pages have these `indices` in their file."""

    view: "PageView | None" = None  # Of the middle page, which stands for the scene in a report.
    writes, encode_ms = True, 0.0

    def __init__(
        self,
        source: InputFile,
        indices: Sequence[int],
        destination: Destination,
        pictures: "Pictures | None",
    ) -> None:
        settings, options = source.settings, source.settings.options
        drawing = Drawing.labels(options.classes) if options.finds_objects else destination.drawing
        marks = bool(settings.thumbnails) and options.cleans_up and not options.volume
        needs_pixels = bool(pictures and pictures.needs_pixels(source))
        super().__init__(drawing, settings.keeps_labels, marks, needs_pixels)
        self.indices, self._source = indices, source
        self._destination, self._pictures = destination, pictures

    def encode(self, number: int, page: Page, outputs: Outputs, result: SceneResult) -> Write:
        started, settings, view = time.perf_counter(), self._source.settings, None
        if settings.options.finds_objects:
            outputs = self._destination.drawn(outputs, result.solution)
        if result.scale > 1:
            self._destination.enlarge(self.indices[number], result.scale)
        is_middle = number == len(self.indices) // 2
        if self._pictures and (is_middle or settings.overlay):
            shown = page.read(), outputs
            if result.scale > 1:
                packed = self.drawing.packed
                shown = shown[0], at_input_size(outputs, result.scale, page.shape[1], packed)
            if is_middle and not result.outputs:  # Its memory is soon used again.
                shown = copy.deepcopy(shown)
            view = self._pictures.view(*shown, result.summary, self._source, self._destination)
            self.view = view if is_middle else self.view
        encoded = self._destination.encode(self.indices[number], result.scale, outputs, view)
        self.encode_ms += (time.perf_counter() - started) * 1e3
        return partial(self._timed, partial(self._destination.put, encoded))

    def write_strip(self, rows: np.ndarray) -> None:
        self._timed(partial(self._destination.write_strip, self.indices[0], rows))

    def _timed(self, write: Write) -> None:
        started = time.perf_counter()
        write()
        self.encode_ms += (time.perf_counter() - started) * 1e3
