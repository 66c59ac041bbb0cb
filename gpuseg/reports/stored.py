"""Finds each input's rows in a CSV or JSON Lines file, without holding them."""

import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, BinaryIO

from gpuseg.reports import seals
from gpuseg.reports.headers import header_names
from gpuseg.reports.rows import DIGEST, Rows, aligned, csv_cells

_PIECE_BYTES = 1 << 20


@dataclass(slots=True)
class Block:
    """Rows of one input that follow each other in a file."""

    path: str
    header: Sequence[str]  # Empty for JSON Lines.
    cuts: list[int]  # The offsets of its start, of some lines within it, and of its end.
    input: str
    output: str
    digest: str
    is_result: bool  # Not merely the record of a failure, or of a file that was passed over.
    own_columns: Sequence[str] = ()  # Those that it was written with, once it is found whole.

    @property
    def columns(self) -> Sequence[str]:
        return self.own_columns or self.header

    def texts(self, columns: Sequence[str]) -> Iterator[str]:
        """Read its rows, some at a time, under these columns."""
        with open(self.path, "rb") as file:
            file.seek(self.cuts[0])
            for start, end in pairwise(self.cuts):
                text = _decoded(file.read(end - start)).removesuffix("\n") + "\n"
                own = aligned(Rows(self.header, text), self.columns)
                yield aligned(Rows(self.columns, own), columns)

    def is_whole(self, usual: Sequence[str], is_table: bool) -> bool:
        """Check the rows against their digest.

        Other inputs may have widened a CSV file since. A report's rows were then written with the
        `usual` columns, and a table's with those that they fill.
        """
        try:
            if self._fits(self.header, is_table):
                return True
            columns = self._filled_columns() if is_table else [*usual, DIGEST]
            if self.header and self._fits(columns, is_table):
                self.own_columns = columns
        except csv.Error:
            return False
        return bool(self.own_columns)

    def _fits(self, columns: Sequence[str], is_table: bool) -> bool:
        bare = (seals.unsealed(text, self.digest, bool(columns)) for text in self.texts(columns))
        return self.digest[seals.ORIGIN_LENGTH :] == seals.checksum(columns[:-1], bare, is_table)

    def _filled_columns(self) -> list[str]:
        filled = {"channel"}  # Every table has it, even if it is empty.
        for text in self.texts(self.header) if self.header else ():
            columns = zip(*csv_cells(text), strict=False)
            filled |= {name for name, own in zip(self.header, columns, strict=False) if any(own)}
        return [name for name in self.header if name in filled]


def find_blocks(path: str, as_csv: bool) -> Iterator[Block]:
    """Yield a file's blocks, and pass over lines that are no rows, such as a killed run's last."""
    with open(path, "rb") as file:
        header = header_names(file.readline()) if as_csv else []
        block, start, ending, offset = None, b"", b"", file.tell()
        for line in _csv_rows(file) if as_csv else file:
            offset += len(line)
            if block and start and line.startswith(start) and line.endswith(ending):
                if block.cuts[-1] - block.cuts[-2] > _PIECE_BYTES:
                    block.cuts.append(offset)
                block.cuts[-1] = offset
                continue
            if block:
                yield block
            block, text = None, _decoded(line)
            if not (row := _parsed(text, header)):
                continue
            input, output, digest = (
                str(row.get(name) or "") for name in (next(iter(row)), "output", DIGEST)
            )
            is_result = bool(digest) or row.get("status") not in ("error", "skipped")
            cuts = [offset - len(line), offset]
            block = Block(path, header, cuts, input, output, digest, is_result)
            # The rows that start and end as this one does need not be parsed.
            may_go_on = digest or "status" not in row
            name = seals.FIRST_CELL.match(text)
            start = name[0].encode() if name and may_go_on else b""
            ending = line[line.rfind(digest.encode()) :] if digest else b"\n"
        if block:
            yield block


def _csv_rows(file: BinaryIO) -> Iterator[bytes]:
    """Yield lines, but join those that break within quotes."""
    for line in file:
        if line.count(b'"') % 2 == 0:
            yield line
            continue
        lines = [line]
        for more in file:
            lines.append(more)
            if more.count(b'"') % 2:
                break
        yield b"".join(lines)


def _parsed(line: str, header: Sequence[str]) -> dict[str, Any]:
    try:
        if not header:
            row = json.loads(line)
            return row if isinstance(row, dict) else {}
        (cells,) = csv_cells(line)
    except (ValueError, csv.Error):
        return {}
    is_whole = line.endswith("\n") or len(cells) >= len(header)
    return dict(zip(header, cells, strict=False)) if is_whole and any(cells) else {}


def _decoded(data: bytes) -> str:
    return data.decode("utf-8", "backslashreplace")
