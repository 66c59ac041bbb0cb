"""A small plate of images, and its outputs in a form that can be compared."""

import csv
import html
import json
import re
from pathlib import Path

import numpy as np

from tests import pictures
from tests.command import contents, invoke, save

MICRONS = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron", "axes": "ZYX"}}
TABLES = ["t.csv", "t.jsonl", "t.json"]
REPORTS = ["r.csv", "r.jsonl", "r.json", "r.html"]


def plate(count=4, side=40, stack_every=10):
    """Its second image is a calibrated stack, which brings more columns."""
    paths = []
    for number in range(count):
        if (number - 1) % stack_every == 0:
            stack = pictures.blobs((2, side, side), number)
            paths.append(save(f"plate/{number:02}.tif", stack, **MICRONS))
        else:
            paths.append(save(f"plate/{number:02}.png", pictures.blobs((side, side), number)))
    return paths


def blank(path):
    return save(path, np.zeros((40, 40), np.uint8))


def run(*arguments, code=0):
    """Returns what the command said."""
    return invoke("segment", *arguments, "--device=cpu", code=code).stderr


def counts(said):
    """How many inputs were done and skipped."""
    return tuple(map(int, re.search(r"(\d+) done, (\d+) skipped", said).groups()))


def rows(path):
    text = Path(path).read_text("utf-8")
    if path.endswith(".html"):
        cards = re.findall(r"<article.*?</article>", text)
        names = (html.unescape(re.search(r"<h3>(.*?) ?<", card)[1]) for card in cards)
        return [{"input": name, "card": card} for name, card in zip(names, cards, strict=True)]
    if path.endswith(".csv"):
        with open(path, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))
    return json.loads(text) if path.endswith(".json") else [*map(json.loads, text.splitlines())]


def inputs_in(path):
    return list(dict.fromkeys(Path(row["input"]).name for row in rows(path)))


def timeless(report):
    if report.endswith(".html"):
        text = Path(report).read_text("utf-8")
        totals = re.findall(r"<b>([\d,]+)</b>(\w+)|class=\"notice\"", text)
        return totals, [re.sub(r"[\d,.]+ ms", "", row["card"]) for row in rows(report)]
    return [[item for item in row.items() if not item[0].endswith("_ms")] for row in rows(report)]


def outcome(report=None, table=None, masks="out"):
    """All that must be the same after an unbroken run and a resumed one."""
    return contents(masks), report and timeless(report), table and Path(table).read_bytes()
