"""What is the same for a file's pages and its volumes: opening it, its records, and its end."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from gpuseg.backend import Backend
from gpuseg.batch.digest import row_origin
from gpuseg.batch.file.destination import Destination
from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.file.skipping import find_skip
from gpuseg.batch.finished import Finished
from gpuseg.batch.pipes import open_task
from gpuseg.batch.runners.buffers import BufferPool, ByteBudget, Work
from gpuseg.batch.runners.device import Request
from gpuseg.batch.settings import Settings, Task
from gpuseg.batch.sharing import ByChannel, ReadPlanes
from gpuseg.errors import DeviceError, DeviceMemoryError, GpusegError
from gpuseg.images.decoder import NoPicture
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import ImageFile
from gpuseg.method.notes import Code, Note, Notes, in_order
from gpuseg.method.options import Options, Pair
from gpuseg.method.results import Summary
from gpuseg.pipeline.jobs import Shared
from gpuseg.reports.records import Record, new_record, result_fields
from gpuseg.system.privacy import Privacy

if TYPE_CHECKING:
    from gpuseg.batch.file.illustration import Pictures
    from gpuseg.images.geometry import Geometry
    from gpuseg.method.objects import ObjectTable
    from gpuseg.reports.rows import Rows


class Engine(Protocol):
    on_gpu: bool  # False while that is not known yet.
    codecs: frozenset[str]  # What it decodes; until it is known, what it probably does.

    def backend(self) -> Backend:
        """Return the device, for work that bypasses `submit`. A worker process gives the CPU."""

    def survey(self, read: ReadPlanes, options: Options, value_range: Pair | None) -> Shared: ...

    def submit(self, request: Request) -> None: ...


@dataclass(kw_only=True)
class RunContext:
    """What all files of a run share."""

    settings: Settings
    reader: PlaneReader
    engine: Engine
    budget: ByteBudget
    buffers: BufferPool
    later: Callable[[Work], None]
    shared: ByChannel
    jobs: int = 1
    piped: bool = False
    privacy: Privacy = field(default_factory=Privacy)


class FileJob(ABC):
    def __init__(
        self, task: Task, context: RunContext, number: int, done: Callable[[int, Finished], None]
    ) -> None:
        self._task, self._context, self._number, self._done = task, context, number, done
        self._image: ImageFile
        self._pages: Sequence[PageInfo] = ()  # Until it is open.
        self._indices = [0]
        self._destination: Destination | None = None
        self._pictures: Pictures | None = None
        self._records: list[Record] = []
        self._rows: list[Rows] = []
        self._error: Exception | None = None
        self._failed_page = 0
        self._origin = ""

    def begin(self) -> None:
        started, first = time.perf_counter(), None
        try:
            if not (skipped := self._task.passed_over or self._open()):
                first = self._start(self._context)
        except Exception as error:
            skipped = str(error) if isinstance(error, NoPicture) and self._task.is_found else ""
            if not skipped:
                self._fail(error)
        self._open_ms = (time.perf_counter() - started) * 1e3
        if first:
            self._context.budget.run_within(*first)
        else:
            self._end(self._blank_records("skipped", skipped) if skipped else [])

    def abandon(self) -> None:
        """Remove what was written so far."""
        if self._destination:
            self._destination.abandon()

    @abstractmethod
    def _start(self, context: RunContext) -> tuple[int, Work]:
        """Return the first step's bytes and the step."""

    def _record_indices(self) -> Sequence[int]:
        return self._indices

    def _open(self) -> str:
        """Read the header and settle the output. Return why the file is skipped, or ''."""
        task, context, settings = self._task, self._context, self._context.settings
        self._image = image = open_task(task, settings)
        self._pages = image.pages
        self._indices = context.reader.select(image)
        self._destination = destination = Destination(
            task, settings, image, self._indices, context.privacy, piped=context.piped
        )
        self._origin = row_origin(settings, destination.tag) if settings.is_recorded else ""
        if settings.skip_existing and not (context.piped or settings.plot):
            pages = [image.pages[index] for index in self._indices]
            if skip := find_skip(task, settings, destination, pages, self._origin):
                self._origin = self._origin if skip.is_current else ""
                return skip.reason
        metadata = image.metadata
        if context.reader.picks_pages(image):
            metadata = metadata.single_channel(image.pages[self._indices[0]].channel or 0)
        self._destination.claim(metadata)
        if settings.makes_pictures:
            from gpuseg.batch.file.illustration import Pictures

            self._pictures = Pictures(settings, len(self._record_indices()))
        options = settings.options
        shows_objects = settings.makes_pictures and options.counts_objects
        self._keeps_labels = options.draws_objects or shows_objects
        return ""

    @cached_property
    def _geometry(self) -> "Geometry":
        from gpuseg.images.geometry import Geometry

        return Geometry(self._image)

    def _add_record(
        self,
        index: int,
        summary: Summary,
        timings: Mapping[str, float],
        device: str,
        found: "ObjectTable | None",
        slices: int | None = None,
    ) -> Record:
        settings = self._context.settings
        assert self._destination
        notes = in_order(
            *self._context.reader.notes(self._image), *self._destination.notes, *summary.notes
        )
        record = self._record(index, summary.status, notes)
        record.update(result_fields(summary, timings, device), slices=slices)
        self._records.append(record)
        if found and settings.options.counts_objects:
            record["objects"] = found.count
        if found and settings.options.measure:
            from gpuseg.batch.file.tabulation import rows_of

            self._rows += rows_of(found, record, self._geometry, index, settings)
        return record

    def _fail(self, error: Exception, index: int | None = None) -> None:
        if isinstance(error, DeviceError) and not isinstance(error, DeviceMemoryError):
            raise error
        # A fault that the kernels met may come to light only after a later page's.
        if self._error is None or (index or 0) < self._failed_page:
            self._failed_page = index or 0
            where = f"page {index}: " if index is not None and len(self._indices) > 1 else ""
            self._error, self._message = error, where + _cause(error)

    def _record(self, index: int, status: str, notes: Notes) -> Record:
        task = self._task
        info = self._pages[index] if self._pages else None
        output = self._destination.name if self._destination and status != "error" else None
        options = self._context.settings.options
        record = new_record(
            task.input, task.first_page + index, output, status, notes, info, options
        )
        if info and self._image.metadata.series:
            record["series"] = self._geometry.series_number(index)
            names = self._geometry.channel_names(index)
            record["channel_name"] = names[self._geometry.channels(index).index(index)] or None
        if info and self._context.settings.series is not None:
            record["series"] = self._context.settings.series
        return record

    def _blank_records(self, status: str, cause: str) -> list[Record]:
        notes = (Note(Code.CAUSE, cause),)
        return [self._record(index, status, notes) for index in self._record_indices()]

    def _end(self, records: list[Record]) -> None:
        spool = self._destination.spool if self._destination else None
        if self._rows and self._context.settings.seals_rows:
            from gpuseg.reports.seals import sealed

            for place, rows in enumerate(sealed(self._rows, self._origin, is_table=True)):
                self._rows[place] = rows
        finished = Finished(records, spool, "", self._pictures, self._rows, self._origin)
        if self._error:
            import traceback

            self.abandon()
            trace = "".join(traceback.format_exception(self._error))
            finished = Finished(self._blank_records("error", self._message), traceback=trace)
            self._error = None  # Its frames hold pixels.
        if self._pages:
            self._image.close()
        self._done(self._number, finished)


def _cause(error: Exception) -> str:
    if isinstance(error, GpusegError):
        return str(error)
    if isinstance(error, MemoryError):
        return "not enough memory; lower --jobs or use a larger machine"
    return f"unexpected {type(error).__name__}: {error}; -v shows where"
