"""An open input: which of its pages are wanted, and the files that are paired with it."""

import functools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from gpuseg.batch.file.companion import Companion
from gpuseg.batch.pipes import open_task
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import InputError
from gpuseg.images.reader import ImageFile
from gpuseg.images.source import changed
from gpuseg.method.notes import SECTIONS, Code, Note
from gpuseg.method.options import CHANNEL_NAMES
from gpuseg.method.planes import channel_index, unknown_channel
from gpuseg.pipeline.scenes import Page
from gpuseg.system.special import is_special

if TYPE_CHECKING:
    from gpuseg.batch.file.strips import TileRows
    from gpuseg.images.geometry import Geometry

_Read = TypeVar("_Read")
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
    def label_pages(self) -> dict[str, list[Page]]:
        paired = {name: own for name, own in self._paired.items() if name != "roi"}
        return {name: own.pages_for(self.image.pages) for name, own in paired.items()}

    @property
    def _is_own_labels(self) -> bool:
        return self.image.is_by_gpuseg and self.image.pages[0].dtype.itemsize > 1

    @property
    def keeps_own_labels(self) -> bool:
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
            options.threshold or options.has_objects or self.keeps_own_labels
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


def _best_name(wanted: str, names: Sequence[str]) -> str | None:
    """Return the name that is spelt as wanted, or else one that differs only by case."""
    alike = (name for name in names if name.casefold() == wanted.casefold())
    return wanted if wanted in names else next(alike, None)
