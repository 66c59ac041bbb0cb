"""Time and host memory of the whole command as one image grows."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from gpuseg.bench import scenes
from gpuseg.bench.harness import BenchSettings, Table, check
from gpuseg.bench.processes import with_peak_memory
from gpuseg.system.machine import available_memory

_PAGE = 1024
_ALLOWANCE_MB = 300
# What strips of rows help least with: countless objects, and rows too long to cut between.
_AWKWARD = (
    ("noise", (14142, 14142), "--min-size 20 --window 1"),
    ("scan", (100, 400_000), "--preset document"),
    ("scan", (1, 2_000_000), "--window 31"),
    ("scan", (1, 20_000_000), "--preset document"),
    ("scan", (6144, 6144), "--preset document"),
    ("scan", (10240, 10240), "--preset document"),
)


def run(settings: BenchSettings) -> Iterator[Table]:
    table = Table(
        "One uncompressed TIFF to a PNG mask; memory is the peak beyond that for a tiny image",
        ["device", "type", "Mpx", "seconds", "ns/pixel", "decoded MB", "memory MB", "limit MB"],
    )
    if settings.device == "auto" and settings.on_gpu:  # That would leave small images to the CPU.
        settings = replace(settings, device="cuda")
    sizes = (1, 4) if settings.quick else (40, 400)
    cases = [(dtype, megapixels) for dtype in ("uint8", "uint16") for megapixels in sizes]
    if settings.on_gpu and not settings.quick and available_memory() > 16e9:
        cases.append(("uint8", 4400))
    with tempfile.TemporaryDirectory(dir=settings.scratch) as scratch:
        for dtype, megapixels in cases:
            tiny, large = Path(scratch, "tiny.tif"), Path(scratch, "large.tif")
            _write_scan(tiny, 1, dtype)
            pages = round(math.sqrt(megapixels * 1e6) / _PAGE + 0.2)
            decoded_mb = _write_scan(large, pages, dtype) / 1e6
            pixels = (pages * _PAGE) ** 2
            for device in settings.devices if pixels < 2**32 else [settings.device]:
                small, _, base_mb = with_peak_memory(tiny, device)
                record, seconds, peak_mb = with_peak_memory(large, device)
                share = record["fractions"][0] - small["fractions"][0]
                check(abs(share) < 1e-3, "a tiled page does not split as one page does")
                table.rows.append(
                    [
                        *(record["device"], dtype, pixels / 1e6, seconds, seconds / pixels * 1e9),
                        *(decoded_mb, peak_mb - base_mb, 3 * decoded_mb + _ALLOWANCE_MB),
                    ]
                )
        yield table
        yield _awkward(Path(scratch), settings.devices, settings.quick)


def _awkward(scratch: Path, devices: list[str], quick: bool) -> Table:
    table = Table(
        "Awkward 8-bit images; memory is the peak beyond that for a tiny image",
        ["device", "picture", "size", "options", "seconds", "memory MB", "limit MB"],
    )
    tiny, large, page = scratch / "tiny.tif", scratch / "large.tif", scenes.scan(_PAGE)
    tifffile.imwrite(tiny, page[:64, :64])
    for kind, shape, options in _AWKWARD[:2] if quick else _AWKWARD:
        height, width = (min(length, 2000) for length in shape) if quick else shape
        if kind == "noise":
            picture = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
        else:
            lines = np.roll(page, -_PAGE // 2, axis=0)[:height]
            picture = np.tile(lines, (-(-height // _PAGE), -(-width // _PAGE)))[:, :width]
        tifffile.imwrite(large, picture)
        shares = []
        for device in devices:
            _, _, base_mb = with_peak_memory(tiny, device, *options.split())
            record, seconds, peak_mb = with_peak_memory(large, device, *options.split())
            shares.append(record["fractions"])
            check(shares[0] == shares[-1], "the devices split an awkward image differently")
            memory = peak_mb - base_mb, 3 * picture.nbytes / 1e6 + _ALLOWANCE_MB
            table.rows.append(
                [record["device"], kind, f"{height} x {width}", options, seconds, *memory]
            )
    return table


def _write_scan(path: Path, pages: int, dtype: str) -> int:
    """Write a square TIFF of `pages` by `pages` copies of one page; return its pixels' bytes."""
    page = scenes.scan(_PAGE).astype(dtype) * (1 if dtype == "uint8" else 200)
    strip, side = np.tile(page, (1, pages)), pages * _PAGE
    strips: Any = (strip.tobytes() for _ in range(pages))
    tifffile.imwrite(
        path,
        strips,
        shape=(side, side),
        dtype=dtype,
        rowsperstrip=_PAGE,
        bigtiff=True,
        metadata=None,
    )
    return strip.nbytes * pages
