"""`-o book.pdf`: the masks of all inputs as the pages of one file."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gpuseg.batch.file_result import FileResult
from gpuseg.batch.inputs import Input, by_number, identity
from gpuseg.batch.ownership import objection
from gpuseg.batch.settings import STDIO, Settings
from gpuseg.errors import OutputError
from gpuseg.images.tag import SOFTWARE
from gpuseg.reports.records import failed_file
from gpuseg.system.atomic import atomic_write, output_errors
from gpuseg.system.privacy import Gates
from gpuseg.system.special import is_special

Take = Callable[[FileResult], None]


def as_pages(found: Sequence[Input], output: str) -> list[Input]:
    """Sort a folder's files by their numbers, without the book that an earlier run left there.

    A picture that cannot be read would be a missing page, so it fails.
    """
    book = None if objection(output, "mask", force=False) else identity(output)
    found = [
        each._replace(passed_over=None, refusal=each.passed_over.text)
        if each.passed_over and not each.is_routine_skip
        else each
        for each in found
        if not (book and each.folder and identity(each.path) == book)
    ]
    turns: dict[str, int] = {}  # Arguments keep their order.
    for each in found:
        turns.setdefault(each.folder or each.path, len(turns))
    return sorted(found, key=lambda each: (turns[each.folder or each.path], by_number(each.path)))


@contextmanager
def joined_pdf(name: str, settings: Settings, gates: Gates, record: Take) -> Iterator[Take]:
    """Write the book only if it is whole, or goes to a pipe. Then hand the results to `record`."""
    from gpuseg.images.formats.pdf.book import Book

    book, results = Book(SOFTWARE), list[FileResult]()

    def add(finished: FileResult) -> None:
        results.append(finished._replace(mask=None))
        if finished.mask:
            with finished.mask:
                book.add_pages_of(finished.mask)

    try:
        yield add
        if not book:
            raise OutputError(f"no page was made, so {name} is not written")
        if failures := sum(each.records[0]["status"] == "error" for each in results):
            lack = f"it lacks the {failures} input{'s' * (failures > 1)} that failed"
            if not is_special(name):
                raise OutputError(f"{name} is not written, since {lack}")
            logging.getLogger("gpuseg").error("gpuseg: %s is incomplete: %s", name, lack)
        if name == STDIO:
            with output_errors("the mask"):
                book.save(sys.stdout.buffer)
                sys.stdout.buffer.flush()
        else:
            with atomic_write(name, gates) as file:
                book.save(file)
    except BaseException:
        results = [_unwritten(each, name, settings) for each in results]
        raise
    finally:
        book.close()
        for finished in results:
            record(finished)


def _unwritten(finished: FileResult, name: str, settings: Settings) -> FileResult:
    first = finished.records[0]
    if first["status"] in ("error", "skipped"):
        return finished
    return FileResult([failed_file(first["input"], f"{name} was not written", settings.options)])
