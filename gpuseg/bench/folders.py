"""The whole command, from start to exit, beside a threaded OpenCV script."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import gpuseg
from gpuseg import backend as backends
from gpuseg.bench import scenes
from gpuseg.bench.harness import BenchSettings, Table, check, optional, ratio
from gpuseg.system.machine import usable_cores

_DISTINCT = 64  # Pictures, each with noise of its own; the other files are links to them.
_SAVING: dict[str, dict[str, Any]] = {"png": {}, "jpg": {"quality": 90}, "tif": {}}

_PEER = """
import os, sys, cv2
from concurrent.futures import ThreadPoolExecutor
source, target, threads = sys.argv[1:]
def convert(name):
    image = cv2.imread(os.path.join(source, name), cv2.IMREAD_GRAYSCALE)
    _, mask = cv2.threshold(image, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    cv2.imwrite(os.path.join(target, name[:-3] + "png"), mask, [cv2.IMWRITE_PNG_BILEVEL, 1])
cv2.setNumThreads(1)
os.makedirs(target)
with ThreadPoolExecutor(int(threads)) as pool:
    list(pool.map(convert, os.listdir(source)))
"""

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
    options: Sequence[str] = ()


def cases(settings: BenchSettings) -> list[Case]:
    files = settings.files or (4 if settings.quick else 2048)
    side, device = 256 if settings.quick else 2048, settings.device
    on_cpu = Case("PNG, --device cpu", "png", side, max(1, files // 4), "cpu")
    single = Case("one PNG", "png", side, 1, device)
    if backends.choose(device, 3).name == "cpu":
        return [on_cpu, single]
    return [
        Case("PNG", "png", side, files, device),
        Case("PNG, --preset document", "png", side, files, device, ["--preset", "document"]),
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
        for case in cases(settings):
            table.rows.append(_measure(case, Path(scratch), settings.quick))
    yield table


def make_folder(case: Case, scratch: Path) -> Path:
    originals = scratch / f"{case.side}-{case.suffix}"
    originals.mkdir(exist_ok=True)
    paths = [originals / f"{n}.{case.suffix}" for n in range(min(case.files, _DISTINCT))]
    missing = [number for number, path in enumerate(paths) if not path.exists()]
    pages = [scenes.clean_page(case.side, seed) for seed in range(min(4, len(missing)))]

    def write(number: int) -> None:
        picture = scenes.with_noise(pages[number % len(pages)], number)
        Image.fromarray(picture).save(paths[number], **_SAVING[case.suffix])

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(write, missing))
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for number in range(case.files):
        os.link(paths[number % len(paths)], folder / f"{number:05}.{case.suffix}")
    return folder


def _measure(case: Case, scratch: Path, quick: bool) -> list[Any]:
    source, target = make_folder(case, scratch), scratch / "masks"

    def seconds(*command: Any) -> float:
        times = []
        for _ in range(9 if case.files == 1 and not quick else 1):
            shutil.rmtree(target, ignore_errors=True)
            started = time.perf_counter()
            done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
            times.append(time.perf_counter() - started)
            check(done.returncode == 0, f"a command failed: {done.stderr[-300:]}")
        return statistics.median(times)

    command = ["-m", "gpuseg", "segment", "--device", case.device, *case.options]
    expected = _checked_mask(command, next(source.glob("00000.*")), scratch)
    own = seconds(*command, source, "-o", target)
    check(len(os.listdir(target)) == case.files, "some masks are missing")
    last_link = (case.files - 1) // _DISTINCT * _DISTINCT
    check((target / f"{last_link:05}.png").read_bytes() == expected, "a mask in the folder differs")

    speed = case.files * case.side**2 / own / 1e6
    if case.options:  # The peer has nothing like it; compare with the row above.
        return [case.name, case.files, case.side, own, speed, None, None, None]
    arguments = source, target, str(usable_cores())
    peer = seconds("-c", _PEER, *arguments) if optional("cv2") else None
    decoding = seconds("-c", _DECODE_ALONE, *arguments)
    return [case.name, case.files, case.side, own, speed, peer, ratio(peer, own), decoding]


def _checked_mask(command: list[str], source: Path, scratch: Path) -> bytes:
    """One file's mask, checked against the CPU twin. This also compiles the kernels."""
    path = scratch / "one.png"
    arguments: list[Any] = [sys.executable, *command, source, "-o", path, "--report", "-"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    check(done.returncode == 0, f"gpuseg failed: {done.stderr[-300:]}")
    preset = {"preset": name} if (name := json.loads(done.stdout).get("preset")) else {}
    labels = gpuseg.segment(np.asarray(Image.open(source)), device="cpu", **preset).labels
    check((np.asarray(Image.open(path)) == labels).all(), "the mask differs from the CPU's")
    return path.read_bytes()
