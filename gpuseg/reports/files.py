"""Report files: JSON, JSON Lines and CSV."""

import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from gpuseg.errors import GpusegError, UsageError
from gpuseg.reports.records import Record
from gpuseg.system.atomic import atomic_write, output_error
from gpuseg.system.interpreter import python
from gpuseg.system.interrupts import Interrupted
from gpuseg.system.special import is_special

FORMATS = ("json", "jsonl", "csv")
SEGMENT_FORMATS = (*FORMATS, "html")
PLOT_FORMATS = ("png", "jpg", "jpeg", "pdf", "svg")
CUT_SHORT = Interrupted, GpusegError, MemoryError  # A report is still completed after these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_PATH_COLUMNS = ("input", "output", "predicted", "truth")

Write = Callable[[Sequence[Record]], None]

_to_json = json.JSONEncoder(allow_nan=False).encode


def report_format(path: str, formats: Sequence[str] = FORMATS, option: str = "--report") -> str:
    """By suffix; standard output, pipes and devices without one get JSON Lines."""
    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix in formats:
        return suffix
    if is_special(path):
        return "jsonl"
    names = ", ".join(f".{name}" for name in formats)
    raise UsageError(f"{option} takes - or a file name ending in one of {names}, not {path}")


def plot_format(path: str, formats: Sequence[str] = PLOT_FORMATS) -> str:
    """By suffix. Raises if the plot could not be drawn, without the time that an import takes."""
    from importlib.util import find_spec

    suffix = os.path.splitext(path)[1][1:].lower()
    if suffix not in formats:
        names = ", ".join(f".{name}" for name in formats)
        raise UsageError(f"--plot takes a file name ending in one of {names}, not {path}")
    if find_spec("matplotlib") is None:
        raise UsageError(f"--plot needs matplotlib: {python()} -m pip install matplotlib")
    return suffix


@contextmanager
def open_report(
    path: str, flatten: Callable[[Record], Record] = dict, example: Record | None = None
) -> Iterator[Write]:
    """A function that adds records. CSV takes its columns from `example`, or else the first one."""
    format = report_format(path)
    if format == "json":
        with json_array(path) as add:
            yield lambda records: add(map(_to_json, records))
    elif format == "jsonl":
        with growing_file(path, "the report") as append:
            yield lambda records: append("".join([_to_json(record) + "\n" for record in records]))
    else:
        with growing_file(path, "the report") as append:
            yield _csv_writer(append, flatten, example)


def _csv_writer(
    append: Callable[[str], None], flatten: Callable[[Record], Record], example: Record | None
) -> Write:
    has_header = example is not None
    if example is not None:
        append(csv_lines([flatten(example)]))

    def write(records: Sequence[Record]) -> None:
        nonlocal has_header
        rows = [flatten(record) for record in records]
        header = [] if has_header else rows[:1]
        cells = [[as_text(name, value) for name, value in row.items()] for row in rows]
        append(readable(csv_lines([*header, *cells])))
        has_header = has_header or bool(rows)

    return write


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    import csv

    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


@contextmanager
def json_array(path: str) -> Iterator[Callable[[Iterable[str]], None]]:
    """Appears when it is complete. If the run is cut short, it holds the records so far."""
    interrupt = None
    with atomic_write(path) as file:
        separator = "\n"

        def write(items: Iterable[str]) -> None:
            nonlocal separator
            for item in items:
                file.write((separator + item).encode())
                separator = ",\n"

        file.write(b"[")
        try:
            yield write
        except CUT_SHORT as error:
            interrupt = error
        file.write(b"\n]\n")
    if interrupt:
        raise interrupt


@contextmanager
def growing_file(path: str, what: str, *, resume: bool = False) -> Iterator[Callable[[str], None]]:
    """Takes its name at once, and then grows by whole lines, so that it can be followed.

    With `resume`, it goes on from what the file holds.
    """
    file: BinaryIO
    try:
        if path == "-":
            file = open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        else:
            if not resume and not is_special(path):
                with atomic_write(path):
                    pass
            file = open(path, "ab", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise output_error(error, path) from error

    def append(text: str) -> None:
        lines, written = text.encode(), 0
        try:
            while written < len(lines):
                written += file.write(lines[written:])
        except OSError as error:
            if written and not is_special(path):
                file.truncate(file.tell() - written)
            raise output_error(error, what) from error

    with file:
        yield append


def as_text(column: str, value: Any) -> Any:
    """Keeps a spreadsheet from running a name as a formula; a path stays a valid path."""
    if isinstance(value, str) and value != "-" and value.startswith(_FORMULA_STARTS):
        return ("./" if column in _PATH_COLUMNS else "'") + value
    return value


def readable(text: str) -> str:
    """Bytes of a file name that are not UTF-8 become escapes such as `\\xff`."""
    return text.encode("utf-8", sys.getfilesystemencodeerrors()).decode("utf-8", "backslashreplace")
