"""One file's way from input to mask, as short steps that any worker can take.

Pages are read one after another and written in order, a few at a time, so a stack is never held.
"""

import functools
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuseg.batch.file.job import FileJob, RunContext
from gpuseg.batch.file.scene import Scene
from gpuseg.batch.finished import Finished
from gpuseg.batch.runners.buffers import PageRoom, Work
from gpuseg.batch.runners.device import Request, attempt
from gpuseg.batch.settings import Task
from gpuseg.batch.sharing import Survey, share_file, survey_on
from gpuseg.errors import InputError
from gpuseg.images.metadata import PageInfo
from gpuseg.images.size_check import check_memory
from gpuseg.method.notes import Notes, in_order, message
from gpuseg.method.planes import Drawing, NotDecoded, Outputs, Plane
from gpuseg.method.remedies import Unmatched, unmatched_notes
from gpuseg.method.results import Summary, noting
from gpuseg.pipeline.jobs import Answer, Job, Outcome, Unsummed

_STACK_BYTES_IN_FLIGHT = 96 << 20
# The CPU's levels and validity, or its planes of preparation, up to where it turns to strips.
_CPU_BYTES_PER_PIXEL, _PREPARING_BYTES_PER_PIXEL, _CPU_MOST_BYTES = 3, 10, 320 << 20
_SPLITTING_BYTES_PER_PIXEL = 12
_ALIGNMENT = 64
_BYTES_OF_ROWS = 1 << 30  # The bands and strips of a page that goes through by rows.
_LABEL_BYTES = 8  # As they are numbered, and as they are stored.
_CLASSES_TOO_LARGE = "clean-up and objects hold a byte for each pixel, so try --level"


@dataclass(slots=True)
class _Page:
    place: int  # Among the pages that are written.
    cost: int
    room: PageRoom | None = None
    job: Job | None = None
    decode_ms: float = 0.0
    notes: Notes = ()
    device: str = ""  # Where that is not the engine's.
    outcome: Outcome | Exception | None = None


class FileRun(FileJob):
    _scene: Scene | None = None  # If its pages share their thresholds.

    def __init__(
        self, task: Task, context: RunContext, number: int, done: Callable[[int, Finished], None]
    ) -> None:
        super().__init__(task, context, number, done)
        self._image_lock = threading.Lock()  # A page may be read again while a later one is read.
        self._shared = context.shared
        self._unmatched: list[Unmatched] = []
        # The lock guards these: pages begun, pages through, and who is reading or writing.
        self._lock = threading.Lock()
        self._begun = self._through = 0
        self._is_reading = self._is_writing = False
        self._computed: dict[int, _Page] = {}

    def _start(self, context: RunContext) -> tuple[int, Work]:
        assert self._destination
        options, self._drawing = context.settings.options, self._destination.drawing
        if options.finds_objects:
            self._drawing = Drawing.labels(options.classes)
        if options.split:
            from gpuseg.pipeline.labelling import check_splittable

            for page in {self._pages[index] for index in self._indices}:
                check_splittable((page.height, page.width), page.samples * page.dtype.itemsize)
        self._by_rows = {at for at in self._indices if context.reader.goes_by_rows(self._pages[at])}
        for index in self._indices:
            if index in self._by_rows:
                check_memory(self._bytes_beside_rows(self._pages[index]), _CLASSES_TOO_LARGE)
            else:
                self._image.check_fits(index)
        page_bytes = self._pages[self._indices[0]].nbytes
        self._most_in_flight = max(1, min(context.jobs + 2, _STACK_BYTES_IN_FLIGHT // page_bytes))
        if self._by_rows:
            self._most_in_flight = 1
        return self._next_read()

    def _bytes_beside_rows(self, info: PageInfo) -> int:
        """Return the bytes held whole to clean up or count objects, which cross strips."""
        options = self._context.settings.options
        if not (options.cleans_up or options.finds_objects):
            return 0
        mask_bytes = math.prod(self._drawing.shape(info.height, info.width))
        return mask_bytes + info.width * info.height * (1 + _LABEL_BYTES * self._keeps_labels)

    def _object_bytes(self, index: int, info: PageInfo) -> int:
        """Return the bytes for a page's labels, and for its other channels if measured."""
        if not self._context.settings.options.finds_objects:
            return 0
        others = len(self._geometry.channels(index)) - 1
        labels = 4 * info.width * info.height * self._keeps_labels
        measured = self._context.reader.measures_channels
        return labels + _ALIGNMENT + (info.nbytes + _ALIGNMENT) * others * measured

    def _next_read(self) -> tuple[int, Work]:
        """Claim the next page; return its cost and step. After the first page, hold the lock."""
        index, options = self._indices[self._begun], self._context.settings.options
        info = self._pages[index]
        area = info.width * info.height
        per_pixel = _PREPARING_BYTES_PER_PIXEL if options.prepares else _CPU_BYTES_PER_PIXEL
        scratch = min(area * per_pixel, _CPU_MOST_BYTES)
        scratch = max(scratch, area * _SPLITTING_BYTES_PER_PIXEL * bool(options.split))
        held = info.nbytes + area + self._object_bytes(index, info)
        if index in self._by_rows:
            held = _BYTES_OF_ROWS + self._bytes_beside_rows(info)
        page = _Page(self._begun, held + (0 if self._context.engine.on_gpu else scratch))
        self._begun += 1
        self._is_reading = True
        return page.cost, functools.partial(self._read, page)

    def _read_on(self) -> None:
        """Have a worker read another page, if there is room. The caller must hold the lock."""
        room = self._begun - self._through < self._most_in_flight
        if room and not (self._is_reading or self._error) and self._begun < len(self._indices):
            self._context.later(
                functools.partial(self._context.budget.run_within, *self._next_read())
            )

    def _read(self, page: _Page) -> None:
        options = self._context.settings.options
        needs_pixels = self._pictures or options.measure or options.specimen
        self._make_job(page, frozenset() if needs_pixels else self._context.engine.codecs)
        with self._lock:
            self._is_reading = False
            self._read_on()
        self._submit(page)

    def _make_job(self, page: _Page, codecs: frozenset[str]) -> None:
        context, options = self._context, self._context.settings.options
        index = self._indices[page.place]
        info = self._pages[index]
        started = time.perf_counter()
        try:
            is_first = page.place == 0 and page.room is None
            if is_first and context.settings.share != "page" and len(self._indices) > 1:
                self._scene = context.reader.scene(self._image, self._indices)
                if context.settings.share == "file":
                    survey: Survey = context.engine.survey
                    if self._by_rows:
                        survey = functools.partial(survey_on, context.engine.backend())
                    self._shared = share_file(
                        survey, options, self._scene, self._image, self._indices
                    )
            shape = self._drawing.shape(info.height, info.width)
            written = shape[0] * shape[1] + self._object_bytes(index, info)
            image, by_rows = self._image, index in self._by_rows
            allocate: Callable[..., np.ndarray] = np.empty
            if not by_rows:
                page.room = PageRoom(context.buffers, info.nbytes + info.height, written)
                allocate = page.room.allocate
            with self._image_lock:
                plane = context.reader.read(image, index, allocate, codecs=codecs, by_rows=by_rows)
            if options.specimen:
                scene = self._scene or Scene(image, [index], options, lambda _: plane)
                plane, page.notes = scene.confine(index, plane), scene.notes(index)
            is_drawn_later = by_rows and not self._bytes_beside_rows(info)
            mask = None if is_drawn_later else allocate(shape, "u1")
            shared, marks = self._shared.get(info.channel or 0), None
            if context.settings.thumbnails and options.cleans_up:
                marks = np.empty((info.height, -(-info.width // 8)), np.uint8)
            outputs = Outputs(mask, marks, allocate(shape, "i4") if self._keeps_labels else None)
            job = shared and shared.job([plane], [outputs], self._drawing)
            job = job or Job([plane], [outputs], options, self._drawing)
            if options.finds_objects:
                size = self._geometry.pixel_size(index)
                job.sides = size and size.sides(is_volume=False)
                with self._image_lock:
                    job.channels = [
                        context.reader.channels(image, self._geometry, index, plane, allocate)
                    ]
            page.job = job
        except Exception as error:
            self._fail(error, index)
        page.decode_ms += (time.perf_counter() - started) * 1e3

    def _submit(self, page: _Page) -> None:
        if page.job and page.room and page.room.buffer:
            done = functools.partial(self._arrive, page)
            self._context.engine.submit(Request(page.job, page.room.buffer, done))
        elif page.job:
            self._compute_by_rows(page, page.job)
        else:
            self._arrive(page, None)

    def _compute_by_rows(self, page: _Page, job: Job) -> None:
        """Segment a page on a workspace of its own, which writing the mask still needs."""
        backend = self._context.engine.backend()
        workspace, page.device = backend.acquire(), backend.name
        try:
            outcome = attempt(workspace, job)
        except Exception as error:  # Such as a damaged tile. Writing the page raises it again.
            outcome = error
        self._arrive(page, outcome)
        backend.release(workspace)

    def _arrive(self, page: _Page, outcome: Answer | None) -> None:
        """Write this page and any that waited for it, unless an earlier one is still to come."""
        if isinstance(outcome, NotDecoded):
            self._empty(page)
            self._make_job(page, frozenset())
            self._submit(page)
            return
        if isinstance(outcome, Unsummed):
            assert page.job
            outcome = outcome.summed_up(page.job)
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
            self._context.budget.release(page.cost)
            with self._lock:
                self._through += 1
                self._read_on()
                self._is_writing = more = self._through in self._computed
                ended = self._through == self._begun
        if ended:
            if self._unmatched and (notes := unmatched_notes(self._unmatched)):
                for record in self._records:
                    record["notes"] = in_order(*notes, *record["notes"])
            self._end(self._records)

    def _write(self, page: _Page) -> None:
        if isinstance(page.outcome, Exception):
            raise page.outcome
        assert page.outcome and page.job and self._destination
        started = time.perf_counter()
        summary, timings, details, unmatched, solution, found, strips = page.outcome
        if unmatched is not None:
            self._unmatched.append(unmatched)
        index = self._indices[page.place]
        info = self._pages[index]
        if shared := self._shared.get(info.channel or 0):
            summary = _with_survey(summary, shared.summary)
        if summary.status == "error":
            raise InputError(message(summary.notes))
        destination, pictures, view = self._destination, self._pictures, None
        (plane,), (outputs,) = page.job.planes, page.job.outputs
        if found:
            assert solution
            outputs = destination.drawn(outputs, solution)
        if pictures:
            view = pictures.view(plane, outputs, summary, self._image, destination)
        read_ms = _waited_ms(plane)
        if strips:
            from gpuseg.batch.file.bands import DrawnRows

            outputs = Outputs(DrawnRows(self._drawing.shape(info.height, info.width), strips))
        destination.write(page.place, outputs, view)
        encode_ms = (time.perf_counter() - started) * 1e3 - (_waited_ms(plane) - read_ms)
        decode_ms = page.decode_ms + _waited_ms(plane) + (0 if page.place else self._open_ms)
        timings = {"decode": decode_ms, **timings, "encode": encode_ms}
        device = page.device or ("cuda" if self._context.engine.on_gpu else "cpu")
        objects = found[0] if found else None
        record = self._add_record(index, noting(summary, *page.notes), timings, device, objects)
        if pictures and view:
            pictures.keep(view, record, details, objects)

    def _empty(self, page: _Page) -> None:
        if page.job:
            page.job.planes = page.job.outputs = page.job.channels = ()
        page.job = page.outcome = None
        if page.room:
            page.room.give_back()


def _with_survey(own: Summary, survey: Summary) -> Summary:
    """Return a page's summary, with what the search for its shared threshold found."""
    if survey.status == "error":
        return survey
    notes = in_order(*survey.notes, *(() if survey.status == "constant" else own.notes))
    return replace(own, notes=notes, evaluations=survey.evaluations, gap=survey.gap)


def _waited_ms(plane: Plane) -> float:
    """Return the time spent waiting for the rows of a page that is read on demand."""
    return getattr(plane.pixels, "waited_ms", 0.0)
