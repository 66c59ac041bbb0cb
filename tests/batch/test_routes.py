"""The same pixels give the same labels, numbers and notes, whichever way they come in.

Each route of the command is compared with `gpuseg.segment()` on the CPU.
"""

import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.batch.file.pages import FilePage
from gpuseg.system.limits import LIMITS
from tests.batch.runners.workers import start_workers_with
from tests.command import process, save, segment
from tests.containers import writing
from tests.objects.scenes import assert_columns, blobs, core, lit
from tests.systems import IS_WINDOWS, needs_dask, needs_workers

pytestmark = pytest.mark.usefixtures("folder")

RANDOM = np.random.default_rng(0)
CELLS = lit(blobs((5, 72, 80), blur=2.5)) * np.arange(10, 15, dtype=np.uint16)[:, None, None]
NOISE = RANDOM.normal(120, 9, CELLS.shape).astype(np.uint8)
AIR = RANDOM.normal(40, 8, (2, 80, 80)).clip(1).astype(np.uint8)
CORE = np.concatenate([AIR[:1], core(depth=3, side=80)[0], AIR[1:]])
STROKES = (np.arange(72)[:, None] % 9 < 2) & (np.arange(80) % 13 < 9)
NEGATIVE = NOISE // 4 + np.uint8(180) * STROKES
PADDED = np.pad(CELLS[:, 12:-12, 12:-12] + 9000, [(0, 0), (12, 12), (12, 12)])
GREY = (CELLS // 12).astype(np.uint8)
HOLED = np.where(STROKES, np.nan, CELLS).astype(np.float32)
CASES = {
    "plain": (CELLS, {}),
    "classes": (CELLS, {"classes": 3, "search": "exact", "window": 5, "verify": True}),
    "given": (CELLS, {"threshold": 900, "invert": True}),
    "prepared": (CELLS, {"flatten": 9, "gamma": 0.8, "min_size": 12, "fill_holes": True}),
    "measured": (CELLS, {"measure": True, "exclude_edges": True}),
    "nuclei": (
        lit(blobs(CELLS.shape, share=0.15, blur=2.5)),
        {"preset": "nuclei", "measure": True},
    ),
    "dropped": (CELLS, {"min_size": 100_000}),
    "unmatched": (PADDED, {"ignore": 7}),
    "left out": (PADDED, {"ignore": 0}),
    "fill": (PADDED, {}),
    "noise": (NOISE, {}),
    "hot pixels": (
        np.where(
            (np.arange(80) // 2 == 9) & STROKES[:, :1] & (np.arange(72)[:, None] < 3), 65535, CELLS
        ).astype("u2"),
        {},
    ),
    "one hump": (NOISE + np.arange(80, dtype=np.uint8) // 20 % 2 * 14, {}),
    "blank": (0 * NOISE, {}),
    "blank, prepared": (NOISE // 8 + 200, {"preset": "document"}),
    "negative": (NEGATIVE, {"preset": "document"}),
    "not a number": (HOLED, {"preset": "cells"}),
    "channel": (np.stack([NOISE, GREY, 255 - GREY], -1), {"channel": 1, "measure": True}),
    "alpha": (np.stack([GREY, GREY, NOISE, 255 * (GREY > 1).astype(np.uint8)], -1), {}),
    "only alpha": (np.stack([0 * GREY] * 3 + [GREY], -1), {}),
    "transparent": (np.stack([GREY] * 3 + [0 * GREY], -1), {}),
    "specimen": (CORE, {"specimen": True, "object": "dark"}),
    "no specimen": (CORE[1:4, 22:54, 26:58], {"specimen": True}),
}
EQUAL = "status", "range", "evaluations", "gap"
OF_EACH_PAGE = re.compile(r"(; )?(\d+ of \d+ pixels left out|clean-up removed [^;]*)")
TILED = {"tile": (32, 48), "compression": "zlib"}

cases = pytest.mark.parametrize(("pixels", "keywords"), CASES.values(), ids=list(CASES))
IN_THREADS = "threads"
IN_PROCESSES = pytest.param("processes", marks=needs_workers)
ON_DASK = pytest.param("dask", marks=needs_dask)


@pytest.fixture(autouse=True)
def tiles_go_by_rows(monkeypatch):
    """No public option makes a small page count as vast, or a small stack go in slabs."""
    small = {"vast_bytes": 0, "strip_bytes": 4000, "slab_bytes": 25_000, "kept_bytes": 40_000}
    for name, size in small.items():
        monkeypatch.setattr(LIMITS, name, size)
    assigned = "; ".join(f"LIMITS.{name} = {size}" for name, size in small.items())
    start_workers_with(monkeypatch, f"from gpuseg.system.limits import LIMITS; {assigned}")


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    on_loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **on_loopback) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def run(request, device):
    """Segments some inputs with one runner, and returns their records."""

    def run(inputs, keywords, *more):
        more += "--jobs", 2, "-o", "out"
        if request.param == "dask":
            more += "--scheduler", request.getfixturevalue("scheduler")
        if request.param == "processes":  # It takes 16 inputs. One that is missing changes nothing.
            inputs = [*inputs, *(f"missing{number}.png" for number in range(16))]
        code = int(request.param == "processes")
        records = segment(*inputs, *flags(keywords), *more, device=device, code=code)
        return [record for record in records if not record["input"].startswith("missing")]

    return run


def is_colour(pixels):
    return pixels.shape[-1] in (3, 4)


def as_array(pixels, **keywords):
    axis = -1 if is_colour(pixels) else None
    return gpuseg.segment(pixels, device="cpu", channel_axis=axis, **keywords)


def flags(keywords):
    words = [(f"--{name.replace('_', '-')}", value) for name, value in keywords.items()]
    words = [(flag, "t.json" if flag == "--measure" else value) for flag, value in words]
    return [word for pair in words for word in pair if word is not True] + [
        *("--render", "labels", "--format", "npy")
    ]


def piped(pixels, keywords, device, *more):
    """Sends each page as a frame of standard input, and returns the records."""
    frames = io.BytesIO()
    for page in pixels:
        Image.fromarray(page).save(frames, "png")
    more += "-o", "piped.npy", "--report", "-", "--device", device
    done = process("segment", "-", *flags(keywords), *more, input=frames.getvalue())
    assert done.returncode == 0, done.stderr
    return json.loads(f"[{','.join(done.stdout.decode().splitlines())}]")


def save_stacks(pixels):
    kind = {"photometric": "rgb"} if is_colour(pixels) else {}
    return [save("stack.tif", pixels, **kind), save("rows.tif", pixels, **kind, **TILED)]


def save_slices(pixels):
    for number, page in enumerate(pixels):
        save(f"slices/{number}.tif", page)
    return "slices"


def assert_shared(records, expected):
    """The records are those of pages, or of one volume, that together are the array."""
    masks = [np.load(name) for name in dict.fromkeys(record["output"] for record in records)]
    np.testing.assert_array_equal(np.reshape(masks, expected.labels.shape), expected.labels)
    assert sum(record["left_out"] for record in records) == expected.left_out
    for record in records:
        assert [record[name] for name in EQUAL] == json.loads(
            json.dumps([getattr(expected, name) for name in EQUAL])
        )
        assert record["thresholds"] == [pair._asdict() for pair in expected.thresholds]
        assert record["preparation"] == expected.preparation
        assert OF_EACH_PAGE.sub("", record["message"]) == OF_EACH_PAGE.sub("", expected.message)
    if expected.measurements:
        inputs = {Path(record["input"]) for record in records}
        table = json.loads(Path("t.json").read_text())
        rows = [row for row in table if Path(row["input"]) in inputs]
        columns = {
            name: own for name, own in expected.measurements.items() if name not in ("unit", "page")
        }
        assert_columns({name: [row[name] for row in rows] for name in columns}, columns)


def assert_same(record, expected):
    assert_shared([record], expected)
    assert record["message"] == expected.message
    for name in "score", "separability", "fractions", "dropped":
        assert record[name] == pytest.approx(getattr(expected, name), rel=1e-12), name


@cases
@pytest.mark.parametrize("run", [IN_THREADS, IN_PROCESSES, ON_DASK], indirect=True)
def test_a_page(run, pixels, keywords):
    page = pixels[2]
    expected = as_array(page, **keywords)
    other = [save("page.npy" if page.dtype.kind == "f" else "page.png", page)]
    records = run([*save_stacks(page), *other], keywords)
    assert len(records) == 3
    for record in records:
        assert_same(record, expected)


@cases
@pytest.mark.parametrize("run", [IN_THREADS, IN_PROCESSES, ON_DASK], indirect=True)
def test_pages_that_share_a_threshold(run, pixels, keywords):
    expected = as_array(pixels, **keywords)
    records = run(stacks := save_stacks(pixels), keywords, "--share", "file")
    for stack in stacks:
        assert_shared([record for record in records if record["input"] == stack.name], expected)
    # Each file has a specimen of its own, so only then do the slices differ from their stack.
    whole = "stack.tif" if "specimen" in keywords else save_slices(pixels)
    assert_shared(run([whole], keywords, "--share", "all"), expected)


@cases
@pytest.mark.parametrize("run", [IN_THREADS, ON_DASK], indirect=True)
def test_a_volume(run, pixels, keywords):
    keywords = {**keywords, "volume": True}
    expected = as_array(pixels, **keywords)
    records = run([*save_stacks(pixels), save_slices(pixels)], keywords)
    assert len(records) == 3
    for record in records:
        assert_same(record, expected)
    for source, share in ("stack.tif", "file"), ("stack.tif", "all"), ("slices", "all"):
        assert_same(*run([source], keywords, "--share", share), expected)


@pytest.mark.parametrize("name", ["plain", "nuclei", "negative", "specimen"])
def test_a_pipe(device, name):
    pixels, keywords = CASES[name]
    page, stack = (as_array(each, **keywords) for each in (pixels[2], pixels))
    assert_same(*piped(pixels[2:3], keywords, device), page)
    assert_shared(piped(pixels, keywords, device, "--share", "file"), stack)
    volume = as_array(pixels, volume=True, **keywords)
    assert_same(*piped(pixels, keywords, device, "--volume"), volume)


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("dropped", "clean-up removed"),
        ("unmatched", "no pixel has the value"),
        ("left out", "pixels left out"),
        ("fill", "0 is a fill"),
        ("noise", "only noise"),
        ("hot pixels", "extreme pixels"),
        ("one hump", "no two classes"),
        ("blank", "only one level"),
        ("blank, prepared", "nothing stands out"),
        ("negative", "a negative"),
        ("only alpha", "alpha is the image"),
        ("transparent", "every pixel is transparent"),
        ("no specimen", "found nothing around"),
        ("nuclei", "the z step is unknown"),
    ],
)
def test_the_cases_have_their_notes(name, note):
    pixels, keywords = CASES[name]
    assert note in as_array(pixels, volume=True, **keywords).message


@pytest.mark.parametrize("run", [IN_THREADS], indirect=True)
def test_a_volume_of_one_slice(run):
    expected = as_array(CELLS[:1], volume=True)
    assert "only one slice" in expected.message
    assert_same(*run([save("a.tif", CELLS[0])], {"volume": True}), expected)


def test_pages_of_several_sizes_each_find_their_specimen():
    with tifffile.TiffWriter("a.tif") as file:
        for page in *CORE, *CORE[:, 2:-2]:
            file.write(page, metadata=None)
    records = segment("a.tif", "--specimen", "--share", "file")
    is_air = [each["left_out"] == each["width"] * each["height"] for each in records]
    assert is_air == [True, False, False, False, True] * 2


@pytest.mark.parametrize("more", [(), ("--volume",), ("--share", "all")])
def test_the_mask_of_one_channel_is_a_region_for_another(more):
    stack = np.stack([CELLS, CELLS[::-1]], axis=1)
    save("a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    segment("a.tif", "--channel", 0, "-o", "roi.tif")
    segment("a.tif", "--channel", 1, "--roi", "roi.tif", "--render", "labels", "-o", "m.npy", *more)
    np.testing.assert_array_equal(np.load("m.npy") != 255, tifffile.imread("roi.tif") > 0)


def test_a_folder_with_one_volume_may_have_its_mask_named():
    pytest.importorskip("pydicom")
    Path("in").mkdir()
    writing.dicom("in/a.dcm", CELLS)
    (record,) = segment("in", "--volume", "-o", "x.tif")
    assert (record["output"], record["slices"]) == ("x.tif", len(CELLS))
    shutil.copy("in/a.dcm", "in/b.dcm")
    assert "names one file" in segment("in", "--volume", "-o", "x.tif", code=2).stderr


@pytest.mark.skipif(IS_WINDOWS, reason="it has no /dev/fd")
@pytest.mark.parametrize("more", [("--share", "all"), ("--volume",)])
def test_a_pipe_that_cannot_be_read_fails_alone(more):
    inputs = "/dev/fd/999", save("a.tif", CELLS[0]), "-o", "out"
    plain, records = segment(*inputs, code=1), segment(*inputs, *more, code=1)
    assert records.values("status") == ["error", "ok"]
    assert records[0]["message"] == plain[0]["message"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    "more", [("--volume",), ("--share", "file"), ("--roi", "roi.png", "--volume")]
)
def test_pages_that_fit_on_the_card_are_read_once(monkeypatch, more):
    def read(page, *given, read=FilePage.read):
        reads.append(page._index)
        return read(page, *given)

    save("a.tif", CELLS), save("roi.png", ~STROKES)
    expected, reads = segment("a.tif", *more, "-o", "cpu.tif"), []
    monkeypatch.setattr(FilePage, "read", read)
    found = segment("a.tif", *more, "-o", "gpu.tif", device="cuda")
    assert sorted(reads) == [*range(len(CELLS))]
    monkeypatch.setattr(LIMITS, "kept_budgets", 0)
    again = segment("a.tif", *more, "-o", "again.tif", device="cuda")
    assert len(reads) == 4 * len(CELLS)
    assert found.values("fractions") == again.values("fractions") == expected.values("fractions")
    assert len({Path(f"{name}.tif").read_bytes() for name in ("cpu", "gpu", "again")}) == 1
