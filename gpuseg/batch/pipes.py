"""Standard input and other pipes: frame by frame as they arrive, or spooled to be read again."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpuseg.batch.settings import STDIO, Settings, Task
from gpuseg.batch.spool import FRAME_STARTS, Spool
from gpuseg.errors import InputError
from gpuseg.system.limits import LIMITS
from gpuseg.system.portable import widen_pipe
from gpuseg.system.special import is_special, spool

if TYPE_CHECKING:
    from gpuseg.images.reader import ImageFile

_LARGE_READ = 1 << 18  # More than any reader's own buffer.
_QUICK_SECONDS = 0.01  # Threads keep up with frames that are further apart.
FRAME_FORMATS = (None, "png", "pbm", "pgm")  # Images in these can simply follow each other.


def open_task(task: Task, settings: Settings) -> "ImageFile":
    """Open a task's input, and apply any calibration that the user gave."""
    image, options = _open(task, settings), settings.options
    is_drawn_at_dpi = options.dpi and image.pages[0].paper  # A PDF's pages keep their size.
    if (size := options.calibration) and not is_drawn_at_dpi:
        from gpuseg.images.geometry import calibrate

        calibrate(image, size, for_imagej=not options.dpi and settings.compression != "group4")
    return image


def _open(task: Task, settings: Settings) -> "ImageFile":
    from gpuseg.images.source import changed

    if task.refusal:
        raise InputError(task.refusal)
    if isinstance(task.content, Spool):
        return task.content.open(settings.open)
    if task.version and task.version != _version(task, settings):
        raise changed()
    if task.slices or task.grid:
        from gpuseg.images.metadata import Series
        from gpuseg.images.stack import open_slices

        opened = partial(settings.open, every_series=True)
        grid = task.grid
        along = grid and Series(grid.axes, grid.shape, channel_names=grid.channel_names)
        return open_slices([*map(settings.locate, task.files)], opened, settings.series, along)
    return settings.open(
        settings.locate(task.input) if task.content is None else b"".join(task.content)
    )


def _version(task: Task, settings: Settings) -> tuple[int, int] | None:
    try:
        status = os.stat(settings.locate(task.input))
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def arrives_in_frames(task: Task, settings: Settings) -> bool:
    """Return whether masks can be passed on frame by frame, before standard input ends."""
    return (
        task.input == STDIO
        and settings.share in ("auto", "page")
        and not settings.options.volume
        and settings.format in FRAME_FORMATS
        and is_special(task.target)
    )


class Frames:
    """A task for each frame of standard input, and a failed one if a frame is faulty."""

    def __init__(self, whole: Task) -> None:
        self.whole, self._pipe = whole, _standard_input()
        self._tasks = _frames(whole, self._pipe)

    def __iter__(self) -> Iterator[Task]:
        return self._tasks

    def come_quickly(self) -> bool:
        """Wait for the first frame, and tell whether it is small and another is on its heels."""
        import select

        first = next(self._tasks)
        self._tasks = chain([first], self._tasks)
        pieces = first.content
        if not isinstance(pieces, tuple) or sum(map(len, pieces)) > LIMITS.piped_bytes:
            return False
        return bool(select.select([self._pipe], [], [], _QUICK_SECONDS)[0] and self._pipe.peek(1))


def _frames(task: Task, pipe: io.BufferedReader) -> Iterator[Task]:
    from gpuseg.images.frames import frames_in_pieces

    if pipe.peek(1)[:1] not in FRAME_STARTS:
        yield _spooled(task, pipe)
        return
    number = 0
    try:
        for frame in frames_in_pieces(pipe):
            yield task._replace(content=frame, first_page=number)
            number += 1
    except InputError as error:
        yield task._replace(refusal=str(error), first_page=number)


def spool_pipes(tasks: Iterable[Task], settings: Settings) -> Iterator[Task]:
    """Copy standard input to a temporary file, and other pipes too if the run reads them twice."""
    for task in tasks:
        if task.input == STDIO:
            yield _spooled(task, _standard_input())
        elif settings.share == "all" and is_special(task.input):
            # One that cannot be opened is reported when its turn comes.
            with suppress(OSError), open(task.input, "rb") as pipe:
                task = _spooled(task, pipe)
            yield task
        elif settings.share == "all" and not task.slices:
            yield task._replace(version=_version(task, settings))
        else:
            yield task


@contextmanager
def spool_region(settings: Settings) -> Iterator[Settings]:
    """Copy a piped `--roi` to a temporary file, since each worker reads it anew."""
    if settings.roi is None or not Path(settings.roi).is_fifo():
        yield settings
        return
    with open(settings.roi, "rb") as pipe, spool(pipe) as copy:
        yield replace(settings, roi=f"/dev/fd/{copy.fileno()}")


def _standard_input() -> io.BufferedReader:
    widen_pipe(sys.stdin.fileno())
    # A reader of its own: a thread that waits in sys.stdin would abort the interpreter's exit.
    return io.BufferedReader(_Pipe(sys.stdin.fileno(), "rb", closefd=False))


class _Pipe(io.FileIO):
    def readinto(self, room: Any) -> int | None:
        """Fill a large room in one call. Its reader asks for so much only if it needs all of it."""
        from gpuseg.system.compiled import loops

        is_large = len(room) > _LARGE_READ and sys.platform != "win32"
        return (is_large and loops.read_fully(self.fileno(), room)) or super().readinto(room)


def _spooled(task: Task, pipe: io.BufferedReader) -> Task:
    try:
        return task._replace(content=Spool(pipe))
    except InputError as error:
        return task._replace(refusal=str(error))
    except OSError as error:
        cause = str(error.strerror).lower()
        return task._replace(refusal=f"cannot be kept in a temporary file: {cause}; set TMPDIR")
