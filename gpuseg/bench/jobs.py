"""Users' whole jobs, from start to exit, beside a threaded OpenCV script."""

import functools
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gpuseg.bench import processes, scenes
from gpuseg.bench.harness import BenchSettings, Table, optional, ratio
from gpuseg.system.machine import usable_cores

_DISTINCT = 16  # Pictures, each with noise of its own; the other files are links to them.
_NOISE_SD = 2
_QUICK_SHRINK, _QUICK_FILES = 16, 3
_SCANS, _NUCLEI = "pages/*.jpg", "nuclei/bbbc039/images/*"  # In the data folder.


class Kind(NamedTuple):
    """A kind of input file."""

    name: str
    suffix: str
    mode: str  # As Pillow names it.
    width: int
    height: int
    saving: dict[str, Any]


_LEAF = Kind("leaf", "jpg", "RGB", 2480, 3508, {"quality": 90})
_WELL = Kind("well", "tif", "I;16", 2048, 2048, {})
_LZW_WELL = _WELL._replace(name="lzw", saving={"compression": "tiff_lzw"})
_PAGE = Kind("page", "png", "L", 4960, 7016, {})
_SQUARE = Kind("square", "png", "L", 2048, 2048, {})


class Job(NamedTuple):
    name: str
    kind: Kind
    files: int
    preset: str | None = None
    cores: int | None = None


PLATE = Job("plate: 384 plain 16-bit TIFFs", _WELL, 384)
JOBS = [
    Job("book: 400 colour JPEGs", _LEAF, 400),
    Job("book, --preset document", _LEAF, 400, "document"),
    Job("book, on 4 cores", _LEAF, 400, cores=4),
    PLATE,
    Job("plate, LZW", _LZW_WELL, 384),
    Job("plate, --preset cells", _WELL, 384, "cells"),
    Job("96 such TIFFs", _WELL, 96),
    Job("one page at 600 dpi", _PAGE, 1),
    Job("that page, --preset document", _PAGE, 1, "document"),
    Job("one PNG of 2048 x 2048", _SQUARE, 1),
]


def run(settings: BenchSettings) -> Iterator[Table]:
    names = ["GPU", "CPU"] if settings.on_gpu else ["CPU"]
    real = all(_real_pictures(settings.data, kind) for kind in (_LEAF, _WELL))
    table = Table(
        f"Whole jobs on {'real' if real else 'generated'} pictures: median seconds",
        ["job", "OpenCV", *(column for name in names for column in (name, "speed-up"))],
    )
    with tempfile.TemporaryDirectory(dir=settings.scratch) as scratch:
        yield from table.filled(_row(job, Path(scratch), settings) for job in JOBS)


def shrunk(job: Job) -> Job:
    small = {side: getattr(job.kind, side) // _QUICK_SHRINK for side in ("width", "height")}
    return job._replace(kind=job.kind._replace(**small), files=min(job.files, _QUICK_FILES))


def _row(job: Job, scratch: Path, settings: BenchSettings) -> list[Any]:
    job = shrunk(job) if settings.quick else job
    repeats = 1 if settings.quick else 3 if job.files > 1 else 5
    return measure(job, make_folder(job, scratch, settings.data), settings.devices, repeats)


def measure(job: Job, source: Path, devices: Sequence[str], repeats: int) -> list[Any]:
    """Time the commands in turns, so that a change in the machine's pace affects them all alike."""
    target, cores = source.parent / "masks", min(job.cores or usable_cores(), usable_cores())
    expected = processes.expected_mask(source, target, devices[0], job.preset)
    script = ["-c", processes.PEER, source, target, cores, *filter(None, [job.preset])]
    peer: list[float] = []
    own: dict[str, list[float]] = {device: [] for device in devices}
    for _ in range(repeats):
        if optional("cv2"):
            peer.append(processes.seconds(script, target, cores))
        for device, times in own.items():
            command = processes.segment_command(source, target, device, job.preset)
            times.append(processes.seconds(command, target, cores))
            processes.check_masks(target, job.files, _DISTINCT, expected)
    row: list[Any] = [job.name, statistics.median(peer) if peer else None]
    for median in map(statistics.median, own.values()):
        row += [median, ratio(row[1], median)]
    return row


def make_folder(job: Job, scratch: Path, data: Path | None) -> Path:
    kind = job.kind
    write = functools.partial(_write, kind, _real_pictures(data, kind))
    return processes.linked_folder(scratch / kind.name, kind.suffix, _DISTINCT, job.files, write)


def _real_pictures(data: Path | None, kind: Kind) -> list[Path]:
    return sorted(data.glob(_NUCLEI if kind.mode == "I;16" else _SCANS)) if data else []


def _write(kind: Kind, real: Sequence[Path], path: Path, number: int) -> None:
    """Write a picture that is mirrored out to size, with noise so that no part of it repeats."""
    if real:
        picture = np.asarray(Image.open(real[number % len(real)]).convert(kind.mode))
    elif kind.mode == "I;16":
        picture = scenes.nuclei(512, number)
    else:
        picture = np.asarray(Image.fromarray(scenes.scan(1024, number)).convert(kind.mode))
    picture = picture[: kind.height, : kind.width]
    margins = [(0, kind.height - picture.shape[0]), (0, kind.width - picture.shape[1]), (0, 0)]
    whole = np.pad(picture, margins[: picture.ndim], "symmetric")
    noise = np.random.default_rng(number).standard_normal(whole.shape, np.float32)
    noisy = (whole + _NOISE_SD * noise).round().clip(0, np.iinfo(whole.dtype).max)
    Image.fromarray(noisy.astype(whole.dtype)).save(path, **kind.saving)
