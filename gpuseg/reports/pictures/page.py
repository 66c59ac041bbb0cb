"""`--report run.html`: one page that needs no other file, with the doubtful results first."""

import base64
import heapq
import html
import json
import math
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from gpuseg._version import VERSION
from gpuseg.method.notes import message
from gpuseg.reports.console import objects_text, one_line, thresholds_text
from gpuseg.reports.doubts import doubt, rank
from gpuseg.reports.pictures.previews import BINS_PER_OCTAVE, Thumbnail
from gpuseg.reports.records import TIMED, Record, area_of
from gpuseg.reports.rows import DIGEST, readable, to_json
from gpuseg.system.special import is_special

_MOST_CARDS = 20_000  # The least doubtful results beyond these are only counted.
_MOST_CARD_BYTES = 48 << 20
_CARDS_PER_GROUP = 120  # A browser lays out only the groups that are open.
_BINS = 20
_SETTINGS = ("preset", "device", "search", "criterion", "window", "seed")
_KEPT = ("input", "output", "status", "objects", "separability", "timings_ms", *_SETTINGS)
_CARD = re.compile(r'(<article(?: class="(\w+)")?>.*<h3>(.*?)(?: <small>|</h3>).*</article>)(.*)')
_NO_MARKUP = {ord(letter): f"\\u{ord(letter):04x}" for letter in "<>&"}
_SECTIONS = {"doubtful": "Look at these first", "sound": "Results", "skipped": "Skipped"}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


class Page:
    """Turns records into *entries*, each a card and what the totals need, and those into the page.

    The page keeps each entry beside its card, so that a later run can carry it over.
    """

    def __init__(self, folder: str, expected_files: int | None) -> None:
        self._folder = os.path.abspath(folder)  # Links start here.
        self._expected_files, self._files = expected_files, 0
        self._started = time.perf_counter()
        self._counts: Counter[str] = Counter()
        self._stage_ms: Counter[str] = Counter()
        self._separabilities = [0] * _BINS
        self._pixels = 0  # Of this run alone, as the time is.
        self._objects: int | None = None
        self._settings: Record = {}
        # A heap whose top is the card that would come last, and so the first to be dropped.
        self._cards: list[tuple[int, float, int, str, str]] = []
        self._card_bytes = 0

    def entries(
        self, records: Sequence[Record], thumbnails: Sequence[Thumbnail | None] | None
    ) -> Iterator[Record]:
        """Yield the entries for one file's records, with thumbnails if it was segmented."""
        numbered = len(records) > 1 or records[0]["page"] > 0
        if records[0]["status"] in ("error", "skipped"):
            records, numbered = records[:1], numbered and len(records) == 1
        else:
            self._pixels += sum(map(area_of, records))
        links = _links(records[0], self._folder)
        for place, record in enumerate(records):
            yield {
                **{name: record[name] for name in _KEPT if record[name] is not None},
                "place": place,
                "section": _section_of(record),
                "rank": rank(record),
                "card": _card(record, thumbnails[place] if thumbnails else None, numbered, links),
            }

    def wrap(self, texts: Iterable[str], is_cut_short: bool) -> Iterator[str]:
        for text in texts:
            for line in text.splitlines():
                self._add(json.loads(line))
        of = "" if self._expected_files is None else f" of {self._expected_files:,}"
        return self._parts(
            f"The run was interrupted after {self._files:,}{of} files." * is_cut_short
        )

    def unwrap(self, lines: Iterable[str]) -> Iterator[str]:
        entries = filter(None, map(_entry_of, lines))
        for entry in sorted(entries, key=lambda entry: (entry["input"], entry["place"])):
            yield to_json(entry) + "\n"

    def _add(self, entry: Record) -> None:
        self._count(entry)
        card = entry.pop("card")
        card += f"<!--{to_json(entry).translate(_NO_MARKUP)}-->\n"
        group, place_in_group = entry["rank"]
        order = -group, -place_in_group, -self._counts.total()
        heapq.heappush(self._cards, (*order, entry["section"], card))
        self._card_bytes += len(card)
        while len(self._cards) > _MOST_CARDS or self._card_bytes > _MOST_CARD_BYTES:
            self._card_bytes -= len(heapq.heappop(self._cards)[-1])

    def _count(self, entry: Record) -> None:
        status = entry["status"]
        self._files += entry["place"] == 0
        self._counts["failed" if status == "error" else entry["section"]] += 1
        if status in ("error", "skipped", "kept"):
            return
        self._stage_ms.update(entry.get("timings_ms"))
        if "objects" in entry:
            self._objects = (self._objects or 0) + entry["objects"]
        self._settings = self._settings or {
            name: entry[name] for name in _SETTINGS if name in entry
        }
        if status == "ok" and entry.get("separability") is not None:
            self._separabilities[min(_BINS - 1, int(entry["separability"] * _BINS))] += 1

    def _parts(self, notice: str) -> Iterator[str]:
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
            (f"{self._files:,}", "file" if self._files == 1 else "files", ""),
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
        used = [f"{name} {value}" for name, value in self._settings.items()]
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


def _entry_of(line: str) -> Record | None:
    """Read a card's entry. Before format version 3 there was none, and the card tells enough."""
    if not (found := _CARD.match(line)):
        return None
    card, kind, name, comment = found.groups()
    status = "error" if kind == "error" else "ok" if "<img " in card else "skipped"
    section = "doubtful" if kind else "sound" if status == "ok" else "skipped"
    entry = {"input": html.unescape(name), "status": status, "place": 0, "section": section}
    entry["rank"] = 1 if kind else 3, 0
    with suppress(ValueError):
        entry = json.loads(comment.removeprefix("<!--").removesuffix("-->"))
    digest = entry.pop(DIGEST, None)
    return entry | {"card": card, DIGEST: digest}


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
    """Return HTML links to the input and the mask, but none to a pipe or a missing input."""
    paths = {"input": os.path.exists(record["input"]) and record["input"], "mask": record["output"]}
    links = [
        f'<a href="{_address(path, folder)}">{name}</a>'
        for name, path in paths.items()
        if path and not is_special(path)
    ]
    return f'<p class="links">{" ".join(links)}</p>' if links else ""


def _address(path: str, folder: str) -> str:
    """Return a relative URL, so the report can move with its files. Quote any markup or scheme."""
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
    if note := reason or message(record["notes"]):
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
    return "".join([*parts, links, "</article>"])


def _size_chart(counts: Sequence[int], unit: str) -> str:
    """Draw a histogram of object sizes in HTML, over whole doublings from the smallest one."""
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
