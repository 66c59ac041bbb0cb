"""One file's way from input to mask, as short steps that any worker can take.

Pages are read one after another and written in order, a few at a time, so a stack is never held.
"""

import functools
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from gpuseg.batch.file.destination import Destination
from gpuseg.batch.file.pages import PlaneReader
from gpuseg.batch.pipes import open_task
from gpuseg.batch.runners.buffers import BufferPool, ByteBudget, PageRoom, Work
from gpuseg.batch.runners.device import Request
from gpuseg.batch.settings import Finished, Settings, Task
from gpuseg.batch.sharing import ByChannel, ReadPlanes, Surveyed, page_job, share_file
from gpuseg.errors import DeviceError, DeviceMemoryError, GpusegError, InputError
from gpuseg.images.metadata import PageInfo
from gpuseg.images.reader import ImageFile
from gpuseg.method.options import Options, Pair
from gpuseg.method.planes import NotDecoded, Outputs
from gpuseg.method.remedies import Unmatched, unmatched_notes
from gpuseg.pipeline.stages import Job, Outcome
from gpuseg.reports.records import Record, new_record, result_fields

if TYPE_CHECKING:
    from gpuseg.batch.file.illustration import Pictures

_STACK_BYTES_IN_FLIGHT = 96 << 20
# The CPU's levels and validity, or its planes of preparation, up to where it turns to strips.
_CPU_BYTES_PER_PIXEL, _PREPARING_BYTES_PER_PIXEL, _CPU_MOST_BYTES = 3, 10, 320 << 20


class Engine(Protocol):
    on_gpu: bool  # False while that is not known yet.
    codecs: frozenset[str]  # What it decodes; until it is known, what it probably does.

    def survey(self, read: ReadPlanes, options: Options, value_range: Pair | None) -> Surveyed: ...

    def submit(self, request: Request) -> None: ...


@dataclass(kw_only=True)
class Workshop:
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


@dataclass(slots=True)
class _Page:
    place: int  # Among the pages that are written.
    cost: int
    room: PageRoom | None = None
    job: Job | None = None
    decode_ms: float = 0.0
    outcome: Outcome | Exception | None = None


class FileRun:
    def __init__(
        self, task: Task, shop: Workshop, number: int, done: Callable[[int, Finished], None]
    ) -> None:
        self._task, self._shop, self._number, self._done = task, shop, number, done
        self._image: ImageFile
        self._image_lock = threading.Lock()  # A page may be read again while a later one is read.
        self._pages: Sequence[PageInfo] = ()  # Until it is open.
        self._indices = [0]
        self._destination: Destination | None = None
        self._pictures: Pictures | None = None
        self._shared = shop.shared
        self._records: list[Record] = []
        self._unmatched: list[Unmatched] = []
        self._error: Exception | None = None
        self._failed_page = 0
        # The lock guards these: pages begun, pages through, and who is reading or writing.
        self._lock = threading.Lock()
        self._begun = self._through = 0
        self._is_reading = self._is_writing = False
        self._computed: dict[int, _Page] = {}

    def begin(self) -> None:
        started = time.perf_counter()
        try:
            skipped = self._task.passed_over or self._open()
        except Exception as error:
            self._fail(error)
            skipped = ""
        self._open_ms = (time.perf_counter() - started) * 1e3
        if skipped:
            self._end(self._blank_records("skipped", skipped))
        elif self._error:
            self._end([])
        else:
            self._shop.budget.run_within(*self._next_read())

    def abandon(self) -> None:
        """Remove what was written so far."""
        if self._destination:
            self._destination.abandon()

    def _open(self) -> str:
        """Read the header and settle the output. Returns why the file is skipped, if it is."""
        task, shop, settings = self._task, self._shop, self._shop.settings
        self._image = image = open_task(task, settings)
        self._pages = image.pages
        self._indices = shop.reader.select(image)
        self._destination = Destination(task, settings, image, self._indices, piped=shop.piped)
        if skipped := self._destination.reason_to_skip():
            return skipped
        picked = shop.reader.picks_pages(image)
        self._destination.claim(image.metadata.single_channel() if picked else image.metadata)
        self._drawing = self._destination.drawing
        if settings.overlay or settings.plot or settings.thumbnails:
            from gpuseg.batch.file.illustration import Pictures

            self._pictures = Pictures(settings, len(self._indices))
        page_bytes = image.pages[self._indices[0]].nbytes
        self._most_in_flight = max(1, min(shop.jobs + 2, _STACK_BYTES_IN_FLIGHT // page_bytes))
        return ""

    def _next_read(self) -> tuple[int, Work]:
        """Claim the next page; at the start, or with the lock held."""
        info = self._pages[self._indices[self._begun]]
        area = info.width * info.height
        per_pixel = (
            _PREPARING_BYTES_PER_PIXEL
            if self._shop.settings.options.prepares
            else _CPU_BYTES_PER_PIXEL
        )
        scratch = 0 if self._shop.engine.on_gpu else min(area * per_pixel, _CPU_MOST_BYTES)
        page = _Page(self._begun, info.nbytes + area + scratch)
        self._begun += 1
        self._is_reading = True
        return page.cost, functools.partial(self._read, page)

    def _read_on(self) -> None:
        """With the lock held: have a worker read another page, if there is room for one."""
        room = self._begun - self._through < self._most_in_flight
        if room and not (self._is_reading or self._error) and self._begun < len(self._indices):
            self._shop.later(functools.partial(self._shop.budget.run_within, *self._next_read()))

    def _read(self, page: _Page) -> None:
        # Pictures need the pixels at hand.
        self._make_job(page, frozenset() if self._pictures else self._shop.engine.codecs)
        with self._lock:
            self._is_reading = False
            self._read_on()
        self._submit(page)

    def _make_job(self, page: _Page, codecs: frozenset[str]) -> None:
        shop, options = self._shop, self._shop.settings.options
        index = self._indices[page.place]
        info = self._pages[index]
        started = time.perf_counter()
        try:
            is_first = page.place == 0 and page.room is None
            if is_first and shop.settings.share == "file" and len(self._indices) > 1:
                survey = shop.engine.survey
                self._shared = share_file(survey, options, shop.reader, self._image, self._indices)
            shape = self._drawing.shape(info.height, info.width)
            page.room = PageRoom(shop.buffers, info.nbytes + info.height, shape[0] * shape[1])
            with self._image_lock:
                plane = shop.reader.read(self._image, index, page.room.allocate, codecs=codecs)
            mask, shared = page.room.allocate(shape, "u1"), self._shared.get(info.channel or 0)
            marks = None
            if shop.settings.thumbnails and options.sifts:
                marks = np.empty((info.height, -(-info.width // 8)), np.uint8)
            page.job = page_job(plane, Outputs(mask, marks), self._drawing, options, shared)
        except Exception as error:
            self._fail(error, index)
        page.decode_ms += (time.perf_counter() - started) * 1e3

    def _submit(self, page: _Page) -> None:
        if page.job and page.room and page.room.buffer:
            done = functools.partial(self._arrive, page)
            self._shop.engine.submit(Request(page.job, page.room.buffer, done))
        else:
            self._arrive(page, None)

    def _arrive(self, page: _Page, outcome: Outcome | Exception | None) -> None:
        """Write this page and any that waited for it, unless an earlier one is still to come."""
        if isinstance(outcome, NotDecoded):
            self._empty(page)
            self._make_job(page, frozenset())
            self._submit(page)
            return
        page.outcome = outcome
        with self._lock:
            self._computed[page.place] = page
            if self._is_writing or self._through not in self._computed:
                return
            self._is_writing = more = True
        while more:
            page = self._computed.pop(self._through)
            try:
                if not self._error:
                    self._write(page)
            except Exception as error:
                self._fail(error, self._indices[page.place])
            self._empty(page)
            self._shop.budget.release(page.cost)
            with self._lock:
                self._through += 1
                self._read_on()
                self._is_writing = more = self._through in self._computed
                ended = self._through == self._begun
        if ended:
            if self._unmatched and (notes := unmatched_notes(self._unmatched)):
                for record in self._records:
                    record["message"] = "; ".join(filter(None, [*notes, record["message"]]))
            self._end(self._records)

    def _write(self, page: _Page) -> None:
        if isinstance(page.outcome, Exception):
            raise page.outcome
        assert page.outcome and page.job and self._destination
        started = time.perf_counter()
        summary, timings, details, unmatched = page.outcome
        if unmatched is not None:
            self._unmatched.append(unmatched)
        index = self._indices[page.place]
        info = self._pages[index]
        if shared := self._shared.get(info.channel or 0):
            own = "" if shared.summary.status == "constant" else summary.message
            notes = filter(None, [shared.summary.message, own])
            evaluations, gap = shared.summary.evaluations, shared.summary.gap
            summary = replace(summary, message="; ".join(notes), evaluations=evaluations, gap=gap)
            if shared.summary.status == "error":
                summary = shared.summary
        if summary.status == "error":
            raise InputError(summary.message)
        destination, pictures = self._destination, self._pictures
        view = (
            pictures.view(page.job, summary, self._image, destination.palette) if pictures else None
        )
        destination.write(page.job.outputs[0].mask, view)
        decode_ms = page.decode_ms + (0 if page.place else self._open_ms)
        timings = {"decode": decode_ms, **timings, "encode": (time.perf_counter() - started) * 1e3}
        notes = filter(None, [*self._shop.reader.warnings(self._image), summary.message])
        record = self._record(index, summary.status, "; ".join(notes))
        record.update(
            result_fields(summary, timings, "cuda" if self._shop.engine.on_gpu else "cpu")
        )
        self._records.append(record)
        if pictures and view:
            pictures.keep(view, record, details)

    def _empty(self, page: _Page) -> None:
        if page.job:
            page.job.planes = page.job.outputs = ()
        page.job = None
        if page.room:
            page.room.give_back()

    def _fail(self, error: Exception, index: int | None = None) -> None:
        if isinstance(error, DeviceError) and not isinstance(error, DeviceMemoryError):
            raise error
        # A fault that the kernels met may come to light only after a later page's.
        if self._error is None or (index or 0) < self._failed_page:
            self._failed_page = index or 0
            where = f"page {index}: " if index is not None and len(self._indices) > 1 else ""
            self._error, self._message = error, where + _cause(error)

    def _record(self, index: int, status: str, message: str) -> Record:
        task = self._task
        info = self._pages[index] if self._pages else None
        output = self._destination.name if self._destination and status != "error" else None
        options = self._shop.settings.options
        return new_record(
            task.input, task.first_page + index, output, status, message, info, options
        )

    def _blank_records(self, status: str, message: str) -> list[Record]:
        return [self._record(index, status, message) for index in self._indices]

    def _end(self, records: list[Record]) -> None:
        spool = self._destination.spool if self._destination else None
        finished = Finished(records, mask=spool, pictures=self._pictures)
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
