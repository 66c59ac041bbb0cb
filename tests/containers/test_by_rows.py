"""A page that goes through by rows gives the mask and the record of a whole read."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from gpuseg.bench import scenes
from gpuseg.bench.vast import write_tiled
from gpuseg.images.reader import ImageFile
from gpuseg.system.limits import LIMITS
from tests.command import environment, save, segment, tree
from tests.containers import writing
from tests.containers.writing import read

pytestmark = pytest.mark.usefixtures("folder")
CELLS = scenes.nuclei(300)[:, :211]
GREY = (CELLS // 5).clip(0, 255).astype(np.uint8)
COLOUR = 255 - np.dstack([GREY // 3, GREY, GREY // 2])
TILED = {"tile": (32, 48), "compression": "zlib"}


@pytest.fixture
def by_rows(monkeypatch):
    """From the call on, small pages count as vast, and may not be read whole."""

    def begin():
        monkeypatch.setattr(LIMITS, "vast_bytes", 0)
        monkeypatch.setattr(LIMITS, "strip_bytes", 9000)
        monkeypatch.setattr(LIMITS, "parts_bytes", 80_000)
        monkeypatch.setattr(LIMITS, "slab_bytes", 9000)
        monkeypatch.setattr("gpuseg.images.formats.tiff.write._TILE_SIDE", 64)
        monkeypatch.setattr("gpuseg.images.formats.tiff.segments._RUN_PIXELS", 1)
        monkeypatch.setattr(
            "gpuseg.images.formats.tiff.pixels._PARALLEL_SEGMENT_PIXELS", range(9999)
        )
        monkeypatch.delattr(ImageFile, "read_encoded")

    return begin


def results(records):
    return [{**each, "timings_ms": None, "output": None, "digest": None} for each in records]


def compare(by_rows, source, options, device="cpu", suffix="tif"):
    def run(name):
        given = options.replace("TABLE", f"{name}.csv").split()
        return segment(source, *given, "-o", f"{name}.{suffix}", "--jobs", 2, device=device)

    whole = run("whole")
    by_rows()
    assert results(run("rows")) == results(whole)
    assert np.array_equal(read(f"rows.{suffix}")[0], read(f"whole.{suffix}")[0])
    if "TABLE" in options:
        assert Path("rows.csv").read_text() == Path("whole.csv").read_text()


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (GREY, ""),
        (GREY, "--window 9 --compression group4"),
        (GREY, "--classes 3 --render color --search exact"),
        (GREY, "--flatten auto --denoise"),
        (CELLS, "--ignore 150 --ignore 9999 --bits 8"),
        (CELLS, "--preset cells"),
        (CELLS, "--measure TABLE --render objects --exclude-edges"),
        (COLOUR, "--channel green --measure TABLE"),
        (COLOUR, "--preset tissue"),
        (COLOUR, "--preset document"),
        (np.dstack([COLOUR * 0, GREY]), ""),
    ],
    ids=lambda value: value if isinstance(value, str) else value.dtype,
)
def test_a_tiled_tiff(by_rows, pixels, options, device):
    compare(by_rows, save("a.tif", pixels, **TILED), options, device)
    with tifffile.TiffFile("rows.tif") as rows, tifffile.TiffFile("whole.tif") as whole:
        assert rows.pages[0].is_tiled == ("group4" not in options) and not whole.pages[0].is_tiled
        assert np.array_equal(rows.asarray().astype(whole.pages[0].dtype), whole.asarray())


@pytest.mark.parametrize("suffix", ["png", "pbm", "npy", "pdf", "ome.zarr", "nii.gz"])
def test_every_output(by_rows, suffix):
    compare(by_rows, writing.ome_zarr("a.zarr", CELLS, "yx", chunks=(50, 70)), "", suffix=suffix)


@pytest.mark.parametrize(
    "options", ["", "--share file", "--share all", "--channel 1 --measure TABLE"]
)
def test_a_stack(by_rows, options):
    pixels = np.array([[CELLS, CELLS[::-1] // 2], [CELLS // 3, CELLS]])
    compare(by_rows, writing.ome_zarr("a.zarr", pixels, "zcyx", chunks=(1, 2, 64, 64)), options)


def test_a_region_and_declared_gaps(by_rows):
    pixels = CELLS.copy()
    pixels[100:200, :90] = 7
    save("a.tif", pixels, extratags=[(42113, "s", 0, "7")], **TILED)
    save("roi.png", np.tri(*pixels.shape, 40, np.uint8))
    compare(by_rows, "a.tif", "--roi roi.png")


def test_a_fill_is_still_left_out(by_rows):
    pixels = CELLS + 5000
    pixels[:, :70] = 0
    by_rows()
    assert "0 is a fill" in segment(save("a.tif", pixels, **TILED))[0]["message"]


@pytest.mark.parametrize("name", ["a.npy", "a.tif"])
def test_any_page_that_can_goes_by_rows_where_memory_is_short(name, by_rows, monkeypatch):
    def short():
        by_rows()
        monkeypatch.setattr(LIMITS, "unchecked_bytes", 0)
        monkeypatch.setattr("gpuseg.images.size_check.available_memory", lambda: 70_000)

    compare(short, save(name, CELLS), "", suffix="png")
    for options, remedy in ("--overlay", "need it whole"), ("--min-size=9", "a byte for each"):
        assert remedy in segment(name, options, code=1)[0]["message"]


def test_a_damaged_tile_leaves_no_mask(by_rows):
    save("in/b.tif", GREY, **TILED)
    with tifffile.TiffFile(path := save("in/a.tif", GREY, **TILED)) as tiff:
        offset = tiff.pages[0].dataoffsets[-2]
    with open(path, "r+b") as file:
        file.seek(offset + 20)
        file.write(b"\xff" * 50)
    by_rows()
    for format in "tif", "zarr":
        records = segment("in", "--format", format, "-o", format, code=1)
        assert records.values("status") == ["error", "ok"] and "damaged" in records[0]["message"]
        assert all(name.startswith("b.") for name in tree(format))


def test_memory_stays_below_the_size_of_the_image():
    write_tiled(Path("a.tif"), side := 32_000)
    script = (
        "import atexit; atexit.register(lambda: print(open('/proc/self/status').read())); "
        "from gpuseg.cli.commands import cli; cli()"
    )
    command = [sys.executable, "-c", script, "segment", "a.tif", "-o", "m.tif", "--device=cpu"]
    status = subprocess.check_output(command, env=environment(), text=True)
    assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < 0.85 * side**2


@pytest.mark.parametrize(
    ("width", "options", "layout"),
    [(208, [], (1, True)), (211, [], (8, True)), (211, ["--bits", 1], (1, False))],
)
def test_no_mask_has_tiles_that_bio_formats_would_scramble(by_rows, width, options, layout):
    segment(save("a.tif", GREY[:, :width], **TILED), "-o", "whole.tif")
    by_rows()
    segment("a.tif", "-o", "mask.tif", *options)
    with tifffile.TiffFile("mask.tif") as mask:
        assert (mask.pages[0].bitspersample, mask.pages[0].is_tiled) == layout
        assert np.array_equal(mask.asarray() > 0, tifffile.imread("whole.tif"))
