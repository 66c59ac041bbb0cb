"""The `digest` of a row, by which a later run knows that an input's rows are current and whole.

It has two halves. The *origin* stands for the options and the input that made the rows. The
checksum covers all of that input's rows, but not their paths, device and times.
"""

import functools
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence

from gpuseg.reports.rows import DIGEST, Rows, aligned, all_columns, csv_cells
from gpuseg.system.compiled import loops

ORIGIN_LENGTH = 8
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
# The input's name, with which a row starts, in JSON or in CSV.
FIRST_CELL = re.compile(rf'\{{"\w+": {_STRING},|(?:"[^"]*")+,|[^,]*,')
_VARYING_CELL = re.compile(r"input|output|device|.*_ms")
_VARYING_FIELD = re.compile(rf'"(?:(?:input|output|device|card)": {_STRING}|timings_ms[^}}]*)')


def sealed(parts: Sequence[Rows], origin: str, is_table: bool) -> Iterator[Rows]:
    """Add the digest to one input's rows. It is empty if they have no origin."""
    columns = all_columns(part.columns for part in parts) if len(parts) > 1 else parts[0].columns
    texts = [aligned(part, columns) for part in parts]
    if not any(texts):
        yield Rows(columns, "")
        return
    digest = origin and origin + checksum(columns, texts, is_table)
    while texts:
        text = texts.pop(0)  # A large table is not held twice.
        if columns:
            lines = _replaced(text, "\r\n", f",{digest}\r\n", outside_quotes='"' in text)
        else:
            value = f'"{digest}"' if digest else "null"
            lines = _replaced(text, "}\n", f', "{DIGEST}": {value}}}\n')
        yield Rows(columns and [*columns, DIGEST], lines.decode())


def _replaced(text: str, old: str, new: str, outside_quotes: bool = False) -> bytearray:
    """Replace a piece of text, several times as quickly as `str.replace` does in a long table."""
    given = text.encode(), old.encode(), new.encode(), outside_quotes
    loops.replace_bytes(*given, changed := bytearray(loops.replace_bytes(*given, None)))
    return changed


def unsealed(text: str, digest: str, as_csv: bool) -> str:
    if as_csv:
        return text.replace(f",{digest}\r\n", "\r\n")
    return text.replace(f', "{DIGEST}": "{digest}"}}\n', "}\n")


def checksum(columns: Sequence[str], texts: Iterable[str], is_table: bool) -> str:
    """Return a checksum of whole lines that have no digest yet. Only CSV has `columns`."""
    total = zlib.crc32(",".join(columns).encode())
    for text in texts:
        total = zlib.crc32(_repeatable(columns, text, is_table), total)
    return f"{total:08x}"


def _repeatable(columns: Sequence[str], text: str, is_table: bool) -> bytes | bytearray:
    """Return the part of these lines that is the same in every run."""
    if is_table:  # Its rows are too many to parse, and only their first cell varies.
        name = FIRST_CELL.match(text)
        return _replaced(text[name.end() :], "\n" + name[0], "\n") if name else text.encode()
    if not columns:
        return _VARYING_FIELD.sub("", text).encode()
    wanted = _repeatable_columns(tuple(columns))
    return "".join([",".join(itertools.compress(row, wanted)) for row in csv_cells(text)]).encode()


@functools.cache
def _repeatable_columns(columns: tuple[str, ...]) -> list[bool]:
    return [not _VARYING_CELL.fullmatch(name) for name in columns]
