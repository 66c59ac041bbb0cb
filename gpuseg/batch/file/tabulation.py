"""One page's or volume's objects, as rows of the table."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuseg.batch.settings import Settings
from gpuseg.images.geometry import Geometry
from gpuseg.method.measures import Columns, measurements
from gpuseg.method.objects import ObjectTable
from gpuseg.reports.records import Record
from gpuseg.reports.rows import Rows
from gpuseg.reports.tables import encode

_ROWS_AT_ONCE = 1 << 13  # A row takes a kilobyte on its way.


def rows_of(
    found: ObjectTable, record: Record, geometry: Geometry, index: int, settings: Settings
) -> Iterator[Rows]:
    """Return the objects' rows in parts: at least one, so an empty page too gives the columns."""
    options, size = settings.options, geometry.pixel_size(index)
    place = _place(record, geometry, index, settings)
    source = {name: record[name] for name in ("input", "page", "channel")}
    calibration = (size.sides(options.volume), size.unit) if size else ()

    def part(first: int) -> Rows:
        own = found.part(first, _ROWS_AT_ONCE)
        columns = measurements(own, options.volume, *calibration, place=place)
        return encode(source, columns, settings.measures_as_csv)

    if found.count <= _ROWS_AT_ONCE:
        return iter([part(0)])
    from gpuseg.system.parallel import in_parallel

    return in_parallel(part, range(0, found.count, _ROWS_AT_ONCE))


def pore_rows(sizes: Columns, record: Record, settings: Settings) -> Rows:
    place = {name: record[name] for name in ("page", "channel") if record[name] is not None}
    cells = {name: np.full(len(sizes["share"]), value) for name, value in place.items()}
    return encode({"input": record["input"]}, sizes | cells, settings.pores_as_csv)


def _place(record: Record, geometry: Geometry, index: int, settings: Settings) -> dict[str, Any]:
    """Return the columns that place the page in its file, for those axes that the file has."""
    place = {
        "series": record["series"],
        "series_name": None if record["series"] is None else geometry.series_name(index),
        "frame": geometry.position(index, "T"),
        "slice": None if settings.options.volume else geometry.position(index, "Z"),
        "channel_name": record["channel_name"],
    }
    names = geometry.channel_names(index)
    if settings.options.channel is not None and len(names) > 1:
        place |= {f"channel_name_{number}": name or None for number, name in enumerate(names)}
    return {name: value for name, value in place.items() if value is not None}
