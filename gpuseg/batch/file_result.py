"""What a runner gives back for each task. Imports no NumPy."""

from collections.abc import Sequence
from typing import IO, TYPE_CHECKING, NamedTuple

from gpuseg.reports.records import Record

if TYPE_CHECKING:
    from gpuseg.batch.file.destination import EncodedPage
    from gpuseg.batch.file.illustration import Pictures
    from gpuseg.method.unmatched import Unmatched
    from gpuseg.reports.rows import Rows


class FileResult(NamedTuple):
    records: list[Record]
    mask: IO[bytes] | None = None  # For a piped run.
    traceback: str = ""
    pictures: "Pictures | None" = None
    rows: "Sequence[Rows]" = ()
    origin: str = ""  # What made its records and rows, if it has a current mask.
    pores: "Sequence[Rows]" = ()
    outputs: "EncodedPage | None" = None  # This and the next are for a task that is one page.
    unmatched: "Sequence[Unmatched]" = ()
