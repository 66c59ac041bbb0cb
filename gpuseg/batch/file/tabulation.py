"""One page's or volume's objects, as rows of the table."""

from collections.abc import Iterator

from gpuseg.batch.settings import Settings
from gpuseg.method.measures import measurements
from gpuseg.method.objects import Found
from gpuseg.method.values import PixelSize
from gpuseg.reports.records import Record
from gpuseg.reports.tables import Rows, encode

_ROWS_AT_ONCE = 1 << 14  # As Python's numbers, a row takes a kilobyte.


def rows_of(
    found: Found, record: Record, size: PixelSize | None, settings: Settings
) -> Iterator[Rows]:
    """At least one part, so that an empty page too gives the table its columns."""
    options = settings.options
    source = {name: record[name] for name in ("input", "page", "channel")}
    calibration = (size.sides(options.volume), size.unit) if size else ()
    for first in range(0, max(found.count, 1), _ROWS_AT_ONCE):
        columns = measurements(found.part(first, _ROWS_AT_ONCE), options.volume, *calibration)
        columns["object"] += first
        yield encode(source, columns, settings.measures_as_csv)
