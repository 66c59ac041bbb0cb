"""`--skip-existing`: whether an input's mask is there, and is what this run would make."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuseg.batch.file.destination import Destination
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.settings import Settings, Task
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import ImageFile, whole_image
from gpuseg.images.tag import is_whole_geojson
from gpuseg.method.notes import Code, Note
from gpuseg.system.atomic import discard_leftover
from gpuseg.system.special import is_special, last_written

_OUTPUT_EXISTS = Note(Code.ROUTINE, "its output exists")


class Skip(NamedTuple):
    reason: Note
    is_current: bool  # Otherwise the file under the mask's name is not gpuseg's.


def find_skip(source: InputFile, outputs: Destination, origin: str) -> Skip | None:
    """Return why the input can be skipped, or None if it must be segmented."""
    task, settings, names = source.task, source.settings, outputs.names
    if not settings.skip_existing or outputs.is_piped or settings.plot:
        return None
    path = settings.locate(names[0])
    tag, changed = outputs.tag.encode(), _last_change(task, settings)
    contents = {settings.locate(name): pages for name, pages in outputs.contents().items()}

    def fault_of(image: ImageFile, path: str) -> str:
        pages = contents[path]
        # A page that is replaced within its PDF may be read back cropped, or drawn.
        is_replaced = source.image.metadata.original and len(image.pages) == len(pages)
        if not is_replaced and _sizes(image.pages, settings) != _sizes(pages, settings):
            return "of another size"
        return "older" if last_written(path) < changed else ""

    def is_current(image: ImageFile | None, path: str) -> bool:
        return bool(image and image.software == tag and not fault_of(image, path))

    if settings.format == "geojson":
        if not is_whole_geojson(path, tag) or last_written(path) < changed:
            return None
    elif not (mask := whole_image(path)):
        return None
    elif not mask.is_by_gpuseg:
        reason = _OUTPUT_EXISTS
        if fault := fault_of(mask, path):
            reason = Note(Code.CAUSE, f"{names[0]} is {fault}, but gpuseg did not write it")
        elif settings.options.measure:
            reason = Note(Code.CAUSE, f"gpuseg did not write {names[0]}, so it is not measured")
        return Skip(reason, is_current=False)
    elif not is_current(mask, path):
        return None
    if not all(is_current(whole_image(at), at) for at in map(settings.locate, names[1:])):
        return None
    if task.recorded and (task.recorded.origin != origin or task.recorded.time_ns < changed):
        return None
    discard_leftover(path)
    return Skip(_OUTPUT_EXISTS, is_current=True)


def _sizes(pages: Sequence[PageInfo], settings: Settings) -> list[object]:
    """Return each page's size or, since `--scale` leaves only that alone, its shape."""
    is_scaled = settings.options.scale != 1
    return [p.width / p.height if is_scaled else (p.width, p.height) for p in pages]


def _last_change(task: Task, settings: Settings) -> float:
    """Return when the input was last written. What comes through a pipe is always new."""
    paths = [*map(settings.locate, task.files)]
    if task.content is not None or any(map(is_special, paths)):
        return float("inf")
    return max(map(last_written, paths))
