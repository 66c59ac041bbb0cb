"""The whole command, from start to exit, beside a threaded OpenCV script."""

import functools
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import gpuseg
from gpuseg.bench import processes, scenes
from gpuseg.bench.harness import BenchSettings, Table, check, optional, ratio
from gpuseg.scoring.dibco import f_measure
from gpuseg.scoring.instances import match_objects
from gpuseg.system.machine import usable_cores

_DISTINCT = 64  # Pictures, each with noise of its own; the other files are links to them.
_SCORED = {"pages": 2950, "label images": 2048}  # Their sides. The first has the area of A4.
_SAVING: dict[str, dict[str, Any]] = {"png": {}, "jpg": {"quality": 90}, "tif": {}}

_DECODE_ALONE = """
import os, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy
from gpuseg.images.reader import open_image
source, _, cores = sys.argv[1:]
names, room = os.listdir(source), numpy.empty(2048 * 2048, "u1")
workers = min(int(cores), len(names))
for worker in range(workers):
    if not os.fork():
        for name in names[worker::workers]:
            with open_image(os.path.join(source, name)) as image:
                image.read(0, lambda shape, dtype: numpy.ndarray(shape, dtype, room))
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(workers)]))
"""


class Case(NamedTuple):
    name: str
    suffix: str
    side: int
    files: int
    device: str
    preset: str | None = None


def cases(settings: BenchSettings) -> list[Case]:
    files = settings.files or (4 if settings.quick else 2048)
    side, device = 256 if settings.quick else 2048, settings.device
    on_cpu = Case("PNG, --device cpu", "png", side, max(1, files // 4), "cpu")
    single = Case("one PNG", "png", side, 1, device)
    if not settings.on_gpu:
        return [on_cpu, single]
    return [
        Case("PNG", "png", side, files, device),
        Case("PNG, --preset document", "png", side, files, device, "document"),
        Case("JPEG", "jpg", side, files, device),
        Case("uncompressed TIFF", "tif", side, files, device),
        Case("small PNG", "png", side // 8, files * 20000 // 2048, device),
        single,
        single._replace(name="one PNG, --device cpu", device="cpu"),
        on_cpu,
    ]


def run(settings: BenchSettings) -> Iterator[Table]:
    table = Table(
        "Grey scans to masks: seconds for the whole process, with warm caches",
        ["input", "files", "side", "gpuseg", "Mpx/s", "OpenCV", "speed-up", "decoding alone"],
    )
    with tempfile.TemporaryDirectory(dir=settings.scratch) as scratch:
        yield from table.filled(
            _measure(case, Path(scratch), settings.quick) for case in cases(settings)
        )
        table = Table("gpuseg score: seconds for the whole process", ["masks", "pairs", "seconds"])
        yield from table.filled(_scored(Path(scratch), kind, settings.quick) for kind in _SCORED)


def make_folder(case: Case, scratch: Path) -> Path:
    clean_page = functools.cache(scenes.clean_page)

    def write(path: Path, number: int) -> None:
        picture = scenes.with_noise(clean_page(case.side, number % 4), number)
        Image.fromarray(picture).save(path, **_SAVING[case.suffix])

    originals = scratch / f"{case.side}-{case.suffix}"
    return processes.linked_folder(originals, case.suffix, _DISTINCT, case.files, write)


def _measure(case: Case, scratch: Path, quick: bool) -> list[Any]:
    source, target = make_folder(case, scratch), scratch / "masks"

    def seconds(*arguments: Any) -> float:
        repeats = 9 if case.files == 1 and not quick else 1
        return statistics.median(processes.seconds(arguments, target) for _ in range(repeats))

    expected = processes.expected_mask(source, target, case.device, case.preset)
    own = seconds(*processes.segment_command(source, target, case.device, case.preset))
    processes.check_masks(target, case.files, _DISTINCT, expected)

    speed = case.files * case.side**2 / own / 1e6
    if case.preset:  # Compare with the row above.
        return [case.name, case.files, case.side, own, speed, None, None, None]
    arguments = source, target, usable_cores()
    peer = seconds("-m", "gpuseg.bench.peers", "pages", *arguments) if optional("cv2") else None
    decoding = seconds("-c", _DECODE_ALONE, *arguments)
    return [case.name, case.files, case.side, own, speed, peer, ratio(peer, own), decoding]


def _scored(scratch: Path, kind: str, quick: bool) -> list[Any]:
    """Time pairs of PNGs: 1-bit masks against 8-bit truths, or label images."""
    side, pairs = (256, 4) if quick else (_SCORED[kind], 200)

    @functools.cache
    def mask(number: int, grey: int) -> np.ndarray:
        if kind == "pages":
            return scenes.scan(side, number) < grey
        cut = (scenes.nuclei(side, number) > 3 * grey).astype(np.uint8)
        return np.asarray(gpuseg.segment(cut, device="cpu", split=True).objects, np.uint16)

    def write(grey: int, path: Path, number: int) -> None:
        image = Image.fromarray(mask(number, grey))
        (image.convert("L") if image.mode == "1" and grey > 120 else image).save(path)

    folders = [
        processes.linked_folder(
            scratch / f"{kind}{grey}", "png", 4, pairs, functools.partial(write, grey)
        )
        for grey in (120, 130)
    ]
    report, flags = scratch / f"{kind}.json", ["--instances"] * (kind != "pages")
    taken = processes.seconds(["-m", "gpuseg", "score", *folders, "--report", report, *flags], None)
    last, both = json.loads(report.read_text())[-1], (mask(3, 120), mask(3, 130))
    found = last["f1_50" if flags else "f_measure"]
    check(found == (match_objects(*both).f1_50 if flags else f_measure(*both)), "a score differs")
    return [f"{kind} of {side} x {side}", pairs, taken]
