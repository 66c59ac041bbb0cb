"""An image larger than memory: time and host memory, beside Dask and scikit-image.

The input lists a few stored tiles over and over. So it is small on disk and comes from the page
cache, but each place is still read and decoded.
"""

import shutil
import struct
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile

import gpuseg
from gpuseg.bench import processes, scenes
from gpuseg.bench.harness import BenchSettings, Table, check
from gpuseg.images.formats.tiff import tags
from gpuseg.images.formats.tiff.packing import Fields, pack_directories

_TILE, _DISTINCT = 512, 7
_SIDE = 100_000
_CHECKED_SIDE = 16_500  # Just large enough to go by rows.
_MOST_MB = 2000

# Ordinary Otsu, which is less work than gpuseg's: it has no mean of each pixel's neighbours.
_PEER = """
import dask, dask.array as da, numpy as np, tifffile, zarr
from skimage.filters import threshold_otsu
store = tifffile.imread(sys.argv[1], aszarr=True)
async def get(key, prototype, byte_range=None, get_whole=store.get):
    # Newer versions of zarr ask for a part of each tile at the edge, which tifffile refuses.
    tile = await get_whole(key, prototype)
    return tile[byte_range.start : byte_range.end] if byte_range else tile
store.get = get
image = da.from_zarr(zarr.open(store, mode="r"), chunks=4096)
count = dask.delayed(lambda block: np.bincount(block.ravel(), minlength=256))
threshold = threshold_otsu(hist=sum(dask.compute(*map(count, image.to_delayed().ravel()))))
(image > threshold).to_zarr(sys.argv[2])
"""


def run(settings: BenchSettings) -> Iterator[Table]:
    side = _CHECKED_SIDE if settings.quick else _SIDE
    table = Table(
        f"A tiled, deflated 8-bit TIFF of {side:,} x {side:,} pixels, from start to exit",
        ["program", "device", "mask", "seconds", "Mpx/s", "peak memory MB", "mask MB"],
    )
    with tempfile.TemporaryDirectory(dir=settings.scratch) as scratch:
        yield from table.filled(_rows(Path(scratch), side, settings))


def _rows(scratch: Path, side: int, settings: BenchSettings) -> Iterator[list[Any]]:
    runs = [(device, "tif") for device in settings.devices]
    source, has_zarr = scratch / "vast.tif", bool(find_spec("zarr"))
    share = _check_beside_a_whole_read(source, settings.device)
    write_tiled(source, side)
    if has_zarr:
        runs.append((settings.device, "ome.zarr"))
    for device, suffix in runs:
        mask = scratch / f"mask.{suffix}"
        record, seconds, peak_mb = _segment(source, mask, device)
        check(abs(record["fractions"][0] - share) < 0.01, "it splits unlike its smaller twin")
        check(peak_mb < _MOST_MB, f"it took {peak_mb:.0f} MB")
        yield ["gpuseg", record["device"], suffix, *_figures(side, seconds, peak_mb, mask)]
    if has_zarr and find_spec("dask") and find_spec("skimage"):
        _, seconds, peak_mb = processes.metered(_PEER, source, mask := scratch / "peer.zarr")
        yield ["Dask, scikit-image", "cpu", "zarr", *_figures(side, seconds, peak_mb, mask)]


def _check_beside_a_whole_read(source: Path, device: str) -> float:
    """Check a run by rows against a whole read, compiling the kernels; return class 0's share."""
    write_tiled(source, _CHECKED_SIDE)
    record, _, _ = _segment(source, mask := source.with_name("checked.tif"), device)
    whole = gpuseg.segment(tifffile.imread(source), device="cpu").labels
    with tifffile.TiffFile(mask) as file:
        check(file.pages[0].is_tiled, "the mask is not tiled")
        check(
            np.array_equal(file.asarray() != 0, whole),
            "by rows, the mask is not that of a whole read",
        )
    return record["fractions"][0]


def write_tiled(path: Path, side: int) -> None:
    tiles = [
        imagecodecs.deflate_encode((scenes.nuclei(_TILE, seed) // 5).clip(0, 255).astype("u1"))
        for seed in range(_DISTINCT)
    ]
    lengths = np.array([*map(len, tiles)])
    start = 16  # After BigTIFF's header.
    chosen = np.random.default_rng(0).integers(0, _DISTINCT, (-(-side // _TILE)) ** 2)
    fields: Fields = {
        **dict.fromkeys([tags.WIDTH, tags.HEIGHT], (tags.LONG, [side])),
        **dict.fromkeys([tags.TILE_WIDTH, tags.TILE_HEIGHT], (tags.LONG, [_TILE])),
        **dict.fromkeys([tags.BITS_PER_SAMPLE, tags.COMPRESSION], (tags.SHORT, [8])),
        tags.PHOTOMETRIC: (tags.SHORT, [1]),
        tags.TILE_OFFSETS: (tags.LONG8, (start + lengths.cumsum() - lengths)[chosen].tolist()),
        tags.TILE_BYTE_COUNTS: (tags.LONG, lengths[chosen].tolist()),
    }
    end = start + int(lengths.sum())
    directories = pack_directories([fields], tags.DIALECTS[b"II+\0"], end)
    path.write_bytes(b"".join([b"II+\0", struct.pack("<HHQ", 8, 0, end), *tiles, *directories]))


def _segment(source: Path, mask: Path, device: str) -> tuple[dict[str, Any], float, float]:
    return processes.with_peak_memory(source, device, "-o", mask, "--max-pixels", _SIDE**2)


def _figures(side: int, seconds: float, peak_mb: float, mask: Path) -> list[float]:
    """Return a run's figures for the table, and delete its mask after measuring its size."""
    files = [path for path in (mask, *mask.rglob("*")) if path.is_file()]
    mask_mb = sum(path.stat().st_size for path in files) / 1e6
    if mask.is_dir():
        shutil.rmtree(mask)
    else:
        mask.unlink()
    return [seconds, side**2 / 1e6 / seconds, peak_mb, mask_mb]
