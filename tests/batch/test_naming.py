"""Where masks go, and which files are never harmed."""

import os
from pathlib import Path

import numpy as np
import pytest

from tests.command import invoke, save, segment, tree, white
from tests.pictures import TWO, TWO_LABELS
from tests.systems import IS_WINDOWS, needs_posix, slashed

pytestmark = pytest.mark.usefixtures("folder")
STACK = np.stack([TWO, TWO])


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ("a/x.jpg", ["a/x_seg.png"]),
        ("a/x.jpg --format TIFF", ["a/x_seg.tif"]),
        ("a/x.jpg -o m.tif", ["m.tif"]),
        ("a/x.jpg -o new/deep/m.pgm", ["new/deep/m.pgm"]),
        ("a/x.jpg -o out", ["out/x.png"]),
        ("a/x.jpg -o a/sub", ["a/sub/x.png"]),
        ("a/x.jpg a/sub/y.png a/./x.jpg -o out", ["out/x.png", "out/y.png"]),
        ("a", ["a_seg/x.png"]),
        ("a/", ["a_seg/x.png"]),
        ("a -r", ["a_seg/sub/y.png", "a_seg/x.png"]),
        ("a -r -o out --format npy", ["out/sub/y.npy", "out/x.npy"]),
        ("stack.tif", ["stack_seg.tif"]),
        ("stack.tif --format png -o out", ["out/stack.tif"]),
        ("stack.tif --format npy", ["stack_seg.npy"]),
        ("a/x.jpg --compression group4", ["a/x_seg.tif"]),
    ],
)
def test_names(arguments, written):
    save("a/x.jpg", TWO), save("a/sub/y.png", TWO), save("stack.tif", STACK)
    before = tree()
    records = segment(*arguments.split())
    assert [name for name in tree() if name not in before] == written
    assert sorted(set(records.values("output"))) == written
    assert all((white(name) == TWO_LABELS).all() for name in written)


def test_the_current_folder_gets_a_sibling(folder):
    save("scans/x.png", TWO)
    os.chdir("scans")
    segment(".")
    assert tree(folder) == ["scans/x.png", "scans_seg/x.png"]


def test_listed_paths_are_mirrored(folder):
    for name in "top.png", "here/a/x.png", "here/b/x.png":
        save(name, TWO)
    os.chdir("here")
    Path("list").write_text(f"a/x.png\n\n../top.png\n{folder}/here/b/x.png\n")
    segment("--files-from", "list", "-o", "out")
    below_root = folder.relative_to(folder.anchor).as_posix()
    assert tree("out") == sorted(["a/x.png", "top.png", f"{below_root}/here/b/x.png"])


@pytest.mark.parametrize(
    "data",
    [
        "a b.png\r\né.png\r\n".encode("utf-8-sig"),
        "a b.png\r\né.png".encode("utf-16"),
        '"a b.png"\n  é.png \t\n'.encode(),
        "a b.png\ré.png\r".encode(),
    ],
)
def test_lists_as_people_save_them(data):
    save("a b.png", TWO), save("é.png", TWO)
    Path("list").write_bytes(data)
    assert segment("--files-from", "list").values("output") == ["a b_seg.png", "é_seg.png"]


def test_inputs_with_one_stem_keep_their_suffixes():
    save("d/x.png", TWO), save("d/x.tif", 255 - TWO), save("d/x.png.bmp", TWO)
    save("d/y.png", TWO), save("d/y.tif", STACK)
    segment("d")
    assert tree("d_seg") == ["x.png.bmp.png", "x.png.png", "x.tif.png", "y.png", "y.tif"]
    assert (white("d_seg/x.png.png") != white("d_seg/x.tif.png")).all()
    assert segment("d/x.png", "d/x.tif").values("output") == ["d/x.png_seg.png", "d/x.tif_seg.png"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a/x.png b/x.png -o out", "same output"),
        ("a/x.png -o a/x.png", "is an input"),
        ("a/x.png -o a/../a/x.png --force", "is an input"),
        pytest.param("a/x.png -o link.png", "is an input", marks=needs_posix("links")),
        ("a/x.png -o hard.png", "is an input"),
        ("a/x.png -o a", "is an input"),
        pytest.param("a/x.png -o linked", "is an input", marks=needs_posix("links")),
        ("a/x.png --roi b/x.png -o b/x.png", "is an input"),
        ("a/x.png -o new/../a/x.png", "no folder new"),
        ("a/x.png -o a/../new/deep/../../b", "no folder a/../new/deep"),
        ("a/x.png -o new --plot new/../a/x.png", "no folder new"),
        ("--files-from list.csv --report list.csv", "overwrite an input"),
        ("a -o a", "input folder"),
        pytest.param("a -o linked --format tif", "input folder", marks=needs_posix("links")),
        ("a/x.png b/x.png -o m.png", "names one file"),
        ("a -o m.png", "names one file"),
        ("a/x.png -o m.jpg", "lossy"),
        ("a/x.png --format webp", "lossy"),
        ("a/x.png --format doc", "must be one of"),
        ("a/x.png -o m.png --format tif", "contradicts"),
        ("a/x.png -o m.pbm --bits 8", "1 bit"),
        ("a/x.png --classes 3 --compression group4", "1 bit"),
        ("a/x.png --render color --format pgm", "colours"),
        ("a/x.png --classes 3 --threshold 1,2", "2 threshold pairs"),
        ("a/x.png --window 4", "odd"),
        ("a/x.png --device gpu", "auto, cpu"),
        ("a/x.png --range 5,5", "low to high"),
        ("a/x.png --threshold nan,3", "finite"),
        ("a/x.png --threshold 3,4,5", "one number, or two"),
        ("a/x.png --shard 3/2", "I/N"),
        ("a/x.png --roi nowhere.png", "--roi nowhere.png"),
        ("a/x.png --report r.txt", ".csv"),
        ("image.json --report image.json", "overwrite an input"),
        ("a/x.png -o - --report -", "standard output"),
        ("--files-from nowhere", "cannot read the list"),
        ("empty", "no images"),
        ("", "give an INPUT"),
    ],
)
def test_wrong_usage_writes_nothing(arguments, cause):
    save("a/x.png", TWO), save("b/x.png", TWO), save("image.json", TWO, format="png")
    os.link("a/x.png", "hard.png")
    if not IS_WINDOWS:
        os.symlink("a/x.png", "link.png"), os.symlink("a", "linked")
    os.mkdir("empty"), Path("list.csv").write_text("a/x.png\n")
    before = {name: Path(name).read_bytes() for name in tree()}
    assert cause in slashed(invoke("segment", *arguments.split(), code=2).stderr)
    assert {name: Path(name).read_bytes() for name in tree()} == before


def test_a_mask_drawn_by_hand_is_kept():
    save("x.png", TWO)
    drawn = save("x_seg.png", TWO.T).read_bytes()
    assert "--force" in segment("x.png", code=1).stderr
    assert segment("x.png", "--skip-existing").values("status") == ["skipped"]
    assert segment("x.png", "x_seg.png", "--force", code=1).values("status") == ["error", "ok"]
    assert Path("x_seg.png").read_bytes() == drawn
    segment("x.png", "--force")
    segment("x.png", "--invert")
    assert (white("x_seg.png") == 1 - TWO_LABELS).all()


def test_earlier_masks_are_not_segmented_again():
    save("d/x.png", TWO), save("d/sub/y.png", TWO)
    for _ in range(2):
        segment(*sorted(Path("d").glob("*.png")))
        segment("d/sub")
        segment("d", "-r", "-o", "d/out")
    masks = ["out/sub/y.png", "out/x.png", "sub_seg/y.png", "x_seg.png"]
    assert tree("d") == sorted([*masks, "sub/y.png", "x.png"])
    assert segment("d/x_seg.png").values("status") == ["ok"]
    assert segment("d/sub_seg").values("status") == ["ok"]


@needs_posix("file names")
def test_a_messy_folder():
    odd = os.fsdecode(b"caf\xe9.png")
    names = ["A.JPG", "b.Tiff", "two words.png", "new\nline.png", odd, "no_suffix"]
    for name in names:
        save(f"d/{name}", TWO)
    for name in "._A.JPG", "Thumbs.db", "notes.txt":
        Path("d", name).write_bytes(b"\0\5\x16\7 not an image")
    os.symlink(".", "d/loop"), os.symlink("self.png", "d/self.png"), os.mkfifo("d/pipe.png")
    records = segment("d", "-r")
    statuses = dict.fromkeys(names, "ok") | {"self.png": "skipped", "pipe.png": "skipped"}
    assert records.values("input") == [f"d/{name}" for name in sorted(statuses)]
    assert records.values("status") == [statuses[name] for name in sorted(statuses)]
    assert "new\\nline" in records.stderr


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_the_inputs_once_and_stay_put(first):
    def shards():
        parts = [segment("d", "--shard", f"{first + i}/3") for i in range(3)]
        return [set(part.values("output")) for part in parts]

    for number in range(20):
        save(f"d/{number}.png", TWO[:4, 30:34])
    save("d/7.bmp", TWO)
    before = shards()
    assert all(before) and sum(map(len, before)) == len(set.union(*before)) == 21
    save("d/00.png", TWO)
    assert all(old <= new for old, new in zip(before, shards(), strict=True))
