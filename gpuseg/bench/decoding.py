"""The kernels that decode JPEG and LZW, one batch at a time, beside the libraries on one core."""

import io
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from gpuseg.bench import scenes
from gpuseg.bench.harness import BenchSettings, Table, check
from gpuseg.images.reader import open_image
from gpuseg.method.planes import Encoded

_BATCHES = (1, 4, 16)
_REPEATS = 7


def run(settings: BenchSettings) -> Iterator[Table]:
    settings.need_gpu()
    yield _table(settings.backend, "JPEG luma", _jpeg_files(settings.quick), settings.quick)
    yield _table(settings.backend, "LZW TIFF", _lzw_files(settings.quick), settings.quick)


def _jpeg_files(quick: bool) -> Iterator[tuple[str, bytes]]:
    """Yield the name and bytes of several JPEGs of an A4 page at 300 dpi."""
    height, width = (200, 150) if quick else (3508, 2480)
    clean = np.tile(scenes.clean_page(1280), (3, 2))[:height, :width]
    noise = np.random.default_rng(0).standard_normal((height, width, 3), np.float32)
    page = (
        (clean[..., None] * np.array([1, 0.96, 0.88], "f4") + 3 * noise).clip(0, 255).astype("u1")
    )
    bleached = np.where(clean > 160, 255, clean).astype("u1")
    bleached[height // 2 :] = 255
    cases: list[tuple[str, np.ndarray, dict[str, Any]]] = [
        ("colour, quality 90", page, {}),
        ("with restarts", page, {"restart_marker_rows": 1}),
        ("quality 100", page, {"quality": 100}),
        ("grey", page[..., 0], {}),
        ("half blank, own tables", np.dstack([bleached] * 3), {"optimize": True}),
    ]
    for name, pixels, options in cases:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "jpeg", **{"quality": 90, **options})
        yield name, file.getvalue()


def _lzw_files(quick: bool) -> Iterator[tuple[str, bytes]]:
    side = 96 if quick else 2048
    clean = np.tile(scenes.clean_page(1024), (2, 2))[:side, :side]
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    deep = (16 * (255 - clean) + 32 * noise).clip(0, 4095).astype("u2")
    cases: list[tuple[str, np.ndarray, dict[str, Any]]] = [
        ("12 bits in 16", deep, {}),
        ("no predictor", deep, {"predictor": False}),
        ("one strip", deep, {"rowsperstrip": side}),
        ("a row to a strip", deep, {"rowsperstrip": 1}),
        ("8-bit mask, one strip", (clean < 128).astype("u1"), {"rowsperstrip": side}),
    ]
    for name, pixels, options in cases:
        file = io.BytesIO()
        tifffile.imwrite(file, pixels, compression="lzw", **{"predictor": True, **options})
        yield name, file.getvalue()


def _table(backend: Any, title: str, files: Iterator[tuple[str, bytes]], quick: bool) -> Table:
    from gpuseg.cuda.pixels.timed_decoder import TimedDecoder

    rows, kernels = [], dict[str, None]()
    for name, data in files:
        with open_image(data) as image:
            encoded = image.read_encoded(0)
            library_seconds = []
            for _ in range(2):
                started = time.perf_counter()
                expected = image.read(0)
                library_seconds.append(time.perf_counter() - started)
        assert isinstance(encoded, Encoded)
        with backend.device:
            decoder = TimedDecoder(backend.device)
            encoded = decoder.pinned(encoded)
            for count in _BATCHES[:1] if quick else _BATCHES:
                decoded: list[Any] = decoder.decode([encoded] * count)
                check(all(np.array_equal(each, expected) for each in decoded), f"{title}, {name}")
                runs = [decoder.time([encoded] * count) for _ in range(1 if quick else _REPEATS)]
                median = sorted(runs, key=lambda ms: sum(ms.values()))[len(runs) // 2]
                kernels |= dict.fromkeys(median)
                rate = count * expected.size / sum(median.values()) / 1e3
                library = expected.size / min(library_seconds) / 1e6
                rows.append(([name, len(data) / 1e6, count, rate, library], median))
    height, width = expected.shape
    return Table(
        f"{title}, {width} x {height}: the kernels' Mpx/s on one stream, and ms in each",
        ["file", "MB", "batch", "Mpx/s", "library", *kernels],
        [[*row, *map(median.get, kernels)] for row, median in rows],
    )
