"""`--measure`: a row for each object. Workers turn rows into text, and the run writes them."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuseg.errors import OutputError
from gpuseg.reports.files import (
    as_text,
    csv_lines,
    growing_file,
    json_array,
    readable,
    report_format,
)
from gpuseg.system.atomic import atomic_write
from gpuseg.system.special import is_special

if TYPE_CHECKING:
    import numpy as np

_FIRST_COLUMNS = "input", "page", "channel", "object"


class Rows(NamedTuple):
    columns: Sequence[str]
    lines: str  # CSV, or JSON Lines.


def encode(source: Mapping[str, Any], columns: "Mapping[str, np.ndarray]", as_csv: bool) -> Rows:
    """`source` has what is the same in each row.

    One template for all rows is twice as quick as `csv`, and four times as `json`.
    """
    names, values = [*source, *columns], []
    cells = [_constant(name, value, as_csv) for name, value in source.items()]
    for name, column in columns.items():
        if column.dtype.kind == "U":
            cells.append(_constant(name, column.item(0) if len(column) else "", as_csv))
        else:
            cells.append("%s")
            values.append(_cells(column, as_csv))
    if as_csv:
        template = ",".join(cells) + "\r\n"
    else:
        pairs = zip(names, cells, strict=True)
        template = "{" + ", ".join(f'"{name}": {cell}' for name, cell in pairs) + "}\n"
    return Rows(names, "".join([template % row for row in zip(*values, strict=True)]))


def _constant(name: str, value: Any, as_csv: bool) -> str:
    if as_csv:  # Alone in its row, an empty cell would be quoted.
        text = csv_lines([[as_text(name, value), ""]]).removesuffix(",\r\n")
    else:
        text = json.dumps(value)
    return readable(text).replace("%", "%%")


def _cells(column: "np.ndarray", as_csv: bool) -> list[Any]:
    import numpy as np

    if column.dtype.kind == "b" and not as_csv:
        return np.where(column, "true", "false").tolist()
    cells = column.tolist()
    for row in np.flatnonzero(~np.isfinite(column)):
        cells[row] = "" if as_csv else "null"
    return cells


@contextmanager
def open_table(path: str) -> Iterator[Callable[[Rows], None]]:
    format = report_format(path, option="--measure")
    if format == "json":
        with json_array(path) as add:
            yield lambda rows: add(rows.lines.splitlines())
    elif format == "jsonl":
        with growing_file(path, "the table") as append:
            yield lambda rows: append(rows.lines)
    else:
        with ExitStack() as stack:
            table = _CsvTable(path, stack)
            yield table.add
            table.add(Rows(_FIRST_COLUMNS, ""))  # Even an empty table has a header.


class _CsvTable:
    """Takes its columns from the first rows, and more whenever a file brings others."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self._path, self._stack, self._columns = path, stack, list[str]()
        self._append = stack.enter_context(growing_file(path, "the table"))

    def add(self, rows: Rows) -> None:
        if not self._columns:
            self._columns = list(rows.columns)
            self._append(csv_lines([self._columns]))
        lines = rows.lines
        if rows.columns != self._columns:
            if added := [name for name in rows.columns if name not in self._columns]:
                self._widen(added)
            given = csv.DictReader(io.StringIO(lines, newline=""), rows.columns)
            lines = csv_lines(map(row.get, self._columns) for row in given)
        self._append(lines)

    def _widen(self, added: list[str]) -> None:
        if is_special(self._path):
            raise OutputError(f"a later file adds the column {added[0]} to a pipe: use JSON Lines")
        self._columns += added
        blanks = [""] * len(added)
        self._stack.close()  # Windows replaces no file that is open.
        with atomic_write(self._path) as new, open(self._path, newline="", encoding="utf-8") as old:
            for number, row in enumerate(csv.reader(old)):
                new.write(csv_lines([row + blanks if number else self._columns]).encode())
        resumed = growing_file(self._path, "the table", resume=True)
        self._append = self._stack.enter_context(resumed)
