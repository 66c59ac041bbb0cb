"""Whole jobs that end in rings, shapes, parents, outlines or pore sizes, beside their scripts."""

import csv
import os
import statistics
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

import gpuseg
from gpuseg.bench import processes, scenes
from gpuseg.bench.harness import BenchSettings, Table, check, ratio
from gpuseg.system.machine import usable_cores

_DISTINCT = 4
_SIDE, _QUICK_SIDE = 1024, 256
_ROWS_WITHIN, _PORES_WITHIN = 0.25, 0.05  # The peers threshold by other methods.


def _labels(side: int, seed: int) -> np.ndarray:
    found = gpuseg.segment(scenes.nuclei(side, seed), preset="nuclei", device="cpu")
    return found.objects.astype(np.uint16)


def _foci(side: int, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    spots = (random.random((side // 4,) * 2) < 0.015).repeat(4, 0).repeat(4, 1)
    return random.poisson(150 + 600 * spots).astype(np.uint16)


def _rock(side: int, seed: int) -> np.ndarray:
    """Return a volume of balls that overlap, with pores between them."""
    side, random = side // 7, np.random.default_rng(seed)
    z, y, x = np.ogrid[-12:13, -12:13, -12:13]
    solid = np.zeros((side + 50,) * 3, bool)
    for corner in random.integers(0, side + 25, ((side + 25) ** 3 // 4000, 3)):
        box = tuple(slice(at, at + 25) for at in corner)
        solid[box] |= z * z + y * y + x * x < random.uniform(7, 12) ** 2
    return random.normal(60 + 120 * solid[25:-25, 25:-25, 25:-25], 8).astype(np.uint8)


class _Job(NamedTuple):
    name: str
    peer: str  # A function of gpuseg.bench.regions.
    files: int
    pictures: dict[str, Callable[[int, int], np.ndarray]]  # By their paths, with {} for a number.
    options: str  # With {} for the folder of all of its files.


_TABLE = " --measure {}/table.csv"
_JOBS = (
    _Job(
        "--channels, --ring", "rings", 128,
        {"images/{}_w1.tif": scenes.nuclei, "images/{}_w2.tif": _foci},
        "--channels w1,w2 --channel 0 --preset nuclei --ring 5" + _TABLE,
    ),
    _Job(
        "--objects, --shapes", "shapes", 192,
        {"images/{}.tif": scenes.nuclei, "labels/{}.tif": _labels},
        "--objects {}/labels --shapes" + _TABLE,
    ),
    _Job(
        "--within", "parents", 128, {"images/{}.tif": _foci, "labels/{}.tif": _labels},
        "--within {}/labels" + _TABLE,
    ),
    _Job(
        "GeoJSON", "outlines", 256, {"images/{}.tif": scenes.tissue},
        "--preset tissue --format geojson",
    ),
    _Job(
        "--pore-sizes", "pores", 8, {"images/{}.tif": _rock},
        "--volume --object dark --no-repair --pore-sizes {}/table.csv",
    ),
)  # fmt: skip


def table(scratch: Path, settings: BenchSettings) -> Iterator[Table]:
    title = "From files to the answer, beside a pool of processes of scikit-image or PoreSpy"
    columns = ["job", "images", "device", "seconds", "script", "speed-up", "in CPU seconds"]
    wanted = (job for job in _JOBS if settings.wants(job.name))
    rows = (row for job in wanted for row in _rows(job, scratch / job.peer, settings))
    return Table(title, columns).filled(rows)


def _rows(job: _Job, folder: Path, settings: BenchSettings) -> Iterator[list[Any]]:
    files = 2 if settings.quick else settings.files or job.files
    for pattern, draw in job.pictures.items():
        paths = [folder / pattern.format(number) for number in range(files)]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for number, path in enumerate(paths[:_DISTINCT]):
            tifffile.imwrite(path, draw(_QUICK_SIDE if settings.quick else _SIDE, number))
        for number, path in enumerate(paths[_DISTINCT:]):
            os.link(paths[number % _DISTINCT], path)
    source, target, script = folder / "images", folder / "masks", None
    if find_spec("porespy" if job.peer == "pores" else "skimage"):
        peer = ["-m", "gpuseg.bench.regions", job.peer, source, folder / "peer", usable_cores()]
        script = _timed(peer, folder / "peer")
    options = [word.format(folder) for word in job.options.split()]
    for device in settings.devices:
        command = [*processes.segment_command(source, target, device, None), *options]
        times = [_timed(command, target) for _ in range(1 if settings.quick else 3)]
        own, busy = map(statistics.median, zip(*times, strict=True))
        if script and (folder / "table.csv").exists():
            _compare(job, folder / "table.csv", folder / "peer" / "table.csv")
        theirs, their_busy = script or (None, None)
        yield [job.name, files, device, own, theirs, ratio(theirs, own), ratio(their_busy, busy)]


def _timed(command: list[Any], target: Path) -> tuple[float, float]:
    """Return the seconds that a command takes, and its CPU seconds."""
    before = sum(os.times()[2:4])
    return processes.seconds(command, target), sum(os.times()[2:4]) - before


def _compare(job: _Job, our_table: Path, their_table: Path) -> None:
    with open(our_table, newline="") as one, open(their_table, newline="") as other:
        ours, theirs = list(csv.reader(one))[1:], list(csv.reader(other))
    if job.peer != "pores":
        check(abs(len(ours) / len(theirs) - 1) < _ROWS_WITHIN, f"the counts of {job.name} differ")
        return
    own = sum(float(row[1]) * float(row[2]) for row in ours)
    expected = sum(float(diameter) * float(share) for diameter, share in theirs)
    check(abs(own / expected - 1) < _PORES_WITHIN, "the mean pore size differs from PoreSpy's")
