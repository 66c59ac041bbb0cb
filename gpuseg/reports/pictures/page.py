"""`--report run.html`: one page that needs no other file, with the doubtful results first."""

import base64
import heapq
import html
import math
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from gpuseg._version import VERSION
from gpuseg.reports.console import objects_text, one_line, thresholds_text
from gpuseg.reports.doubts import doubt, rank
from gpuseg.reports.files import CUT_SHORT, readable
from gpuseg.reports.pictures.previews import BINS_PER_OCTAVE, Thumbnail
from gpuseg.reports.records import TIMED, Record, area_of
from gpuseg.system.atomic import atomic_write
from gpuseg.system.special import is_special

_MOST_CARDS = 20_000  # The least doubtful results beyond these are only counted.
_MOST_CARD_BYTES = 48 << 20
_CARDS_PER_GROUP = 120  # A browser lays out only the groups that are open.
_BINS = 20
_SETTINGS = ("preset", "device", "search", "criterion", "window", "seed")
_SECTIONS = {"doubtful": "Look at these first", "sound": "Results", "skipped": "Skipped"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


@contextmanager
def open_page(path: str, expected_files: int | None) -> Iterator["Page"]:
    """Appears when it is complete. A run that is cut short is shown as far as it got."""
    page, interrupt = Page(os.path.dirname(path)), None
    with atomic_write(path) as file:
        try:
            yield page
        except CUT_SHORT as error:
            interrupt = error
        notice = ""
        if interrupt:
            of = "" if expected_files is None else f" of {expected_files:,}"
            notice = f"The run was interrupted after {page.files:,}{of} files."
        for part in page.parts(notice):
            file.write(part.encode())
    if interrupt:
        raise interrupt


class Page:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.abspath(folder)  # Links start here.
        self.files = 0
        self._started = time.perf_counter()
        self._counts: Counter[str] = Counter()
        self._stage_ms: Counter[str] = Counter()
        self._separabilities = [0] * _BINS
        self._pixels = 0
        self._objects: int | None = None
        self._settings: Record = {}
        # A heap whose top is the card that would come last, and so the first to be dropped.
        self._cards: list[tuple[int, float, int, str, str]] = []
        self._card_bytes = 0

    def add(self, records: Sequence[Record], thumbnails: Sequence[Thumbnail] | None) -> None:
        """Take one file's records, with a thumbnail for each if it was segmented."""
        self.files += 1
        numbered = len(records) > 1 or records[0]["page"] > 0
        if records[0]["status"] in ("error", "skipped"):
            records, numbered = records[:1], numbered and len(records) == 1
        links = _links(records[0], self._folder)
        for place, record in enumerate(records):
            self._count(record)
            card = _card(record, thumbnails[place] if thumbnails else None, numbered, links)
            group, place_in_group = rank(record)
            order = -group, -place_in_group, -self._counts.total()
            heapq.heappush(self._cards, (*order, _section_of(record), card))
            self._card_bytes += len(card)
            while len(self._cards) > _MOST_CARDS or self._card_bytes > _MOST_CARD_BYTES:
                self._card_bytes -= len(heapq.heappop(self._cards)[-1])

    def _count(self, record: Record) -> None:
        status = record["status"]
        if status in ("error", "skipped"):
            self._counts["failed" if status == "error" else status] += 1
            return
        self._counts[_section_of(record)] += 1
        self._stage_ms.update(record["timings_ms"])
        self._pixels += area_of(record)
        if record["objects"] is not None:
            self._objects = (self._objects or 0) + record["objects"]
        self._settings = self._settings or {name: record.get(name) for name in _SETTINGS}
        if status == "ok":
            self._separabilities[min(_BINS - 1, int(record["separability"] * _BINS))] += 1

    def parts(self, notice: str) -> Iterator[str]:
        assets = files("gpuseg.reports.pictures")
        yield (
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f'<meta name="generator" content="gpuseg {VERSION}"><title>gpuseg report</title>'
            f"<style>{assets.joinpath('page.css').read_text('utf-8')}</style></head><body>\n"
        )
        yield self._header(notice)
        yield (
            '<input id="filter" type="search" placeholder="Find by name or message" '
            'aria-label="Find by name or message" hidden>'
            '<section id="found" hidden><h2></h2><div class="cards"></div></section><main>'
        )
        ordered = sorted(self._cards, reverse=True)
        for name, heading in _SECTIONS.items():
            yield from _section(heading, [card for *_, where, card in ordered if where == name])
        yield f'</main><div class="charts">{self._stage_chart()}{self._separability_chart()}</div>'
        yield f"\n<script>{assets.joinpath('page.js').read_text('utf-8')}</script>"
        yield "</body></html>\n"

    def _header(self, notice: str) -> str:
        counts, seconds = self._counts, time.perf_counter() - self._started
        tiles = [
            (f"{self.files:,}", "file" if self.files == 1 else "files", ""),
            (f"{counts['sound'] + counts['doubtful']:,}", "pages segmented", ""),
            (f"{counts['doubtful']:,}", "doubtful", "doubtful" if counts["doubtful"] else ""),
            (f"{counts['failed']:,}", "failed", "error" if counts["failed"] else ""),
            (f"{counts['skipped']:,}", "skipped", ""),
            (f"{seconds:,.2f} s", f"{self._pixels / 1e6 / seconds:,.1f} Mpx/s", ""),
        ]
        if self._objects is not None:
            tiles.insert(2, (f"{self._objects:,}", "objects", ""))
        notices = [notice] if notice else []
        if unlisted := counts.total() - len(self._cards):
            notices.append(
                f"The {unlisted:,} least doubtful results are counted but not shown; "
                "a .csv or .jsonl report lists them all."
            )
        used = [f"{name} {value}" for name, value in self._settings.items() if value is not None]
        return "".join(
            [
                f"<h1>gpuseg report</h1><p>{_text(', '.join([f'Version {VERSION}', *used]))}</p>",
                *(f'<p class="notice">{text}</p>' for text in notices),
                '<div class="tiles">',
                *(f'<div class="{kind}"><b>{big}</b>{small}</div>' for big, small, kind in tiles),
                "</div>\n",
            ]
        )

    def _stage_chart(self) -> str:
        pages = self._counts["sound"] + self._counts["doubtful"]
        stages = {stage: ms / pages for stage in TIMED[:-1] if (ms := self._stage_ms[stage])}
        if not stages:
            return ""
        longest = max(stages.values())
        rows = "".join(
            f'<span>{stage}</span><div><i style="width:{ms / longest:.1%}"></i></div>'
            f"<span>{ms:,.2f}</span>"
            for stage, ms in stages.items()
        )
        return f'<div><h2>Stage times, ms per page</h2><div class="stages">{rows}</div></div>'

    def _separability_chart(self) -> str:
        most = max(self._separabilities)
        if not most:
            return ""
        bars = "".join(
            f'<i style="height:{max(count / most, 0.02) if count else 0:.1%}" '
            f'title="{low / _BINS:.2f} to {(low + 1) / _BINS:.2f}: {count:,}"></i>'
            for low, count in enumerate(self._separabilities)
        )
        ticks = "".join(f"<span>{tick / 5:g}</span>" for tick in range(6))
        return (
            f"<div><h2>Pages by separability <small>tallest bar {most:,}</small></h2>"
            f'<div class="bins">{bars}</div><div class="ticks">{ticks}</div></div>'
        )


def _section_of(record: Record) -> str:
    if record["status"] == "skipped":
        return "skipped"
    return "doubtful" if doubt(record) else "sound"


def _section(heading: str, cards: Sequence[str]) -> Iterator[str]:
    if not cards:
        return
    yield f"<section><h2>{heading} <small>{len(cards):,}</small></h2>"
    for start in range(0, len(cards), _CARDS_PER_GROUP):
        group = cards[start : start + _CARDS_PER_GROUP]
        grid = f'<div class="cards">\n{"".join(group)}</div>'
        if start:
            span = f"{start + 1:,}\N{EN DASH}{start + len(group):,}"
            grid = f"<details><summary>{span}</summary>{grid}</details>"
        yield grid
    yield "</section>\n"


def _links(record: Record, folder: str) -> str:
    """To the input and the mask, unless they are pipes or the input is missing."""
    paths = {"input": os.path.exists(record["input"]) and record["input"], "mask": record["output"]}
    links = [
        f'<a href="{_address(path, folder)}">{name}</a>'
        for name, path in paths.items()
        if path and not is_special(path)
    ]
    return f'<p class="links">{" ".join(links)}</p>' if links else ""


def _address(path: str, folder: str) -> str:
    """Relative, so that the report can move with its files. Quoting leaves no markup or scheme."""
    try:
        return quote(os.fsencode(os.path.relpath(path, folder).replace(os.sep, "/")))
    except ValueError:  # It is on another drive.
        return Path(path).absolute().as_uri()


def _card(record: Record, thumbnail: Thumbnail | None, numbered: bool, links: str) -> str:
    reason = doubt(record)
    kind = "error" if record["status"] == "error" else "doubtful" if reason else ""
    parts = [f'<article class="{kind}">' if kind else "<article>"]
    if thumbnail:
        source = f"data:{thumbnail.media_type};base64,{base64.b64encode(thumbnail.data).decode()}"
        parts.append(f'<img loading="lazy" alt="input and mask" src="{source}">')
    page = f" <small>page {record['page']}</small>" if numbered else ""
    parts.append(f"<h3>{_text(record['input'])}{page}</h3>")
    if note := reason or record["message"]:
        parts.append(f'<p class="note">{_text(note)}</p>')
    if record["thresholds"]:
        shares = " ".join(f"{share:.1%}" for share in record["fractions"])
        parts.append(
            f"<p>{thresholds_text(record)}</p>"
            f"<p>separability {record['separability']:.2f}, shares {shares}</p>"
        )
    if record["objects"] is not None:
        parts.append(f'<p class="count">{objects_text(record["objects"])}</p>')
    if thumbnail and thumbnail.sizes:
        parts.append(_size_chart(thumbnail.sizes, "voxels" if record["slices"] else "pixels"))
    if record["dropped"]:
        share = f"{record['dropped']:.1%}" if record["dropped"] >= 0.001 else "under 0.1%"
        parts.append(f'<p class="dropped">{share} removed by clean-up</p>')
    if record["timings_ms"]:
        sides = filter(None, (record[side] for side in ("width", "height", "slices")))
        size = " \N{MULTIPLICATION SIGN} ".join(map(str, sides))
        parts.append(f"<p>{size} {record['dtype']}, {record['timings_ms']['total']:,.1f} ms</p>")
    return "".join([*parts, links, "</article>\n"])


def _size_chart(counts: Sequence[int], unit: str) -> str:
    """Over whole doublings of the area, from the smallest object's."""
    first = next(place for place, count in enumerate(counts) if count) // BINS_PER_OCTAVE
    end, most = -(-len(counts) // BINS_PER_OCTAVE), max(counts)
    counts, bars = [*counts, *[0] * BINS_PER_OCTAVE], []
    for place in range(first * BINS_PER_OCTAVE, end * BINS_PER_OCTAVE):
        low, high = (math.ceil(2 ** (at / BINS_PER_OCTAVE)) for at in (place, place + 1))
        count = counts[place]
        title = f' title="{low:,} to {high - 1:,} {unit}: {count:,}"' if count else ""
        bars.append(f'<i style="height:{max(count / most, 0.04) if count else 0:.0%}"{title}></i>')
    ticks = f"{2**first:,}", f"{unit} in an object", f"{2**end:,}"
    return (
        f'<div class="bins sizes">{"".join(bars)}</div>'
        f'<div class="ticks"><span>{"</span><span>".join(ticks)}</span></div>'
    )


def _text(text: str) -> str:
    return html.escape(one_line(readable(text)))
