"""Fits thresholds to several inputs: to all, channel by channel, or to each DICOM series."""

import errno
import functools
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from gpuseg.batch.file.companion import Companion
from gpuseg.batch.file.pages import pages_of
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.file.steps import Models
from gpuseg.batch.runners.budgets import FILE_DESCRIPTORS, job_count
from gpuseg.batch.runners.pool import ThreadDevice
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import GpusegError, InputError
from gpuseg.images.metadata import SlicePlace
from gpuseg.method.planes import Plane, known_range
from gpuseg.method.values import PixelSize
from gpuseg.pipeline import driver
from gpuseg.pipeline.keeping import keep
from gpuseg.pipeline.scenes import ALL_ROWS, NO_CODECS, Allocate, Page, Unreadable
from gpuseg.system.machine import descriptor_room

_MOST_KEPT_HEADERS = 4096
_SHORTAGES = errno.EMFILE, errno.ENFILE, errno.ENOMEM


def fit_all(tasks: Sequence[Task], settings: Settings) -> Models:
    """Fit the inputs in groups. What is unreadable is left out, and reported in its turn."""
    # Each worker may hold a file that has left the cache, and another reader of one.
    region, jobs = (
        Companion.shared_roi(settings),
        descriptor_room(FILE_DESCRIPTORS, job_count(settings)),
    )
    readers = jobs // max(len(tasks), 1)

    light: dict[int, _Opened] = {}

    @functools.lru_cache(jobs)
    def opened(number: int) -> _Opened:
        if own := light.get(number):
            return own
        own = _Opened(source := InputFile(tasks[number], settings, region, readers))
        if number < _MOST_KEPT_HEADERS and source.image.let_go():
            light[number] = own
        return own

    with ThreadDevice(settings, jobs) as device:
        groups: dict[object, list[Page]] = {}
        keys: dict[int | str, object] = {}
        sizes: dict[Page, PixelSize | None] = {}  # A diameter with a unit needs them.
        slices: list[tuple[SlicePlace, str, Page]] = []
        for number, task in enumerate(tasks):
            with suppress(Unreadable), _left_out():
                for index, page in () if task.passed_over else opened(number).pages.items():
                    listed = _Listed(page, functools.partial(opened, number), index)
                    image = opened(number).source.image
                    if settings.options.diameter:
                        sizes[listed] = opened(number).source.geometry.pixel_size(index)
                    if settings.share == "all":
                        channel = image.pages[index].channel or 0
                        keys[channel] = channel
                        groups.setdefault(channel, []).append(listed)
                    elif len(image.pages) == 1 and (place := image.metadata.place) and place.corner:
                        slices.append((place, task.input, listed))
        seen = Counter[object]()
        for place, path, page in sorted(slices, key=lambda own: (own[0].number, own[1])):
            seen[place.group, place.kind, place.corner] += 1  # A place comes once at each time.
            keys[path] = place.group, place.kind, seen[place.group, place.kind, place.corner]
            groups.setdefault(keys[path], []).append(page)
        device.describe()

        async def fit(pages: Sequence[Page]) -> driver.Model:
            options, size = settings.options, sizes.get(pages[0])
            if options.prepares or not known_range(options, pages[0].dtype):  # It takes passes.
                pages = await keep(pages, device, may_use_card=True)
            return await driver.fit(pages, options, device, size)

        models = {
            group: device.wait_for(functools.partial(fit, pages))
            for group, pages in groups.items()
            if len(pages) > 1 or settings.share == "all"
        }
        return {key: models[group] for key, group in keys.items() if group in models}


class _Opened:
    """An input's pages. It is closed once nobody is reading it and it has left the cache."""

    def __init__(self, source: InputFile) -> None:
        self.source = source
        weakref.finalize(self, source.close)
        source.select()
        infos = source.image.pages
        self.pages = {at: page for at, page in pages_of(source).items() if not infos[at].kept}


class _Listed(Page):
    """A page whose file is open only while it is needed, since there may be a great many."""

    def __init__(self, page: Page, opened: Callable[[], _Opened], index: int) -> None:
        self.shape, self.dtype = page.shape, page.dtype
        self.by_rows, self.is_sequential = page.by_rows, page.is_sequential
        self.strip_rows, self.is_compressed = page.strip_rows, page.is_compressed
        self._opened, self._index = opened, index

    def read(
        self,
        rows: slice = ALL_ROWS,
        allocate: Allocate = np.empty,
        codecs: frozenset[str] = NO_CODECS,
    ) -> Plane:
        with _left_out():
            opened = self._opened()
            return opened.pages[self._index].read(rows, allocate, codecs)


@contextmanager
def _left_out() -> Iterator[None]:
    """Leave out what is at fault. To do so for a passing shortage would change the thresholds."""
    try:
        yield
    except InputError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, MemoryError) or getattr(cause, "errno", None) in _SHORTAGES:
            raise GpusegError(f"shared thresholds cannot do without an input: {error}") from error
        raise Unreadable from error
