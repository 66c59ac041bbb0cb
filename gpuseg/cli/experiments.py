"""What `gpuseg optimize` and `gpuseg compare` share: their report and plot, and a bar."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from tqdm import tqdm

from gpuseg.batch.guards import check_output
from gpuseg.errors import UsageError
from gpuseg.reports import files
from gpuseg.reports.ledger import Ledger
from gpuseg.reports.pictures import convergence
from gpuseg.reports.pictures.figures import save_figure
from gpuseg.reports.records import Record
from gpuseg.system.privacy import Privacy


class Outputs:
    """Checks a report and a plot at once, so that a mistake does not wait until the runs end."""

    def __init__(
        self, report: str | None, kind: str, plot: str | None, inputs: Sequence[Any], force: bool
    ) -> None:
        self._report, self._kind, self._plot, self._inputs = report, kind, plot, inputs
        if report is not None:
            files.report_format(report)
        if plot is not None:
            files.plot_format(plot, convergence.FORMATS)
        for what, path in (kind, report), ("plot", plot):
            if path is None:
                continue
            if not os.path.isdir(folder := os.path.dirname(path) or "."):
                raise UsageError(f"{path} cannot be written: there is no folder {folder}")
            check_output(path, what, inputs, force)

    def report(self, records: Sequence[Record], flatten: Callable[[Record], Record]) -> None:
        """Write any report. A record's first field names its input, and CSV takes it flattened."""
        if not (path := self._report):
            return
        groups = groupby(records, lambda record: next(iter(record.values())))
        by_input = {name: [*own] for name, own in groups}
        with Ledger(path, self._kind, [*by_input], Privacy().gates(self._inputs, path)) as ledger:
            for name, own in by_input.items():
                ledger.add_records(name, [*map(flatten, own)] if ledger.is_csv else own)

    def plot(self, draw: Callable[[], Any]) -> None:
        if path := self._plot:
            save_figure(draw(), path, Privacy().gates(self._inputs, path))


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[float], object]]:
    """Give a function that shows the share of the work that is done, on a terminal."""
    shown = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1, bar_format=shown, delay=2, leave=False, disable=quiet or None) as bar:
        yield lambda share: bar.update(share - bar.n)
