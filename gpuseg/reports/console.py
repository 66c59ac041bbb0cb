"""What a run says on standard error: results, warnings, progress and the closing summary."""

import math
import operator
import sys
import time
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from gpuseg.method.notes import SECTIONS, Code, Note, message
from gpuseg.method.presets import PAGE_PRESETS
from gpuseg.reports.records import TIMED, Record, area_of

_LISTED = 20  # Beyond this many files, pages or lines, only -v lists each result.
_MOST_DIGITS = 9
_OF_THE_RESULT = Code.LEFT_OUT, Code.REPAIR  # These are no warnings.
_DEVICE_STAGES = TIMED[TIMED.index("upload") : TIMED.index("encode")]


def one_line(text: str) -> str:
    """Escape newlines, terminal codes and bytes that are not UTF-8, to print text on one line."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class Console:
    """A run's messages. `verbosity` is -1 for errors only, 0 by default and 1 for everything."""

    def __init__(
        self, files: int | None, verbosity: int, started: float, *, has_pores: bool = False
    ) -> None:
        self._verbosity = verbosity
        self._has_pores = has_pores
        self._started = started
        self._lists_results = verbosity > 0 or (verbosity == 0 and (files or 1) <= _LISTED)
        self._files: Counter[str] = Counter()
        self._stage_ms = dict.fromkeys(TIMED, 0.0)
        self._pages = self._pixels = self._listed = 0
        self._counts: Counter[str] = Counter()  # Of objects and of sections.
        self._hints: dict[str, None] = {}  # Each is said once, at the end.
        self._warnings: list[str] = []  # They come last, to be seen, unless a pipe may never end.
        self._warn = self._say if files is None else self._warnings.append
        self._device = ""
        self._unlisted = ""  # The first file that has no line, and where its mask went.
        self._bar: Any = None
        if verbosity >= 0 and files != 1 and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=files, unit="file" if files else "frame", leave=False)

    @property
    def failures(self) -> int:
        return self._files["failed"]

    def add(self, records: Sequence[Record], traceback: str = "") -> None:
        first = records[0]
        if first["status"] == "error":
            self._files["failed"] += 1
            is_later_frame = first["page"] and first["input"] == "-" and len(records) == 1
            frame = f" frame {first['page']}" if is_later_frame else ""
            self._say(f"gpuseg: {first['input']}{frame}: {message(first['notes'])}")
            if self._verbosity > 0:
                sys.stderr.write(traceback)
        elif first["status"] == "skipped":
            self._files["skipped"] += 1
            (reason,) = first["notes"]
            if self._lists_results or (self._verbosity == 0 and reason.code != Code.ROUTINE):
                self._say(f"{first['input']}: skipped, {reason.text}")
        else:
            kept = [record for record in records if record["status"] == "kept"]
            is_damaged = any(record["notes"][0].code == Code.DAMAGED for record in kept)
            self._files["failed" if is_damaged else "done"] += 1
            if len(kept) < len(records):
                self._add_pages(
                    [each for each in records if each["status"] != "kept"], len(records)
                )
            self._name_kept(kept, len(records) > 1)
        if self._bar is not None:
            self._bar.update()

    def _name_kept(self, records: Sequence[Record], is_stack: bool) -> None:
        """Name the pages that are kept for each reason, by the numbers that a viewer gives them."""
        pages: dict[Note, list[int]] = {}
        for record in records:
            pages.setdefault(record["notes"][0], []).append(record["page"] + 1)
        for (code, text), numbers in pages.items():
            where = f"page{'s' * (len(numbers) > 1)} {_spans(numbers)}: "
            if code == Code.DAMAGED:
                self._say(f"gpuseg: {_source(records[0])}: {where}{text}")
            else:  # Only errors and warnings start with the program's name.
                self.announce(f"{_source(records[0])}: {where * is_stack}{text}")

    def _add_pages(self, records: Sequence[Record], count: int) -> None:
        is_stack = count > 1
        lists_file = self._lists_results and (self._verbosity > 0 or self._listed < _LISTED)
        lists_pages = lists_file and (self._verbosity > 0 or len(records) <= _LISTED)
        warned: dict[str | Code, tuple[str, list[Record]]] = {}  # Worded as for the first page.
        for record in records:
            self._pages += record["slices"] or 1
            if record["objects"] is not None:
                self._counts[_counted(record)] += record["objects"]
            self._pixels += area_of(record)
            for stage, ms in record["timings_ms"].items():
                self._stage_ms[stage] += ms
            if lists_pages:
                pores = _porosity(record) if self._has_pores else ""
                self._list(record, _name(record, is_stack), _result([record]) + pores)
            for code, text in record["notes"] if self._verbosity >= 0 else ():
                if code in (Code.SECTIONS, Code.HINT):
                    self._hints[text] = None
                elif code not in _OF_THE_RESULT:
                    kind = code if code == Code.ONE_HUMP else text  # Its number differs by page.
                    warned.setdefault(kind, (text, []))[1].append(record)
        self._device = records[0]["device"]
        if not lists_file:
            self._unlisted = self._unlisted or _route(records[0], _name(records[0], False))
        elif is_stack and not records[0]["slices"]:
            self._list_channels(records, "all " * (len(records) == count))
        for warning, pages in warned.values():
            more = f" and {len(pages) - 1} more" if len(pages) > 1 else ""
            self._warn(f"gpuseg: {_name(pages[0], is_stack)}{more}: warning: {warning}")

    def _list_channels(self, records: Sequence[Record], whole: str) -> None:
        channels: dict[int | None, list[Record]] = {}
        for record in records:
            channels.setdefault(record["channel"], []).append(record)
        for channel, pages in channels.items():
            if len(pages) > 1:
                which = "" if channel is None else f" of channel {channel}"
                name = f"{_source(pages[0])}, {whole}{len(pages)} pages{which}"
                self._list(pages[0], name, _result(pages))

    def _list(self, record: Record, name: str, result: str) -> None:
        self._listed += 1
        self._say(f"{_route(record, name)}: {result}")

    def announce(self, line: str) -> None:
        if self._verbosity >= 0:
            self._say(line)

    def close(self, failure: object, *_: object) -> None:
        """End the progress bar. A run that has failed gets no summary, but its warnings."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None
        for warning in self._warnings if failure else ():
            self._say(warning)

    def summarise(self, device: str, jobs: int) -> None:
        if self._verbosity >= 0:
            self._say_totals(device, jobs)
        for warning in self._warnings:
            self._say(warning)

    def _say_totals(self, device: str, jobs: int) -> None:
        seconds = time.perf_counter() - self._started
        counts = ", ".join(f"{self._files[kind]} {kind}" for kind in ("done", "skipped", "failed"))
        for hint in self._hints:
            self._say(hint)
        if self._unlisted:
            self._say(f"{self._unlisted}, and so on (-v lists every result)")
        self._say(f"device: {device}")
        if not self._pages:
            self._say(f"{counts} in {seconds:.2f} s")
            return
        cells = [(stage, f"{ms / self._pages:.2f}") for stage, ms in self._stage_ms.items() if ms]
        cells.insert(0, ("stage", "ms" if self._pages == 1 else "ms/page"))
        for row in 0, 1:
            self._say("  ".join(cell[row].rjust(max(map(len, cell))) for cell in cells))
        for word, count in self._counts.items():
            counts = f"{objects_text(count, word)}; {counts}"
        self._say(
            f"{counts} in {seconds:.2f} s; {self._pixels / 1e6 / seconds:,.1f} Mpx/s; "
            f"bottleneck: {self._bottleneck(jobs)}"
        )

    def _bottleneck(self, jobs: int) -> str:
        """Name the slowest stage, given that workers run side by side and a GPU does not."""
        workers = min(jobs, self._pages)
        serial = _DEVICE_STAGES if self._device == "cuda" else ()
        return max(TIMED[:-1], key=lambda s: self._stage_ms[s] / (1 if s in serial else workers))

    def _say(self, line: str) -> None:
        if self._bar is None:
            print(one_line(line), file=sys.stderr)
        else:
            self._bar.write(one_line(line), file=sys.stderr)


def _spans(numbers: Sequence[int]) -> str:
    """Return rising numbers as in "1-3, 7"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _source(record: Record) -> str:
    return "standard input" if record["input"] == "-" else str(record["input"])


def _route(record: Record, name: str) -> str:
    return f"{name} -> {'standard output' if record['output'] == '-' else record['output']}"


def _name(record: Record, is_stack: bool) -> str:
    name, slices = _source(record), record["slices"]
    if is_stack or record["page"]:
        is_in_pdf = any(str(record[end]).lower().endswith(".pdf") for end in ("input", "output"))
        name += f"{' from' if slices else ''} page {record['page'] + is_in_pdf}"  # As in a viewer.
        axes = [axis for axis in ("series", "channel") if record[axis] is not None]
        if within := ", ".join(f"{axis} {record[axis]}" for axis in axes):
            name += f" ({within})"
    return f"{name}, {slices} slice{'s' * (slices > 1)}" if slices else name


def _result(pages: Sequence[Record]) -> str:
    """Describe the result of one page, or of several, with each counted pixel weighing alike."""
    cut = [page for page in pages if page["thresholds"]]
    counted_objects = [page["objects"] for page in pages if page["objects"] is not None]
    objects = [objects_text(sum(counted_objects), _counted(pages[0]))] if counted_objects else []
    if not cut:
        repairs = (text for code, text in pages[0]["notes"] if code == Code.REPAIR)
        return "; ".join([*objects, *(repairs if pages[0]["status"] == "ok" else ["constant"])])
    first = cut[0]
    if all(page["thresholds"] == first["thresholds"] for page in cut):
        pairs = (f"grey {grey}, mean {mean}" for grey, mean in _rounded(first))
        parts = ["threshold " + "; ".join(pairs)]
    else:
        is_book = first["preset"] in PAGE_PRESETS  # Its pages are best left their own.
        parts = ["thresholds differ by page" + ("" if is_book else " (--share file finds one)")]
    counts = [area_of(page) - page["left_out"] for page in cut]
    if counted := sum(counts):
        digits = 1 if len(pages) == 1 else 2
        shares = " ".join(
            f"{sum(map(operator.mul, fractions, counts)) / counted:.{digits}%}"
            for fractions in zip(*(page["fractions"] for page in cut), strict=True)
        )
        without = f" in the {len(cut)} that are not constant" if len(cut) < len(pages) else ""
        parts.append(f"class shares {shares}{without}")
    parts += dict.fromkeys(
        text for page in pages for code, text in page["notes"] if code == Code.REPAIR
    )
    if left_out := sum(page["left_out"] for page in pages):
        area = sum(area_of(page) for page in pages)
        parts.append(f"{left_out:,} of {area:,} pixels left out")
    if gaps := [page["gap"] for page in cut if page["gap"] is not None]:
        parts.append(f"{'worst gap' if len(set(gaps)) > 1 else 'gap'} {max(gaps):.2g}")
    return "; ".join(objects + parts)


def _porosity(record: Record) -> str:
    return f"; porosity {record['fractions'][0]:.1%}" if record["thresholds"] else ""


def _counted(record: Record) -> str:
    return "section" if SECTIONS in record["notes"] else "object"


def objects_text(count: int, word: str = "object") -> str:
    return f"{count:,} {word}{'s' * (count != 1)}"


def _rounded(record: Record) -> list[tuple[str, ...]]:
    """Spell each pair with just the digits that tell levels apart, or as the user gave it."""
    low, high = record["range"]
    is_found = record["search"] and 0 < high - low < math.inf
    decimals = max(0, 3 - math.floor(math.log10(high - low))) if is_found else None

    def spelt(value: float) -> str:
        if decimals is None or decimals > _MOST_DIGITS or abs(value) > 10**_MOST_DIGITS:
            return f"{value:.{_MOST_DIGITS}g}"
        return f"{round(value, decimals) + 0:.15g}"

    return [(spelt(pair["grey"]), spelt(pair["mean"])) for pair in record["thresholds"]]


def thresholds_text(record: Record) -> str:
    """Return the thresholds as text, rounded for reading. The record has them in full."""
    pairs = _rounded(record)
    greys, means = map(" ".join, zip(*pairs, strict=True))
    return f"{'threshold' if len(pairs) == 1 else 'thresholds'} grey {greys}, mean {means}"


def shortened(text: str, length: int) -> str:
    """Leave out the middle of a text that is longer than `length`."""
    half = length // 2
    return text if len(text) <= length else f"{text[:half]}...{text[1 - half :]}"
