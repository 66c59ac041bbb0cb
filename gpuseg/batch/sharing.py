"""`--share file` and `--share all`: one range and threshold for many pages, channel by channel.

A survey finds them; then each page is segmented like any other, with the two given.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from gpuseg.backend import Backend
from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.file.scene import Scene
from gpuseg.batch.pipes import open_task
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import InputError
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import ImageFile
from gpuseg.method.options import Options, Pair
from gpuseg.method.planes import Plane, known_range
from gpuseg.pipeline import stages
from gpuseg.pipeline.jobs import Shared

ByChannel = dict[int, Shared]
ReadPlanes = Callable[[], Iterable[Plane]]  # Called again for each pass.
Survey = Callable[[ReadPlanes, Options, Pair | None], Shared]


def survey_on(backend: Backend, read: ReadPlanes, options: Options, known: Pair | None) -> Shared:
    workspace = backend.acquire()
    try:
        return stages.shared_threshold(workspace, read, options, known)
    finally:
        backend.release(workspace)


def share_file(
    survey: Survey, options: Options, scene: Scene, image: ImageFile, indices: Sequence[int]
) -> ByChannel:
    def planes(channel: int) -> Iterator[Plane]:
        return map(scene.read, _of_channel(image, indices, channel))

    return survey_channels(survey, options, [image.pages[index] for index in indices], planes)


def _of_channel(image: ImageFile, indices: Sequence[int], channel: int) -> list[int]:
    return [index for index in indices if (image.pages[index].channel or 0) == channel]


def share_all(
    backend: Backend, settings: Settings, tasks: Sequence[Task], jobs: int, budget: int
) -> ByChannel:
    """Survey all inputs together. Unreadable ones are left out, and reported when segmented."""
    reader = PlaneReader(settings)
    kinds: set[PageInfo] = set()
    readable = []
    for task in tasks:
        try:
            if not task.passed_over:
                with closing(open_task(task, settings)) as image:
                    kinds.update(image.pages[index] for index in reader.select(image))
                    is_small = len(image.pages) == 1 and not reader.goes_by_rows(image.pages[0])
                    readable.append((task, is_small))
        except InputError:
            continue

    def planes_of(task: Task, channel: int) -> Iterator[Plane]:
        try:
            with closing(open_task(task, settings)) as image:
                indices = _of_channel(image, reader.select(image), channel)
                yield from map(reader.scene(image, indices).read, indices)
        except InputError:
            return

    def planes(channel: int) -> Iterator[Plane]:
        from concurrent.futures import ThreadPoolExecutor

        from gpuseg.system.parallel import map_ahead

        def read(entry: tuple[Task, bool]) -> Iterable[Plane]:
            """Read a single page now, side by side with others, but a stack lazily by pages."""
            task, is_small = entry
            return list(planes_of(task, channel)) if is_small else planes_of(task, channel)

        threads = max(1, min(jobs, budget // max(page.nbytes for page in kinds)))
        with ThreadPoolExecutor(threads) as pool:
            for own in map_ahead(pool, read, readable, threads - 1):
                yield from own

    options = settings.options.for_slices if settings.options.volume else settings.options
    return survey_channels(functools.partial(survey_on, backend), options, kinds, planes)


def survey_channels(
    survey: Survey,
    options: Options,
    pages: Iterable[PageInfo],
    planes: Callable[[int], Iterator[Plane]],
) -> ByChannel:
    ranges: dict[int, set[Pair | None]] = {}
    for page in pages:
        ranges.setdefault(page.channel or 0, set()).add(known_range(options, page.dtype))
    shared = {}
    for channel, known in ranges.items():
        value_range = known.pop() if len(known) == 1 else None
        found = survey(functools.partial(planes, channel), options, value_range)
        # If all are of one value, each page says so itself.
        if found.summary.status != "constant" or (found.recipe and found.recipe.flat_value is None):
            shared[channel] = found
    return shared
