"""The table, the label images and the pictures of `gpuseg segment`."""

import csv
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import measure

import gpuseg
from gpuseg.reports import tables
from tests.command import invoke, process, save, segment, tree, white
from tests.objects.scenes import PLAIN_FLAGS, assert_columns, balls, blobs, lit, properties
from tests.systems import IS_WINDOWS, slashed

pytestmark = pytest.mark.usefixtures("folder")
MASK = blobs((50, 60))
PAIR = balls((40, 60), [(20, 20), (20, 38)], 11)
DOTS = np.kron(np.ones((260, 260), np.uint8), np.array([[255, 0], [0, 0]], np.uint8))
MICRONS = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}


def table(path):
    text = Path(path).read_text()
    if path.endswith(".csv"):
        rows = list(csv.DictReader(io.StringIO(text)))
    else:
        rows = json.loads(text) if path.endswith(".json") else [*map(json.loads, text.splitlines())]
    columns = {name: [row.get(name) for row in rows] for name in (rows[-1] if rows else ())}
    if rows:
        columns["touches_edge"] = [each in ("True", True) for each in columns["touches_edge"]]
    return columns


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.json"])
def test_the_table_has_a_row_for_each_object(device, name):
    save("a.tif", image := lit(MASK))
    (record,) = records = segment("a.tif", *PLAIN_FLAGS, "--measure", name, device=device)
    expected, found = measure.label(MASK), table(name)
    assert_columns(found, properties(expected, image))
    assert list(found)[:5] == ["input", "page", "channel", "object", "area"]
    assert (set(found["input"]), record["objects"]) == ({"a.tif"}, expected.max())
    assert f"{expected.max()} objects" in records.stderr
    np.testing.assert_array_equal(white("a_seg.png"), MASK > 0)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_plate_is_measured_in_order_and_in_all_channels(device, jobs):
    images = [np.stack([lit(blobs((40, 40), n, blur=3)), lit(MASK[:40, :40])]) for n in range(18)]
    for number, image in enumerate(images):
        save(f"plate/{number:02}.tif", image, imagej=True, metadata={"axes": "CYX"})
    flags = "--preset", "nuclei", "--channel", 0, "--measure", "t.csv", "--render", "objects"
    records = segment("plate", *flags, "--jobs", jobs, device=device)
    found = table("t.csv")
    inputs = [slashed(path) for path in found["input"]]
    assert inputs == [each["input"] for each in records for _ in range(each["objects"])]
    keywords = {"axes": "CYX", "channel": 0, "preset": "nuclei", "measure": True, "device": "cpu"}
    last = gpuseg.segment(images[-1], **keywords)
    assert "intensity_mean_1" in last.measurements
    own = {name: values[-records[-1]["objects"] :] for name, values in found.items()}
    assert_columns(own, last.measurements)
    np.testing.assert_array_equal(tifffile.imread("plate_seg/17.tif"), last.objects)


def test_shards_together_have_every_row():
    for number in range(6):
        save(f"in/{number}.png", blobs((30, 30), number))
    segment("in", "--measure", "all.csv")
    lines = []
    for part in 0, 1:
        segment("in", "--shard", f"{part}/2", "--measure", "part.csv")
        lines += Path("part.csv").read_text().splitlines()[1:]
    assert sorted(lines) == sorted(Path("all.csv").read_text().splitlines()[1:])


def test_frames_from_a_pipe_give_rows_on_standard_output():
    frames = b"".join(save("a.png", mask).read_bytes() for mask in (MASK, PAIR))
    done = process("segment", "-", "-o", os.devnull, "--measure", "-", "--split", input=frames)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row["object"] for row in rows if row["page"] == 1] == [1, 2]


def test_a_later_file_widens_the_table_and_names_stay_text():
    save("=1+1 100%.png", PAIR)
    quoted = save("b,x.tif" if IS_WINDOWS else 'b,"x".tif', PAIR, **MICRONS).name
    save("c.png", PAIR, dpi=(72, 72))
    segment("=1+1 100%.png", quoted, "c.png", "missing.png", "--measure", "t.csv", code=1)
    found = table("t.csv")
    assert found["input"] == ["./=1+1 100%.png", quoted, "c.png"]
    assert found["unit"] == ["", "um", ""]
    assert float(found["area_calibrated"][1]) == int(found["area"][1]) / 16


def test_without_objects_the_table_has_its_header():
    save("a.png", 0 * PAIR)
    assert segment("a.png", "--measure", "t.csv").values("objects") == [0]
    assert re.fullmatch(r"input,page,.*,intensity_std\n", Path("t.csv").read_text())


@pytest.mark.parametrize("suffix", ["png", "pgm", "tif", "npy"])
def test_labels_have_16_bits_and_never_wrap(suffix):
    def read(name):
        readers = {"npy": np.load, "tif": tifffile.imread}
        return np.asarray(readers.get(suffix, Image.open)(name))

    save("some.png", DOTS[:100])
    save("many.png", DOTS)
    segment("some.png", "--render", "objects", "-o", f"a.{suffix}")
    np.testing.assert_array_equal(read(f"a.{suffix}"), measure.label(DOTS[:100]))
    holds = suffix in ("tif", "npy")
    records = segment("many.png", "--render", "objects", "-o", f"b.{suffix}", code=int(not holds))
    if holds:
        assert (read(f"a.{suffix}").dtype, read(f"b.{suffix}").dtype) == (np.uint16, np.uint32)
        np.testing.assert_array_equal(read(f"b.{suffix}"), measure.label(DOTS))
    else:
        assert "use tif or npy" in records.stderr and f"b.{suffix}" not in tree()


def test_one_crowded_page_deepens_its_whole_stack():
    few = DOTS * (np.arange(520) < 9)
    save("a.ome.tif", np.stack([few, DOTS, few]), metadata={"axes": "TYX"})
    segment("a.ome.tif", "--render", "objects", "-o", "b.tif")
    with tifffile.TiffFile("b.tif") as file:
        assert 'Type="uint32"' in file.ome_metadata
        assert file.asarray().max(axis=(1, 2)).tolist() == [1300, 67600, 1300]


@pytest.mark.parametrize("render", ["grey", "labels", "mean", "color"])
def test_measuring_leaves_the_mask_as_it_was(device, render):
    save("a.png", lit(MASK, dtype="u1"))
    flags = "a.png", "--render", render, "--classes", 3, "--object", "dark"
    segment(*flags, "-o", "plain.png", device=device)
    segment(*flags, "-o", "measured.png", "--measure", "t.csv", device=device)
    assert Path("plain.png").read_bytes() == Path("measured.png").read_bytes()


def test_a_label_image_as_input_is_warned_of():
    save("a.png", MASK)
    segment("a.png", "--render", "objects", "-o", "labels.png")
    assert "--threshold 0 --window 1" in segment("labels.png").stderr
    (record,) = segment("labels.png", "--threshold", 0, "--window", 1, "--measure", "t.csv")
    assert (record["objects"], record["message"]) == (measure.label(MASK).max(), "")


def test_a_given_pixel_size_reaches_the_table_and_the_mask():
    save("a.tif", PAIR, **MICRONS)
    segment("a.tif", "--pixel-size", "0.5, 0.5 nm", "--measure", "t.csv", "-o", "b.tif")
    assert table("t.csv")["unit"] == ["nm"]
    with tifffile.TiffFile("b.tif") as file:
        assert (file.imagej_metadata["unit"], file.pages[0].resolution) == ("nm", (2, 2))
    save("page.png", PAIR)
    segment("page.png", "--dpi", 300)
    assert Image.open("page_seg.png").info["dpi"] == pytest.approx((300, 300), abs=0.01)


def test_the_overlay_shows_a_split_and_the_report_a_count_and_sizes(device):
    save("a.png", PAIR)
    invoke("segment", "a.png", "--split", "--overlay", "--report", "r.html", "--device", device)
    overlay = np.asarray(Image.open("a_seg_overlay.png").convert("RGB"))
    assert np.count_nonzero(overlay[20, 11:48, 1] == 0) == 1
    page = Path("r.html").read_text()
    assert ">2 objects<" in page
    assert re.findall(r'title="(\d+) to (\d+) pixels: (\d)"', page) == [
        ("256", "362", "1"),
        ("363", "511", "1"),
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--measure", "t.xlsx"], "--measure takes"),
        (["--measure", "t.csv", "--report", "./t.csv"], "cannot both"),
        (["--measure", "-", "-o", "-"], "cannot both"),
        (["--render", "objects", "--format", "pbm"], "needs 16"),
        (["--render", "objects", "--invert"], "--object dark"),
    ],
)
def test_what_cannot_work_is_refused_first(flags, cause):
    save("a.png", PAIR)
    assert cause in invoke("segment", "a.png", *flags, code=2).stderr
    assert tree() == ["a.png"]


@pytest.mark.parametrize("as_csv", [True, False])
def test_a_long_table_is_spelt_as_its_short_parts_are(as_csv):
    values = np.resize([0.0, -0.0, 1 / 3, 1e-7, 1e22, np.nan, np.inf, 5.0], 2000)
    columns = {"repeated": values, "distinct": np.arange(2000) / 7}
    parts = [
        {name: own[at : at + 100] for name, own in columns.items()} for at in range(0, 2000, 100)
    ]
    whole, *each = (tables.encode({"input": "a"}, own, as_csv).lines for own in (columns, *parts))
    assert whole == "".join(each) and "-0.0" in whole
