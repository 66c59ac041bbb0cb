"""What a run says on standard error: results, warnings, progress and the closing summary."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from gpuseg.reports.records import TIMED, Record

_LISTED_PAGES = 20  # Beyond this many, only -v lists each result.
_DEVICE_STAGES = TIMED[1:-2]


def one_line(text: str) -> str:
    """With escapes for newlines, terminal codes and bytes that are not UTF-8."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


class Console:
    """`verbosity` is -1 for errors only, 0 by default and 1 for everything."""

    def __init__(self, files: int | None, verbosity: int, started: float) -> None:
        self._verbosity = verbosity
        self._started = started
        self._lists_results = verbosity > 0 or (verbosity == 0 and (files or 1) <= _LISTED_PAGES)
        self._files: Counter[str] = Counter()
        self._stage_ms = dict.fromkeys(TIMED, 0.0)
        self._pages = self._pixels = 0
        self._device = ""
        self._bar: Any = None
        if verbosity >= 0 and files != 1 and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=files, unit="file" if files else "frame", leave=False)

    @property
    def failures(self) -> int:
        return self._files["failed"]

    def add(self, records: Sequence[Record], traceback: str = "") -> None:
        """Take one file's records."""
        first = records[0]
        if first["status"] == "error":
            self._files["failed"] += 1
            frame = f" frame {first['page']}" if first["page"] and len(records) == 1 else ""
            self._say(f"gpuseg: {first['input']}{frame}: {first['message']}")
            if self._verbosity > 0:
                sys.stderr.write(traceback)
        elif first["status"] == "skipped":
            self._files["skipped"] += 1
            if self._lists_results:
                self._say(f"{first['input']}: skipped, {first['message']}")
        else:
            self._files["done"] += 1
            for record in records:
                self._add_page(record, len(records) > 1 or record["page"] > 0)
        if self._bar is not None:
            self._bar.update()

    def _add_page(self, record: Record, numbered: bool) -> None:
        self._pages += 1
        self._pixels += record["width"] * record["height"]
        self._device = record["device"]
        for stage, ms in record["timings_ms"].items():
            self._stage_ms[stage] += ms
        listed = self._lists_results and (self._verbosity > 0 or self._pages <= _LISTED_PAGES)
        if not (listed or record["message"]):
            return
        name = record["input"] + (f" page {record['page']}" if numbered else "")
        if listed:
            self._say(f"{name} -> {record['output']}: {_result(record)}")
        if record["message"] and self._verbosity >= 0:
            self._say(f"gpuseg: {name}: warning: {record['message']}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def summarise(self, device: str, jobs: int) -> None:
        self.close()
        if self._verbosity < 0:
            return
        seconds = time.perf_counter() - self._started
        counts = ", ".join(f"{self._files[kind]} {kind}" for kind in ("done", "skipped", "failed"))
        self._say(f"device: {device}")
        if not self._pages:
            self._say(f"{counts} in {seconds:.2f} s")
            return
        cells = [(stage, f"{ms / self._pages:.2f}") for stage, ms in self._stage_ms.items() if ms]
        cells.insert(0, ("stage", "ms" if self._pages == 1 else "ms/page"))
        for row in 0, 1:
            self._say("  ".join(cell[row].rjust(max(map(len, cell))) for cell in cells))
        self._say(
            f"{counts} in {seconds:.2f} s; {self._pixels / 1e6 / seconds:,.1f} Mpx/s; "
            f"bottleneck: {self._bottleneck(jobs)}"
        )

    def _bottleneck(self, jobs: int) -> str:
        """The stage that took longest, given that workers run side by side and a GPU does not."""
        workers = min(jobs, self._pages)
        serial = _DEVICE_STAGES if self._device == "cuda" else ()
        return max(TIMED[:-1], key=lambda s: self._stage_ms[s] / (1 if s in serial else workers))

    def _say(self, line: str) -> None:
        if self._bar is None:
            print(one_line(line), file=sys.stderr)
        else:
            self._bar.write(one_line(line), file=sys.stderr)


def _result(record: Record) -> str:
    if not record["thresholds"]:
        return "constant"
    pairs = "; ".join(f"grey {pair['grey']}, mean {pair['mean']}" for pair in record["thresholds"])
    shares = " ".join(f"{share:.1%}" for share in record["fractions"])
    gap = "" if record["gap"] is None else f"; gap {record['gap']:.2g}"
    return f"threshold {pairs}; class shares {shares}{gap}"


def thresholds_text(record: Record) -> str:
    """Rounded for reading; the record has them in full."""
    pairs = record["thresholds"]
    greys, means = (" ".join(f"{pair[axis]:.6g}" for pair in pairs) for axis in ("grey", "mean"))
    return f"{'threshold' if len(pairs) == 1 else 'thresholds'} grey {greys}, mean {means}"


def shortened(text: str, length: int) -> str:
    """With its middle left out, if it is too long."""
    half = length // 2
    return text if len(text) <= length else f"{text[:half]}...{text[1 - half :]}"
