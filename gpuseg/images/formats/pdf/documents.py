"""Saves and joins whole documents. pikepdf holds in memory what it copies between two."""

import io
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from typing import IO, Any

import pikepdf

from gpuseg.images.formats.pdf.sheets import ending

_END_BYTES = 64


def save(pdf: Any, file: IO[bytes], software: bytes, version: str = "") -> None:
    """Write what the document still refers to, with gpuseg's tag, and the same bytes each time."""
    has_id = "/ID" in pdf.trailer
    with tempfile.TemporaryFile() as whole, warnings.catch_warnings():
        warnings.simplefilter("ignore", pikepdf.PageCopyWarning)  # Of faults that the input has.
        pdf.save(
            whole,
            min_version=version,
            fix_metadata_version=False,
            stream_decode_level=pikepdf.StreamDecodeLevel.none,
            static_id=has_id,  # Its first half stays. Digesting the file for the second is slow.
            deterministic_id=not has_id,
        )
        start = whole.seek(-_END_BYTES, io.SEEK_END)
        before, _, after = whole.read().rpartition(b"startxref")
        whole.truncate(start + len(before))
        whole.seek(0)
        shutil.copyfileobj(whole, file, 1 << 20)
        file.write(ending(software, int(after.split()[0])))


def join(parts: Sequence[IO[bytes]], file: IO[bytes], software: bytes) -> None:
    """Write the first PDF, with the pages, bookmarks, forms, layers and files of the others."""
    book, *others = documents = [*map(pikepdf.open, parts)]
    for part in others:
        if "/PageLabels" in book.Root or "/PageLabels" in part.Root:
            _add_labels(book, part)
        for page in part.pages:  # The numbers of its tags would mean those of the first.
            if "/StructParents" in page:
                del page.StructParents
        book.add_pages_from(part)
        for name, attached in part.attachments.items():
            while name in book.attachments:
                name += "_"
            book.attachments[name] = pikepdf.AttachedFileSpec(book, b"")
            book.attachments[name].obj.update(book.copy_foreign(part.make_indirect(attached.obj)))
    save(book, file, software, max(each.pdf_version for each in documents))


def _add_labels(book: Any, part: Any) -> None:
    """Carry over the pages' own numbers. Pages without any are numbered by their place."""
    plain, start = pikepdf.Dictionary(S=pikepdf.Name.D), len(book.pages)
    if "/PageLabels" not in book.Root:
        book.Root.PageLabels = book.make_indirect({"/Nums": [0, plain.copy()]})
    labels, plain.St = pikepdf.NumberTree(book.Root.PageLabels), start + 1
    labels[start] = plain
    if "/PageLabels" in part.Root:
        for first, label in pikepdf.NumberTree(part.Root.PageLabels).items():
            labels[start + first] = book.copy_foreign(part.make_indirect(label))
