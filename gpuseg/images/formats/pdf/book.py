"""Joins PDFs, and saves a document. Their streams stay on disk until they are written."""

import io
import shutil
import tempfile
import warnings
from typing import IO, Any

import pikepdf

from gpuseg.images.formats.pdf.sheets import ending
from gpuseg.system.atomic import output_errors

_END_BYTES = 64
_BUFFER_BYTES = 1024


def save(pdf: Any, file: IO[bytes], software: bytes, version: str = "") -> None:
    """Write what the document still refers to, with gpuseg's tag, and the same bytes each time."""
    with tempfile.TemporaryFile() as whole, warnings.catch_warnings():
        warnings.simplefilter("ignore", pikepdf.PageCopyWarning)  # Of faults that the input has.
        pdf.save(
            whole,
            min_version=version,
            fix_metadata_version=False,
            stream_decode_level=pikepdf.StreamDecodeLevel.none,
            deterministic_id=True,
        )
        start = whole.seek(-_END_BYTES, io.SEEK_END)
        before, _, after = whole.read().rpartition(b"startxref")
        whole.truncate(start + len(before))
        whole.seek(0)
        shutil.copyfileobj(whole, file, 1 << 20)
        file.write(ending(software, int(after.split()[0])))


class Book:
    """The first PDF that is added, with the pages, bookmarks, forms and files of the others."""

    def __init__(self, software: str) -> None:
        self._software, self._parts, self._pages = software.encode(), list[Any](), 0
        self._store = tempfile.TemporaryFile()  # noqa: SIM115

    def __len__(self) -> int:
        return self._pages

    def add_pages_of(self, file: IO[bytes]) -> None:
        start = self._store.seek(0, io.SEEK_END)
        file.seek(0)
        with output_errors("a temporary file"):
            shutil.copyfileobj(file, self._store, 1 << 20)
        window = _Window(self._store, start, self._store.tell() - start)
        self._parts.append(part := pikepdf.open(io.BufferedReader(window, _BUFFER_BYTES)))
        if self._pages:
            self._append(self._parts[0], part)
        self._pages += len(part.pages)

    def _append(self, book: Any, part: Any) -> None:
        if part.Root.keys() == {"/Type", "/Pages"} and "/Annots" not in part.pages[0].obj:
            for page in part.pages:
                book.pages.append(page)
        else:
            for page in part.pages:  # The numbers of its tags would mean those of the first.
                page.obj.pop("/StructParents", None)
            book.add_pages_from(part)
            for name, attached in part.attachments.items():
                while name in book.attachments:
                    name += "_"
                copy = book.copy_foreign(part.make_indirect(attached.obj))
                book.attachments[name] = pikepdf.AttachedFileSpec(book, b"")
                book.attachments[name].obj.update(copy)
        if "/PageLabels" in book.Root or "/PageLabels" in part.Root:
            self._add_labels(book, part)

    def _add_labels(self, book: Any, part: Any) -> None:
        """Carry over the pages' own numbers. Pages without any are numbered by their place."""
        plain = pikepdf.Dictionary(S=pikepdf.Name.D)
        if "/PageLabels" not in book.Root:
            book.Root.PageLabels = book.make_indirect({"/Nums": [0, plain.copy()]})
        labels, plain.St = pikepdf.NumberTree(book.Root.PageLabels), self._pages + 1
        labels[self._pages] = plain
        if "/PageLabels" in part.Root:
            for first, label in pikepdf.NumberTree(part.Root.PageLabels).items():
                labels[self._pages + first] = book.copy_foreign(part.make_indirect(label))

    def save(self, file: IO[bytes]) -> None:
        save(self._parts[0], file, self._software, max(each.pdf_version for each in self._parts))

    def close(self) -> None:
        self._store.close()


class _Window(io.RawIOBase):
    """A stretch of a file, so that a thousand PDFs need only one descriptor."""

    def __init__(self, file: Any, start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, target: Any) -> int:
        self._file.seek(self._start + self._position)
        count: int = self._file.readinto(memoryview(target)[: max(0, self._size - self._position)])
        self._position += count
        return count
