"""Users' whole jobs, from start to exit, each beside a script that uses every core."""

import hashlib
import io
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuseg
from gpuseg.bench import inputs, processes
from gpuseg.bench.harness import BenchSettings, Table, check, ratio
from gpuseg.bench.inputs import Input, folder
from gpuseg.images.frames import split_frames
from gpuseg.images.reader import open_image
from gpuseg.system.machine import usable_cores

_ROTATED = b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0"
_JPEG = (("quality", 90),)
_BOOK = Input(folder, "colour", 2480, 3508, 400, "jpg", _JPEG)
_PAGE = Input(folder, "scan", 4960, 7016, 1, "png")
_CT = Input(folder, "core", 1040, 1000, 960)
_MOSAIC = Input(inputs.tiled, "nuclei", 38_000, 35_500)
PLATE = Input(folder, "nuclei", 2048, 2048, 384)
_DOCUMENT, _VOLUME = {"preset": "document"}, {"volume": True}
_OUTPUTS = {"pages": "masks", "frames": "-", "chunks": "mask.zarr", "book": "small.pdf"}
_OF_FILES = "share", "report", "overlay", "measure"  # These are not passed on to `segment()`.


class Job(NamedTuple):
    name: str
    input: Input
    options: dict[str, Any] = {}  # noqa: RUF012
    peer: str = "pages"  # Its name in peers.py, and any variant.
    cores: int | None = None
    needs: str = "numpy"

    @property
    def output(self) -> str:
        return _OUTPUTS.get(self.peer.split()[0], "mask.tif")


_PHOTOS = Input(folder, "colour", 4032, 3024, 200, "jpg", (*_JPEG, ("exif", _ROTATED)))
_MASTERS = Input(folder, "colour", 3400, 4500, 100)
_CHANNELS, _SPECKS = PLATE._replace(form=inputs.two_channels), PLATE._replace(picture="specks")
_DICOM = Input(inputs.dicom, "core", 512, 512, 640)
_SLIDE = _MOSAIC._replace(picture="tissue")
_ZARR = Input(inputs.zarr_array, "nuclei", 25_000, 24_000)
_LEAVES = Input(inputs.leaves, "colour", 2480, 3508, 300, "jpg", (*_JPEG, ("dpi", (300, 300))))
_PDF = _LEAVES._replace(form=inputs.scanned_pdf)
_PORES = _VOLUME | {"object": "dark", "measure": "t.csv", "no-repair": True}  # As the peer.
JOBS = [
    Job("book: 400 colour JPEGs", _BOOK),
    Job("book, --preset document", _BOOK, _DOCUMENT, "pages preset"),
    Job("book, on 4 cores", _BOOK, cores=4),
    Job("book, with an HTML report", _BOOK, _DOCUMENT | {"report": "run.html"}, "pages html"),
    Job("book, four classes", _BOOK, {"classes": 4}),
    Job("PDF of 300 JPEG pages, to PDF", _PDF, _DOCUMENT, "book", needs="pypdf"),
    Job("those pages as files, to PDF", _LEAVES, _DOCUMENT, "book", needs="pypdf"),
    Job("200 phone photos, document", _PHOTOS, _DOCUMENT, "pages preset"),
    Job("100 masters, document", _MASTERS, _DOCUMENT, "pages preset"),
    Job("plate: 384 plain 16-bit TIFFs", PLATE),
    Job("plate, --preset cells", PLATE, {"preset": "cells"}, "pages preset"),
    Job("plate, --share all", PLATE, {"share": "all"}),
    Job("plate, --overlay", PLATE, {"overlay": True}, "pages overlay"),
    Job("plate, LZW", PLATE._replace(saving=(("compression", "tiff_lzw"),))),
    Job("plate, two channels", _CHANNELS, {"channel": 0}, "pages channel"),
    Job("plate, table of small nuclei", _SPECKS, {"measure": "t.csv"}, "pages table"),
    Job("2,048 grey PNGs", _PAGE._replace(width=2048, height=2048, length=2048)),
    Job("96 such TIFFs", PLATE._replace(length=96)),
    Job("20,000 small tiles", Input(folder, "tissue", 240, 240, 20_000, "jpg", _JPEG)),
    Job("pipe of 1,000 frames", Input(inputs.frames, "scan", 1920, 1080, 1000), {}, "frames"),
    Job("CT: 960 slices, --volume", _CT, _VOLUME, "volume"),
    Job("CT, pores measured", _CT, _PORES, "volume pores", needs="cc3d"),
    Job("CT, --specimen", _CT, _VOLUME | {"specimen": True}, "volume"),
    Job("stack, --share file", _CT._replace(form=inputs.stack), {"share": "file"}, "volume"),
    Job("DICOM series", _DICOM, _VOLUME, "volume", needs="pydicom"),
    Job("mosaic, deflated tiles", _MOSAIC, {}, "tiles"),
    Job("slide, --preset tissue", _SLIDE, {"preset": "tissue"}, "tiles"),
    Job("Zarr to Zarr", _ZARR, {}, "chunks", needs="zarr"),
    Job("one page at 600 dpi", _PAGE),
    Job("that page, --preset document", _PAGE, _DOCUMENT, "pages preset"),
    Job("one PNG of 2048 x 2048", _PAGE._replace(width=2048, height=2048)),
]


def run(settings: BenchSettings) -> Iterator[Table]:
    names = ["GPU", "CPU"] if settings.on_gpu else ["CPU"]
    real = settings.data and all(
        any(settings.data.glob(own)) for own in (inputs.SCANS, inputs.NUCLEI)
    )
    table = Table(
        f"Whole jobs on {'real' if real else 'generated'} pictures: median seconds",
        ["job", "peer", *(column for name in names for column in (name, "speed-up"))],
    )
    chosen = [job for job in JOBS if settings.wants(job.name) and find_spec(job.needs)]
    yield from table.filled(_rows(chosen, settings))


def _rows(jobs: list[Job], settings: BenchSettings) -> Iterator[list[Any]]:
    for kind in dict.fromkeys(job.input for job in jobs):
        with tempfile.TemporaryDirectory(dir=settings.scratch) as name:
            scratch = Path(name)
            small = kind.shrunk().write(scratch / "small", settings.data)
            source = small if settings.quick else kind.write(scratch / "whole", settings.data)
            for job in (job for job in jobs if job.input == kind):
                _check_beside_python(job, small, scratch / "out", settings.devices[0])
                repeats = (
                    1 if settings.quick else 3 if kind.length > 1 or job.peer != "pages" else 5
                )
                yield _timed(job, source, scratch / "out", settings.devices, repeats)


def seconds(job: Job, source: Path, out: Path, device: str | None) -> float:
    """Time gpuseg, or without a device the peer, writing into the new folder `out`."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    cores, is_piped = min(job.cores or usable_cores(), usable_cores()), job.output == "-"
    given, target = ("-", "-") if is_piped else (source, out / job.output)
    if device:
        command = processes.segment_command(given, target, device, None)
        for name, value in job.options.items():
            word = out / value if name in ("report", "measure") else value
            command += [f"--{name}", word][: 1 if value is True else 2]
    else:
        name, *variant = job.peer.split()
        command = ["-m", "gpuseg.bench.peers", name, given, target, cores, *variant]
    return processes.seconds(command, None, cores, (source, out / "masks") if is_piped else None)


def _timed(job: Job, source: Path, out: Path, devices: list[str], repeats: int) -> list[Any]:
    """Time the commands in turns, so that a change in the machine's pace affects them all alike."""
    times: dict[str | None, list[float]] = {own: [] for own in (None, *devices)}
    digests = set()
    for _ in range(repeats):
        for device in times if find_spec("cv2") else devices:
            times[device].append(seconds(job, source, out, device))
            digests |= {_digest(out)} if device else set()
    check(len(digests) == 1, f"the outputs of '{job.name}' differ between runs or devices")
    peer, *own = (statistics.median(each) if each else None for each in times.values())
    return [
        job.name,
        peer,
        *(cell for median in own if median for cell in (median, ratio(peer, median))),
    ]


def _digest(out: Path) -> bytes:
    digest = hashlib.md5()
    for path in sorted(
        path for path in out.rglob("*") if path.is_file() and path.suffix != ".html"
    ):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.digest()


def _check_beside_python(job: Job, source: Path, out: Path, device: str) -> None:
    """Check the first mask of a small input against `segment()`. This compiles the kernels too."""
    seconds(job, source, out, device)
    keywords = {name: own for name, own in job.options.items() if name not in _OF_FILES}
    is_shared = "share" in job.options or "volume" in job.options
    pages, is_colour = _pages(source), "tissue" in keywords.values()
    pixels = np.stack([*pages]) if is_shared else next(_pages(source, keep_colour=is_colour))
    axis = -1 if pixels.ndim > 2 + is_shared else None
    keywords.pop("channel", None)
    keywords["repair"] = not keywords.pop("no-repair", False)
    keywords |= {"scale": "auto"} if job.output.endswith(".pdf") else {}
    labels = gpuseg.segment(pixels, device="cpu", channel_axis=axis, **keywords).labels
    mask = next(_pages(out / ("masks" if job.output == "-" else job.output)))
    expected = np.where(labels == 255, 0, labels).reshape(-1, *mask.shape)[0]
    same = np.array_equal(np.unique(mask, return_inverse=True)[1].reshape(mask.shape), expected)
    check(same, f"the mask of '{job.name}' differs from that of segment()")


def _pages(path: Path, keep_colour: bool = False) -> Iterator[np.ndarray]:
    for own in sorted(path.iterdir()) if path.is_dir() and path.suffix != ".zarr" else [path]:
        is_frames = own.suffix in (".pgm", "")
        first = is_frames and next(split_frames(io.BufferedReader(io.BytesIO(own.read_bytes()))))
        with open_image(first or own) as image:
            yield from (image.read(at, keep_colour=keep_colour) for at in range(len(image.pages)))
