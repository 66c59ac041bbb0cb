"""gpuseg replaces only what it wrote, and does not take that for an input."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests import pictures
from tests.command import contents, invoke, save, segment, tree
from tests.losses.plates import REPORTS, TABLES, plate, rows, run
from tests.pictures import TWO
from tests.systems import needs_posix

pytestmark = pytest.mark.usefixtures("folder")

OPTIMIZE = "optimize sphere --dim 2 --evaluations 200 --device cpu"
SEGMENT = "segment a.png --device cpu"
OUTPUTS = [
    *((f"{SEGMENT} -o {{}}", f"m.{end}") for end in ("png", "tif", "pbm", "pgm", "npy", "pdf")),
    *((f"{SEGMENT} --report {{}}", name) for name in REPORTS),
    *((f"{SEGMENT} --measure {{}}", name) for name in TABLES),
    *((f"{SEGMENT} --plot {{}}", f"p.{end}") for end in ("png", "jpg", "pdf", "svg")),
    (SEGMENT, "a_seg.png"),
    (f"{SEGMENT} --skip-existing", "a_seg.png"),
    (f"{SEGMENT} --overlay", "a_seg_overlay.png"),
    (f"{SEGMENT} b.png -o {{}}", "book.pdf"),
    *(("score a.png b.png --report {}", name) for name in REPORTS[:3]),
    ("score a.png b.png --instances --report {}", "r.csv"),
    *((f"{OPTIMIZE} --report {{}}", name) for name in REPORTS[:3]),
    *((f"{OPTIMIZE} --plot {{}}", f"p.{end}") for end in ("png", "svg")),
]


@pytest.mark.parametrize(("command", "name"), OUTPUTS)
def test_an_output_replaces_only_an_empty_file_or_its_like(command, name):
    if "--plot" in command or name.endswith("pdf"):
        pytest.importorskip("matplotlib" if "--plot" in command else "pikepdf")
    save("a.png", TWO), save("b.png", TWO)
    words = command.format(name).split()
    Path(name).write_text("what gpuseg 0.1.0 made of my samples\n")
    before = contents()
    is_mask = name.startswith(("m.", "a_seg"))
    assert "--force" in invoke(*words, code=1 if is_mask else 2).stderr
    assert contents() == before
    invoke(*words, "--force")
    assert contents()[name] != before[name]
    invoke(*words)
    Path(name).write_bytes(b"")
    invoke(*words)
    assert contents()[name] and not [each for each in os.listdir() if each.startswith(".")]


@pytest.mark.parametrize("suffix", ["png", "tif", "npy", "pgm"])
def test_a_wildcard_after_the_output_flag_harms_no_picture(suffix):
    names = [save(f"{name}.{suffix}", TWO) for name in "ab"]
    before = contents()
    assert "gpuseg did not write it" in run("-o", *names, code=1)
    assert contents() == before


@pytest.mark.parametrize(
    "text",
    [
        "input,dose\na.png,5\n",
        "input,page,channel,object,area,genotype\na.png,0,,1,20,wild\n",
        "input;page;channel;object;area\na.png;0;;1;20\n",
        '{"input": "a.png", "dose": 5}\n',
        '[\n{"input": "a.png", "page": 0, "channel": 0, "object": 1, "note": "odd"}\n]\n',
    ],
)
def test_a_table_that_only_looks_like_gpusegs_is_kept(text):
    name = "t.json" if text[0] == "[" else "t.jsonl" if text[0] == "{" else "t.csv"
    save("a.png", TWO), Path(name).write_text(text)
    for flag in "--measure", "--report":
        assert "--force" in run("a.png", flag, name, "--skip-existing", code=2)
    assert Path(name).read_text() == text and len(tree()) == 2


def test_one_kind_of_output_does_not_replace_another():
    pytest.importorskip("matplotlib")
    save("a.png", TWO)
    run("a.png", "--measure", "t.csv", "--report", "r.csv", "--plot", "p.png", "-o", "m.png")
    before = contents()
    assert "is an earlier table" in run("a.png", "--report", "t.csv", code=2)
    assert "is an earlier report" in run("a.png", "--measure", "r.csv", code=2)
    assert "is an earlier mask" in run("a.png", "--plot", "m.png", code=2)
    assert "is an earlier plot" in run("a.png", "-o", "p.png", code=1)
    invoke("score", "m.png", "m.png", "--report", "r.csv", code=2)
    assert contents() == before


@pytest.mark.parametrize(
    "options",
    [
        "--preset nuclei --channel 1 --share page",
        "--volume --pixel-size 1,1,2um --classes 3",
        "--channel 0",
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_every_column_is_known_as_gpusegs(options, suffix):
    names = {"axes": "TZCYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeX": 1.0}
    save("a.tif", pictures.blobs((2, 2, 2, 30, 30)), ome=True, metadata=names)
    for _ in range(2):
        run("a.tif", *options.split(), "--measure", f"t.{suffix}", "--report", f"r.{suffix}")
    assert "channel_name" in rows(f"t.{suffix}")[0]


@needs_posix("links")
def test_a_link_is_judged_by_what_it_leads_to():
    save("a.png", TWO), save("mine.png", TWO.T), Path("mine.csv").write_text("dose\n5\n")
    os.symlink("mine.png", "m.png"), os.symlink("mine.csv", "t.csv")
    before = contents()
    run("a.png", "-o", "m.png", code=1), run("a.png", "--measure", "t.csv", code=2)
    assert contents() == before
    run("a.png", "--measure", "t.csv", "--force")
    assert os.path.islink("t.csv") and rows("mine.csv")[0]["input"] == "a.png"
    os.symlink("new.png", "r.csv")
    assert "overwrite a mask" in run("a.png", "-o", "new.png", "--report", "r.csv", code=2)


def test_a_book_with_a_readers_notes_is_the_readers():
    pypdf = pytest.importorskip("pypdf")
    command = save("a.png", TWO), save("b.png", TWO), "-o", "book.pdf"
    run(*command)
    writer = pypdf.PdfWriter("book.pdf", incremental=True)
    writer.add_outline_item(title="Chapter 1", page_number=0)
    writer.write("book.pdf")
    assert "--force" in run(*command, code=2)


def test_nothing_is_lost_within_a_zarr():
    pytest.importorskip("zarr")
    save("a.png", TWO)
    for inside in (
        "-o q.zarr --measure q.zarr/t.csv",
        "-o q.zarr/ --report q.zarr/0/r.html --force",
        "--format zarr --report a_seg.ome.zarr/r.csv",
    ):
        assert "replaced as a whole" in run("a.png", *inside.split(), code=2)
    assert tree() == ["a.png"]
    run("a.png", "-o", "q.zarr"), run("a.png", "-o", "q.zarr")
    save("q.zarr/labels/drawn.png", TWO)
    assert "holds labels" in run("a.png", "-o", "q.zarr", code=1)
    assert Path("q.zarr/labels/drawn.png").exists()


@pytest.mark.parametrize(
    "name", ["m.mrc", "m.mrc.gz", "m.shp", "m.h5", "m.nrrd", "m.czi", "m.csv", "m.zip"]
)
def test_the_name_of_a_file_does_not_become_a_folder(name):
    save("a.png", TWO)
    assert "does not write" in run("a.png", "-o", name, code=2)
    assert os.listdir() == ["a.png"]
    run("a.png", "-o", name + os.sep)
    assert tree(name) == ["a.png"]


@pytest.mark.parametrize("is_named", [False, True])
def test_an_earlier_book_is_no_page_of_the_next(is_named):
    pypdf = pytest.importorskip("pypdf")
    plate(2)
    for name in "v1.pdf", "v2.pdf", "v3.pdf" if is_named else "v2.pdf":
        run(*(sorted(Path("plate").iterdir()) if is_named else ["plate"]), "-o", f"plate/{name}")
        assert len(pypdf.PdfReader(f"plate/{name}").pages) == 3


@pytest.mark.parametrize("is_named", [False, True])
def test_a_volumes_mask_is_none_of_its_slices(is_named):
    for number in range(3):
        save(f"slices/{number}.tif", pictures.blobs((20, 20), number))
    for name in "mask.tif", "mask.tif", "other.tif":
        inputs = sorted(Path("slices").iterdir()) if is_named else ["slices"]
        (record,) = segment(*inputs, "--volume", "-o", f"slices/{name}", "--overlay")
        assert record["slices"] == 3


def test_slices_that_are_masks_may_have_their_volumes_mask_among_them():
    for number in range(3):
        save(f"slices/s{number}.png", pictures.blobs((20, 20), number))
    run("slices", "-o", "masks")
    for name in "mask.tif", "mask.tif", "other.tif":
        assert segment("masks", "--volume", "-o", f"masks/{name}").values("slices") == [3]
    assert "is an input" in run("masks", "--volume", "-o", "masks/s0.png", code=2)


def test_outputs_among_pictures_are_left_out_whatever_their_names(caplog):
    pytest.importorskip("matplotlib")
    save("d/x.png", TWO)
    for name in "x.tif", "one.pgm", "two.npy", "sub/three.png":
        run("d/x.png", "-o", f"d/{name}", "--overlay")
    run("d/x.png", "-o", os.devnull, "--plot", "d/chart.jpg")
    records = segment("d", "-r", "-o", "out")
    assert records.values("output") == ["out/x.png"]
    assert "one.pgm and 3 more: left out" in caplog.text


def test_a_folder_of_only_masks_is_an_input():
    paths = plate(3)
    run("plate", "-o", "masks", "--overlay", "--render", "objects")
    Path("masks/film.mp4").write_bytes(b"\0\0\0\x18ftypisom")
    done = [each["input"] for each in segment("masks") if each["status"] == "ok"]
    assert sorted(set(done)) == [f"masks/{path.name}" for path in paths]


def test_a_mask_that_was_retouched_is_the_users():
    save("a.png", TWO)
    run("a.png", "-o", "m.png")
    with Image.open("m.png") as image:
        retouched = np.array(image)
    save("m.png", ~retouched)
    assert "--force" in run("a.png", "-o", "m.png", code=1)


@pytest.mark.parametrize("page", ["more.png", "scans/more.png"])
def test_a_book_that_is_named_as_an_input_is_not_overwritten(page):
    pytest.importorskip("pikepdf")
    plate(2), save(page, TWO)
    run("plate", "-o", "book.pdf")
    before = contents()
    assert "is an input" in run("book.pdf", page, "-o", "book.pdf", code=2)
    assert contents() == before


def test_a_page_from_another_folder_is_added_to_a_book():
    pypdf = pytest.importorskip("pypdf")
    plate(2), save("scans/more.png", TWO)
    run("plate", "-o", "book.pdf")
    run("book.pdf", "scans/more.png", "-o", "longer.pdf")
    assert len(pypdf.PdfReader("longer.pdf").pages) == 4


@pytest.mark.parametrize("retouched", [1, 3])
def test_a_series_of_masks_is_whole_although_some_were_retouched(retouched):
    for number in range(4):
        save(f"slices/s{number}.png", pictures.blobs((20, 20), number))
    run("slices", "-o", "masks")
    for path in sorted(Path("masks").iterdir())[:retouched]:
        with Image.open(path) as image:
            pixels = np.array(image)
        save(path, ~pixels)
    assert segment("masks", "--volume", "-o", "v.tif").values("slices") == [4]
    assert len(segment("masks", "-o", "again")) == 4
