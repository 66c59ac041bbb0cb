"""An open input, and its pages and scenes as the driver takes them."""

import functools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gpuseg import backend as backends
from gpuseg.batch.file.companion import Companion
from gpuseg.batch.pipes import open_task
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import InputError
from gpuseg.images.decoder import pixel_shape
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import ImageFile
from gpuseg.images.size_check import fits_memory
from gpuseg.images.source import changed
from gpuseg.method.notes import SECTIONS, Code, Note
from gpuseg.method.options import CHANNEL_NAMES
from gpuseg.method.planes import Plane, channel_index, unknown_channel
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, Allocate, Page, Scene
from gpuseg.system.special import is_special

if TYPE_CHECKING:
    from gpuseg.batch.file.strips import TileRows
    from gpuseg.images.geometry import Geometry

_Read = TypeVar("_Read")
_COPIES_OF_A_PAGE = 3  # The bound on memory for a page that is read whole.
_LABELLED = (
    "it is a label image, whose objects are all kept by --objects or --threshold 0 --window 1"
)
_NO_CHANNEL_AXIS = (
    "--channel needs to know which axis holds the channels, and the file does not say: "
    "name its axes with --axes, as in CYX or ZCYX"
)
_MAYBE_SECTIONS = Note(
    Code.HINT, "if its pages are slices, these are sections: --volume counts whole objects"
)


class InputFile:
    """Threads may share one. It opens the file up to `readers` times, to read side by side."""

    def __init__(
        self, task: Task, settings: Settings, region: Companion | None, readers: int
    ) -> None:
        started = time.perf_counter()
        self.task, self.settings, self._shared_roi = task, settings, region
        self._paired: dict[str, Companion] = {}
        self.image = image = open_task(task, settings)
        self.indices = [0]  # Of the pages to segment, once they are selected.
        self._doubts: list[str] = []  # About the order of its slices.
        self._open_seconds, self._read_seconds = time.perf_counter() - started, 0.0
        self.decode_ms = defaultdict(float, {0: self._open_seconds * 1e3})  # By page.
        self._opened, self._idle = [image], SimpleQueue[ImageFile]()
        self._idle.put(image)
        self._readers, self._lock = readers, threading.Lock()
        # Whether `--channel` picks pages of this stack, and not part of a colour.
        wanted, all_series = settings.options.channel, image.metadata.series
        self._names = [name for series in all_series for name in series.channel_names if name]
        self._name = _best_name(wanted, self._names) if isinstance(wanted, str) else None
        self.picks_pages = self._name is not None or (
            isinstance(wanted, int)
            and (image.pages[0].channel is not None or any(own.size("C") > 1 for own in all_series))
        )

    def close(self) -> None:
        vars(self).pop("tile_rows", None)
        for image in self._opened:
            image.close()
        for companion in self._paired.values():
            companion.close()

    def select(self) -> None:
        """Settle which pages are segmented."""
        pages, wanted = self.image.pages, self.settings.options.channel
        indices = list(range(len(pages)))
        if self._name is not None:
            indices = [
                index for index in indices if self.geometry.channel_name(index) == self._name
            ]
            if (
                len({self.geometry.channels(index) for index in indices}) != len(indices)
                or not indices
            ):
                raise InputError(f"no one channel is named {self._name}: give its number")
        elif isinstance(wanted, str) and wanted not in CHANNEL_NAMES:
            raise unknown_channel(wanted, self._names)
        elif self.picks_pages and wanted is not None:
            channel = channel_index(wanted, 1 + max(page.channel or 0 for page in pages))
            indices = [index for index in indices if (pages[index].channel or 0) == channel]
        elif isinstance(wanted, int) and self._lacks_channel_axis():
            raise InputError(_NO_CHANNEL_AXIS)
        if self.task.slices and not self.image.metadata.place:
            from gpuseg.batch.slices import doubts_about_order

            options = self.settings.options
            self._doubts = doubts_about_order(
                self.task.slices, options.measure or options.pore_sizes
            )
        for option, paths in self.task.paired:
            self._paired[option] = Companion(self.settings, option, paths)
        self.indices = indices
        self.decode_ms[indices[0]] = self.decode_ms.pop(0)

    def _lacks_channel_axis(self) -> bool:
        is_grey, is_named = self.image.pages[0].samples == 1, self.settings.axes
        return is_grey and not is_named and self.geometry.position(0, "Q") is not None

    @functools.cached_property
    def geometry(self) -> "Geometry":
        from gpuseg.images.geometry import Geometry

        return Geometry(self.image)

    @functools.cached_property
    def tile_rows(self) -> "TileRows":
        from gpuseg.batch.file.strips import TileRows

        return TileRows(self.read, self.image.pages, len(self.geometry.channels(self.indices[0])))

    @property
    def region(self) -> Companion | None:
        return self._paired.get("roi", self._shared_roi)

    @functools.cached_property
    def region_pages(self) -> list[int]:
        assert self.region
        return self.region.match(self.image.pages)

    def checksums(self, *options: str) -> list[int]:
        """Return a checksum of each file that is paired with this one for one of these options."""
        return [own.checksum() for option, own in self._paired.items() if option in options]

    @functools.cached_property
    def _label_pages(self) -> dict[str, list[Page]]:
        paired = {name: own for name, own in self._paired.items() if name != "roi"}
        return {name: own.pages_for(self.image.pages) for name, own in paired.items()}

    @property
    def _is_own_labels(self) -> bool:
        return self.image.is_by_gpuseg and self.image.pages[0].dtype.itemsize > 1

    @property
    def _keeps_own_labels(self) -> bool:
        options = self.settings.options
        return self._is_own_labels and options.may_take_labels and not options.has_objects

    @functools.cached_property
    def is_sequential(self) -> bool:
        if len(self.image.pages) == 1 or self.image.is_thread_safe:
            return False
        return self.image.is_sequential or self._readers < 2 or not self._can_reopen

    @functools.cached_property
    def _can_reopen(self) -> bool:
        return self.task.content is not None or not is_special(
            self.settings.locate(self.task.input)
        )

    def notes(self) -> list[Note]:
        """Return what there is to say of how the input was read."""
        image, options = self.image, self.settings.options
        texts = list(image.warnings)
        if self._is_own_labels and not (
            options.threshold or options.has_objects or self._keeps_own_labels
        ):
            texts.append(_LABELLED)
        notes = [Note(Code.INPUT, text) for text in texts]
        notes += [Note(Code.SLICE_ORDER, text) for text in self._doubts]
        if options.counts_objects and not options.volume:
            notes += self._sections_notes
        return notes

    @functools.cached_property
    def _sections_notes(self) -> list[Note]:
        place, index = self.image.metadata.place, self.indices[0]
        if self.geometry.position(index, "Z") is not None or (place and place.corner):
            return [SECTIONS]
        is_unnamed = self.geometry.position(index, "Q") is not None
        return [_MAYBE_SECTIONS] * (is_unnamed and not self.settings.options.rules.reads_ink)

    @functools.cached_property
    def scene_indices(self) -> Sequence[Sequence[int]]:
        """Return the pages of each scene. Only here does `--volume` say what a scene is."""
        if self.settings.options.volume:
            return self.geometry.volumes(self.indices)
        return [(index,) for index in self.indices]

    def pages(self) -> dict[int, Page]:
        """Return the selected pages by their index, each within its specimen if there is one."""
        settings = self.settings
        pages: dict[int, Page] = {at: FilePage(self, at) for at in self.indices}
        if settings.options.seeks_outline:
            from gpuseg.pipeline.specimen import confined

            for own in self.groups():
                alike = confined(
                    [pages[at] for at in own], backends.choose("cpu", 1), settings.options
                )
                pages |= zip(own, alike, strict=True)
        return pages

    def groups(self) -> Sequence[Sequence[int]]:
        """Return the pages that share each threshold. Only here does `--share` say which do."""
        if self.settings.share in ("file", "all"):
            by_channel: dict[int, list[int]] = {}
            for index in self.indices:
                if not (page := self.image.pages[index]).kept:
                    by_channel.setdefault(page.channel or 0, []).append(index)
            return [*by_channel.values()]
        if len(self.indices) > 1 and self.settings.shares_along_z:
            return self.geometry.z_stacks(self.indices)
        return self.scene_indices

    def scenes(self, pages: dict[int, Page]) -> Sequence[Scene]:
        return [self._scene(own, [pages[at] for at in own]) for own in self.scene_indices]

    def _scene(self, indices: Sequence[int], pages: Sequence[Page]) -> Scene:
        options, first = self.settings.options, pages[0]
        if any(
            (page.shape[:2], page.dtype) != (first.shape[:2], first.dtype) for page in pages[1:]
        ):
            raise InputError("its pages differ in size or type, so they are no volume")
        shape = (len(pages), *first.shape[:2]) if options.volume else first.shape[:2]
        needs_size = options.finds_objects or options.volume or options.diameter
        scene = Scene(pages, shape, self.geometry.pixel_size(indices[0]) if needs_size else None)
        if self._keeps_own_labels:
            scene.objects = [FilePage(self, at) for at in indices]
        if self._paired:
            labels = {name: [own[at] for at in indices] for name, own in self._label_pages.items()}
            scene.objects, scene.parents = (
                labels.get("objects", scene.objects),
                labels.get("within", ()),
            )
        return scene

    def read(self, read: Callable[[ImageFile], _Read]) -> _Read:
        """Call `read` with an image that no other thread is using."""
        if self.image.is_thread_safe:
            return read(self.image)
        image = self._idle.get() if not self._idle.empty() else self._another()
        started = time.perf_counter()
        try:
            return read(image)
        finally:
            self._read_seconds += time.perf_counter() - started
            self._idle.put(image)

    def _another(self) -> ImageFile:
        """Open the file again if reading has taken long enough to be worth that, or else wait."""
        with self._lock:
            count = len(self._opened)
            may_open = count < self._readers and self._can_reopen and not self.is_sequential
            if may_open and self._read_seconds > count * self._open_seconds:
                self._opened.append(image := open_task(self.task, self.settings))
                if image.version != self.image.version:
                    raise changed()
                return image
        return self._idle.get()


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


def _best_name(wanted: str, names: Sequence[str]) -> str | None:
    """Return the name that is spelt as wanted, or else one that differs only by case."""
    alike = (name for name in names if name.casefold() == wanted.casefold())
    return wanted if wanted in names else next(alike, None)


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
