"""Labelling and measuring: on the GPU beside cuCIM, a plate beside scikit-image, and memory."""

import csv
import functools
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

import gpuseg
from gpuseg.bench import answers, jobs, processes, scenes
from gpuseg.bench.harness import BenchSettings, Table, check, median_ms, optional, ratio
from gpuseg.system.machine import usable_cores

_FIELD = 2048
_CUCIM_PROPERTIES = (
    "label",
    "area",
    "centroid",
    "bbox",
    "equivalent_diameter_area",
    "intensity_mean",
)
_SHARED_COLUMNS = {"area": "area", "centroid_y": "centroid-0", "bbox_max_x": "bbox-3"}
_COUNTS_WITHIN = 0.25  # The peer is another method, so its count is only near ours.
_SLICE, _USUAL_SLICES = 512, 128


def run(settings: BenchSettings) -> Iterator[Table]:
    if settings.on_gpu and (cp := optional("cupy")):
        with cp.cuda.Device(settings.backend.index):
            yield _resident(cp, 512 if settings.quick else 8192)
    with tempfile.TemporaryDirectory(dir=settings.scratch) as scratch:
        yield from answers.table(Path(scratch), settings)
        if settings.only:
            return
        yield _plate(Path(scratch), settings)
        columns = ["input", "device", "Mpx", "objects", "seconds", "memory MB"]
        title = "--measure without --split; memory is the peak beyond that for a tiny input"
        yield from Table(title, columns).filled(_memory(Path(scratch), settings))


def _resident(cp: Any, side: int) -> Table:
    cucim = optional("cucim.skimage.measure")
    table = Table(
        f"Labelling and measuring a mask of {side} x {side} on the GPU, in ms",
        ["mask", "objects", "gpuseg", "cuCIM", "speed-up", "gpuseg with split"],
    )
    field = min(side, _FIELD)
    for name, (drawn, zoom) in {"large nuclei": (field // 3, 3), "small": (field, 1)}.items():
        discs = cp.asarray(scenes.nuclei(drawn) > 400).repeat(zoom, 0).repeat(zoom, 1)
        mask = cp.tile(discs, (side // len(discs) + 1,) * 2)[:side, :side].astype(cp.uint8)

        def ours(split: bool = False, mask: Any = mask) -> Any:
            return gpuseg.segment(mask, threshold=0, window=1, measure=True, split=split)

        def theirs(mask: Any = mask) -> tuple[Any, dict[str, Any]]:
            labels = cucim.label(mask, connectivity=2)
            columns = cucim.regionprops_table(labels, mask, properties=_CUCIM_PROPERTIES)
            cp.cuda.runtime.deviceSynchronize()
            return labels, columns

        found, peer = ours(), None
        if cucim:
            labels, columns = theirs()
            check((cp.asarray(found.objects) == labels).all(), "the labels differ from cuCIM's")
            for own, other in _SHARED_COLUMNS.items():
                same = np.allclose(found.measurements[own], columns[other].get())
                check(same, f"{own} differs from cuCIM's")
            peer = median_ms(theirs)
        own_ms, count = median_ms(ours), len(found.measurements["area"])
        with_split = median_ms(functools.partial(ours, split=True))
        table.rows.append([name, count, own_ms, peer, ratio(peer, own_ms), with_split])
    return table


def _plate(scratch: Path, settings: BenchSettings) -> Table:
    """Time a plate from files to a table of nuclei. The peer takes minutes, so it runs once."""
    plate = jobs.PLATE._replace(length=settings.files or jobs.PLATE.length)
    plate = plate.shrunk() if settings.quick else plate
    source, target = plate.write(scratch / "plate", settings.data), scratch / "masks"
    table = Table(
        f"{plate.length} TIFFs of {plate.width} x {plate.height} to masks and a table of nuclei",
        ["program", "nuclei", "seconds", "speed-up"],
    )
    peer = None
    if optional("gpuseg.bench.watershed"):
        script = ["-m", "gpuseg.bench.watershed", source, target, usable_cores()]
        peer = processes.seconds(script, target)
        table.rows.append(["scikit-image", len(_rows(target / "table.csv")), peer, None])
    rows, first = scratch / "nuclei.csv", None
    for device in settings.devices:
        command = [*processes.segment_command(source, target, device, "nuclei"), "--measure", rows]
        times = [processes.seconds(command, target) for _ in range(1 if settings.quick else 4)]
        first = first or rows.read_bytes()
        check(rows.read_bytes() == first, "the GPU's table differs from the CPU's")
        count, own = len(_rows(rows)) - 1, statistics.median(times[1:] or times)
        check(
            not peer or abs(table.rows[0][1] - count) < _COUNTS_WITHIN * count, "the counts differ"
        )
        table.rows.append([f"gpuseg --device {device}", count, own, ratio(peer, own)])
    return table


def _rows(path: Path) -> list[list[str]]:
    with open(path, newline="") as file:
        return list(csv.reader(file))


def _memory(scratch: Path, settings: BenchSettings) -> Iterator[list[Any]]:
    side, slices = (64, 16) if settings.quick else (_SLICE, _USUAL_SLICES)
    z, y, x = np.ogrid[:16, :side, :side]
    balls = ((z - 8) ** 2 + (y % 64 - 32) ** 2 + (x % 64 - 32) ** 2 < 49) * np.uint8(200)
    noise = np.random.default_rng(0).integers(0, 12, (12 * side,) * 2, np.uint8)
    specks = (noise == 0) * balls.max()
    inputs = {
        "a volume": (balls, slices // 16),
        "ten times that": (balls, 10 * slices // 16),
        "noise": (specks, 0),
    }
    tiny, large, rows = scratch / "tiny.tif", scratch / "large.tif", scratch / "rows.csv"
    for name, (picture, layers) in inputs.items():
        pixels = np.tile(picture, (layers, 1, 1)) if layers else picture
        tifffile.imwrite(large, pixels)
        tifffile.imwrite(tiny, pixels[:16, :64, :64] if layers else pixels[:64, :64])
        options = ["--window", "1", "--measure", str(rows), *["--volume"] * bool(layers)]
        expected = layers * (side // 64) ** 2
        for device in settings.devices:
            _, _, base_mb = processes.with_peak_memory(tiny, device, *options)
            record, seconds, peak_mb = processes.with_peak_memory(large, device, *options)
            expected = expected or record["objects"]
            check(record["objects"] == expected, f"{name} has another count of objects")
            yield [name, record["device"], pixels.size / 1e6, expected, seconds, peak_mb - base_mb]
