"""`--volume`: a file's slices or a folder's files as one body."""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tifffile
from skimage import measure

import gpuseg
from gpuseg.batch.file.pages import FilePage
from gpuseg.cpu.objects.runs import Runs
from gpuseg.pipeline import sizing
from gpuseg.pipeline.summaries import NO_STEP, ONE_SLICE
from gpuseg.system.limits import LIMITS
from tests.command import process, save, segment, tree, white
from tests.objects.scenes import assert_columns, blobs, core, lit
from tests.objects.test_command import table
from tests.systems import slashed

pytestmark = pytest.mark.usefixtures("folder")
IMAGE = lit(blobs((12, 30, 40), share=0.2))


def save_slices(folder, stack, name="s{}.tif"):
    return [str(save(f"{folder}/{name.format(z + 1)}", page)) for z, page in enumerate(stack)]


@pytest.fixture
def small_slabs(monkeypatch):
    monkeypatch.setattr(LIMITS, "labelled_pixels", 6000)
    monkeypatch.setattr(LIMITS, "slab_bytes", 8000)
    monkeypatch.setattr(LIMITS, "kept_bytes", 9000)


@pytest.mark.usefixtures("small_slabs")
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"preset": "nuclei"},
        {"preset": "cells", "exclude_edges": True},
        {"fill_holes": True, "min_size": 20, "object": "dark", "classes": 3},
    ],
)
def test_a_folder_of_slices_gives_what_the_array_does(device, keywords):
    save_slices("slices", IMAGE)
    words = [(f"--{name.replace('_', '-')}", value) for name, value in keywords.items()]
    flags = [word for pair in words for word in pair if word is not True]
    flags += "--volume", "--pixel-size", "1,1,2um", "--render", "objects", "--measure", "t.csv"
    (record,) = records = segment("slices", *flags, device=device)
    given = {"volume": True, "pixel_size": "1,1,2um", "measure": True, "device": "cpu"}
    expected = gpuseg.segment(IMAGE, **given, **keywords)
    with tifffile.TiffFile("slices_seg.tif") as file:
        np.testing.assert_array_equal(file.asarray(), expected.objects)
        assert [file.imagej_metadata[name] for name in ("slices", "spacing", "unit")] == [
            12,
            2,
            "um",
        ]
    numbers = {name: own for name, own in expected.measurements.items() if name != "unit"}
    assert_columns(table("t.csv"), numbers)
    assert record["fractions"] == pytest.approx(expected.fractions)
    assert record["dropped"] == pytest.approx(expected.dropped)
    assert record["preparation"] == expected.preparation
    assert (record["slices"], record["objects"]) == (12, expected.objects.max())
    assert records.stderr.count("->") == 1


def test_files_that_a_shell_lists_are_ordered_by_number():
    paths = save_slices("slices", IMAGE)
    segment(*sorted(paths), "--volume", "-o", "out.tif")
    np.testing.assert_array_equal(white("out.tif"), gpuseg.segment(IMAGE, device="cpu").labels)
    assert segment(*paths, "--volume", "-o", "out.tif", "--skip-existing")[0]["status"] == "skipped"
    assert "is an input" in segment("slices", "--volume", "-o", paths[3], "--force", code=2).stderr


def test_each_subfolder_and_each_stack_is_a_volume():
    save_slices("cores/a.1", IMAGE)
    save_slices("cores/b", IMAGE[:5])
    for name in "cd":
        save(f"cores/{name}.tif", IMAGE[:2])
    assert segment("cores", "-r", "--volume").values("slices") == [12, 5, 2, 2]
    assert tree("cores_seg") == ["a.1.tif", "b.tif", "c.tif", "d.tif"]


@pytest.mark.parametrize("flags", [["--render", "objects"], ["--overlay", "--measure", "t.csv"]])
def test_each_time_point_and_channel_is_a_volume(device, flags):
    masks = np.array([[blobs((5, 20, 30), 2 * t + c) for c in (0, 1)] for t in (0, 1)])
    save("a.tif", masks.swapaxes(1, 2), imagej=True, metadata={"axes": "TZCYX"})
    records = segment("a.tif", "--volume", *flags, device=device)
    assert [(each["page"], each["channel"]) for each in records] == [
        (0, 0),
        (1, 1),
        (10, 0),
        (11, 1),
    ]
    labels = np.array([[measure.label(mask) for mask in both] for both in masks])
    assert records.values("objects") == labels.max(axis=(2, 3, 4)).ravel().tolist()
    expected = labels if "objects" in flags else masks
    np.testing.assert_array_equal(tifffile.imread("a_seg.tif").swapaxes(1, 2), expected)


def test_slices_with_channels_are_measured_in_each():
    for z, page in enumerate(IMAGE):
        save(f"in/{z}.tif", np.stack([page // 2, page]), imagej=True, metadata={"axes": "CYX"})
    segment("in", "--volume", "--channel", 1, "--measure", "t.csv")
    keywords = {"axes": "CZYX", "channel": 1, "volume": True, "measure": True, "device": "cpu"}
    expected = gpuseg.segment(np.stack([IMAGE // 2, IMAGE]), **keywords).measurements
    assert_columns(table("t.csv"), expected)


def test_frames_from_a_pipe_are_a_volume():
    frames = b"".join(Path(path).read_bytes() for path in save_slices("in", IMAGE, "{}.png"))
    done = process("segment", "-", "--volume", "--measure", "t.csv", "-o", "a.npy", input=frames)
    assert done.returncode == 0
    assert len(table("t.csv")["area"]) == measure.label(np.load("a.npy")).max()


def test_a_core_gets_one_line_with_its_porosity(device):
    picture, truth = core()
    save_slices("slices", picture)
    flags = "--specimen", "--object", "dark", "--pixel-size", "2.2,2.2,2.2um", "--measure", "t.csv"
    (record,) = records = segment("slices", "--volume", *flags, "-o", "pores.tif", device=device)
    assert record["fractions"][0] == pytest.approx(truth, abs=0.005)
    assert f"class shares {record['fractions'][0]:.1%}" in records.stderr
    assert f"; porosity {record['fractions'][0]:.1%}\n" in records.stderr
    assert "porosity" not in segment("slices", "--volume", device=device).stderr
    assert "warning" not in records.stderr
    pores = np.count_nonzero(white("pores.tif") == 0)
    assert sum(map(float, table("t.csv")["area_calibrated"])) == pytest.approx(pores * 2.2**3)


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        (["s1", "s2", "s4"], "s4.tif follows s2.tif"),
        (["s1", "s2", "preview"], "named unalike"),
        (["s1n5", "s2n6", "s3n7"], "just one number"),
    ],
)
def test_doubtful_names_are_warned_of(names, warning):
    for name, page in zip(names, IMAGE, strict=False):
        save(f"in/{name}.tif", page)
    assert warning in segment("in", "--volume").stderr


def test_a_semicolon_in_a_name_does_not_cut_a_warning():
    for number in 1, 2, 4:
        save(f"in/rock; dry {number}.tif", IMAGE[number])
    lines = segment("in", "--volume").stderr.splitlines()
    assert [line for line in lines if "warning" in line] == [
        "gpuseg: in, 3 slices: warning: rock; dry 4.tif follows rock; dry 2.tif: "
        "a slice may be missing or doubled"
    ]


def test_an_unknown_z_step_and_a_lone_slice_are_warned_of():
    save("a.tif", IMAGE)
    save("b.tif", IMAGE[0])
    assert NO_STEP in segment("a.tif", "--volume", "--measure=t.csv", "--pixel-size=1,1um").stderr
    assert ONE_SLICE in segment("b.tif", "--volume").stderr


@pytest.mark.parametrize("fault", ["size", "damage"])
def test_a_bad_slice_fails_the_volume_by_name(fault):
    paths = save_slices("in", IMAGE, "s{}.png")
    if fault == "size":
        save(paths[4], IMAGE[4, :9])
    else:
        data = bytearray(Path(paths[4]).read_bytes())
        data[300:400] = bytes(100)
        Path(paths[4]).write_bytes(data)
    assert "s5.png" in segment("in", "--volume", "-o", "out.tif", code=1).stderr
    assert tree() == sorted(map(slashed, paths))


def test_a_volume_too_large_to_split_is_refused_from_its_header(monkeypatch):
    np.lib.format.open_memmap("a.npy", "w+", np.uint8, (100, 1000, 1000))
    monkeypatch.setattr(sizing, "available_memory", lambda: 160_000_000)
    monkeypatch.setattr(FilePage, "read", None)
    assert "only 10 of its 100 slices" in segment("a.npy", "--volume", "--split", code=1).stderr


def test_a_blank_volume_is_constant():
    save("a.tif", 0 * IMAGE)
    (record,) = segment("a.tif", "--volume", "--preset", "nuclei", "--pixel-size", "1,1,1")
    assert (record["status"], record["objects"]) == ("constant", 0)


@pytest.mark.usefixtures("small_slabs")
@pytest.mark.parametrize(("dtype", "passes"), [("u2", 1), ("i2", 1), ("f4", 2)])
def test_measuring_whole_numbers_labels_and_reads_each_slice_once(device, dtype, passes):
    save_slices("in", IMAGE.astype(dtype))
    counts = []
    for flags in [], ["--measure", "t.csv"]:
        with (
            mock.patch.object(FilePage, "read", autospec=True, side_effect=FilePage.read) as read,
            mock.patch.object(Runs, "components", side_effect=Runs.components) as label,
        ):
            segment("in", "--volume", "--jobs", 3, *flags, device=device)
        counts.append(read.call_count)
    assert counts[1] - counts[0] == passes * len(IMAGE)
    assert sum(call.args[1][0] for call in label.call_args_list) == passes * len(IMAGE)
    keywords = {"volume": True, "measure": True, "device": "cpu"}
    assert_columns(table("t.csv"), gpuseg.segment(IMAGE.astype(dtype), **keywords).measurements)


def touching_balls(step):
    """Four pairs, which touch along z and along x."""
    z, y, x = np.indices((60 // step, 70, 110)) * np.array([step, 1, 1])[:, None, None, None]
    centres = [(depth, 18, across) for depth in (20, 37) for across in (20, 60)]
    centres += [(30, 50, across) for across in (20, 37, 70, 87)]
    inside = [(z - c) ** 2 + (y - b) ** 2 + (x - a) ** 2 < 100 for c, b, a in centres]
    return np.any(inside, axis=0).astype(np.uint8) * 200


@pytest.mark.parametrize("step", [1, 2, 3])
def test_splitting_estimates_an_unknown_z_step(step, device):
    (record,) = segment(save("a.tif", touching_balls(step)), "--volume", "--split", device=device)
    taken = float(re.search(r"took ([\d.]+) times", record["message"])[1])
    assert (record["objects"], taken) == (8, pytest.approx(step, rel=0.15))


def test_packed_objects_are_not_split_without_a_z_step():
    save("a.tif", touching_balls(1)[10:48, 8:28, 10:30])
    assert "--pixel-size" in segment("a.tif", "--volume", "--split", code=1).stderr
    assert segment("a.tif", "--volume", "--split", "--pixel-size", "1,1,1")[0]["objects"] == 2


@pytest.mark.parametrize(
    ("axes", "word", "points"), [("ZYX", "section", 1), ("QYX", "object", 1), ("TYX", "object", 0)]
)
def test_objects_in_slices_are_called_sections(axes, word, points):
    save("a.tif", IMAGE, metadata={"axes": axes})
    records = segment("a.tif", "--measure", "t.csv")
    assert f"{sum(records.values('objects'))} {word}s; 1 done" in records.stderr
    assert records.stderr.count("--volume") == points
    result = gpuseg.segment(IMAGE, axes=axes, measure=True, device="cpu")
    assert (
        ("sections" in result.message) == ("sections" in records[0]["message"]) == (axes == "ZYX")
    )
    assert "section" not in segment("a.tif", "--measure", "t.csv", "--volume").stderr


@pytest.mark.parametrize("names", [["s1", "s2", "s4"], ["s1", "s2", "s02", "s3"]])
def test_slices_with_a_gap_in_their_numbers_are_not_measured(names):
    paths = [
        save(f"in/{name}.tif", page).as_posix() for name, page in zip(names, IMAGE, strict=False)
    ]
    assert "renumber" in segment("in", "--volume", "--measure", "t.csv", code=1).stderr
    assert tree() == [*sorted(paths), "t.csv"] and not table("t.csv")
