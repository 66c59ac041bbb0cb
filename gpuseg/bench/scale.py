"""Time and host memory of the whole command as one image grows, or takes an awkward form."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

import gpuseg
from gpuseg.bench import scenes
from gpuseg.bench.harness import BenchSettings, Table, check
from gpuseg.bench.processes import with_peak_memory
from gpuseg.system.machine import available_memory

_PAGE = 1024
_ALLOWANCE_MB = 300
_Case = tuple[str, int, int, str]  # The picture, its rows and columns, and the options.
_CASES: list[_Case] = [
    *((kind, side, side, "") for kind in ("uint8", "uint16") for side in (6144, 20480)),
    # What strips of rows help least with: countless objects, and rows too long to cut between.
    ("noise", 14142, 14142, "--min-size 20 --window 1"),
    ("uint8", 100, 400_000, "--preset document"),
    ("uint8", 1, 2_000_000, "--window 31"),
    ("uint8", 1, 20_000_000, "--preset document"),
    ("uint8", 6144, 6144, "--preset document"),
    ("uint8", 10240, 10240, "--preset document"),
]
_QUICK: list[_Case] = [
    ("uint16", 2048, 2048, ""),
    ("noise", 1500, 1500, "--min-size 20 --window 1"),
    ("uint8", 100, 2000, "--preset document"),
]
_BEYOND_32_BITS: _Case = "uint8", 66560, 66560, ""


def run(settings: BenchSettings) -> Iterator[Table]:
    table = Table(
        "One uncompressed TIFF to a PNG mask; memory is the peak beyond that for a tiny image",
        [
            *("picture", "rows x columns", "options", "device", "seconds", "ns/pixel"),
            *("decoded MB", "memory MB", "limit MB"),
        ],
    )
    # `auto` would leave small images to the CPU.
    devices = ["cuda" if device == "auto" else device for device in settings.devices]
    cases = [(case, devices) for case in (_QUICK if settings.quick else _CASES)]
    if settings.on_gpu and not settings.quick and available_memory() > 16e9:
        cases.append((_BEYOND_32_BITS, devices[:1]))
    with tempfile.TemporaryDirectory(dir=settings.scratch) as scratch:
        yield from table.filled(row for case in cases for row in _rows(Path(scratch), *case))


def _rows(scratch: Path, case: _Case, devices: list[str]) -> Iterator[list[Any]]:
    kind, height, width, options = case
    if kind == "noise":
        page = np.random.default_rng(0).integers(0, 256, (_PAGE, _PAGE), np.uint8)
    else:  # Rolled so that even its first row has print.
        page = np.roll(scenes.scan(_PAGE), _PAGE // 2, axis=0).astype(kind)
        page *= 200 if kind == "uint16" else 1
    tifffile.imwrite(tiny := scratch / "tiny.tif", page[:64, :64])
    strip = np.tile(page[:height], (1, -(-width // _PAGE)))[:, :width]
    strips: Any = (strip[: height - top].tobytes() for top in range(0, height, _PAGE))
    layout: Any = {"shape": (height, width), "dtype": page.dtype, "rowsperstrip": _PAGE}
    tifffile.imwrite(large := scratch / "large.tif", strips, bigtiff=True, metadata=None, **layout)
    decoded_mb, shares = height * width * page.itemsize / 1e6, []
    for device in devices:
        _, _, base_mb = with_peak_memory(tiny, device, *options.split())
        record, seconds, peak_mb = with_peak_memory(large, device, *options.split())
        shares.append(record["fractions"])
        check(shares[0] == shares[-1], "the devices split an image differently")
        if not options:
            share = shares[0][0] - gpuseg.segment(page, device="cpu").fractions[0]
            check(abs(share) < 1e-3, "a tiled page does not split as one page does")
        row = [kind, f"{height} x {width}", options, record["device"], seconds]
        memory = decoded_mb, peak_mb - base_mb, 3 * decoded_mb + _ALLOWANCE_MB
        yield [*row, seconds / (height * width) * 1e9, *memory]
