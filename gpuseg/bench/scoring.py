"""The whole of `gpuseg score`, on 1-bit masks against 8-bit truths and on label images."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import gpuseg
from gpuseg.bench import processes, scenes
from gpuseg.bench.harness import BenchSettings, Table, check
from gpuseg.scoring.dibco import f_measure
from gpuseg.scoring.instances import match_objects

_SIDES = {"pages": 2950, "label images": 2048}  # The first has the area of A4.
_DISTINCT = 4
_GREYS = 120, 130  # At which a mask and its truth are cut.


def run(settings: BenchSettings) -> Iterator[Table]:
    table = Table("gpuseg score: seconds for the whole process", ["masks", "pairs", "seconds"])
    with tempfile.TemporaryDirectory(dir=settings.scratch) as scratch:
        yield from table.filled(_row(Path(scratch), kind, settings) for kind in _SIDES)


def _row(scratch: Path, kind: str, settings: BenchSettings) -> list[Any]:
    side, pairs = (256, _DISTINCT) if settings.quick else (_SIDES[kind], settings.files or 200)

    def mask(number: int, grey: int) -> np.ndarray:
        if kind == "pages":
            return scenes.scan(side, number) < grey
        cut = (scenes.nuclei(side, number) > 3 * grey).astype(np.uint8)
        return np.asarray(gpuseg.segment(cut, device="cpu", split=True).objects, np.uint16)

    def folder(grey: int) -> Path:
        def write(path: Path, number: int) -> None:
            image = Image.fromarray(mask(number, grey))
            (image.convert("L") if image.mode == "1" and grey == _GREYS[1] else image).save(path)

        return processes.linked_folder(scratch / f"{kind}{grey}", "png", _DISTINCT, pairs, write)

    report, flags = scratch / f"{kind}.json", ["--instances"] * (kind != "pages")
    command = ["-m", "gpuseg", "score", *map(folder, _GREYS), "--report", report, *flags]
    seconds = processes.seconds(command, None)
    found, both = json.loads(report.read_text())[0], [mask(0, grey) for grey in _GREYS]
    expected = match_objects(*both).f1_50 if flags else f_measure(*both)
    check(found["f1_50" if flags else "f_measure"] == expected, "a score differs")
    return [f"{kind} of {side} x {side}", pairs, seconds]
