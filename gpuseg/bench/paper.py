"""A paper's whole experiment, from start to exit, beside a pool of processes that run mealpy."""

import csv
import json
import os
import statistics
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from PIL import Image

from gpuseg import comparison
from gpuseg.bench import photographs, processes
from gpuseg.bench.harness import BenchSettings, Table, check, ratio
from gpuseg.system.machine import usable_cores

_CLASSES = "3,5,7,9,11"
_PEER_RUNS = 3  # Of the 30. Its time for the others is reckoned from these.
_Optima = dict[tuple[str, int], float]


def run(settings: BenchSettings) -> Iterator[Table]:
    source, images = photographs.standard(settings.quick)
    classes, runs = ("3", 2) if settings.quick else (_CLASSES, comparison.RUNS)
    peer_runs = 1 if settings.quick else _PEER_RUNS
    table = Table(
        f"{source}, classes {classes}, {len(comparison.SEARCHES)} optimisers and {runs} runs of "
        f"{comparison.EVALUATIONS:,} evaluations, with PSNR and SSIM: from start to exit",
        ["program", "seconds", "speed-up"],
    )
    with tempfile.TemporaryDirectory(dir=settings.scratch) as name:
        (folder := Path(name, "images")).mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(folder / f"{number}.png")
        report, times, outcomes = Path(name, "runs.csv"), {}, []
        command = ["-m", "gpuseg", "compare", folder, "--classes", classes, "--runs", runs]
        command += ["--report", report, "--device"]
        for device in settings.devices:
            label = f"gpuseg, {'CPU' if device == 'cpu' else 'GPU'}"
            with mock.patch.dict(os.environ, GPUSEG_CACHE=str(Path(name, "kernels"))):
                first, *later = (
                    processes.seconds([*command, device], None)
                    for _ in range(2 if settings.quick else 4)
                )
            times[label] = statistics.median(later)
            if device != "cpu":
                times[f"{label}, with no kernels cached"] = first
            lines = report.read_text().splitlines()
            outcomes.append([row | {"ms": ""} for row in csv.DictReader(lines)])
        check(outcomes[0] == outcomes[-1], "the GPU and the CPU differ")
        optima = {(row["input"], int(row["classes"])): float(row["optimum"]) for row in outcomes[0]}
        peer = _peer_seconds(folder, classes, peer_runs, runs, optima)
    if peer:
        label = f"mealpy in {usable_cores()} processes, scaled up from {peer_runs} of the runs"
        table.rows.append([label, peer, None])
    table.rows += [[label, seconds, ratio(peer, seconds)] for label, seconds in times.items()]
    yield table


def _peer_seconds(
    folder: Path, classes: str, timed_runs: int, runs: int, optima: _Optima
) -> float | None:
    """Time the peer on some of the runs, and scale up only the time that its pool takes."""
    if not (find_spec("mealpy") and find_spec("skimage")):
        return None
    report = folder.with_name("peer.json")
    arguments = folder, classes, timed_runs, usable_cores(), report
    whole = processes.seconds(["-m", "gpuseg.bench.mealpy_peer", *arguments], None)
    found = json.loads(report.read_text())
    gaps = [1 - run["score"] / optima[run["input"], run["classes"]] for run in found["runs"]]
    check(-1e-9 < min(gaps) < 1e-3, "mealpy's best scores do not meet the optimum")
    return whole + found["seconds"] * (runs / timed_runs - 1)
