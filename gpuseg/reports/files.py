"""The formats of reports, and the file that their rows are added to."""

import csv
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from gpuseg.errors import OutputError, UsageError
from gpuseg.reports.rows import Rows, aligned, all_columns, csv_lines
from gpuseg.system.atomic import atomic_write, output_error, output_errors
from gpuseg.system.interpreter import python
from gpuseg.system.privacy import Gates
from gpuseg.system.special import is_special

FORMATS = ("json", "jsonl", "csv")
SEGMENT_FORMATS = (*FORMATS, "html")
PLOT_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")
_PIECE_LETTERS = 1 << 20


def report_format(path: str, formats: Sequence[str] = FORMATS, option: str = "--report") -> str:
    """Return the format that the suffix names, or else JSON Lines for `-`, pipes and devices."""
    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix in formats:
        return suffix
    if is_special(path):
        return "jsonl"
    names = ", ".join(f".{name}" for name in formats)
    raise UsageError(f"{option} takes - or a file name ending in one of {names}, not {path}")


def plot_format(path: str, formats: Sequence[str] = PLOT_FORMATS) -> str:
    """Return the format that the suffix names. Check for matplotlib without its slow import."""
    from importlib.util import find_spec

    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix not in formats:
        names = ", ".join(f".{name}" for name in formats)
        raise UsageError(f"--plot takes a file name ending in one of {names}, not {path}")
    if find_spec("matplotlib") is None:
        raise UsageError(f"--plot needs matplotlib: {python()} -m pip install matplotlib")
    return suffix


class JsonArray:
    """An array with one row on each line."""

    def wrap(self, texts: Iterable[str], is_cut_short: bool) -> Iterator[str]:
        yield "["
        for number, text in enumerate(texts):
            yield (",\n" if number else "\n") + text.removesuffix("\n").replace("\n", ",\n")
        yield "\n]\n"

    def unwrap(self, lines: Iterable[str]) -> Iterator[str]:
        return (line.rstrip(",\n") + "\n" for line in lines if line.startswith("{"))


class GrowingFile:
    """A file that takes its name at once and grows by whole lines, so that it can be followed.

    CSV takes its columns from the first rows, and more whenever later rows bring others.
    """

    def __init__(self, path: str, what: str, gates: Gates) -> None:
        self.path, self._what, self._columns = path, what, list[str]()
        if not is_special(path):
            with atomic_write(path, gates):
                pass
        self._file = self._open()

    def add(self, rows: Rows) -> None:
        if rows.columns and not self._columns:
            self._columns = list(rows.columns)
            self._append(csv_lines([self._columns]))
        if rows.columns and rows.columns != self._columns:
            if added := [name for name in rows.columns if name not in self._columns]:
                self._widen(added)
            rows = Rows(self._columns, aligned(rows, self._columns))
        self._append(rows.lines)

    def close(self, columns: Sequence[str]) -> None:
        """Close the file, after writing `columns` as its header if it has none yet."""
        with self._file:
            if not self._columns:
                self.add(Rows(columns, ""))

    def texts(self) -> Iterator[str]:
        """Read the file back, some whole lines at a time."""
        with open(self.path, encoding="utf-8", newline="") as file:
            while lines := file.readlines(_PIECE_LETTERS):
                yield "".join(lines)

    def _open(self) -> BinaryIO:
        with output_errors(self.path):
            if self.path == "-":
                return open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)
            return open(self.path, "ab", buffering=0)

    def _append(self, text: str) -> None:
        lines, written = text.encode(), 0
        try:
            while written < len(lines):
                written += self._file.write(lines[written:])
        except OSError as error:
            if written and not is_special(self.path):
                self._file.truncate(self._file.tell() - written)
            raise output_error(error, self._what) from error

    def _widen(self, added: list[str]) -> None:
        if is_special(self.path):
            raise OutputError(f"a later file adds the column {added[0]} to a pipe: use JSON Lines")
        self._columns = all_columns([self._columns, added])
        self._file.close()  # Windows replaces no file that is open.
        with atomic_write(self.path) as new, open(self.path, newline="", encoding="utf-8") as old:
            new.write(csv_lines([self._columns]).encode())
            for row in csv.DictReader(old):
                new.write(csv_lines([map(row.get, self._columns)]).encode())
        self._file = self._open()
