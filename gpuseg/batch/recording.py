"""A run's report and table: which earlier rows they hold, and what each result adds."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from gpuseg.batch.file_result import FileResult
from gpuseg.batch.settings import Settings, Task
from gpuseg.reports import records
from gpuseg.reports.files import SEGMENT_FORMATS, report_format
from gpuseg.reports.headers import PORES
from gpuseg.reports.ledger import UNRECORDED, Ledger
from gpuseg.reports.rows import Rows, encode_records
from gpuseg.reports.tables import FIRST_COLUMNS, PORE_COLUMNS
from gpuseg.system.privacy import Privacy


class Recorder:
    """Its files are completed when `stack` closes. `files` is how many results will come."""

    def __init__(
        self,
        report: str | None,
        table: str | None,
        pores: str | None,
        tasks: Sequence[Task],
        files: int | None,
        settings: Settings,
        stack: ExitStack,
    ) -> None:
        self._settings, self._page = settings, None
        self._report = self._table = self._pores = None
        inputs, privacy = [task.input for task in tasks], Privacy()
        sources = settings.sources(tasks)
        if report:
            if report_format(report, SEGMENT_FORMATS) == "html":
                from gpuseg.reports.pictures.page import Page

                self._page = Page(os.path.dirname(report), files)
            example = self._flat(records.failed_file("", "", settings.options))
            gates = privacy.gates(sources, report)
            self._report = Ledger(report, "report", inputs, gates, list(example), self._page)
        if table:
            self._table = Ledger(
                table, "table", inputs, privacy.gates(sources, table), FIRST_COLUMNS
            )
        if pores:
            self._pores = Ledger(pores, PORES, inputs, privacy.gates(sources, pores), PORE_COLUMNS)
        ledgers = self._report, self._table, self._pores
        self._ledgers = [stack.enter_context(each) for each in ledgers if each]

    def with_earlier_rows(self, task: Task) -> Task:
        """Attach a task's earlier rows. It may be skipped only if each file has current ones."""
        outputs = task.possible_outputs(self._settings.format)
        found = [each for ledger in self._ledgers if (each := ledger.recorded(task.input, outputs))]
        if len({each.origin for each in found}) > 1:
            found = [UNRECORDED]
        return task._replace(recorded=min(found, default=None))

    def start(self, stack: ExitStack) -> None:
        """Create the files, and have `stack` complete them before it stops the runner."""
        for ledger in self._ledgers:
            stack.push(ledger).start()

    def add(self, finished: FileResult) -> None:
        input, status = finished.records[0]["input"], finished.records[0]["status"]
        if self._table:
            self._table.add(input, status, finished.rows, finished.origin)
        if self._pores:
            self._pores.add(input, status, finished.pores, finished.origin)
        if self._report:
            rows = self._report_rows(finished, self._report.is_csv)
            self._report.add(input, status, [rows], finished.origin)

    def _report_rows(self, finished: FileResult, as_csv: bool) -> Rows:
        shown = finished.records
        if self._page:
            thumbnails = finished.pictures.thumbnails if finished.pictures else None
            shown = list(self._page.entries(shown, thumbnails))
        return encode_records([*map(self._flat, shown)] if as_csv else shown, as_csv)

    def _flat(self, record: records.Record) -> records.Record:
        return records.flatten(record, self._settings.options.classes)
