"""A report or table that a run writes without losing an earlier one.

New rows grow in a *draft*, in a hidden folder beside the file, and take the file's place when the
run ends. Earlier rows that are still wanted are merged in. A killed run leaves its draft for the
next. Only a CSV or JSON Lines file that is new grows under its own name.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple, Protocol, Self

from gpuseg.reports import seals
from gpuseg.reports.console import one_line
from gpuseg.reports.files import SEGMENT_FORMATS, GrowingFile, JsonArray, report_format
from gpuseg.reports.headers import header_kind
from gpuseg.reports.records import Record
from gpuseg.reports.rows import Rows, all_columns, csv_lines, encode_records, readable
from gpuseg.reports.stored import Block, find_blocks
from gpuseg.system.atomic import atomic_write, output_errors, work_folder
from gpuseg.system.interrupts import Interrupted
from gpuseg.system.privacy import Gates
from gpuseg.system.special import is_special, last_written

_log = logging.getLogger("gpuseg")


class Wrapping(Protocol):
    """A format that is made of JSON Lines once they are all there."""

    def wrap(self, texts: Iterable[str], is_cut_short: bool) -> Iterable[str]: ...

    def unwrap(self, lines: Iterable[str]) -> Iterable[str]: ...


class Recorded(NamedTuple):
    """What made an input's earlier rows, and when their file was written."""

    origin: str
    time_ns: int


UNRECORDED = Recorded("", 0)


class Ledger:
    """A report or table of `inputs`, in their order. A CSV file without rows has `columns`."""

    def __init__(
        self,
        path: str,
        kind: str,
        inputs: Sequence[str],
        gates: Gates,
        columns: Sequence[str] = (),
        wrapping: Wrapping | None = None,
    ) -> None:
        self._path, self._kind, self._inputs = path, kind, inputs
        self._name = one_line(path)
        self._gates, self._usual_columns = gates, columns
        format = report_format(path, SEGMENT_FORMATS)
        self.is_csv, self._is_special = format == "csv", is_special(path)
        self._wrapping = JsonArray() if format == "json" else wrapping
        self._is_table = kind.startswith("table")
        self._is_sealed = (kind == "report" or self._is_table) and not self._is_special
        self._stack, self._folder = ExitStack(), ""
        self._is_occupied = False  # A file that is not empty has the name.
        self._was_killed = False  # The last run that wrote it did not end in order,
        self._leftovers: list[str] = []  # and left these drafts.
        self._draft: GrowingFile | None = None
        self._renewed: dict[str, Sequence[str]] = {}  # Their columns, by input.
        self._current: set[str] = set()  # The inputs whose earlier rows may be carried over.
        self._has_results = self._has_failures = self._is_closed = self._has_warned = False

    def __enter__(self) -> Self:
        if self._wrapping or not self._is_special:
            folder = work_folder(self._path, self._gates)
            self._folder, self._was_killed = self._stack.enter_context(folder)
            drafts = sorted(name for name in os.listdir(self._folder) if name.isdigit())
            self._leftovers = [os.path.join(self._folder, name) for name in drafts]
            self._is_occupied = os.path.isfile(self._path) and os.path.getsize(self._path) > 0
        self._is_direct = not (self._wrapping or self._is_occupied or self._leftovers)
        return self

    def recorded(self, input: str, outputs: Iterable[str]) -> Recorded | None:
        """Look up the rows that a skipped input would keep. Return None if it needs none."""
        if not self._is_table and not self._has_earlier_report:
            return None
        blocks = self._earlier.get(_key(input), [])
        if not (blocks and blocks[0].digest):
            return UNRECORDED
        block = blocks[0]
        if len(blocks) > 1 or not self._is_whole(block):
            if not self._has_warned:
                _log.warning("gpuseg: rows of %s have changed, so they are made again", self._name)
                self._has_warned = True
            return UNRECORDED
        if block.output and _key(block.output) not in map(_key, outputs):
            return UNRECORDED
        self._current.add(input)
        return Recorded(block.digest[: seals.ORIGIN_LENGTH], self._written(block))

    def _written(self, block: Block) -> int:
        return os.stat(block.path if block.path in self._leftovers else self._path).st_mtime_ns

    def _changes_since(self, blocks: Iterable[Block]) -> Iterator[int]:
        """Yield the time of change of each input that changed after its rows were written."""
        for block in blocks:
            with suppress(OSError, ValueError):
                if block.digest and (time := last_written(block.input)) > self._written(block):
                    yield time

    def start(self) -> GrowingFile:
        """Create the file that the rows go to, unless that is done."""
        if self._draft is None:
            draft = os.path.join(self._folder, f"{len(self._leftovers):06}")
            what = "the table" if self._is_table else "the report"
            self._draft = GrowingFile(self._path if self._is_direct else draft, what, self._gates)
        return self._draft

    def add(self, input: str, status: str, parts: Sequence[Rows], origin: str = "") -> None:
        """Add an input's rows. If it is skipped with an `origin`, its mask is current.

        A table's rows are many, so the workers have sealed them already.
        """
        is_result = bool(origin) or status not in ("error", "skipped")
        self._has_results |= is_result
        self._has_failures |= status == "error"
        if status == "skipped" and not origin:
            self._current.discard(input)
        if not parts or (status == "skipped" and origin and input in self._current):
            return
        draft, needs_seals = self.start(), self._is_sealed and not self._is_table
        for rows in seals.sealed(parts, origin, is_table=False) if needs_seals else parts:
            draft.add(rows)
        if is_result and not self._is_direct:
            self._renewed[input] = _shared(tuple(rows.columns))

    def add_records(self, input: str, records: Sequence[Record]) -> None:
        """Add the records of one input, which has failed if they all have."""
        status = "error" if all(own.get("status") == "error" for own in records) else "ok"
        self.add(input, status, [encode_records(records, self.is_csv)])

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Complete the file, however the run has ended. A second call does nothing."""
        if self._is_closed:
            return
        self._is_closed = True
        with self._stack, output_errors(self._path):
            may_have_masks = isinstance(error, Interrupted) and not self._is_special
            if error and not (self._draft or self._was_killed or may_have_masks):
                return
            self.start().close(self._usual_columns if self.is_csv else ())
            is_news = self._has_results or self._leftovers or not self._is_occupied
            if is_news and not self._is_direct:
                self._replace(is_cut_short=error is not None)

    @cached_property
    def _has_earlier_report(self) -> bool:
        if self._is_special:
            return False
        # JSON Lines have no header, so a run that was stopped early leaves an empty file.
        is_empty = not (self._is_occupied or self.is_csv or self._wrapping)
        is_own = header_kind(self._path) in (self._kind, "any")
        return self._was_killed or is_own or (is_empty and os.path.exists(self._path))

    @cached_property
    def _earlier(self) -> dict[str, list[Block]]:
        """Return each input's latest rows, from the file and from the drafts of killed runs."""
        found: dict[str, list[Block]] = {}
        if self._is_occupied and header_kind(self._path) == self._kind:
            path = self._unwrapped(self._wrapping) if self._wrapping else self._path
            found = self._by_input(path, lambda block: block.is_result)
        for path in self._leftovers:  # The last input of each may have only some of its rows.
            found |= self._by_input(path, self._is_whole)
        return found

    def _is_whole(self, block: Block) -> bool:
        if not self._is_sealed:
            return block.is_result
        return block.is_whole(self._usual_columns, self._is_table)

    def _unwrapped(self, wrapping: Wrapping) -> str:
        copy = os.path.join(self._folder, "earlier")
        with (
            output_errors(self._path),
            open(self._path, encoding="utf-8-sig", errors="backslashreplace") as source,
            open(copy, "w", encoding="utf-8", newline="") as target,
        ):
            target.writelines(wrapping.unwrap(source))
        return copy

    def _by_input(self, path: str, is_wanted: Callable[[Block], bool]) -> dict[str, list[Block]]:
        found: dict[str, list[Block]] = {}
        for block in filter(is_wanted, find_blocks(path, self.is_csv)):
            found.setdefault(_key(block.input), []).append(block)
        return found

    def _replace(self, is_cut_short: bool) -> None:
        is_partial = is_cut_short or self._has_failures or not self._has_results
        texts: Iterable[str] = self.start().texts()
        changed = None
        if is_partial or self._renewed.keys() != set(self._inputs):
            inputs = {_key(input): input for input in self._inputs}
            renewed = set(map(_key, self._renewed))
            kept = {
                key: blocks
                for key, blocks in self._earlier.items()
                if key not in renewed and (is_partial or key in inputs)
            }
            if kept:
                texts = self._merged(inputs, kept)
                changed = min(self._changes_since(chain(*kept.values())), default=None)
            if count := sum(inputs.get(key) not in self._current for key in kept):
                message = "gpuseg: %s keeps its earlier rows of %d input%s that this run did not do"
                _log.warning(message, self._name, count, "s" * (count > 1))
        if self._wrapping:
            texts = self._wrapping.wrap(texts, is_cut_short)
        with atomic_write(self._path, self._gates) as file:
            file.writelines(text.encode() for text in texts)
        if changed:  # A later time would pass that input's rows off as current.
            with suppress(OSError):
                os.utime(self._path, ns=(changed, changed - 1))

    def _merged(self, inputs: dict[str, str], kept: dict[str, list[Block]]) -> Iterator[str]:
        """Yield the rows in the order of the inputs, and then those of any other inputs."""
        new = self._by_input(self.start().path, lambda block: True)
        blocks, headers = [], []
        for key in dict.fromkeys([*inputs, *kept, *new]):
            own = kept.get(key, []) + new.get(key, [])
            blocks += own
            known = self._renewed.get(inputs.get(key, ""))
            headers += [known] if known else [block.columns for block in own]
        if columns := all_columns(headers):
            yield csv_lines([columns])
        for block in blocks:
            yield from block.texts(columns)


@cache
def _shared(columns: tuple[str, ...]) -> Sequence[str]:
    """Keep one copy of the columns that many inputs have."""
    return columns


def _key(path: str) -> str:
    """Return one key for all spellings of a path, including the escaped one in a CSV file."""
    return readable(os.path.normcase(os.path.abspath(path))) if path else ""
