"""`-o book.pdf`: the masks of all inputs as the pages of one file."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from gpuseg.batch.inputs import Input, by_number, identity, is_own
from gpuseg.batch.settings import Finished
from gpuseg.errors import OutputError


def in_reading_order(found: Sequence[Input], output: str) -> list[Input]:
    """A folder's files by their numbers, without the book that an earlier run left among them."""
    book = identity(output) if is_own(output) else None
    found = [each for each in found if not (book and each.folder and identity(each.path) == book)]
    turns: dict[str, int] = {}  # Arguments keep their order.
    for each in found:
        turns.setdefault(each.folder or each.path, len(turns))
    return sorted(found, key=lambda each: (turns[each.folder or each.path], by_number(each.path)))


@contextmanager
def joined_pdf(sink: IO[bytes], name: str) -> Iterator[Callable[[Finished], None]]:
    from gpuseg.images.formats.pdf.write import Book

    book, failures = Book(), 0

    def add(finished: Finished) -> None:
        nonlocal failures
        failures += finished.records[0]["status"] == "error"
        if finished.mask:
            with finished.mask:
                book.add_pages_of(finished.mask)

    yield add
    if not len(book):
        raise OutputError(f"no page was made, so {name} is not written")
    book.save(sink)
    if failures:
        message = "gpuseg: %s is incomplete: it lacks the %d input%s that failed"
        logging.getLogger("gpuseg").error(message, name, failures, "s" * (failures > 1))
