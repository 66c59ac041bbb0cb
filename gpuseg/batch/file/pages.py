"""An open input's pages and scenes, as the driver takes them."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuseg import backend as backends
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.settings import Settings
from gpuseg.errors import InputError
from gpuseg.images.decoder import pixel_shape
from gpuseg.images.metadata import PageInfo
from gpuseg.images.size_check import fits_memory
from gpuseg.method.planes import Plane, channel_index
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, Allocate, Page, Scene

_COPIES_OF_A_PAGE = 3  # The bound on memory for a page that is read whole.


def pages_of(source: InputFile) -> dict[int, Page]:
    """Return the selected pages by their index, each within its specimen if there is one."""
    settings = source.settings
    pages: dict[int, Page] = {at: FilePage(source, at) for at in source.indices}
    if settings.options.seeks_outline:
        from gpuseg.pipeline.specimen import confined

        for own in groups_of(source):
            alike = confined([pages[at] for at in own], backends.choose("cpu", 1), settings.options)
            pages |= zip(own, alike, strict=True)
    return pages


def groups_of(source: InputFile) -> Sequence[Sequence[int]]:
    """Return the pages that share each threshold. Only here does `--share` say which do."""
    if source.settings.share in ("file", "all"):
        by_channel: dict[int, list[int]] = {}
        for index in source.indices:
            if not (page := source.image.pages[index]).kept:
                by_channel.setdefault(page.channel or 0, []).append(index)
        return [*by_channel.values()]
    if len(source.indices) > 1 and source.settings.shares_along_z:
        return source.geometry.z_stacks(source.indices)
    return source.scene_indices


def scenes_of(source: InputFile, pages: dict[int, Page]) -> Sequence[Scene]:
    return [_scene(source, own, [pages[at] for at in own]) for own in source.scene_indices]


def _scene(source: InputFile, indices: Sequence[int], pages: Sequence[Page]) -> Scene:
    options, first = source.settings.options, pages[0]
    if any((page.shape[:2], page.dtype) != (first.shape[:2], first.dtype) for page in pages[1:]):
        raise InputError("its pages differ in size or type, so they are no volume")
    shape = (len(pages), *first.shape[:2]) if options.volume else first.shape[:2]
    needs_size = options.finds_objects or options.volume or options.diameter
    scene = Scene(pages, shape, source.geometry.pixel_size(indices[0]) if needs_size else None)
    if source.keeps_own_labels:
        scene.objects = [FilePage(source, at) for at in indices]
    if source.label_pages:
        labels = {name: [own[at] for at in indices] for name, own in source.label_pages.items()}
        scene.objects, scene.parents = (
            labels.get("objects", scene.objects),
            labels.get("within", ()),
        )
    return scene


class FilePage(Page):
    """A page as a plane, with `--channel`, alpha and `--roi` applied."""

    def __init__(self, source: InputFile, index: int) -> None:
        self._source, self._index = source, index
        self._info = info = source.image.pages[index]
        self.shape, self.dtype = pixel_shape(info.height, info.width, info.samples), info.dtype
        self.is_sequential, self.is_compressed = source.is_sequential, source.image.is_compressed
        self.by_rows, self.strip_rows = goes_by_rows(info, source.settings), info.strip_rows

    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        source, info, options = self._source, self._info, self._source.settings.options
        wanted = None if source.picks_pages else options.channel
        keep_colour = wanted is not None or options.rules.surveys
        codecs = codecs if info.no_data is None else NO_CODECS
        plane = _as_plane(pixels := self._pixels(self._index, rows, allocate, keep_colour, codecs))
        samples = pixels.shape[2] if pixels.ndim == 3 else 1
        if samples in (2, 4) and options.alpha:
            plane.alpha = samples - 1
        if wanted is not None:
            plane.channel = channel_index(wanted, samples)
            if plane.channel == plane.alpha:
                plane.alpha = None
        if source.region:
            plane.roi = source.region.page(source.region_pages[self._index], self.shape[:2])[rows]
        if info.no_data is None and not info.bar_rows:
            return plane
        return replace(plane, roi=_measured(plane, info, rows.start))

    def channels(self, plane: Plane, rows: slice, allocate: Allocate = np.empty) -> list[Plane]:
        if not self._source.picks_pages:
            return plane.colours()
        return [
            plane if at == self._index else _as_plane(self._pixels(at, rows, allocate))
            for at in self._source.geometry.channels(self._index)
        ]

    def _pixels(
        self,
        index: int,
        rows: slice,
        allocate: Allocate,
        keep_colour: bool = False,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Any:
        source, started = self._source, time.perf_counter()
        try:
            if self.by_rows:
                return source.tile_rows.read(index, rows, allocate)
            return source.read(
                lambda image: image.read_encoded(
                    index, allocate, keep_colour=keep_colour, codecs=codecs
                )
            )
        except InputError as error:
            error.page = self._index
            raise
        finally:
            source.decode_ms[self._index] += (time.perf_counter() - started) * 1e3


def goes_by_rows(page: PageInfo, settings: Settings) -> bool:
    if not 0 < page.strip_rows < page.height:
        return False
    if settings.makes_pictures or settings.options.specimen or settings.options.volume:
        return False
    return page.is_vast or not fits_memory(_COPIES_OF_A_PAGE * page.nbytes)


def _as_plane(pixels: Any) -> Plane:
    return Plane(pixels, 0 if pixels.shape[2:] == (2,) else None)


def _measured(plane: Plane, page: PageInfo, first_row: int) -> np.ndarray:
    """Flag the pixels that are in the plane's region, unless the file marks them as no data."""
    inside = np.full(plane.pixels.shape[:2], page.no_data is None)
    if page.no_data is not None:
        pixels = np.atleast_3d(plane.pixels)
        for colour in range(min(pixels.shape[2], 3)) if plane.channel is None else [plane.channel]:
            inside |= pixels[..., colour] != page.no_data
    inside[max(0, page.height - page.bar_rows - first_row) :] = False
    return inside if plane.roi is None else inside & plane.roi
