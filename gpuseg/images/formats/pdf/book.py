"""Joins the PDFs of several inputs. Their pages wait on disk, and new ones need no library."""

import io
import os
import shutil
from contextlib import closing
from typing import IO

from gpuseg.images.formats.pdf.sheets import Sheets, is_of_sheets
from gpuseg.images.source import Source
from gpuseg.system.atomic import output_errors
from gpuseg.system.special import spool

_PIECE_BYTES, _BUFFER_BYTES = 1 << 20, 1024


class Book:
    """A row of parts, each of which is a document or a run of new pages."""

    def __init__(self, software: str) -> None:
        self._software, self._store = software.encode(), spool()
        self._starts: list[int] = []
        self._sheets: Sheets | None = None  # The last part, if it takes more pages.

    def __bool__(self) -> bool:
        return bool(self._starts)

    def add_pages_of(self, file: IO[bytes]) -> None:
        with output_errors("a temporary file"):
            if not is_of_sheets(file):
                self._starts.append(self._end_part())
                file.seek(0)
                shutil.copyfileobj(file, self._store, _PIECE_BYTES)
                return
            if not self._sheets:
                self._starts.append(self._end_part())
                self._sheets = Sheets(self._store, self._software)
            self._sheets.add_pages_of(file)

    def _end_part(self) -> int:
        if self._sheets:
            self._sheets.finish()
        self._sheets = None
        return self._store.tell()

    def save(self, file: IO[bytes]) -> None:
        is_plain = self._sheets and len(self._starts) == 1
        spans = zip(self._starts, [*self._starts[1:], self._end_part()], strict=True)
        if is_plain:
            self._store.seek(0)
            shutil.copyfileobj(self._store, file, _PIECE_BYTES)
            return
        from gpuseg.images.formats.pdf.documents import join

        # One descriptor serves a thousand PDFs.
        self._store.flush()
        with closing(Source(b"", self._store.tell(), os.dup(self._store.fileno()))) as store:
            parts = [io.BufferedReader(store.stream(slice(*own)), _BUFFER_BYTES) for own in spans]
            join(parts, file, self._software)

    def close(self) -> None:
        self._store.close()
