"""What `gpuseg optimize` and `gpuseg compare` share: the check of their outputs, and a bar."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

from gpuseg.batch.guards import check_output
from gpuseg.errors import UsageError
from gpuseg.reports import files
from gpuseg.reports.pictures import convergence


def check_outputs(
    report: str | None, kind: str, plot: str | None, inputs: Sequence[str | None], force: bool
) -> None:
    """Refuse a report or plot now, so that a mistake does not wait until the runs are over."""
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


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Callable[[float], object]]:
    """Give a function that shows the share of the work that is done, on a terminal."""
    shown = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1, bar_format=shown, delay=2, leave=False, disable=quiet or None) as bar:
        yield lambda share: bar.update(share - bar.n)
