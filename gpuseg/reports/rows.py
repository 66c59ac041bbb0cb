"""Rows of a report or table as text, in CSV or JSON Lines."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gpuseg.reports.records import Record, worded

DIGEST = "digest"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PATH_COLUMNS = ("input", "output", "predicted", "truth")

to_json = json.JSONEncoder(allow_nan=False, check_circular=False).encode


class Rows(NamedTuple):
    columns: Sequence[str]  # They matter only in CSV.
    lines: str


def encode_records(records: Sequence[Record], as_csv: bool) -> Rows:
    """Turn records into rows of text. For CSV, they must be flat and have the same fields."""
    if not as_csv:
        return Rows((), "".join([to_json(worded(record)) + "\n" for record in records]))
    cells = [
        [as_text(name, value) if type(value) is str else value for name, value in record.items()]
        for record in records
    ]
    return Rows(list(records[0]), readable(csv_lines(cells)))


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def csv_cells(lines: str) -> Iterable[list[str]]:
    return csv.reader(io.StringIO(lines, newline=""))


def all_columns(headers: Iterable[Sequence[str]]) -> list[str]:
    """Return each name once, in the order in which they first come, but with the digest last."""
    names = dict.fromkeys(name for header in dict.fromkeys(map(tuple, headers)) for name in header)
    return sorted(names, key=DIGEST.__eq__)


def aligned(rows: Rows, columns: Sequence[str]) -> str:
    """Return CSV rows under other columns, with empty cells for those that they lack."""
    if rows.columns == columns or not columns:
        return rows.lines
    named = (dict(zip(rows.columns, cells, strict=False)) for cells in csv_cells(rows.lines))
    return csv_lines(map(row.get, columns) for row in named)


def as_text(column: str, value: Any) -> Any:
    """Keep a spreadsheet from running a name as a formula. A path stays a valid path."""
    if isinstance(value, str) and value != "-" and value.startswith(_FORMULA_STARTS):
        return ("./" if column in _PATH_COLUMNS else "'") + value
    return value


def readable(text: str) -> str:
    """Replace the bytes of a file name that are not UTF-8 with escapes such as `\\xff`."""
    return text.encode("utf-8", sys.getfilesystemencodeerrors()).decode("utf-8", "backslashreplace")
