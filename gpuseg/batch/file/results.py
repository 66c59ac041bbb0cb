"""Gathers one file's records, rows and pictures."""

import time
from typing import TYPE_CHECKING

from gpuseg.batch.digest import row_origin
from gpuseg.batch.file.destination import Destination, EncodedPage
from gpuseg.batch.file.sink import FileSink
from gpuseg.batch.file.skipping import Skip
from gpuseg.batch.file.source import InputFile
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import DeviceError, DeviceMemoryError, GpusegError
from gpuseg.images.decoder import NoPicture
from gpuseg.method.notes import Code, Note, Notes, in_order
from gpuseg.method.unmatched import Unmatched, unmatched_notes
from gpuseg.pipeline.sinks import SceneResult
from gpuseg.reports.records import Record, new_record, result_fields

if TYPE_CHECKING:
    from gpuseg.batch.file.illustration import Pictures
    from gpuseg.reports.rows import Rows


class Results:
    """Its records say as much as is known of the file by then. Scenes are added in their order."""

    source: InputFile | None = None
    destination: Destination
    pictures: "Pictures | None" = None
    origin = ""  # A digest of what made the records and rows.
    _output: str | None = None

    def __init__(self, task: Task, settings: Settings) -> None:
        self._task, self.settings = task, settings
        self._records: list[Record] = []
        self._rows: list[Rows] = []
        self._pores: list[Rows] = []
        self._unmatched: list[Unmatched] = []

    def aim(self, destination: Destination) -> Destination:
        """Note where the masks go, and return that."""
        settings, self.destination, self._output = self.settings, destination, destination.name
        is_whole = self._task.page is None  # A page needs no origin, which reads all of `--within`.
        if settings.is_recorded and self.source and is_whole:
            self.origin = row_origin(settings, destination.tag, self.source.checksums("within"))
        if settings.makes_pictures and self.source:
            from gpuseg.batch.file.illustration import Pictures

            self.pictures = Pictures(settings, len(self.source.scene_indices))
        return destination

    def add(self, sink: FileSink, result: SceneResult, device: str) -> None:
        source, options, index = self.source, self.settings.options, sink.indices[0]
        assert source
        summary, found = result.summary, result.objects[0] if result.objects else None
        notes = in_order(*source.notes(), *self.destination.notes, *summary.notes)
        decode_ms = sum([source.decode_ms[at] for at in sink.indices])
        timings = {"decode": decode_ms, **result.answer.timings, "encode": sink.encode_ms}
        self._records.append(record := self._record(index, summary.status, notes))
        record.update(result_fields(summary, timings, device))
        if not (summary.thresholds or summary.status != "ok"):  # Its objects were given.
            record.update(dict.fromkeys(["search", "score", "separability", "evaluations"]))
        if options.volume:
            record["slices"] = len(sink.indices)
        if result.unmatched is not None:
            self._unmatched.append(result.unmatched)
        if found and options.counts_objects:
            record["objects"] = found.count
        if found and options.measure:
            from gpuseg.batch.file.tabulation import rows_of

            self._rows += rows_of(found, record, source.geometry, index, self.settings)
        if found and found.pore_sizes:
            from gpuseg.batch.file.tabulation import pore_rows

            self._pores.append(pore_rows(found.pore_sizes, record, self.settings))
        if self.pictures and sink.view:
            self.pictures.keep(sink.view, record, result.answer.details, found)

    def add_kept(self, index: int, reason: Note) -> None:
        assert self.source
        notes = in_order(reason, *self.source.notes(), *self.destination.notes)
        self._records.append(self._record(index, "kept", notes))
        if self.pictures:
            self.pictures.thumbnails.append(None)

    def of_page(self, outputs: EncodedPage) -> FileResult:
        """Return what a worker process has made of one page, for the file's own `add_page`."""
        tables = self._rows, "", self._pores
        return FileResult(self._records, None, "", self.pictures, *tables, outputs, self._unmatched)

    def add_page(self, page: FileResult) -> None:
        self._records += page.records
        self._rows += page.rows
        self._pores += page.pores
        self._unmatched += page.unmatched
        if self.pictures and page.pictures:
            self.pictures.thumbnails += page.pictures.thumbnails

    def completed(self) -> FileResult:
        """Complete the records and then, since nothing else can now fail, the outputs."""
        if self._unmatched and (notes := unmatched_notes(self._unmatched)):
            for record in self._records:
                record["notes"] = in_order(*notes, *record["notes"])
        self._seal(self._rows if self.settings.seals_rows else [])
        self._seal(self._pores if self.settings.seals_pores else [])
        started, timings = time.perf_counter(), self._records[-1]["timings_ms"]
        self.destination.complete()
        ms = (time.perf_counter() - started) * 1e3
        if timings:
            timings.update({stage: round(timings[stage] + ms, 4) for stage in ("encode", "total")})
        spool = self.destination.spool
        return FileResult(
            self._records, spool, "", self.pictures, self._rows, self.origin, self._pores
        )

    def _seal(self, parts: "list[Rows]") -> None:
        if parts:
            from gpuseg.reports.seals import sealed

            for place, rows in enumerate(sealed(parts, self.origin, is_table=True)):
                parts[place] = rows

    def skipped(self, skip: Skip) -> FileResult:
        return self.blank("skipped", skip.reason)._replace(origin=self.origin * skip.is_current)

    def failed(self, error: Exception) -> FileResult:
        """Return the records of a file that has failed. A failure of the GPU is raised."""
        import traceback

        if isinstance(error, DeviceError) and not isinstance(error, DeviceMemoryError):
            raise error
        if isinstance(error, NoPicture) and self._task.is_found and not self.source:
            return self.blank("skipped", Note(Code.CAUSE, str(error)))
        self._output, page = None, getattr(error, "page", None)
        is_of_several = self.source and (len(self.source.indices) > 1 or self._task.slices)
        where = ""
        if self.source and page is not None and is_of_several:
            where = f"page {page + bool(self.source.image.pages[page].paper)}: "  # As in a viewer.
        blank = self.blank("error", Note(Code.CAUSE, where + _cause(error)))
        return blank._replace(traceback="".join(traceback.format_exception(error)))

    def blank(self, status: str, cause: Note) -> FileResult:
        """Return records with no results, for a file that has failed or is skipped."""
        scenes = self.source.scene_indices if self.source else [[0]]
        return FileResult([self._record(indices[0], status, (cause,)) for indices in scenes])

    def _record(self, index: int, status: str, notes: Notes) -> Record:
        task, source, settings = self._task, self.source, self.settings
        info, page = source and source.image.pages[index], task.first_page + index
        output = self._output and self.destination.name_of(index)
        record = new_record(task.input, page, output, status, notes, info, settings.options)
        if source and source.image.metadata.series:
            record["series"] = source.geometry.series_number(index)
            record["channel_name"] = source.geometry.channel_name(index) or None
        if source and settings.series is not None:
            record["series"] = settings.series
        return record


def _cause(error: Exception) -> str:
    if isinstance(error, GpusegError):
        return str(error)
    if isinstance(error, MemoryError):
        return "not enough memory; lower --jobs or use a larger machine"
    return f"unexpected {type(error).__name__}: {error}; -v shows where"
