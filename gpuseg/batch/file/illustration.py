"""What a worker makes of a page that it still holds: overlay, thumbnail and plot data."""

from functools import partial

import numpy as np

from gpuseg.batch.file.destination import Destination
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.settings import Settings
from gpuseg.compute.search.tables import sum_terms, tabulated
from gpuseg.cpu.queue import HostQueue
from gpuseg.method.criteria import score_of
from gpuseg.method.objects import ObjectTable
from gpuseg.method.options import Options
from gpuseg.method.planes import Outputs, Plane
from gpuseg.method.results import Details, Summary
from gpuseg.reports.pictures import previews
from gpuseg.reports.pictures.views import PageView
from gpuseg.reports.records import Record


class Pictures:
    """One file's pictures. What it keeps is small, and can travel back from a cluster's worker."""

    def __init__(self, settings: Settings, pages: int) -> None:
        self._settings, self._pages = settings, pages
        self.thumbnails: list[previews.Thumbnail | None] = []
        self.plot: previews.PlotData | None = None

    def needs_pixels(self, source: InputFile) -> bool:
        """Tell whether the pictures need the page as it was segmented, and not a small copy."""
        settings, options = self._settings, self._settings.options
        is_picked = options.channel is not None or options.rules.takes_brightest_colour
        is_confined = source.region or options.seeks_outline
        return bool(settings.overlay or is_picked or is_confined or not source.image.reads_reduced)

    def view(
        self,
        plane: Plane,
        outputs: Outputs,
        summary: Summary,
        source: InputFile,
        destination: Destination,
    ) -> PageView:
        image, colours, reduced = source.image, None, None
        if not self.needs_pixels(source):
            reduced = partial(image.read_reduced, 0)
        elif len(image.pages) == 1 and plane.pixels.ndim == 2 and image.pages[0].samples >= 3:
            colours = image.read(0, keep_colour=True)  # A JPEG was segmented by its luma alone.
        drawn = outputs.mask, destination.drawing, self._settings.options, destination.palette
        dropped = outputs.dropped if summary.dropped else None
        return PageView(plane, summary.range, *drawn, colours, dropped, outputs.objects, reduced)

    def keep(
        self, view: PageView, record: Record, details: Details | None, found: ObjectTable | None
    ) -> None:
        settings = self._settings
        if settings.thumbnails:
            side = previews.thumbnail_side(settings.thumbnails * self._pages, record)
            sizes = previews.size_counts(found) if found and record["objects"] else ()
            self.thumbnails.append(previews.thumbnail(view, side)._replace(sizes=sizes))
        if settings.plot and details and self.plot is None:
            surface = score_surface(details, settings.options) if record["thresholds"] else None
            picture, mask = view.reduced(previews.PLOT_SIDE)
            self.plot = previews.PlotData(record, self._pages, picture, mask, details, surface)


def score_surface(details: Details, options: Options) -> np.ndarray:
    """Return the score at each threshold [s, t], or NaN where a class is empty.

    With more than two classes it is the best that moving one pair there gives, the others held.
    """
    surface = np.full((256, 256), np.nan)
    if not details.solution.pixels:
        return surface
    slots = tabulated(queue := HostQueue(), [details.histogram], options)
    found = [(max(cut.s, 0), max(cut.t, 0)) for cut in details.solution.cuts]
    chain = np.array([256 * s + t for s, t in found], np.int32)
    corners = [(0, 0), *found, (255, 255)]
    for moved in range(len(found)):
        (low_s, low_t), (high_s, high_t) = corners[moved], corners[moved + 2]
        s, t = np.mgrid[low_s : high_s + 1, low_t : high_t + 1]
        chains = np.tile(chain, (s.size, 1))
        chains[:, moved] = (256 * s + t).ravel()
        scores = sum_terms(queue, slots, chains, options).reshape(s.shape)
        surface[s, t] = np.fmax(surface[s, t], np.where(scores < 0, np.nan, scores))
    return score_of(surface, details.solution.pixels, options.criterion, options.window)
